// The tools that read what was recorded.

/** @import { Tool } from "../api.js" */
/** @import { Entry, Note } from "./journal.js" */
import { countFitting, fenced } from "../inspect/text.js";
import { randomId } from "../util.js";
import { recordConsole, recordUncaught } from "./console.js";
import { Journal, LEVELS } from "./journal.js";
import { recordRequests } from "./requests.js";

const ENTRIES_PER_CALL = 100;

/** While there is none, nothing is kept. @type {{journal: Journal, load: string, from: number, lateBy: number} | undefined} */
let recording;

/** Further lines are indented, so that a message can't pass for several. @param {Entry} entry */
function showEntry({ level, text, at, times }) {
  const indented = text.split(/\r\n?|[\n\u2028\u2029]/).join("\n  ");
  return `${(at / 1000).toFixed(1)}s ${level}${times > 1 ? ` (${times} times)` : ""}: ${indented}`;
}

/**
 * A cursor is the load's id and a serial number, as those start again with each load.
 * @param {Journal} journal
 * @param {{load: string, lateBy: number}} recording
 * @param {{level?: any, since?: unknown}} args
 */
function readConsole(journal, { load, lateBy }, { level, since }) {
  level ||= "debug";
  if (!LEVELS.includes(level)) throw new Error(`level must be one of ${LEVELS.join(", ")}.`);
  const cursor = since ? String(since).match(/^(\w+):(\d+)$/) : undefined;
  if (cursor === null) throw new Error("since must be the cursor that an earlier call of page_console gave.");
  const isThisLoad = cursor?.[1] === load;
  const { entries, hasGaps } = journal.read(level, isThisLoad ? Number(cursor[2]) : 0);

  // A caller with a cursor must miss nothing, and one without wants the newest.
  const candidates = cursor ? entries.slice(0, ENTRIES_PER_CALL) : entries.slice(-ENTRIES_PER_CALL).reverse();
  const shown = candidates.slice(0, countFitting(candidates.map(showEntry)));
  if (!cursor) shown.reverse();
  const left = entries.length - shown.length;
  const reached = cursor && left > 0 ? shown[shown.length - 1].serial : journal.latest;

  const parts = [];
  if (cursor && !isThisLoad)
    parts.push("That cursor is from before a reload, or from another tab. This load is read from its start.");
  if (lateBy > 0 && !isThisLoad)
    parts.push(
      `Recording began ${(lateBy / 1000).toFixed(1)}s after the page loaded, so earlier messages are missing.`,
    );
  if (hasGaps) parts.push("Some older messages are no longer kept.");
  if (!cursor && left > 0)
    parts.push(`${left} earlier messages are left out. To read from the start, pass since: "${load}:0".`);
  parts.push(shown.length > 0 ? fenced(shown.map(showEntry)) : "No messages.");
  if (cursor && left > 0) parts.push(`${left} more messages follow.`);
  parts.push(
    `The page loaded ${(performance.now() / 1000).toFixed(1)}s ago. For what comes next, pass since: "${load}:${reached}"`,
  );
  return parts.join("\n");
}

/**
 * Begins to keep messages, unless that has begun.
 * @param {number} from On the page's clock. The browser remembers failed requests, and earlier ones are left out.
 */
export function openRecording(from) {
  const lateBy = from || (document.readyState === "complete" ? performance.now() : 0);
  recording ??= { journal: new Journal(), load: parseInt(randomId()).toString(36), from, lateBy };
}

/** Forgets what was recorded, and keeps nothing until a recording is opened again. */
export function eraseRecording() {
  recording = undefined;
}

/** Starts listening, which lasts as long as the page. @returns {Tool[]} */
export function startRecording() {
  openRecording(0);
  /** @type {Note} */
  const note = (level, text, at = performance.now()) => {
    if (recording && at >= recording.from) recording.journal.note(level, text, at);
  };
  recordConsole(note);
  recordUncaught(note);
  recordRequests(note);
  return [
    {
      name: "page_console",
      description:
        "Gives the page's recent console messages, uncaught errors and failed requests, oldest first, " +
        "each with its time since the page loaded. Use it to check a change, or to find out why the page is broken. " +
        "A dev server's compile error shows in page_text.",
      inputSchema: {
        type: "object",
        properties: {
          level: { type: "string", enum: LEVELS, description: "The mildest level to include. By default, all." },
          since: {
            type: "string",
            description: "The cursor that an earlier call gave, to get only what came after it.",
          },
        },
      },
      execute: (args) => recording && readConsole(recording.journal, recording, args),
    },
  ];
}
