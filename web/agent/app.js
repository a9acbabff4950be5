// The page's own tools. Any tabmux.js in it connects to this, in place of the hub.

/** @import { LinkTo } from "../script/wire.js" */
import { firstCopy } from "../script/first-copy.js";
import { startInspecting } from "../script/inspect/inspect.js";
import { withdrawnError } from "../script/util.js";
import { outcomeOf } from "../script/values/results.js";

/** @typedef {{name: string, tools: {name: string}[], receive: (message: any) => void}} Registration */

/** @type {Set<Registration>} */
const registrations = new Set();
/** What ends each call under way, by its id. @type {Map<string, (message: string) => void>} */
const callsInApp = new Map();
let appVersion = 0;
let announceChange = () => {};

function noteAppChange() {
  appVersion++;
  announceChange();
}

/** @type {LinkTo} */
const linkToHost = (_port, _project, on) => {
  /** @type {Registration} */
  const own = { name: "", tools: [], receive: (message) => queueMicrotask(() => on.message(message)) };
  const withdraw = () => registrations.delete(own) && noteAppChange();
  return {
    async open() {
      own.receive({ type: "hello", protocol: "tabmux", version: 1 });
    },
    close: withdraw,
    send(text) {
      const { type, id, client, tools, claim } = JSON.parse(text.split("\0", 1)[0]);
      if (type === "register" && claim) {
        own.receive({ type: "refused", id, reason: "no_session" });
      } else if (type === "register") {
        registrations.add(Object.assign(own, { name: client.name, tools }));
        own.receive({ type: "registered", id, client: "own tab", claim: null, problems: [] });
        noteAppChange();
      } else if (type === "unregister") withdraw();
      else if (type === "watch") own.receive({ type: "sessions", sessions: [] });
      else if (type === "ack") own.receive({ type: "start", id });
      else if (type === "result") callsInApp.get(id)?.(text);
    },
  };
};

export function startApp() {
  const copy = firstCopy(linkToHost);
  if (window !== window.top) return;
  startInspecting();
  // A page without tabmux's tag may have WebMCP tools all the same.
  const { offerWebMcp } = copy;
  let hasTag = false;
  copy.offerWebMcp = (options) => {
    hasTag = true;
    offerWebMcp(options);
  };
  addEventListener("DOMContentLoaded", () => hasTag || offerWebMcp({}));
}

const inspectingTool = (/** @type {string} */ name) => startInspecting().find((tool) => tool.name === name);

export function describeApp() {
  const all = [...registrations];
  const byName = new Map(all.flatMap(({ tools }) => tools.map((tool) => [tool.name, tool])));
  return {
    version: appVersion,
    name: all.find(({ name }) => name && name !== location.host)?.name,
    title: document.title,
    tools: [...byName.values()].filter(({ name }) => !inspectingTool(name)),
  };
}

/** @param {number} version The one that the host has. */
export async function awaitAppChange(version) {
  if (version === appVersion) await new Promise((resolve) => (announceChange = () => resolve(null)));
}

/** @param {string} id */
export function cancelTool(id) {
  if (callsInApp.delete(id)) for (const { receive } of registrations) receive({ type: "cancel", id });
}

/**
 * Gives the `result` message.
 * @param {string} id @param {string} name @param {object} args
 * @returns {Promise<string>}
 */
export function runTool(id, name, args) {
  const context = { signal: new AbortController().signal, progress() {}, session: null };
  const inspecting = inspectingTool(name);
  if (inspecting) return outcomeOf(id, () => inspecting.execute(args, /** @type {any} */ (context)));
  const owner = [...registrations].findLast(({ tools }) => tools.some((tool) => tool.name === name));
  if (!owner) throw withdrawnError();
  return new Promise((end) => {
    callsInApp.set(id, end);
    owner.receive({ type: "call", id, tool: name, args, session: null });
  }).finally(() => callsInApp.delete(id));
}
