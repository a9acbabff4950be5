// The socket to the broker, which comes back by itself.

/** @import { Update } from "./types.js" */
import { isListening, meet } from "../proof.js";

/** @typedef {"live" | "silent" | "down" | "stranger" | "expired" | "keyless"} LinkState */

const KEY = /^#(\d+)\.[0-9a-f]{64}$/;
/** The broker says something several times in a second. */
const SILENT_AFTER = 2500;
const TRY_AGAIN_AFTER = 500;

/**
 * Takes the key out of the address bar, so that it is in no screenshot or bookmark. After a reload,
 * the page goes to trade the ticket that it was given for it.
 */
function takeKey() {
  const [found, ticket] = [KEY.exec(location.hash), sessionStorage.getItem("ticket")];
  sessionStorage.removeItem("ticket");
  if (!found && ticket) location.replace(`${location.pathname}?${ticket}`);
  else history.replaceState(null, "", location.pathname);
  addEventListener("hashchange", () => KEY.test(location.hash) && location.reload());
  return { key: found?.[0].slice(1), expires: Number(found?.[1]), isLeaving: !found && !!ticket };
}

/**
 * @param {(message: Update) => void} onMessage
 * @param {(state: LinkState) => void} onState
 * @returns {(request: string) => void} Sends a request, if the broker is live.
 */
export function connect(onMessage, onState) {
  const { key, expires, isLeaving } = takeKey();
  /** @type {WebSocket | undefined} */
  let proven;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let silence;

  /** @param {string} key */
  function converse(key) {
    const socket = new WebSocket(`ws://${location.host}/status/live`);
    return meet(socket, key, { first: { expires } }, (/** @type {Update} */ message) => hear(socket, message));
  }

  /** @param {WebSocket} socket @param {Update} message */
  function hear(socket, message) {
    proven = socket;
    clearTimeout(silence);
    silence = setTimeout(() => {
      // A click must not be carried out minutes later.
      proven = undefined;
      onState("silent");
    }, SILENT_AFTER);
    if (message.ticket) return sessionStorage.setItem("ticket", message.ticket);
    onMessage(message);
    onState("live");
  }

  /** @param {string} key */
  async function keepUp(key) {
    const isValid = () => Date.now() / 1000 < expires;
    while (isValid()) {
      const state = (await isListening(location.host)) ? await converse(key) : "down";
      proven = undefined;
      clearTimeout(silence);
      if (isValid()) onState(state);
      await new Promise((resolve) => setTimeout(resolve, TRY_AGAIN_AFTER));
    }
    onState("expired");
  }

  if (key) keepUp(key);
  else if (!isLeaving) queueMicrotask(() => onState("keyless"));
  return (request) => proven?.send(request);
}
