// The socket to the broker, which comes back by itself.

/** @import { Update } from "./types.js" */
import { isListening } from "../proof.js";
import { converse, keepTicket, keyState } from "./key.js";

/** @typedef {"live" | "silent" | "down" | "stranger" | "expired" | "keyless"} LinkState */

/** The broker says something several times in a second. */
const SILENT_AFTER = 2500;
const TRY_AGAIN_AFTER = 500;

/**
 * @param {object} on
 * @param {(message: Update) => void} on.message
 * @param {(state: LinkState) => void} on.state
 * @param {() => void} on.end A socket has ended, so what was sent on it gets no answer.
 * @returns {(request: string) => boolean} Sends a request if the broker is live, and tells whether it was.
 */
export function connect(on) {
  /** @type {WebSocket | undefined} */
  let proven;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let silence;

  /** @param {Update} message @param {WebSocket} socket */
  function hear(message, socket) {
    proven = socket;
    clearTimeout(silence);
    silence = setTimeout(() => {
      proven = undefined;
      on.state("silent");
    }, SILENT_AFTER);
    if (message.ticket) return keepTicket(message.ticket);
    on.message(message);
    on.state("live");
  }

  async function keepUp() {
    for (;;) {
      const key = keyState();
      if (key !== "valid") return key === "leaving" || on.state(key);
      const state = (await isListening(location.host)) ? await converse("/status/live", hear) : "down";
      proven = undefined;
      clearTimeout(silence);
      on.end();
      if (keyState() === "valid") on.state(state);
      await new Promise((resolve) => setTimeout(resolve, TRY_AGAIN_AFTER));
    }
  }

  queueMicrotask(keepUp);
  return (request) => {
    proven?.send(request);
    return !!proven;
  };
}
