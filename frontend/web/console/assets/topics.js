// The list of topics, and one topic with the map of its tiers.
import { topicPath, view } from './api.js';
import { badge, card, empty, h, heading, link, meter, muted, pager, search, table, tile } from './dom.js';
import { bytes, count, plural } from './format.js';
import { live } from './live.js';
import { href } from './route.js';

/** @typedef {{name: string, partitions: number, offsets: number, bytes: number}} Topic */
/** @typedef {{local: number, fresh: number, archived: number}} Tiers */
/** @typedef {{partition: number, start: number, end: number, bytes: number, stretches: (Tiers & {base: number, next: number})[]}} Partition */
/** @typedef {{name: string, value: string, set: boolean}} Setting */

/** Oldest first. @type {{key: keyof Tiers, name: string, note: string}[]} */
const tiers = [
  { key: 'archived', name: 'Archived', note: 'merged, in the bucket' },
  { key: 'fresh', name: 'Fresh', note: 'in the bucket, awaiting a merge' },
  { key: 'local', name: 'Local', note: 'also cached on this frontend' },
];

/** @param {import('./route.js').Route} route */
export const topics = (route) => [heading('Topics', null, search(route, 'filter', 'Filter by name')), live(route, async (signal) => {
  /** @type {import('./dom.js').Listing<Topic>} */
  const listing = await view('topics', route.pick('filter', 'sort', 'page'), signal);
  if (listing.total === 0) {
    return [h('section', 'card', route.get('filter')
      ? empty('No topic matches', `No name that you may see contains “${route.get('filter')}”.`)
      : empty('No topics to show', 'There are none yet, or none that you may describe. To make one, produce to it:', 'echo hello | varve produce greetings'))];
  }
  const largest = Math.max(...listing.rows.map((t) => t.bytes), 1);
  return [card(plural(listing.total, 'topic'), null, table([
    { title: 'Name', sort: '', kind: 'name', cell: (t) => link(href('topic', { name: t.name }), t.name) },
    { title: 'Partitions', sort: 'partitions', kind: 'number', cell: (t) => count(t.partitions) },
    { title: 'Offsets', sort: 'offsets', kind: 'number', cell: (t) => count(t.offsets) },
    { title: 'Size', sort: 'bytes', kind: 'number', cell: (t) => bytes(t.bytes) },
    { title: '', kind: 'gauge', cell: (t) => meter(t.bytes / largest, 'archived') },
    { title: '', kind: 'number', cell: (t) => link(href('messages', { name: t.name }), 'Messages') },
  ], listing.rows, route), pager(listing, route))];
})];

/** Draws a partition's offsets. Each stretch is a link to its first record. @param {string} name @param {Partition} p */
function strip(name, p) {
  if (p.end === p.start) return h('div', 'strip');
  return h('div', 'strip', ...p.stretches.map((s) => {
    const held = tiers.filter(({ key }) => s[key] > 0);
    const title = `Offsets ${count(s.base)} to ${count(s.next - 1)}: ${held.map(({ key }) => `${bytes(s[key])} ${key}`).join(', ')}`;
    const stretch = h('a', { href: href('messages', { name, partition: p.partition, offset: s.base }), title, ariaLabel: title }, ...held.map(({ key }) => {
      const part = h('i', key);
      part.style.flexGrow = String(s[key]);
      return part;
    }));
    stretch.style.flexGrow = String(s.next - s.base);
    return stretch;
  }));
}

/** @param {string} name @param {string} current @param {import('./dom.js').Child[]} tools */
export const topicHeading = (name, current, ...tools) => heading(name, link('#/topics', 'Topics'), ...tools,
  h('div', 'segments', ...[['topic', 'Storage'], ['messages', 'Messages']].map(([screen, text]) =>
    h('a', { href: href(screen, { name }), ariaCurrent: screen === current ? 'page' : null }, text))));

/** @param {Setting[]} settings */
const settingsCard = (settings) => card('Settings', null, h('dl', 'settings', ...settings.map((s) =>
  h('div', '', h('dt', '', s.name), h('dd', '', s.set ? badge(s.value, 'good') : muted(s.value))))));

/** @param {import('./route.js').Route} route */
export function topic(route) {
  const name = route.get('name');
  return [topicHeading(name, 'topic', search(route, 'partition', 'Go to a partition')), live(route, async (signal) => {
    /** @type {Topic & {tiers: Tiers, map: import('./dom.js').Listing<Partition>, settings: Setting[] | null}} */
    const t = await view(topicPath(name), route.pick('partition', 'sort', 'page'), signal);
    const legend = h('div', 'legend', ...tiers.map((tier) => h('span', '', h('i', `swatch ${tier.key}`), tier.name)));
    return [
      h('div', 'tiles', tile('Offsets', count(t.offsets), `in ${plural(t.partitions, 'partition')}`), tile('Size', bytes(t.bytes), 'all of it in shared storage'),
        ...tiers.map((tier) => tile(tier.name, bytes(t.tiers[tier.key]), tier.note, tier.key))),
      card('Where the offsets are', legend,
        t.map.total === 0 ? empty('No such partition', `This topic has partitions 0 to ${count(t.partitions - 1)}.`) : table([
          { title: 'Partition', sort: '', kind: 'name', cell: (p) => link(href('messages', { name, partition: p.partition }), String(p.partition)) },
          { title: 'Start', kind: 'number', cell: (p) => count(p.start) },
          { title: 'Oldest to newest', kind: 'wide', cell: (p) => strip(name, p) },
          { title: 'End', sort: 'end', kind: 'number', cell: (p) => count(p.end) },
          { title: 'Size', sort: 'bytes', kind: 'number', cell: (p) => bytes(p.bytes) },
        ], t.map.rows, route), pager(t.map, route)),
      t.settings && settingsCard(t.settings),
    ];
  })];
}
