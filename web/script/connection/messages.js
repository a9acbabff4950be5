// The sentences that the person reads.

/** @import { State } from "../api.js" */
import { hasNoOrigin, isOnLoopback } from "../util.js";

/** @type {Record<State["status"], string>} */
export const MESSAGES = {
  connecting: "Connecting to tabmux.",
  connected: "Connected to tabmux.",
  standby: "Connected to tabmux, but serving no session.",
  closed: "Disconnected from tabmux.",
  "no-broker": "tabmux is not running. It starts with the next agent session.",
  "not-approved": "This site is not approved, or has been denied. To approve it, run: tabmux allow ORIGIN",
  "permission-denied":
    "The browser keeps this site from reaching apps on this device. Allow that in the site's settings.",
  "blocked-by-csp": "This page's Content-Security-Policy blocks tabmux. Its connect-src needs ws://127.0.0.1:PORT.",
  "safari-https": "Safari does not let https pages reach tabmux. Use another browser.",
};
const DEV_SERVER_NOT_APPROVED =
  "This site is not approved, or has been denied. One approval covers every dev server that is not denied, " +
  "each for its own project's sessions: tabmux allow --dev-servers. To approve this site by name, run: tabmux allow ORIGIN";
const NO_ORIGIN =
  "A page that is opened from disk or sandboxed has no origin, so it can't be approved. " +
  "Serve it over http, as with: python3 -m http.server --bind 127.0.0.1";
/** @type {Record<string, string>} */
export const REFUSALS = {
  no_session: "That session is not connected.",
  taken: "Another tab has claimed that session.",
};

/** @param {string} name */
export const replacedMessage = (name) =>
  `connect() was called again for ${JSON.stringify(name)}, so the earlier connection is closed. ` +
  "After a hot reload that is as it should be. To keep both, give each its own name.";

/**
 * @param {State["status"]} status
 * @param {number} port
 */
export function messageFor(status, port) {
  if (status === "not-approved" && hasNoOrigin()) return NO_ORIGIN;
  const message = status === "not-approved" && isOnLoopback() ? DEV_SERVER_NOT_APPROVED : MESSAGES[status];
  return message.replace("PORT", String(port)).replace("ORIGIN", location.origin);
}
