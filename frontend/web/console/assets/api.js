// Requests to the frontend. Paths are relative, in case a proxy adds a prefix.

// Credentials are kept in this variable and nowhere else.
let authorization = '';

/** @param {string} header for Authorization; empty for none */
export function useCredentials(header) {
  authorization = header;
}

export const hasCredentials = () => authorization !== '';

/** A refusal, with one of the statuses of varve.proto, or none if no frontend answered. */
export class Failure extends Error {
  /** @param {string} status @param {string} message @param {string} challenges the ways to log in */
  constructor(status, message, challenges = '') {
    super(message);
    this.status = status;
    this.challenges = challenges;
  }
}

/** @param {string} path @param {AbortSignal} signal @param {Record<string, string>} headers @param {string} [body] */
async function send(path, signal, headers = {}, body) {
  const reply = await fetch(path, {
    method: body ? 'POST' : 'GET', body, signal,
    headers: { ...headers, 'Varve-Console': '1', ...(authorization && { Authorization: authorization }) },
  }).catch(() => {
    throw new Failure('', 'No frontend answers at this address.');
  });
  if (reply.ok) return reply;
  const said = await reply.json().catch(() => ({}));
  throw new Failure(reply.headers.get('Varve-Status') ?? '', said.message ?? `The server answered ${reply.status}.`, reply.headers.get('Varve-Authenticate') ?? '');
}

/** @param {Record<string, string>} parameters */
const query = (parameters) => new URLSearchParams(Object.entries(parameters).filter(([, value]) => value !== ''));

/** @param {string} topic */
export function topicPath(topic) {
  if (/^\.{0,2}$/.test(topic)) throw new Failure('STATUS_UNKNOWN_TOPIC', 'The address names no topic.');
  return `topics/${encodeURIComponent(topic)}`;
}

/** @param {string} path @param {Record<string, string>} parameters @param {AbortSignal} signal @returns {Promise<any>} */
export const view = async (path, parameters, signal) => (await send(`api/${path}?${query(parameters)}`, signal)).json();

/** @typedef {Uint8Array | null} Content */
/** @typedef {{partition: number, offset: number, time: number, key: Content, value: Content, headers: {key: Content, value: Content}[]}} Message */

/** @param {string | null | undefined} encoded @returns {Content} */
function fromBase64(encoded) {
  if (encoded == null) return null;
  const binary = atob(encoded);
  return new Uint8Array(binary.length).map((_, i) => binary.charCodeAt(i));
}

/** @param {string} text */
const utf8 = (text) => new TextEncoder().encode(text);

/** @param {string} user @param {string} password */
export const basic = (user, password) => `Basic ${btoa(String.fromCharCode(...utf8(`${user}:${password}`)))}`;

/**
 * @param {string} topic @param {number} partition @param {number} offset @param {number} maxRecords @param {AbortSignal} signal
 * @returns {Promise<{messages: Message[], next: number}>}
 */
export async function consume(topic, partition, offset, maxRecords, signal) {
  const request = JSON.stringify({ topic, positions: [{ partition, offset }], maxRecords, maxBytes: 4 << 20 });
  /** @type {{records?: Record<string, any>[], next: {offset: string}[]}} */
  const answer = await (await send('../varve.v1.Varve/Consume', signal, { 'Content-Type': 'application/json' }, request)).json();
  const messages = (answer.records ?? []).map((r) => ({
    partition, offset: Number(r.offset), time: Number(r.timestampMs), key: fromBase64(r.key), value: fromBase64(r.value),
    headers: (r.headers ?? []).map((/** @type {{key?: string, value?: string}} */ { key = '', value }) => ({ key: utf8(key), value: fromBase64(value) })),
  }));
  return { messages, next: Number(answer.next[0].offset) };
}

/** @param {Record<string, any>} event */
function keyAndValue(event) {
  const [key, value] = ['key', 'value'].map((name) => (typeof event[name] === 'string' ? utf8(event[name]) : fromBase64(event[`${name}_base64`])));
  return { key, value };
}

/**
 * Follows a topic from its end, and comes back where it was whenever a frontend
 * goes. It reads the events itself, since an EventSource sends no credentials.
 * @param {string} topic @param {string} partition empty for all @param {AbortSignal} signal
 * @param {{state: (connected: boolean) => void, message: (decode: () => Message) => void}} on
 */
export async function follow(topic, partition, signal, on) {
  let id = '';
  /** @param {string} event */
  const take = (event) => {
    /** @param {string} name */
    const field = (name) => event.split('\n').find((line) => line.startsWith(`${name}: `))?.slice(name.length + 2);
    const data = field('data');
    id = field('id') ?? id;
    if (data && field('event') === 'failure') {
      const { status, message } = JSON.parse(data);
      throw new Failure(status, message);
    } else if (data) {
      on.message(() => {
        const r = JSON.parse(data);
        return { partition: r.partition, offset: r.offset, time: r.timestamp_ms, ...keyAndValue(r), headers: r.headers.map(keyAndValue) };
      });
    }
  };
  while (!signal.aborted) {
    try {
      const reply = await send(`../v1/${topicPath(topic)}/events?${query({ from: 'end', partition })}`, signal, id ? { 'Last-Event-ID': id } : {});
      on.state(true);
      const reader = reply.body?.pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = '', piece; (piece = (await reader?.read())?.value) !== undefined;) {
        const events = (rest + piece).split('\n\n');
        rest = events.pop() ?? '';
        events.forEach(take);
      }
    } catch (error) {
      if (error instanceof Failure && !['', 'STATUS_UNAVAILABLE'].includes(error.status)) throw error;
    }
    on.state(false);
    await new Promise((resume) => setTimeout(resume, 1000));
  }
}
