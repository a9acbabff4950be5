// Small helpers.

/** @import { Definition } from "./wire.js" */

export const randomId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
/** @param {number} ms */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
/** How long to wait before connecting again. @param {number} downSince In Unix milliseconds. */
export const reconnectDelay = (downSince) => Math.min(50 + (Date.now() - downSince) / 4, 2000);
/** A broker that is being replaced is back within a second, which is not reported. @param {number} downSince */
export const isLongOutage = (downSince) => Date.now() - downSince > 1000;
/** Thrown in place of a tool, of which nothing has run. */
export class Refusal extends Error {}
export const withdrawnError = () => new Refusal("The page has just withdrawn this tool.");
/** What the broker is told of a tool. @param {Definition} tool */
export const definitionOf = ({ name, title, description, inputSchema, outputSchema, annotations }) => {
  return { name, title, description, inputSchema, outputSchema, annotations };
};
export const isOnLoopback = () => /^((.+\.)?localhost|127(\.\d+){3}|\[::1\])$/.test(location.hostname);
/** A file or a sandboxed frame sends "null" as its origin, which can't be approved. */
export const hasNoOrigin = () => location.protocol === "file:" || window.origin === "null";
