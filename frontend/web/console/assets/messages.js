// The message browser: a page of one partition, or the live tail.
import { consume, Failure, follow, topicPath, view } from './api.js';
import { preview, show } from './content.js';
import { badge, button, card, empty, h, muted } from './dom.js';
import { bytes, count, plural, time } from './format.js';
import { explain, live } from './live.js';
import { topicHeading } from './topics.js';

/** @typedef {import('./route.js').Route} Route */

const pageRecords = 50;
const tailRecords = 100;
const shownHeaders = 100;

/** @param {import('./api.js').Message} m @param {string} format */
function details(m, format) {
  const headers = m.headers.slice(0, shownHeaders).map(({ key, value }) =>
    h('div', 'header', h('b', '', preview(key, 'text')), show(value, format === 'json' ? '' : format)));
  return h('div', 'details',
    h('div', '', h('h3', '', 'Value'), show(m.value, format)),
    h('div', '', h('h3', '', 'Key'), show(m.key, format === 'json' ? '' : format),
      h('h3', '', plural(m.headers.length, 'header')), ...headers, m.headers.length > shownHeaders && muted(`The first ${shownHeaders}.`)));
}

/** @param {import('./api.js').Message} m @param {string} format */
function row(m, format) {
  const cells = [String(m.partition), count(m.offset), time(m.time), preview(m.key, format), preview(m.value, format), bytes(m.value?.length ?? 0)];
  const element = h('details', 'message', h('summary', 'columns', ...cells.map((cell) => h('span', '', cell))));
  element.addEventListener('toggle', () => element.append(details(m, format)), { once: true });
  return element;
}

/** @param {HTMLElement} rows */
const list = (rows) => h('div', 'scroll', h('div', 'messages',
  h('div', 'columns titles', ...['Partition', 'Offset', 'Time', 'Key', 'Value', 'Size'].map((title) => h('span', '', title))), rows));

/** @param {Route} route @param {AbortSignal} signal @param {HTMLInputElement} chosen shows the partition */
async function page(route, signal, chosen) {
  const name = route.get('name');
  const typed = route.get('offset').replace(/[\s,_]/g, '');
  if (!/^\d*$/.test(typed)) throw new Failure('STATUS_INVALID_ARGUMENT', `“${route.get('offset')}” is not an offset; want a whole number`);
  /** @type {{partitions: number, partition: number, start: number, end: number, offset: number}} */
  const at = await view(`${topicPath(name)}/seek`, route.pick('partition', 'time_ms'), signal);
  chosen.placeholder = String(at.partition);
  chosen.max = String(at.partitions - 1);
  const wanted = typed ? Number(typed) : route.get('time_ms') ? at.offset : at.end - pageRecords;
  const from = Math.max(Math.min(wanted, at.end), at.start);
  const { messages, next } = await consume(name, at.partition, from, pageRecords, signal);

  /** @param {string} text @param {number | ''} offset @param {boolean} disabled */
  const turn = (text, offset, disabled) => button(text, () => route.set({ partition: String(at.partition), offset: String(offset), time_ms: '' }), disabled);
  const held = at.end > at.start ? `holds offsets ${count(at.start)} to ${count(at.end - 1)}` : 'holds nothing';
  const turns = h('div', 'pager', turn('Oldest', at.start, from === at.start), turn('Older', Math.max(from - pageRecords, at.start), from === at.start),
    turn('Newer', next, next >= at.end), turn('Newest', '', false));
  const nothing = at.end > at.start
    ? empty('Nothing from there on', 'The partition has no committed record at or after that place. Go back, or follow the live tail.')
    : empty('This partition is empty', 'Choose another, follow the live tail, or produce a record:', `echo hello | varve produce ${name}`);
  return [card(`Partition ${at.partition} ${held}`, turns, messages.length ? list(h('div', '', ...messages.map((m) => row(m, route.get('format'))))) : nothing)];
}

/** Draws at a steady pace, however fast records come. @param {Route} route @param {AbortSignal} signal */
async function tail(route, signal) {
  const rows = h('div', '');
  const state = h('div', 'legend', badge('Connecting'));
  const waiting = empty('Waiting for records', 'New records appear here as they are committed, newest first.');
  const where = route.get('partition') ? `partition ${route.get('partition')}` : 'all partitions';
  const box = h('div', '', card(`Live tail of ${where}`, state, list(rows), waiting));
  /** @type {(() => import('./api.js').Message)[]} */
  const arrived = [];
  let seen = 0;
  let connected = false;
  const timer = setInterval(() => {
    const paused = rows.querySelector('[open]') !== null;
    state.replaceChildren(muted(plural(seen, 'record')), !connected ? badge('Connecting', 'warn') : paused ? badge('Paused while a record is open') : badge('Live', 'good'));
    if (paused || rows.matches(':active') || arrived.length === 0) return;
    waiting.remove();
    rows.prepend(...arrived.splice(0).reverse().map((decode) => row(decode(), route.get('format'))));
    while (rows.children.length > tailRecords) rows.lastChild?.remove();
  }, 250);
  signal.addEventListener('abort', () => clearInterval(timer));
  follow(route.get('name'), route.get('partition'), signal, {
    state: (now) => (connected = now),
    message: (decode) => {
      seen++;
      if (arrived.push(decode) > tailRecords) arrived.shift();
    },
  }).catch((error) => box.replaceChildren(explain(error, () => route.set({}))));
  return [box];
}

/** @param {Route} route */
export function messages(route) {
  const partition = h('input', { type: 'number', name: 'partition', min: '0' });
  const offset = h('input', { name: 'offset', inputMode: 'numeric', placeholder: 'newest' });
  const when = h('input', { type: 'datetime-local', name: 'time', step: '1', min: '1970-01-02T00:00' });
  const format = h('select', { name: 'format' }, ...['Auto', 'JSON', 'Text', 'Hex'].map((text, i) => h('option', { value: i ? text.toLowerCase() : '' }, text)));
  const tailing = button('Live tail', () => route.set({ live: route.get('live') ? '' : '1', partition: partition.value }));
  tailing.name = 'live';
  offset.oninput = () => (when.value = '');
  when.oninput = () => (offset.value = '');
  format.onchange = () => route.set({ format: format.value });
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    route.set({ partition: partition.value, offset: offset.value.trim(), time_ms: when.value && String(new Date(when.value).getTime()), live: '' });
  };
  const form = h('form', { className: 'card controls', onsubmit },
    h('label', '', 'Partition', partition), h('label', '', 'From offset', offset), h('label', '', 'or from local time', when),
    h('button', 'primary', 'Go'), h('span', 'gap'), h('label', '', 'Show as', format), tailing);
  return [topicHeading(route.get('name'), 'messages'), h('div', 'stack', form, live(route, (signal) => {
    partition.value = route.get('partition');
    partition.placeholder = 'all';
    offset.value = route.get('offset');
    when.value = route.get('time_ms') && time(Number(route.get('time_ms'))).slice(0, 19);
    format.value = route.get('format');
    tailing.ariaPressed = String(route.get('live') !== '');
    return route.get('live') ? tail(route, signal) : page(route, signal, partition);
  }, false))];
}
