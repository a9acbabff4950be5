// The socket on which sessions' own tabs are watched. It asks for pictures only of what is in sight.

/** @import { About, FromHost, Picture } from "./types.js" */
import { converse, keyState } from "./key.js";

/**
 * @typedef {object} View A place where a tab is shown.
 * @property {string} tab
 * @property {"small" | "large"} size
 * @property {(picture: Picture) => Promise<void>} draw
 * @property {(about: About | undefined) => void} tell It is told nothing while the socket is down.
 */

const RECONNECT_AFTER = 1000;

/** Those in sight. @type {Set<View>} */
const views = new Set();
/** @type {WebSocket | undefined} */
let socket;
let isRunning = false;

/** @param {object} message */
export const sendToHost = (message) => socket?.send(JSON.stringify(message));

/** A large view covers the others. */
function uncovered() {
  const large = [...views].filter(({ size }) => size === "large");
  return large.length > 0 ? large : [...views];
}

/** @param {FromHost} message @param {WebSocket} from */
async function hear({ ready, about, picture }, from) {
  const viewsOf = (/** @type {string} */ id) => uncovered().filter(({ tab }) => tab === id);
  if (ready) {
    socket = from;
    askForPictures();
  }
  if (about) for (const view of viewsOf(about[0])) view.tell(about[1]);
  if (picture) {
    await Promise.allSettled(viewsOf(picture[0]).map((view) => view.draw(picture[1])));
    requestAnimationFrame(() => sendToHost({ drawn: picture[0] }));
  }
}

async function keepUp() {
  isRunning = true;
  while (views.size > 0 && keyState() === "valid") {
    await converse("/status/tabs", hear);
    socket = undefined;
    for (const view of views) view.tell(undefined);
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_AFTER));
  }
  isRunning = false;
}

function askForPictures() {
  sendToHost({ watch: Object.fromEntries(document.hidden ? [] : uncovered().map(({ tab, size }) => [tab, size])) });
}

/** @param {View} view @param {boolean} isInSight */
export function setInSight(view, isInSight) {
  if (isInSight) views.add(view);
  else views.delete(view);
  askForPictures();
  if (!isRunning) keepUp();
}

document.addEventListener("visibilitychange", askForPictures);
// A page that the browser keeps for its Back button must not keep a tab from its agent.
addEventListener("pagehide", () => socket?.close());
