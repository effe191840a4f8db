// A chart of the last minutes.
import { card, h } from './dom.js';
import { span } from './format.js';

/** @typedef {{name: string, colour: string, values: (number | null)[]}} Series newest first; null is a gap */

/** @param {string} tag @param {Record<string, string>} attributes */
function shape(tag, attributes) {
  const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** Gives a round top for the axis. @param {number} most @param {number} base of the unit's prefixes */
function ceiling(most, base) {
  const unit = base ** Math.max(Math.floor(Math.log(most) / Math.log(base)), 0);
  const decade = 10 ** Math.floor(Math.log10(most / unit));
  const top = decade * ([1, 2, 3, 4, 6, 8].find((n) => n * decade * unit >= most) ?? 10);
  return unit * (top === 1000 ? base : top);
}

/** @param {Series} series @param {number} slots @param {number} top */
function draw({ values, colour }, slots, top) {
  /** @type {[number, number][][]} */
  const runs = [[]];
  values.forEach((value, age) => (value === null ? runs.push([]) : runs[runs.length - 1].push([100 - (100 * age) / slots, 100 - (100 * value) / top])));
  const drawn = runs.filter((run) => run.length > 0);
  return [
    shape('path', { class: `area ${colour}`, d: drawn.map((run) => `M${run[0][0]},100L${run.join('L')}V100Z`).join('') }),
    shape('path', { class: `line ${colour}`, d: drawn.map((run) => `M${run[0]}L${run.join('L')}`).join('') }),
    shape('path', { class: `line dots ${colour}`, d: drawn.map((run) => (run.length === 1 ? `M${run[0]}h0` : '')).join('') }),
  ];
}

/** @param {string} title @param {Series[]} series @param {number} step seconds between values @param {(n: number) => string} format */
export function chart(title, series, step, format, base = 1000) {
  const seconds = [60, 120, 240, 360].find((s) => s >= series[0].values.length * step) ?? 600;
  const slots = seconds / step - 1;
  const top = ceiling(Math.max(...series.flatMap((s) => s.values.map(Number)), 1), base);
  const picture = shape('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none', role: 'img', 'aria-label': title });
  picture.append(...series.flatMap((s) => draw(s, slots, top)));

  const legend = h('div', 'legend');
  const cursor = h('div', 'cursor');
  /** @param {number} age */
  const point = (age) => {
    legend.replaceChildren(...series.map(({ name, colour, values }) =>
      h('span', '', h('i', `swatch ${colour}`), name, h('b', '', values[age] == null ? '–' : format(values[age])))));
    cursor.style.right = `${(100 * age) / slots}%`;
    cursor.replaceChildren(h('span', '', age ? `${span(age * step)} ago` : 'now'));
  };
  point(0);
  const plot = h('div', 'plot', picture, cursor);
  plot.onpointermove = ({ clientX }) => {
    const box = plot.getBoundingClientRect();
    point(Math.max(Math.round((slots * (box.right - clientX)) / box.width), 0));
  };
  plot.onpointerleave = () => point(0);
  return card(title, null, legend, h('div', 'chart',
    h('div', 'y-axis', ...[format(top), format(top / 2), '0'].map((text) => h('span', '', text))), plot,
    h('div', 'x-axis', ...[`${span(seconds)} ago`, span(seconds / 2), 'now'].map((text) => h('span', '', text)))));
}
