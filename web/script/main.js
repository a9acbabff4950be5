// What happens when the script loads. No other module does anything by being loaded.

/** @import { Tabmux } from "./api.js" */
import { prepareComments } from "./comments/comments.js";
import { linkTo, placeQuery } from "./connection/link.js";
import { HUB_PORT } from "./connection/page.js";
import { PRESENCE_EVENT, ownPresence } from "./connection/presence.js";
import { firstCopy } from "./first-copy.js";

/** A module has no `currentScript`, but its address is in its call stack. */
function ownTag() {
  const stack = new Error().stack ?? "";
  const isOwn = (/** @type {HTMLScriptElement} */ { type, src }) =>
    type === "module" && src && stack.includes(`${src}:`);
  return document.currentScript ?? [...document.scripts].find(isOwn);
}

/** The box is the hub's, and so is asked for once that has let the page in. @param {number} port @param {string | undefined} project */
function offerComments(port, project) {
  const show = prepareComments(placeQuery(project));
  const showIfLetIn = () => ownPresence() === "approved" && show(`http://127.0.0.1:${port}/box`);
  addEventListener(PRESENCE_EVENT, showIfLetIn);
}

/**
 * @param {boolean} isBundled
 * @returns {Tabmux}
 */
export function main(isBundled) {
  // A second tag would offer every WebMCP tool a second time.
  const earlier = Reflect.get(globalThis, "tabmux");
  if (earlier?.connect) return earlier;
  const copy = firstCopy(linkTo);
  // In a bundle nothing connects until the page asks for it.
  const tag = !isBundled && typeof document === "object" && ownTag();
  if (tag) {
    // A module's `var` is no global.
    Reflect.set(globalThis, "tabmux", copy.api);
    const { name, port, project, inspect } = tag.dataset;
    const inspects = inspect !== undefined && inspect !== "false";
    const hubPort = port ? Number(port) : HUB_PORT;
    copy.offerWebMcp({ name, port: hubPort, project, inspect: inspects });
    if (inspects) offerComments(hubPort, project);
  }
  return copy.api;
}
