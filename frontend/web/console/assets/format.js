// Numbers and times, as people read them.

/** @param {number} n */
export const count = (n) => n.toLocaleString('en-US');

/** Gives about three digits. @param {number} n */
export const figure = (n) => count(n >= 100 ? Math.round(n) : Number(n.toPrecision(n >= 1 ? 3 : 2)));

/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;

/** @param {number} n */
export function bytes(n) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];
  const power = n < 1024 ? 0 : Math.min(Math.floor(Math.log2(n) / 10), units.length - 1);
  return `${figure(n / 1024 ** power)} ${units[power]}`;
}

/** @param {number} n */
export const byteRate = (n) => `${bytes(n)}/s`;

/** @param {number} n */
export const rate = (n) => `${figure(n)}/s`;

/** @param {number} ms */
export const millis = (ms) => (ms >= 1000 ? `${figure(ms / 1000)} s` : `${figure(ms)} ms`);

/** @param {number} n */
export const dollars = (n) => (n > 0 && n < 0.005 ? '< $0.01' : n.toLocaleString('en-US', { style: 'currency', currency: 'USD' }));

/** @param {number} seconds */
export function span(seconds) {
  if (seconds < 120) return `${Math.round(Math.max(seconds, 0))} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

/** Gives Unix milliseconds in the browser's zone. @param {number} ms */
export function time(ms) {
  const local = new Date(ms - new Date(ms).getTimezoneOffset() * 60000);
  return ms < 0 || Number.isNaN(local.getTime()) ? String(ms) : local.toISOString().replace('T', ' ').slice(0, -1);
}
