// Small helpers.

/** @import { Definition } from "./wire.js" */

export const randomId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
/** @param {number} ms */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
/** What the broker is told of a tool. @param {Definition} tool */
export const definitionOf = ({ name, title, description, inputSchema, outputSchema, annotations }) => {
  return { name, title, description, inputSchema, outputSchema, annotations };
};
export const isOnLoopback = () => /^((.+\.)?localhost|127(\.\d+){3}|\[::1\])$/.test(location.hostname);
/** A file or a sandboxed frame sends "null" as its origin, which can't be approved. */
export const hasNoOrigin = () => location.protocol === "file:" || window.origin === "null";
