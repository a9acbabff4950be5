// The first copy of the script in a page holds its tabs, and every later copy uses that one.
// Two would take each other's records for a duplicated tab's.

/** @import { Options, Tabmux } from "./api.js" */
/** @import { LinkTo } from "./wire.js" */
import { PageTabs } from "./connection/page.js";
import { watchPasswords } from "./reading/passwords.js";
import { connectWebMcp, offerFromTag } from "./tag.js";

const FIRST_COPY = Symbol.for("tabmux");

/**
 * Gives the page's first copy, which is this one if there is none yet. The copies may be of different
 * releases, so the members keep their names.
 * @param {LinkTo} linkTo How this copy would reach the broker.
 * @returns {{api: Tabmux, offerWebMcp: (options: Options) => void}}
 */
export function firstCopy(linkTo) {
  if (!Reflect.has(globalThis, FIRST_COPY)) {
    const page = new PageTabs(linkTo);
    /** @type {ReturnType<typeof firstCopy>} */
    const copy = {
      api: {
        connect: (options = {}) => page.connect(options),
        connectWebMcp: (options = {}) => connectWebMcp(page, options),
      },
      offerWebMcp: (options) => offerFromTag(page, options),
    };
    Reflect.set(globalThis, FIRST_COPY, copy);
    // A bundle may also be loaded on a server.
    if (typeof document === "object") {
      page.follow();
      watchPasswords();
    }
  }
  return Reflect.get(globalThis, FIRST_COPY);
}
