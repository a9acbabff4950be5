// Writes any value as JSON, and notes where JSON could not hold it.

/** Objects that share their parts can unfold into far more than the memory that they take. */
const JSON_LIMITS = { depth: 200, values: 2_000_000 };

/**
 * @typedef {object} Copying
 * @property {Set<object>} path The objects that hold the value in hand.
 * @property {number} left How many more values may be copied.
 * @property {Set<string>} changes What had to be rewritten.
 */

/** It works on another frame's objects too, unlike instanceof. @param {unknown} value */
export const tagOf = (value) => Object.prototype.toString.call(value).slice(8, -1);

/** @param {unknown} value */
export const isErrorObject = (value) => value instanceof Error || ["Error", "DOMException"].includes(tagOf(value));

/**
 * @param {Copying} state
 * @param {string} change
 * @param {unknown} [standIn]
 */
function rewritten(state, change, standIn = `(${change})`) {
  state.changes.add(change);
  return standIn;
}

/**
 * @param {any} value
 * @param {Copying} state
 * @returns {unknown}
 */
function copyObject(value, state) {
  const tag = tagOf(value);
  /** @param {Iterable<unknown>} items */
  const list = (items) => Array.from(items, (item) => copyValue(() => item, state));
  /** @param {string[]} keys */
  const fields = (keys) => Object.fromEntries(keys.map((key) => [key, copyValue(() => value[key], state)]));
  if (Array.isArray(value)) return Array.from(value.keys(), (index) => copyValue(() => value[index], state));
  if (["String", "Number", "Boolean"].includes(tag)) return value.valueOf();
  if (isErrorObject(value)) return rewritten(state, "Error", fields(["name", "message", ...Object.keys(value)]));
  if (tag === "RegExp") return rewritten(state, tag, String(value));
  if (tag === "ArrayBuffer") return rewritten(state, tag, [...new Uint8Array(value)]);
  if (value instanceof Element) return rewritten(state, "element", `<${value.localName}>`);
  if (tag === "Object") return fields(Object.keys(value));
  if (Symbol.iterator in value) return rewritten(state, tag, list(value));
  // The browser's own objects keep their state where JSON does not look.
  return Object.keys(value).length > 0 ? fields(Object.keys(value)) : rewritten(state, tag);
}

/**
 * @param {() => any} read It may throw, as a getter can.
 * @param {Copying} state
 * @returns {unknown}
 */
function copyValue(read, state) {
  let value;
  try {
    value = read();
    // An endless iterator ends here too.
    if (state.left-- <= 0) throw new RangeError("too many values");
    try {
      if (typeof value?.toJSON === "function") value = value.toJSON();
    } catch {
      state.changes.add("a toJSON that throws");
    }
    if (typeof value === "bigint") return rewritten(state, "BigInt", String(value));
    if (typeof value === "number" && !Number.isFinite(value)) return rewritten(state, String(value), String(value));
    // A method is no part of an object's data, so JSON is right to leave it out.
    if (typeof value === "function") return state.path.size > 0 ? undefined : rewritten(state, "function");
    if (typeof value === "symbol") return rewritten(state, "symbol", String(value));
    if (typeof value !== "object" || value === null) return value;
    if (state.path.has(value)) return rewritten(state, "circular");
    if (state.path.size >= JSON_LIMITS.depth) return rewritten(state, "too deep");
    state.path.add(value);
    try {
      return copyObject(value, state);
    } finally {
      state.path.delete(value);
    }
  } catch (error) {
    if (state.left < 0) throw error;
    return rewritten(state, "unreadable");
  }
}

/**
 * A copy that JSON can hold, and the kinds of thing in it that had to be rewritten.
 * @param {unknown} value
 * @returns {{copy: any, changes: string[]}}
 */
export function asJson(value) {
  /** @type {Copying} */
  const state = { path: new Set(), left: JSON_LIMITS.values, changes: new Set() };
  try {
    return { copy: copyValue(() => value, state), changes: [...state.changes] };
  } catch {
    // It is too large to look through, but may well be plain data.
    return { copy: value, changes: [] };
  }
}
