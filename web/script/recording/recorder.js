// Starts and stops the recording, and holds what it has gathered.

/** @import { Note } from "./journal.js" */
/** @import { KeepRequest } from "./requests.js" */
import { randomId } from "../util.js";
import { recordConsole, recordUncaught, recordViolations } from "./console.js";
import { Journal } from "./journal.js";
import { recordRequests } from "./requests.js";
import { Traffic, shownAddress } from "./traffic.js";

/**
 * @typedef {object} Recording
 * @property {Journal} journal
 * @property {Traffic} traffic
 * @property {string} load Its id, as serial numbers start again with each recording.
 * @property {number} from On the page's clock. What the browser remembers of the time before is left out.
 * @property {number} lateBy How long after the page loaded it began, or 0 if it missed nothing.
 */

/** None while it is stopped. @type {Recording | undefined} */
let recording;
/** It is there once the page is being watched. @type {(() => void) | undefined} */
let catchUpOnResources;

/** @type {Note} */
const noteMessage = (level, text) => recording?.journal.note(level, text);

/** @type {KeepRequest} */
function keepRequest(url, describe) {
  const began = recording;
  const sent = began && { url, at: performance.now(), ...describe() };
  if (!began || !sent || sent.at < began.from) return () => {};
  const exchange = began.traffic.begin(sent);
  return (answer) => {
    if (recording !== began) return;
    const answered = { at: performance.now(), ...answer() };
    began.traffic.end(exchange, answered);
    if (!answered.hasFailed) return;
    const text = `Request failed: ${sent.method} ${shownAddress(url)}: ${answered.outcome}`;
    began.journal.note("error", text, answered.at, exchange);
  };
}

/**
 * Begins to keep messages and requests, unless that has begun.
 * @param {number} from On the page's clock. The browser remembers requests, and earlier ones are left out.
 */
export function openRecording(from) {
  const lateBy = from || (document.readyState === "complete" ? performance.now() : 0);
  recording ??= {
    journal: new Journal(),
    traffic: new Traffic(),
    load: parseInt(randomId()).toString(36),
    from,
    lateBy,
  };
}

/** Starts listening, which lasts as long as the page. */
export function watchPage() {
  recordConsole(noteMessage);
  recordUncaught(noteMessage);
  recordViolations(noteMessage);
  catchUpOnResources = recordRequests(keepRequest);
}

/** Forgets what was recorded, and keeps nothing until a recording is opened again. */
export function eraseRecording() {
  recording = undefined;
}

export function currentRecording() {
  if (!recording) throw new Error("This page is not being recorded.");
  catchUpOnResources?.();
  return recording;
}
