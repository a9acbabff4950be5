// What happens when the script loads. No other module does anything by being loaded.

/** @import { Options, Tabmux } from "./api.js" */
import { HUB_PORT, followPage, openTab } from "./connection/page.js";
import { offerFromTag, offerWebMcp } from "./tag.js";

/** Where the first copy of the script in a page leaves itself, as a bundled one sets no global. */
const FIRST_COPY = Symbol.for("tabmux");

const callStack = () => new Error().stack ?? "";

/**
 * The copies may be of different versions, so the members keep their names.
 * @returns {{api: Tabmux, offerWebMcp: (options: Options, stack: null) => void}}
 */
function firstCopy() {
  // Two copies would take each other's records for a duplicated tab's.
  if (Reflect.has(globalThis, FIRST_COPY)) return Reflect.get(globalThis, FIRST_COPY);
  /** @type {Tabmux} */
  const api = {
    connect: (options = {}) => openTab(options, callStack()),
    connectWebMcp: (options = {}) => offerWebMcp(options, callStack()),
  };
  const copy = { api, offerWebMcp: offerFromTag };
  Reflect.set(globalThis, FIRST_COPY, copy);
  // A bundle may also be loaded on a server.
  if (typeof document === "object") followPage();
  return copy;
}

/** A module has no `currentScript`, but its address is in its call stack. */
function ownTag() {
  const stack = callStack();
  const isOwn = (/** @type {HTMLScriptElement} */ { type, src }) =>
    type === "module" && src && stack.includes(`${src}:`);
  return document.currentScript ?? [...document.scripts].find(isOwn);
}

/**
 * @param {boolean} isBundled
 * @returns {Tabmux}
 */
export function main(isBundled) {
  // A second tag would offer every WebMCP tool a second time.
  const earlier = Reflect.get(globalThis, "tabmux");
  if (earlier?.connect) return earlier;
  const copy = firstCopy();
  // In a bundle nothing connects until the page asks for it.
  const tag = !isBundled && typeof document === "object" && ownTag();
  if (tag) {
    // A module's `var` is no global.
    Reflect.set(globalThis, "tabmux", copy.api);
    const { name, port, project, inspect } = tag.dataset;
    const inspects = inspect !== undefined && inspect !== "false";
    copy.offerWebMcp({ name, port: port ? Number(port) : HUB_PORT, project, inspect: inspects }, null);
  }
  return copy.api;
}
