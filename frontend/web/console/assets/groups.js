// The list of consumer groups, and one group's lag in each partition.
import { view } from './api.js';
import { badge, card, empty, h, heading, link, meter, muted, pager, search, table, tile } from './dom.js';
import { count, plural, span } from './format.js';
import { live } from './live.js';
import { href } from './route.js';

/** @typedef {{name: string, state: string, protocol: string, topics: string[], topicCount: number, partitions: number, lag: number}} Group */
/** @typedef {{id: string, client: string, host: string, partitions: number}} Member */
/** @typedef {{topic: string, partition: number, committed: number, committedAt: number, start: number, end: number, lag: number, owner: string}} Lag */

/** @param {string} state */
const spell = (state) => (state.endsWith('Rebalance') ? 'Rebalancing' : state || 'Unknown');

/** @param {string} name */
const topicLink = (name) => link(href('topic', { name }), name);

/** @param {import('./route.js').Route} route */
export const groups = (route) => [heading('Groups', null, search(route, 'filter', 'Filter by name')), live(route, async (signal) => {
  /** @type {import('./dom.js').Listing<Group>} */
  const listing = await view('groups', route.pick('filter', 'sort', 'page'), signal);
  if (listing.total === 0) {
    return [h('section', 'card', route.get('filter')
      ? empty('No group matches', `No name that you may see contains “${route.get('filter')}”.`)
      : empty('No groups to show', 'There are none yet, or none that you may describe. A group appears when a consumer joins it:', 'varve consume greetings --group readers'))];
  }
  const worst = Math.max(...listing.rows.map((g) => g.lag), 1);
  return [card(plural(listing.total, 'group'), null, table([
    { title: 'Name', sort: '', kind: 'name', cell: (g) => link(href('group', { name: g.name }), g.name || '(no name)') },
    { title: 'State', cell: (g) => badge(spell(g.state), g.state === 'Stable' ? 'good' : g.state === 'Empty' ? '' : 'warn') },
    { title: 'Topics', cell: (g) => h('span', 'words', ...g.topics.map(topicLink), g.topicCount > g.topics.length && muted(`and ${count(g.topicCount - g.topics.length)} more`)) },
    { title: 'Partitions', kind: 'number', cell: (g) => count(g.partitions) },
    { title: 'Lag', sort: 'lag', kind: 'number', cell: (g) => (g.lag < 0 ? muted('hidden') : count(g.lag)) },
    { title: '', kind: 'gauge', cell: (g) => meter(g.lag / worst, 'local') },
  ], listing.rows, route), pager(listing, route))];
})];

/** @param {import('./dom.js').Listing<Lag>} offsets @param {import('./route.js').Route} route */
function lags(offsets, route) {
  if (offsets.total === 0) {
    return route.get('filter') ? empty('No topic matches', 'The group has no offsets in a topic of that name.')
      : empty('No committed offsets', 'Lag is shown once a member commits, in the topics that you may describe.');
  }
  return table([
    { title: 'Topic', sort: '', kind: 'name', cell: (p) => topicLink(p.topic) },
    { title: 'Partition', kind: 'number', cell: (p) => String(p.partition) },
    { title: 'Member', cell: (p) => p.owner || muted('–') },
    { title: 'Last commit', kind: 'number', cell: (p) => muted(`${span((Date.now() - p.committedAt) / 1000)} ago`) },
    { title: 'Committed', kind: 'number', cell: (p) => link(href('messages', { name: p.topic, partition: p.partition, offset: Math.max(p.committed, 0) }), count(p.committed)) },
    { title: 'End', kind: 'number', cell: (p) => count(p.end) },
    { title: 'Lag', sort: 'lag', kind: 'number', cell: (p) => h('b', '', count(p.lag)) },
    { title: 'Share unread', kind: 'gauge', cell: (p) => meter(p.lag / Math.max(p.end - p.start, 1), 'local') },
  ], offsets.rows, route);
}

/** @param {import('./route.js').Route} route */
export function group(route) {
  const name = route.get('name');
  return [heading(name, link('#/groups', 'Groups'), search(route, 'filter', 'Filter by topic')), live(route, async (signal) => {
    /**
     * @type {{state: string, protocol: string, lag: number, partitions: number, membersHidden: boolean,
     *   members: import('./dom.js').Listing<Member>, offsets: import('./dom.js').Listing<Lag>} | undefined}
     */
    const g = await view('group', { group: name, ...route.pick('filter', 'sort', 'page') }, signal).catch((error) => {
      if (!error.message.endsWith('no such group')) throw error;
    });
    if (!g) return [h('section', 'card', empty('No such group', 'It has no members and no committed offsets. It may have been deleted, or its offsets have expired.'))];
    const { rows, total } = g.members;
    return [
      h('div', 'tiles', tile('Lag', count(g.lag), `offsets behind, in ${plural(g.partitions, 'partition')}`), tile('State', spell(g.state), `${g.protocol} protocol`),
        g.membersHidden ? tile('Members', '–', 'they read a topic that you may not describe') : tile('Members', count(total), total ? 'connected' : 'no consumer has joined')),
      card('Lag by partition', null, lags(g.offsets, route), pager(g.offsets, route)),
      total > 0 && card('Members', total > rows.length && muted(`the first ${rows.length} of ${count(total)}`), table([
        { title: 'Client', kind: 'name', cell: (m) => m.client },
        { title: 'Host', cell: (m) => m.host },
        { title: 'Member id', cell: (m) => muted(m.id) },
        { title: 'Partitions', kind: 'number', cell: (m) => count(m.partitions) },
      ], rows)),
    ];
  })];
}
