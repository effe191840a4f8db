// The parts that screens are built of. A string is always a text node.
import { count } from './format.js';

/** @typedef {Node | string | false | null | undefined} Child */

/** @param {Child[]} children @returns {(Node | string)[]} */
export const present = (children) => children.filter((child) => child !== false && child != null);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} properties or a class name
 * @param {Child[]} children
 */
export function h(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === 'string' ? properties && { className: properties } : properties);
  element.append(...present(children));
  return element;
}

/** @param {string} href @param {string} text */
export const link = (href, text) => h('a', { href }, text);

/** @param {string} text @param {() => void} onclick */
export const button = (text, onclick, disabled = false) => h('button', { type: 'button', onclick, disabled }, text);

/** @param {string} text */
export const badge = (text, tone = '') => h('span', `badge ${tone}`, text);

/** @param {string} text */
export const muted = (text) => h('span', 'muted', text);

/** @param {string} title @param {Child} aside @param {Child[]} body */
export const card = (title, aside, ...body) => h('section', 'card', h('div', 'card-head', h('h2', '', title), aside), ...body);

/** @param {string} label @param {string} value @param {Child} [note] @param {string} [colour] the class of a swatch */
export const tile = (label, value, note, colour) =>
  h('div', 'tile', h('div', 'label', colour && h('i', `swatch ${colour}`), label), h('div', 'value', value), h('div', 'note', note));

/** @param {string} title @param {string} advice @param {string} [command] */
export const empty = (title, advice, command) => h('div', 'empty', h('h3', '', title), h('p', '', advice), command && h('code', '', command));

/** @param {string} title @param {Child} above @param {Child[]} tools */
export const heading = (title, above, ...tools) => h('div', 'heading', h('div', 'title', above && h('div', 'crumbs', above), h('h1', '', title)), h('div', 'tools', ...tools));

/** @param {number} share from 0 to 1 */
export function meter(share, colour = 'fresh') {
  const filled = h('i', colour);
  filled.style.width = share > 0 ? `max(2px, ${100 * share}%)` : '0';
  return h('span', 'meter', filled);
}

/**
 * @template Row
 * @typedef {{title: string, cell: (row: Row) => Child, kind?: string, sort?: string}} Column
 */

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {import('./route.js').Route} [route] whose sort the headers set
 */
export function table(columns, rows, route) {
  /** @param {Column<Row>} column */
  const header = ({ title, kind = '', sort }) => {
    if (!route || sort === undefined) return h('th', kind, title);
    const ariaSort = route.get('sort') !== sort ? 'none' : sort ? 'descending' : 'ascending';
    return h('th', { className: kind, ariaSort }, button(title, () => route.set({ sort, page: '' })));
  };
  return h('div', 'scroll', h('table', '',
    h('thead', '', h('tr', '', ...columns.map(header))),
    h('tbody', '', ...rows.map((row) => h('tr', '', ...columns.map((c) => h('td', c.kind ?? '', c.cell(row))))))));
}

/**
 * @template Row
 * @typedef {{rows: Row[], total: number, page: number, size: number}} Listing
 */

/** @param {Listing<unknown>} listing @param {import('./route.js').Route} route */
export function pager({ rows, total, page, size }, route) {
  const last = Math.ceil(total / size) - 1;
  /** @param {string} text @param {number} to */
  const turn = (text, to) => button(text, () => route.set({ page: to ? String(to) : '' }), to === page || to < 0 || to > last);
  return last > 0 && h('div', 'pager', muted(`${count(page * size + 1)}–${count(page * size + rows.length)} of ${count(total)}`),
    turn('First', 0), turn('Previous', page - 1), turn('Next', page + 1), turn('Last', last));
}

/** @param {import('./route.js').Route} route @param {string} name of the parameter @param {string} placeholder */
export function search(route, name, placeholder) {
  let timer = 0;
  const input = h('input', { type: 'search', name, placeholder, ariaLabel: placeholder, value: route.get(name), maxLength: 1024 });
  input.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(() => route.set({ [name]: input.value.trim(), page: '' }), 150);
  };
  return input;
}
