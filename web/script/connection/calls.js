// Runs each call at most once, and remembers how it ended.

/** @import { CallContext, Tool } from "../api.js" */
/** @import { Call } from "../wire.js" */
import { withdrawnError } from "../util.js";
import { outcomeOf } from "../values/results.js";
import { encodeMessage } from "../wire.js";

/** How much is remembered of calls that have ended, in case a broker asks again. */
const MEMORY = { calls: 4096, characters: 32 * 2 ** 20 };

/**
 * The calls that a tab has been sent. Each runs once. A change runs only when the broker has heard it
 * acknowledged, so one that was sent to a frozen tab does not start when the tab wakes.
 * @param {(name: string) => Tool | undefined} findTool
 * @param {(text: string) => void} send
 * @param {typeof outcomeOf} describe Runs a tool, and gives the message for its end.
 */
export function callsFor(findTool, send, describe = outcomeOf) {
  /** @type {Map<string, {call: Call, abort?: AbortController}>} */
  const open = new Map();
  /** @type {Map<string, string>} */
  const ended = new Map();
  let remembered = 0;
  /** @param {string} id */
  const cancel = (id) => {
    open.get(id)?.abort?.abort();
    open.delete(id);
  };
  const calls = {
    /** The id that agents know the tab by. */
    client: "",
    cancel,
    cancelAll: () => [...open.keys()].forEach(cancel),
    /** Says what has become of a call, or takes it on if it is new. @param {string} id @param {Call} [call] */
    report(id, call) {
      if (call && !open.has(id) && !ended.has(id)) open.set(id, { call });
      // The tool may have been replaced by a change since the broker last heard of it.
      const isRead = call?.mayStart && findTool(call.tool)?.annotations?.readOnlyHint === true;
      const started = isRead || !!open.get(id)?.abort;
      send(ended.get(id) ?? encodeMessage({ type: open.has(id) ? "ack" : "lost", id, started }));
      if (isRead) calls.start(id, true);
    },
    /** @param {string} id @param {boolean} isRead The broker and the page both take it for one. */
    async start(id, isRead = false) {
      const entry = open.get(id);
      if (!entry || entry.abort) return;
      const { signal } = (entry.abort = new AbortController());
      /** @type {CallContext["progress"]} */
      const progress = (progress, total, message) => {
        if (open.get(id) === entry) send(encodeMessage({ type: "progress", id, progress, total, message }));
      };
      const { tool: name, args, session } = entry.call;
      const execute = () => {
        const tool = findTool(name);
        if (!tool) throw withdrawnError();
        return tool.execute(args, /** @type {CallContext} */ ({ signal, progress, session, client: calls.client }));
      };
      const outcome = await describe(id, execute);
      if (signal.aborted) return;
      open.delete(id);
      send(outcome);
      // A read can be run again, which is cheaper than keeping what it gave.
      if (isRead) return;
      ended.set(id, outcome);
      remembered += outcome.length;
      for (const [oldest, text] of ended) {
        if (oldest === id || (ended.size <= MEMORY.calls && remembered <= MEMORY.characters)) break;
        ended.delete(oldest);
        remembered -= text.length;
      }
    },
  };
  return calls;
}
