// A screen's state lives in the address's fragment, so every view can be shared as a link.

/** @param {string} screen @param {Record<string, string | number>} parameters */
export function href(screen, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value !== '').map(([name, value]) => [name, String(value)]));
  return `#/${screen}${query.size ? '?' : ''}${query}`;
}

/** One visit to a screen. */
export class Route {
  /** @param {AbortSignal} signal ends with the visit */
  constructor(signal) {
    const [, screen = '', query = ''] = /^#?\/?([^?]*?)\/?(?:\?(.*))?$/s.exec(location.hash) ?? [];
    this.screen = screen;
    this.signal = signal;
    this.parameters = Object.fromEntries(new URLSearchParams(query));
    this.onchange = () => {};
  }

  /** @param {string} name */
  get(name) {
    return this.parameters[name] ?? '';
  }

  /** @param {string[]} names */
  pick(...names) {
    return Object.fromEntries(names.map((name) => [name, this.get(name)]));
  }

  /** Changes parameters without leaving the screen. @param {Record<string, string>} changes */
  set(changes) {
    if (this.signal.aborted) return;
    history.replaceState(null, '', href(this.screen, Object.assign(this.parameters, changes)));
    this.onchange();
  }
}
