// The whole cluster at a glance.
import { view } from './api.js';
import { chart } from './chart.js';
import { badge, card, h, heading, muted, table, tile } from './dom.js';
import { byteRate, bytes, count, dollars, millis, rate, span } from './format.js';
import { live } from './live.js';

/** @typedef {{produced: number, fetched: number, writes: number, reads: number, p50: number, p99: number}} Rates */
/** @typedef {{node: string, host: string, address: string, sequencer: boolean, silent: boolean, uptime: number, connections: number, cached: number, now: Rates}} Frontend */
/**
 * @typedef {{frontends: Frontend[], whole: boolean, readOnly: boolean, stored: number, unmerged: number,
 *   now: Rates, step: number, history: Rates[], cost: Record<'storage' | 'writes' | 'reads', {price: number, dollars: number}>}} Overview
 */

/** @param {Overview} o */
const monthly = ({ cost }) => dollars(cost.storage.dollars + cost.writes.dollars + cost.reads.dollars);

/** @param {Overview} o */
function tiles(o) {
  return h('div', 'tiles',
    tile('Produced', byteRate(o.now.produced), `${byteRate(o.now.fetched)} consumed`),
    tile('Acknowledged in', o.now.p50 ? millis(o.now.p50) : '–', o.now.p50 ? `median; p99 ${millis(o.now.p99)}` : 'nothing produced just now'),
    tile('In the bucket', bytes(o.stored), `${bytes(o.unmerged)} not yet merged`),
    tile('Bucket requests', rate(o.now.writes + o.now.reads), `${rate(o.now.writes)} of them PUT or LIST`),
    tile('Estimated cost', monthly(o), 'a month, on S3 Standard'));
}

/** @param {Overview} o */
function charts({ history, step }) {
  /** @param {string} name @param {string} colour @param {keyof Rates} key */
  const series = (name, colour, key) => ({ name, colour, values: history.map((r) => (key === 'p50' || key === 'p99' ? r[key] || null : r[key])) });
  return h('div', 'charts',
    chart('Throughput', [series('Produced', 'fresh', 'produced'), series('Consumed', 'archived', 'fetched')], step, byteRate, 1024),
    chart('Time to acknowledge', [series('Median', 'fresh', 'p50'), series('p99', 'local', 'p99')], step, millis),
    chart('Bucket requests', [series('PUT, LIST', 'fresh', 'writes'), series('GET', 'archived', 'reads')], step, rate));
}

/** @param {Overview} o */
function frontends(o) {
  /** @param {string} title @param {(f: Frontend) => string} value @returns {import('./dom.js').Column<Frontend>} */
  const measure = (title, value) => ({ title, kind: 'number', cell: (f) => (f.silent ? '–' : value(f)) });
  /** @param {Frontend} f */
  const role = (f) => (f.silent ? badge('Not answering', 'bad') : f.sequencer ? badge('Sequencer', 'good') : badge(o.readOnly ? 'Read-only' : 'Follower'));
  return card('Frontends', muted(count(o.frontends.length)), table([
    { title: 'Host and peer address', cell: (f) => h('div', '', h('div', 'name', f.host || f.node.slice(0, 12)), muted(f.address)) },
    { title: 'Role', cell: role },
    measure('Clients', (f) => count(f.connections)),
    measure('In', (f) => byteRate(f.now.produced)),
    measure('Out', (f) => byteRate(f.now.fetched)),
    measure('Cache', (f) => bytes(f.cached)),
    measure('Up', (f) => span(f.uptime)),
  ], o.frontends));
}

/** @param {Overview} o */
function bill(o) {
  const { storage, writes, reads } = o.cost;
  return card('Monthly cost', h('b', '', monthly(o)), table([
    { title: 'For', cell: (row) => row.name },
    { title: 'Price', cell: (row) => muted(`$${row.price} ${row.per}`) },
    { title: 'Cost', kind: 'number', cell: (row) => dollars(row.dollars) },
  ], [{ name: 'Storage', per: 'a GiB', ...storage }, { name: 'PUT, LIST', per: 'for 1,000', ...writes }, { name: 'GET', per: 'for 1,000', ...reads }]),
  h('p', 'footnote', `At the prices of us-east-1, if requests go on as in the last ${span(o.history.length * o.step)}.`));
}

/** @param {import('./route.js').Route} route */
export const overview = (route) => [heading('Overview', null), live(route, async (signal) => {
  /** @type {Overview} */
  const o = await view('overview', {}, signal);
  const why = o.readOnly ? 'A read-only frontend does not join the cluster' : 'The sequencer did not answer';
  return [!o.whole && h('p', 'notice', `${why}, so the traffic shown is this frontend’s alone.`), tiles(o), charts(o), h('div', 'split', frontends(o), bill(o))];
})];
