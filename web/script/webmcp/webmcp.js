// Collects the tools that a page registers with `document.modelContext`.

/** @import { Tool } from "../api.js" */
/** @import { Collector, Found } from "./frames.js" */
import { STAND_IN, followModelContext, modelContextOf } from "./context.js";
import { findToolForm, runForm } from "./forms.js";
import { addCollector, ancestorsOf, ownerOf, toolsToOffer } from "./frames.js";
import { legacyContextOf } from "./legacy.js";
import { pause, withdrawnError } from "../util.js";
import { parsed, runWitnessed, witnessRegistrations, witnessedTool } from "./witness.js";

const HINTS = [
  "readOnlyHint",
  "destructiveHint",
  "consequentialHint",
  "idempotentHint",
  "openWorldHint",
  "untrustedContentHint",
];

/**
 * A call in a frame that has gone would never end.
 * @param {Document} owner
 * @param {Promise<unknown>} call
 */
function whileLoaded(owner, call) {
  if (owner === document) return call;
  return new Promise((resolve, reject) => {
    const view = owner.defaultView;
    const fail = () => reject(new Error("Outcome unknown: the tool's frame was unloaded during the call."));
    view?.addEventListener("pagehide", fail);
    call.then(resolve, reject).finally(() => view?.removeEventListener("pagehide", fail));
  });
}

/**
 * @param {Found} found
 * @param {unknown} args
 * @param {AbortSignal} signal
 */
async function executeFound({ context, seenIn, tool, owner }, args, signal) {
  const current = context === legacyContextOf(seenIn) ? context : modelContextOf(seenIn);
  // The polyfill may have been started again since the tool was listed.
  if (current !== context) {
    const { name } = tool;
    tool = [...((await current?.getTools()) ?? [])].find(
      (/** @type {any} */ other) => other.name === name && ownerOf(other, seenIn) === owner,
    );
    if (!tool) throw withdrawnError();
  }
  // Browsers take an object and the polyfill a string. Trying one and then the other could run it twice.
  const input = { toJSON: () => args, toString: () => JSON.stringify(args) };
  const run = () => current.executeTool(tool, input, { signal });
  return whileLoaded(owner, runWitnessed(witnessedTool(owner, tool.name), args, run));
}

/**
 * A tool's own function, if a script has registered it with the browser's WebMCP or the
 * extension's. Any other polyfill, or a page that wraps the runtime, may have checks of its own,
 * and registers forms in the same way.
 * @param {Found} found
 */
function nativeFunctionOf({ tool, owner }) {
  const context = modelContextOf(owner);
  const isPlain = String(context?.executeTool).includes("[native code]") || context?.[STAND_IN];
  const isNative = isPlain && !context.unregisterTool;
  return isNative ? witnessedTool(owner, tool.name)?.execute : undefined;
}

/**
 * The browser takes each call through another process and back, which costs more than all the rest
 * of it. A read needs nothing from there, so it is called in place, with the same events.
 * @param {Found} found
 * @param {() => unknown} execute
 * @param {AbortSignal} signal
 */
function readInPlace({ tool, owner }, execute, signal) {
  const context = modelContextOf(owner);
  /** @param {string} type */
  const tell = (type) => context.dispatchEvent(Object.assign(new Event(type), { toolName: tool.name }));
  signal.addEventListener("abort", () => tell("toolcancel"));
  const outcome = new Promise((resolve) => resolve(execute()));
  tell("toolactivated");
  return whileLoaded(owner, outcome);
}

/**
 * Fields are copied by name, as newer browsers' tools can't be spread, and have null for what is absent.
 * @param {Found} found
 * @returns {Tool}
 */
function fromWebMcp(found) {
  const { tool, owner } = found;
  // The polyfill drops the hints that it does not know.
  const written = witnessedTool(owner, tool.name)?.annotations;
  const annotations = Object.fromEntries(
    HINTS.map((hint) => [hint, tool.annotations?.[hint] ?? written?.[hint] ?? undefined]),
  );
  return {
    name: tool.name,
    title: tool.title || undefined,
    description: tool.description ?? undefined,
    inputSchema: parsed(tool.inputSchema) || { type: "object" },
    annotations,
    execute(args, call) {
      const [own, now, { signal }] = [nativeFunctionOf(found), witnessedTool(owner, tool.name), call];
      // The list lags behind the page, and what was let through as a read must not run a change.
      if (annotations.readOnlyHint && now && !now.annotations?.readOnlyHint) throw withdrawnError();
      const isRead = own && now?.annotations?.readOnlyHint === true;
      if (isRead) return readInPlace(found, () => own(args, { signal }), signal);
      const run = () => executeFound(found, args, signal);
      // Looking for a form means a walk through the whole page.
      const form = !own && findToolForm(owner, tool.name);
      return form ? runForm(form, owner, call, run) : run();
    },
  };
}

/**
 * Tells `offer` the window's tools, now and on each change, or null while another window offers them.
 * @param {{name: string, port: number}} app
 * @param {boolean} mayJoin
 * @param {(tools: Tool[] | null) => void} offer
 */
export function collectWebMcp({ name, port }, mayJoin, offer) {
  let latest = 0;
  const refresh = async () => {
    const mine = ++latest;
    // Each registration fires an event of its own, and this lets a run of them pass.
    await pause(0);
    if (mine !== latest) return;
    const found = await toolsToOffer(collector);
    if (mine !== latest) return;
    // No toolchange comes when a frame goes.
    for (const { owner } of found ?? []) {
      if (owner !== document) owner.defaultView?.addEventListener("pagehide", refresh);
    }
    offer(found && found.map(fromWebMcp));
  };
  /** @type {Collector} */
  const collector = { document, app: `${port} ${name}`, depth: ancestorsOf(window).length, mayJoin, refresh };
  const refreshAll = addCollector(collector);
  refreshAll();
  followModelContext((context) => {
    if (context) witnessRegistrations(context);
    context?.addEventListener("toolchange", refreshAll);
    refreshAll();
  });
  return { collector, refreshAll };
}

/** How long a page gets to bring its own tools back, after its load event and at most. */
const TOOLS_DUE = { afterLoad: 1000, atMost: 3000 };

export async function awaitToolsDue() {
  const loaded = new Promise((resolve) => {
    if (document.readyState === "complete") resolve(null);
    else addEventListener("load", resolve);
  });
  await Promise.race([loaded.then(() => pause(TOOLS_DUE.afterLoad)), pause(TOOLS_DUE.atMost)]);
}
