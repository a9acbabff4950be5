// What tabmux itself logs and fetches, so that none of it is taken for the page's.

const PROBED_URLS = Symbol.for("tabmux.probedUrls");
/**
 * The addresses that the script itself has asked for. The extension's copy of the script and the page's share it.
 * @type {Set<string>}
 */
export const probedUrls = Reflect.get(globalThis, PROBED_URLS) ?? new Set();
Reflect.set(globalThis, PROBED_URLS, probedUrls);
let isLogging = false;

export const isOwnLine = () => isLogging;

/**
 * @param {"info" | "warn"} level
 * @param {string} text
 */
export function logOwnLine(level, text) {
  isLogging = true;
  try {
    // A console reads "%" as a directive only where arguments follow.
    console[level](`tabmux: ${text}`);
  } finally {
    isLogging = false;
  }
}
