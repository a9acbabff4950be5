// Tells a connect() that carries on from an earlier one, as after a hot reload, from a second connection.

/** @import { Handle } from "./handle.js" */

/** How soon after a save the components that it has replaced are mounted again. */
const REMOUNTS_WITHIN = 3000;

/**
 * The query of each script in a call stack, by the rest of its address.
 * @param {string} stack
 */
function scriptsIn(stack) {
  const frames = stack.matchAll(/(https?:\/\/[^\s?]+?)(\?\S*?)?:\d+:\d+\)?$/gm);
  return new Map([...frames].map(([, path, query = ""]) => [path, query]));
}

/**
 * @param {Handle} one
 * @param {Handle} other
 */
function countCommonTools(one, other) {
  return one.tools.filter(({ name }) => other.tools.some((tool) => tool.name === name)).length;
}

/**
 * Whether something else called into the script long after it was saved, as when one more component mounts.
 * @param {string} stack
 * @param {string} path
 * @param {string} query
 */
function isCalledLater(stack, path, query) {
  const savedAt = Number(/=(\d{13})/.exec(query)?.[1]);
  const outermost = stack.trim().split("\n").at(-1);
  return Date.now() - savedAt > REMOUNTS_WITHIN && !outermost?.includes(path + query);
}

/**
 * Dev servers run a changed module again under a new query, such as Vite's `?t=` and the time.
 * @param {Handle} old
 * @param {Handle} next
 */
function isRunAgain(old, next) {
  const before = scriptsIn(old.stack);
  for (const [path, query] of scriptsIn(next.stack)) {
    if (!before.has(path) || before.get(path) === query || isCalledLater(next.stack, path, query)) continue;
    // With other tools and no time, it is more likely one script that is loaded for two jobs.
    if (countCommonTools(old, next) > 0 || /=\d{10}/.test(query)) return true;
  }
  return false;
}

/**
 * Whether the two would offer every session the same tools, so that each call would be ambiguous.
 * @param {Handle} old
 * @param {Handle} next
 */
function isRepeat(old, next) {
  const common = countCommonTools(old, next);
  if (!next.shared || common === 0 || common < Math.min(old.tools.length, next.tools.length)) return false;
  if (old.connection.servesAll) return true;
  // The person has narrowed it, which a second connection would undo. But a page may claim a session with each.
  return old.shared && !(old.connection.hasAskedToClaim && old.connection.identity.choice.claim);
}

/**
 * The handle whose connection `next` takes, if any, and whether the page may still want that handle.
 * @param {Handle[]} handles Oldest first.
 * @param {Handle} next
 * @returns {{old: Handle, mayBeWanted: boolean} | undefined}
 */
export function findPredecessor(handles, next) {
  const kin = handles.filter((old) => old.name === next.name && old.port === next.port && !old.isSpare);
  const over = [...kin.filter((old) => old.isClosed), ...kin.filter((old) => !old.isClosed && isRunAgain(old, next))];
  over.sort((one, other) => countCommonTools(other, next) - countCommonTools(one, next));
  if (over.length > 0 && countCommonTools(over[0], next) > 0) return { old: over[0], mayBeWanted: false };
  const repeated = kin.find((old) => !old.isClosed && isRepeat(old, next));
  if (repeated) return { old: repeated, mayBeWanted: true };
  return over.length > 0 ? { old: over[0], mayBeWanted: false } : undefined;
}
