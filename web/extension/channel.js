// The events between page.js, in the site's world, and relay.js, in the extension's. The site can read
// and forge them all, so they carry only its own tools and their calls. A page.js that is running stays
// through an upgrade, so these only ever gain members.

/** @import { CallContext } from "../script/api.js" */
/** @import { Call } from "../script/wire.js" */
/** @import { Offer } from "./types.js" */

/**
 * @typedef {{kind: "hello", inspects: boolean, isOver?: boolean, box?: string}
 *   | {kind: "record"}
 *   | {kind: "run", run: string, tool: string, args: Call["args"], client?: string}
 *   | {kind: "abort", run: string}} ToPage
 * @typedef {{kind: "tools"} & Offer
 *   | {kind: "progress", run: string, values: Parameters<CallContext["progress"]>}
 *   | {kind: "outcome", run: string}} FromPage
 */

/**
 * @template Kind
 * @typedef {Omit<Extract<ToPage | FromPage, {kind: Kind}>, "kind">} Members
 */

/**
 * @template {(ToPage | FromPage)["kind"]} Kind
 * @param {Kind} kind
 * @param {Members<Kind>} members
 * @param {string} [text] It follows as it is, which spares a large result being escaped.
 */
export function sendEvent(kind, members, text = "") {
  dispatchEvent(new CustomEvent(`tabmux:${kind}`, { detail: `${JSON.stringify(members)}\n${text}` }));
}

/**
 * @template {(ToPage | FromPage)["kind"]} Kind
 * @param {Kind} kind
 * @param {(members: Members<Kind>, text: string) => void} listener
 */
export function onEvent(kind, listener) {
  addEventListener(`tabmux:${kind}`, (event) => {
    const { detail } = /** @type {CustomEvent<string>} */ (event);
    const end = detail.indexOf("\n");
    listener(JSON.parse(detail.slice(0, end)), detail.slice(end + 1));
  });
}
