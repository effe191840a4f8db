// Chooses the screen, and keeps track of who is looking.
import { Failure, hasCredentials, useCredentials, view } from './api.js';
import { button, empty, h, muted, present } from './dom.js';
import { group, groups } from './groups.js';
import { explain } from './live.js';
import { login } from './login.js';
import { messages } from './messages.js';
import { overview } from './overview.js';
import { Route } from './route.js';
import { topic, topics } from './topics.js';

/** @type {Map<string, {section: string, build: (route: Route) => Node[]}>} */
const screens = new Map([
  ['', { section: 'Overview', build: overview }],
  ['topics', { section: 'Topics', build: topics }],
  ['topic', { section: 'Topics', build: topic }],
  ['messages', { section: 'Topics', build: messages }],
  ['groups', { section: 'Groups', build: groups }],
  ['group', { section: 'Groups', build: group }],
]);

/** @param {string} selector */
const part = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

let visit = new AbortController();
let known = false;

/** Ends whatever the last screen is doing. */
function leave() {
  visit.abort();
  visit = new AbortController();
  return visit.signal;
}

/** @param {AbortSignal} signal */
async function identify(signal) {
  /** @type {{user: string, cluster: string}} */
  const { user, cluster } = await view('session', {}, signal);
  part('#session').replaceChildren(...present([muted(`Cluster ${cluster}`), user !== 'ANONYMOUS' && h('b', '', user), hasCredentials() && button('Log out', () => become(''))]));
  known = true;
}

async function open() {
  const route = new Route(leave());
  const screen = screens.get(route.screen);
  document.title = [route.get('name') || screen?.section, 'Varve'].filter(Boolean).join(' · ');
  for (const a of part('nav').children) a.ariaCurrent = a.textContent === screen?.section ? 'page' : null;
  try {
    if (!known) await identify(route.signal);
    part('main').replaceChildren(...(screen?.build(route) ?? [empty('No such page', 'Choose a section above.')]));
    scrollTo(0, 0);
  } catch (error) {
    const explanation = !route.signal.aborted && explain(error, open);
    if (explanation && !route.signal.aborted) part('main').replaceChildren(explanation); // unless that brought up the log-in
  }
}

/** @param {string} authorization */
function forget(authorization) {
  useCredentials(authorization);
  known = false;
  part('#session').replaceChildren();
}

/** @param {string} authorization */
function become(authorization) {
  forget(authorization);
  open();
}

addEventListener('loggedout', (event) => {
  const failure = /** @type {CustomEvent<Failure>} */ (event).detail;
  const problem = hasCredentials() ? `Refused: ${failure.message.replace('not authenticated: ', '')}.` : '';
  leave();
  forget('');
  part('main').replaceChildren(login(failure.challenges, problem, become));
});

const root = document.documentElement;
part('#theme').onclick = () => {
  const dark = root.dataset.theme ? root.dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  localStorage.setItem('varve-theme', (root.dataset.theme = dark ? 'light' : 'dark'));
};
addEventListener('hashchange', open);
open();
root.dataset.theme = localStorage.getItem('varve-theme') ?? '';
