// How the same-origin windows of a tab agree on which of them offers each WebMCP tool.
// A browser's own getTools() lists the tools of all those windows, and a polyfill's only its window's.

/** @import { Tab } from "../api.js" */
import { legacyContextOf } from "./legacy.js";

/**
 * @typedef {object} Collector A script tag or a connectWebMcp() call. Other copies of this script read it.
 * @property {Document} document
 * @property {string} app Its name and port.
 * @property {number} depth How many frames deep it is.
 * @property {boolean} mayJoin Whether another window may offer its tools, which only a tag allows.
 * @property {() => void} refresh
 * @property {Tab} [tab]
 *
 * @typedef {{context: any, seenIn: Document, tool: any, owner: Document}} Found A tool, what runs it, and whose it is.
 */

const COLLECTORS = Symbol.for("tabmux.collectors");

/**
 * Null for a window of another origin.
 * @param {Window} view
 */
function documentOf(view) {
  try {
    return view.document;
  } catch {
    return null;
  }
}

/** @param {Window} view */
export function ancestorsOf(view) {
  const ancestors = [];
  for (let at = view; at.parent && at.parent !== at; at = at.parent) ancestors.push(at.parent);
  return ancestors;
}

/**
 * They are kept on the outermost document of the origin, whether or not that has the script.
 * @param {Document} inner
 * @returns {Set<Collector>}
 */
function collectorsAround(inner) {
  const outer = inner.defaultView ? ancestorsOf(inner.defaultView).map(documentOf) : [];
  const root = outer.findLast(Boolean) ?? inner;
  if (!Reflect.has(root, COLLECTORS)) Reflect.set(root, COLLECTORS, new Set());
  return Reflect.get(root, COLLECTORS);
}

/** @param {Collector} collector */
const isClosed = (collector) => collector.tab?.state.status === "closed";

/**
 * Returns what makes every window look at its tools again.
 * @param {Collector} collector
 */
export function addCollector(collector) {
  const collectors = collectorsAround(document);
  const refreshAll = () => {
    for (const each of collectors) each.refresh();
  };
  // A closed one has stayed until now so that no other window would offer its tools.
  for (const earlier of collectors) {
    if (earlier.document === document && isClosed(earlier)) collectors.delete(earlier);
  }
  collectors.add(collector);
  addEventListener("pagehide", ({ persisted }) => {
    if (!persisted && collectors.delete(collector)) refreshAll();
  });
  return refreshAll;
}

/**
 * The document that registered a listed tool, or null if that is of another origin.
 * @param {any} tool
 * @param {Document} where It was listed here.
 */
export function ownerOf(tool, where) {
  // Chrome 160 renamed `window` to `source`. A polyfill that gives neither lists only its own window's tools.
  const view = tool.source ?? tool.window;
  return view ? documentOf(view) : where;
}

/**
 * @param {Document} where
 * @returns {Promise<Found[]>}
 */
async function toolsSeenIn(where) {
  const current = await toolsOfContext(Reflect.get(where, "modelContext"), where);
  const legacy = await toolsOfContext(legacyContextOf(where), where);
  return [...current, ...legacy.filter(({ tool }) => !current.some((found) => found.tool.name === tool.name))];
}

/**
 * @param {any} context
 * @param {Document} where
 * @returns {Promise<Found[]>}
 */
async function toolsOfContext(context, where) {
  try {
    const tools = [...(await context.getTools())];
    return tools.flatMap((tool) => {
      const owner = ownerOf(tool, where);
      return owner ? [{ context, seenIn: where, tool, owner }] : [];
    });
  } catch {
    // It has no WebMCP yet, or is being unloaded.
    return [];
  }
}

/**
 * Gives each tool to its own document or, if that collects none, to the outermost one that sees it.
 * @param {Collector[]} collectors Outermost first.
 */
async function toolsByDocument(collectors) {
  const documents = [...new Set(collectors.map((collector) => collector.document))];
  const seen = await Promise.all(documents.map(toolsSeenIn));
  /** @param {Document} owner */
  const adopterOf = (owner) => {
    if ([...collectorsAround(owner)].some((collector) => collector.document === owner)) return null;
    return documents[seen.findIndex((list) => list.some((found) => found.owner === owner))];
  };
  const lists = documents.map((where, index) => {
    const own = seen[index].filter(({ owner }) => owner === where);
    const adopted = seen[index].filter(({ owner }) => adopterOf(owner) === where);
    return /** @type {const} */ ([where, [...own, ...adopted]]);
  });
  return new Map(lists);
}

/**
 * The tools that a collector must offer, or null if another window offers them. One app's tools go
 * through its outermost window, as two connections would be two tabs for the agent to choose from.
 * @param {Collector} collector
 */
export async function toolsToOffer(collector) {
  const collectors = [...collectorsAround(document)].sort((one, other) => one.depth - other.depth);
  const lists = await toolsByDocument(collectors);
  const sameApp = collectors.filter((other) => other.app === collector.app && !isClosed(other));
  const host = sameApp[0]?.document ?? document;
  const joint = [...(lists.get(host) ?? [])];
  for (const guest of sameApp) {
    if (guest.document === host) continue;
    const tools = lists.get(guest.document) ?? [];
    // Two tools of one name need two tabs. They stay apart, or a call for the one might later reach the other.
    if (tools.some(({ tool }) => joint.some((found) => found.tool.name === tool.name))) guest.mayJoin = false;
    if (guest.mayJoin) joint.push(...tools);
  }
  if (host === document) return joint;
  return collector.mayJoin ? null : (lists.get(document) ?? []);
}
