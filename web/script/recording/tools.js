// The tools that read what was recorded.

/** @import { Tool } from "../api.js" */
/** @import { Entry } from "./journal.js" */
/** @import { Recording } from "./recorder.js" */
import { MAX_CONTENT_BYTES, countFitting, fenced } from "../inspect/text.js";
import { hideSecrets } from "../values/secrets.js";
import { LEVELS } from "./journal.js";
import { currentRecording, openRecording, watchPage } from "./recorder.js";
import { stackMapper } from "./stacks.js";
import { briefBodies, clipToBytes, hangingIndent, showExchange, showExchangeInFull } from "./traffic.js";

/** @typedef {{load: string, serial: number}} Mark A moment of the recording. It can be sent as JSON. */

const ENTRIES_PER_CALL = 100;
const MESSAGE_BYTES = 4000;
const SINCE_ARGUMENT = { type: "string", description: "An earlier answer's cursor, for what came after it." };

/** Gives a function that writes entries, for the length of one reading. */
function entryWriter() {
  const mapStacks = stackMapper();
  return async (/** @type {Entry} */ entry) => {
    const { level, text, times } = entry;
    // It is kept, as a later edit of the script would take its map away.
    entry.shown ??= mapStacks(text).then((mapped) => clipToBytes(hangingIndent(hideSecrets(mapped)), MESSAGE_BYTES));
    return `${level}${times > 1 ? ` (${times} times)` : ""}: ${await entry.shown}`;
  };
}

/**
 * One answer's worth of a list. A cursor is the recording's id and a serial number.
 * @template {{serial: number}} T
 * @param {Recording} recording
 * @param {unknown} since
 * @param {object} list
 * @param {string} list.noun
 * @param {number} list.latest
 * @param {(after: number) => {entries: T[], hasGaps: boolean}} list.read
 * @param {(entry: T) => Promise<string>} list.show
 */
async function readSince({ load, lateBy }, since, { noun, latest, read, show }) {
  const cursor = since
    ? String(since)
        .trim()
        .match(/^(\w+)-(\w):(\d+)$/)
    : undefined;
  // The letter keeps one list's cursor from skipping part of the other.
  if (cursor === null || (cursor && cursor[2] !== noun[0])) {
    throw new Error("since must be the cursor that an earlier call of this tool gave.");
  }
  const cursorAt = (/** @type {number} */ serial) => `since: "${load}-${noun[0]}:${serial}"`;
  const isThisLoad = cursor?.[1] === load;
  const { entries, hasGaps } = read(isThisLoad ? Number(cursor[3]) : 0);

  // A caller with a cursor must miss nothing, and one without wants the newest.
  const candidates = cursor ? entries.slice(0, ENTRIES_PER_CALL) : entries.slice(-ENTRIES_PER_CALL).reverse();
  // A request may end, and get a new number, while the lines are written.
  const serials = candidates.map(({ serial }) => serial);
  const lines = await Promise.all(candidates.map(show));
  const shown = lines.slice(0, countFitting(lines));
  if (!cursor) shown.reverse();
  const left = entries.length - shown.length;
  const reached = cursor && left > 0 ? serials[shown.length - 1] : latest;

  const parts = [];
  if (cursor && !isThisLoad)
    parts.push("That cursor is from before a reload, or from another tab. This load is read from its start.");
  if (lateBy > 0 && !isThisLoad)
    parts.push(`Recording began ${(lateBy / 1000).toFixed(1)}s after the page loaded, so earlier ${noun} are missing.`);
  if (hasGaps) parts.push(`Some older ${noun} are no longer kept.`);
  if (!cursor && left > 0)
    parts.push(`${left} earlier ${noun} are left out. To read from the start, pass ${cursorAt(0)}.`);
  parts.push(shown.length > 0 ? fenced(shown) : `No ${noun}.`);
  if (cursor && left > 0) parts.push(`${left} more ${noun} follow.`);
  parts.push(
    `The page loaded ${(performance.now() / 1000).toFixed(1)}s ago. For what comes next, pass ${cursorAt(reached)}`,
  );
  return parts.join("\n");
}

/** @param {{level?: any, since?: unknown}} args */
function readConsole({ level, since }) {
  const mildest = /** @type {Entry["level"]} */ (
    String(level || "debug")
      .trim()
      .toLowerCase()
  );
  if (!LEVELS.includes(mildest)) throw new Error(`level must be one of ${LEVELS.join(", ")}.`);
  const recording = currentRecording();
  const write = entryWriter();
  return readSince(recording, since, {
    noun: "messages",
    latest: recording.journal.latest,
    read: (after) => recording.journal.read(mildest, after),
    show: async (entry) => `${(entry.at / 1000).toFixed(1)}s ${await write(entry)}`,
  });
}

/** @param {{id?: unknown, since?: unknown}} args */
async function readNetwork({ id, since }) {
  const recording = currentRecording();
  const { traffic } = recording;
  if (id === undefined || id === null) {
    const read = (/** @type {number} */ after) => traffic.read(after);
    return readSince(recording, since, { noun: "requests", latest: traffic.latest, read, show: showExchange });
  }
  if (since) throw new Error("Pass id for one request or since for a list, and not both.");
  const exchange = traffic.find(Number(String(id).replace("#", "")));
  if (!exchange) throw new Error("No request with that id is kept. Call page_network without id for the list.");
  return fenced(await showExchangeInFull(exchange, MAX_CONTENT_BYTES));
}

/** @returns {Mark} */
export function markNow() {
  const { load, journal } = currentRecording();
  return { load, serial: journal.mark() };
}

/**
 * The errors and failed requests since a mark, oldest first. A mark of another load gives all of this one's.
 * They are the page's content, so the caller fences them and fits them to its answer.
 * @param {Mark} mark
 * @returns {Promise<string[]>}
 */
export async function problemsSince(mark) {
  const { load, journal } = currentRecording();
  const { entries } = journal.read("error", mark.load === load ? mark.serial : 0);
  const write = entryWriter();
  return Promise.all(
    entries.map(async (entry) => (await write(entry)) + (entry.exchange ? await briefBodies(entry.exchange) : "")),
  );
}

/** Starts listening, which lasts as long as the page. @returns {Tool[]} */
export function startRecording() {
  openRecording(0);
  watchPage();
  return [
    {
      name: "page_console",
      description:
        "Gives the page's recent console messages, uncaught errors and failed requests, with source positions. " +
        "A dev server's compile error shows in page_text.",
      inputSchema: {
        type: "object",
        properties: {
          level: { type: "string", enum: LEVELS, description: "The mildest to include." },
          since: SINCE_ARGUMENT,
        },
      },
      execute: readConsole,
    },
    {
      name: "page_network",
      description: "Lists the page's recent requests, with the start of what a failed one sent and was answered.",
      inputSchema: {
        type: "object",
        properties: {
          id: { type: "integer", description: "One request's number, for its headers and bodies." },
          since: SINCE_ARGUMENT,
        },
      },
      execute: readNetwork,
    },
  ];
}
