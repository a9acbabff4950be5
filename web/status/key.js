// The key with which this page proves itself on each of its sockets.

import { meet } from "../proof.js";

const KEY = /^#(\d+)\.[0-9a-f]{64}$/;
/** The broker admits this page under no other name, as another program can listen on `localhost` beside it. */
const HOST = "127.0.0.1";

/**
 * Takes the key out of the address bar, so that it is in no screenshot or bookmark. After a reload,
 * the page goes to trade the ticket that it was given for it.
 * @returns {{key?: string, expires: number, isLeaving: boolean}}
 */
function takeKey() {
  if (location.hostname !== HOST) {
    location.replace(Object.assign(new URL(location.href), { hostname: HOST }));
    return { expires: 0, isLeaving: true };
  }
  const [found, ticket] = [KEY.exec(location.hash), sessionStorage.getItem("ticket")];
  sessionStorage.removeItem("ticket");
  if (!found && ticket) location.replace(`${location.pathname}?${ticket}`);
  else history.replaceState(null, "", location.pathname);
  addEventListener("hashchange", () => KEY.test(location.hash) && location.reload());
  return { key: found?.[0].slice(1), expires: Number(found?.[1]), isLeaving: !found && !!ticket };
}

const { key, expires, isLeaving } = takeKey();

/** @returns {"valid" | "expired" | "keyless" | "leaving"} */
export function keyState() {
  if (!key) return isLeaving ? "leaving" : "keyless";
  return Date.now() / 1000 < expires ? "valid" : "expired";
}

/** @param {string} ticket */
export const keepTicket = (ticket) => sessionStorage.setItem("ticket", ticket);

/**
 * Resolves, when the socket is over, to why.
 * @template Message
 * @param {string} path
 * @param {(message: Message, socket: WebSocket) => void} onMessage Gets what a proven broker says.
 */
export function converse(path, onMessage) {
  const socket = new WebSocket(`ws://${location.host}${path}`);
  return meet(socket, key ?? "", { first: { expires } }, (/** @type {Message} */ message) =>
    onMessage(message, socket),
  );
}
