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

/** Comes before the tab's icon is set. It is an event, as the extension sets that from another world. */
export const OWN_ICON_EVENT = "tabmux:icon";
/** The browser loads an icon within this time. */
const ICON_LOADS_WITHIN = 3000;

/** @param {(event: Event) => void} onOwn Gets each violation of the page's policy that tabmux's icon has caused. */
export function followOwnViolations(onOwn) {
  let setAt = -Infinity;
  addEventListener(OWN_ICON_EVENT, ({ timeStamp }) => (setAt = timeStamp));
  /** @param {SecurityPolicyViolationEvent} event */
  const check = (event) => {
    const isIcon = event.blockedURI === "data" && event.effectiveDirective === "img-src" && event.target === document;
    if (isIcon && event.timeStamp - setAt < ICON_LOADS_WITHIN) onOwn(event);
  };
  addEventListener("securitypolicyviolation", check, true);
}
