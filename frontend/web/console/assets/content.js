// A key's or value's bytes as JSON, text or hex.
import { h, muted } from './dom.js';
import { bytes } from './format.js';

/** @typedef {import('./api.js').Content} Content */

const shownBytes = 256 << 10;
const previewBytes = 240;

/** @param {Uint8Array} content */
const decode = (content) => new TextDecoder('utf-8', { ignoreBOM: true }).decode(content);

/** @param {Uint8Array} content */
function isText(content) {
  try {
    return !/[\0-\x08\x0e-\x1a\x1c-\x1f]/.test(new TextDecoder('utf-8', { fatal: true }).decode(content, { stream: true }));
  } catch {
    return false;
  }
}

/** @param {Uint8Array} content */
const hex = (content) => Array.from(content, (byte) => byte.toString(16).padStart(2, '0')).join(' ');

/** @param {Uint8Array} content */
function dump(content) {
  const lines = [];
  for (let at = 0; at < content.length; at += 16) {
    const line = content.subarray(at, at + 16);
    lines.push(`${at.toString(16).padStart(8, '0')}  ${hex(line).padEnd(47)}  ${String.fromCharCode(...line).replace(/[^ -~]/g, '.')}`);
  }
  return lines.join('\n');
}

/**
 * Indents JSON token by token, or gives null for anything else. Printing it from
 * JSON.parse would round long numbers and drop repeated names.
 * @param {string} text
 */
function indent(text) {
  try {
    JSON.parse(text);
  } catch {
    return null;
  }
  const out = h('pre', '');
  const tokens = text.match(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:]+/g) ?? [];
  let depth = 0;
  const newLine = () => `\n${'  '.repeat(Math.min(depth, 40))}`;
  tokens.forEach((token, i) => {
    depth += Number(token === '{' || token === '[') - Number(token === '}' || token === ']');
    if (['{', '[', ','].includes(token)) out.append(token + newLine());
    else if (token === '}' || token === ']') out.append(newLine() + token);
    else if (token === ':') out.append(': ');
    else out.append(h('span', tokens[i + 1] === ':' ? 'json-name' : token.startsWith('"') ? 'json-string' : 'json-literal', token));
  });
  return out;
}

/** Gives the start of some content on one line. @param {Content} content @param {string} format */
export function preview(content, format) {
  if (!content?.length) return muted(content ? 'empty' : 'null');
  const start = content.subarray(0, previewBytes);
  return format === 'hex' || (format !== 'text' && !isText(start)) ? hex(start) : decode(start);
}

/** @param {Content} content @param {string} format "json", "text", "hex", or empty for the first that fits */
export function show(content, format) {
  if (!content?.length) return h('pre', '', preview(content, format));
  const start = content.subarray(0, shownBytes);
  const binary = format === 'hex' || (format !== 'text' && !isText(start));
  const json = !binary && format !== 'text' ? indent(decode(start)) : null;
  return h('div', '', json ?? h('pre', binary ? 'hex' : '', binary ? dump(start) : decode(start)),
    start.length < content.length ? muted(`The first ${bytes(shownBytes)} of ${bytes(content.length)}. “varve consume” prints it all.`)
      : format === 'json' && !json && muted('This is not JSON.'));
}
