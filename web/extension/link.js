// One tab's socket to the broker, which comes back by itself.

/** @import { FromBroker, Link, LinkEvents } from "../script/wire.js" */
/** @import { Obstacle } from "./types.js" */
import { isListening, meet } from "../proof.js";
import { isLongOutage, pause, reconnectDelay } from "../script/util.js";
import { devServers, settleDevServers } from "./dev-servers.js";
import { readPairing } from "./upgrade.js";

/** A broker that leaves a request unanswered for this long is shown as not answering. */
export const FROZEN_AFTER = 2000;

/**
 * @param {{site: string, needsProject?: boolean, loaded?: number, isBox?: boolean}} page
 * @param {LinkEvents} on
 * @param {(obstacle: Obstacle | undefined) => void} onObstacle
 * @returns {Link}
 */
export function pairedLink(page, on, onObstacle) {
  /** @type {WebSocket | undefined} */
  let socket;
  let [isClosed, isProven] = [false, false];

  /** Resolves when the socket is over: to why, or to nothing if it was let in. */
  async function runSocket() {
    if (page.needsProject && devServers.isDue) await settleDevServers();
    const { port, secret } = await readPairing();
    /** @type {Obstacle | undefined} */
    let obstacle = "no-broker";
    // A closed port refuses at once, and a frozen broker leaves the request waiting.
    const silence = setTimeout(() => onObstacle((obstacle = "frozen")), FROZEN_AFTER);
    const isThere = await isListening(`127.0.0.1:${port}`);
    clearTimeout(silence);
    if (!isThere || isClosed) return obstacle;
    obstacle = "no-broker";
    socket = new WebSocket(`ws://127.0.0.1:${port}/extension`);
    /** @param {FromBroker | {obstacle: Obstacle}} message */
    const receive = (message) => {
      if (isClosed) return;
      isProven = true;
      if (obstacle) onObstacle((obstacle = "obstacle" in message ? message.obstacle : undefined));
      if ("type" in message) on.message(message);
    };
    const end = await meet(socket, secret, { last: page }, receive);
    isProven = false;
    // Something listened, and it gave no proof.
    return obstacle === "no-broker" && (end !== "down" || (await isListening(`127.0.0.1:${port}`)))
      ? "stranger"
      : obstacle;
  }

  return {
    async open() {
      for (let since = Date.now(); !isClosed;) {
        const obstacle = await runSocket().catch(() => /** @type {const} */ ("stranger"));
        if (isClosed) return;
        if (!obstacle) since = Date.now();
        if (isLongOutage(since)) onObstacle(obstacle);
        on.down(obstacle ? "no-broker" : "connecting");
        await pause(reconnectDelay(since));
      }
    },
    close(code) {
      isClosed = true;
      socket?.close(code);
    },
    send(text) {
      // What is dropped here, the broker recalls.
      if (isProven && socket?.readyState === WebSocket.OPEN) socket.send(text);
    },
  };
}
