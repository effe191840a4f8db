// The form for a password or a token.
import { basic } from './api.js';
import { empty, h } from './dom.js';

/** @param {string} challenges what the frontend takes on this connection @param {string} problem @param {(authorization: string) => void} submit */
export function login(challenges, problem, submit) {
  if (!challenges.includes('Basic')) {
    return h('section', 'card login', empty('Logging in needs HTTPS',
      'Varve takes passwords and tokens only over TLS or loopback. Open the console over HTTPS, or through a tunnel to a loopback listener.'));
  }
  const user = h('input', { name: 'user', autocomplete: 'username', autocapitalize: 'none', maxLength: 255 });
  const password = h('input', { name: 'password', type: 'password', autocomplete: 'current-password', maxLength: 4096 });
  const token = h('input', { name: 'token', type: 'password', autocomplete: 'off', pattern: '\\s*[ -~]*\\s*' });
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    submit(token.value ? `Bearer ${token.value.trim().replace(/^bearer\s+/i, '')}` : basic(user.value.trim(), password.value));
  };
  queueMicrotask(() => user.focus());
  return h('form', { className: 'card login', onsubmit }, h('h1', '', 'Log in to Varve'),
    problem && h('p', { className: 'notice', role: 'alert' }, problem),
    h('label', '', 'User', user), h('label', '', 'Password', password),
    challenges.includes('Bearer') && h('label', '', 'or a bearer token', token),
    h('button', 'primary', 'Log in'));
}
