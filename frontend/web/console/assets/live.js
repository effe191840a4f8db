// Loading a part of a screen, keeping it current, and saying what went wrong.
import { Failure } from './api.js';
import { button, empty, h, present } from './dom.js';

const refreshMillis = 2000;

/** @type {Record<string, [title: string, advice: string]>} */
const explanations = {
  '': ['Cannot reach Varve', 'Check that the frontend, or the balancer before it, is running.'],
  STATUS_FORBIDDEN: ['You may not see this', 'An administrator can grant the permission with “varve acl”.'],
  STATUS_UNKNOWN_TOPIC: ['No such topic', 'It may have been deleted. Topics lists those that exist.'],
  STATUS_UNKNOWN_PARTITION: ['No such partition', 'Partitions are numbered from 0.'],
  STATUS_TOO_LARGE: ['Too much at once', 'Choose one partition.'],
  STATUS_UNAVAILABLE: ['The frontend is not ready', 'It is starting, stopping or cut off from the bucket.'],
  STATUS_STORAGE_ERROR: ['The records cannot be read', '“varve verify” finds damaged objects in the bucket.'],
};

/** @param {unknown} error @param {() => void} retry */
export function explain(error, retry) {
  const status = error instanceof Failure ? error.status : 'unexpected';
  if (status === 'STATUS_UNAUTHENTICATED') dispatchEvent(new CustomEvent('loggedout', { detail: error }));
  const [title, advice] = explanations[status] ?? ['That did not work', ''];
  const said = error instanceof Error ? error.message : String(error);
  return h('section', { className: 'card failure', role: 'alert' },
    empty(title, advice, said.replace(/^(the frontend cannot serve now; try again|invalid argument): /, '')), button('Try again', retry));
}

/** Replacing these would undo what the user is doing. @param {HTMLElement} target */
function isInUse(target) {
  const selection = getSelection();
  return target.matches(':active') || target.querySelector('.plot:hover') !== null || (selection?.type === 'Range' && target.contains(selection.anchorNode));
}

/** Keeps the keyboard's place. @param {HTMLElement} target @param {import('./dom.js').Child[]} children */
function replace(target, children) {
  const stops = () => /** @type {HTMLElement[]} */ ([...target.querySelectorAll('a, button')]);
  const focused = stops().findIndex((stop) => stop === document.activeElement);
  const scrolled = [...target.querySelectorAll('.scroll')].map((box) => box.scrollLeft);
  target.replaceChildren(...present(children));
  target.querySelectorAll('.scroll').forEach((box, i) => scrolled[i] && box.scrollTo(scrolled[i], 0));
  stops()[focused]?.focus({ preventScroll: true });
}

/**
 * Gives an element that shows what render makes, anew when the route changes and,
 * if it repeats, every few seconds while the tab is in view.
 * @param {import('./route.js').Route} route
 * @param {(signal: AbortSignal) => Promise<import('./dom.js').Child[]>} render
 */
export function live(route, render, repeats = true) {
  const target = h('div', 'stack', h('p', 'loading', 'Loading…'));
  let current = new AbortController();
  const load = async (asked = true) => {
    current.abort();
    current = new AbortController();
    const signal = AbortSignal.any([route.signal, current.signal]);
    const began = performance.now();
    target.ariaBusy = String(asked);
    if (asked || !document.hidden) {
      const children = await render(signal).catch((error) => (signal.aborted ? [] : [explain(error, () => load())]));
      if (signal.aborted) return;
      if (asked || !isInUse(target)) replace(target, children);
    }
    target.ariaBusy = 'false';
    if (repeats) setTimeout(() => signal.aborted || load(false), Math.max(refreshMillis, 10 * (performance.now() - began)));
  };
  route.onchange = load;
  load();
  return target;
}
