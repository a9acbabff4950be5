// Turns what a page logs into bounded text, without calling its getters or its toJSON.

import { isErrorObject, tagOf } from "./json.js";
import { HIDDEN, isSecret } from "./secrets.js";
import { clip } from "../inspect/text.js";

const PREVIEW = { depth: 3, items: 20, values: 200, characters: 2000, frames: 10 };
/** The most useful fields of the browser's own objects, such as a Response or an event. They have only getters. */
const BUILT_IN_KEYS = [
  "type",
  "name",
  "method",
  "status",
  "statusText",
  "url",
  "responseURL",
  "code",
  "reason",
  "message",
];

/**
 * @typedef {object} Previewing
 * @property {object[]} path The objects that hold the value in hand.
 * @property {number} left How many more values may be looked into.
 */

/**
 * @param {unknown} key
 * @param {unknown} value
 * @param {Previewing} state
 */
const previewUnder = (key, value, state) =>
  typeof key === "string" && isSecret(key, value) ? HIDDEN : previewValue(value, state);

/**
 * @param {object} owner
 * @param {string | number} key
 * @param {Previewing} state
 */
function previewField(owner, key, state) {
  const descriptor = Object.getOwnPropertyDescriptor(owner, key);
  return descriptor?.get ? "(getter)" : previewUnder(key, descriptor?.value, state);
}

/**
 * Those of BUILT_IN_KEYS whose getters are the browser's, and so run no code of the page's.
 * @param {any} value
 * @param {Previewing} state
 */
function previewBuiltInFields(value, state) {
  return BUILT_IN_KEYS.flatMap((key) => {
    const getter = value.__lookupGetter__?.(key);
    const isBuiltIn = getter && /^function (?:get )?\w+\(\) \{\s*\[native code/.test(String(getter));
    return isBuiltIn && value[key] !== "" ? [`${key}: ${previewValue(value[key], state)}`] : [];
  });
}

/**
 * Plain values come first and each is short, so that an HTTP client's settings can't crowd out its status.
 * @param {Error} error
 * @param {Previewing} state
 */
function previewErrorFields(error, state) {
  const keys = Object.getOwnPropertyNames(error).filter((key) => !["name", "message", "stack", "cause"].includes(key));
  const holdsObject = (/** @type {string} */ key) =>
    typeof Object.getOwnPropertyDescriptor(error, key)?.value === "object";
  keys.sort((one, other) => Number(holdsObject(one)) - Number(holdsObject(other)));
  const fields = previewItems(keys, keys.length, (key) => clip(`${key}: ${previewField(error, key, state)}`, 200));
  return fields && ` {${clip(fields, 800)}}`;
}

/**
 * @param {Error} error
 * @param {Previewing} state
 */
function previewError(error, state) {
  const heading = clip(`${error.name}: ${error.message}`, PREVIEW.characters) + previewErrorFields(error, state);
  // Chromium's stack starts with the heading, and other browsers' do not.
  const stack = String(error.stack ?? "")
    .slice(-20_000)
    .split("\n");
  const frames = stack.filter((line) => /^\s+at |@.*:\d+$/.test(line)).slice(0, PREVIEW.frames);
  const cause = error.cause === undefined ? [] : [`Caused by ${previewValue(error.cause, state)}`];
  return [heading, ...frames.map((frame) => frame.trim()), ...cause].join("\n");
}

/**
 * @template T
 * @param {Iterable<T>} items
 * @param {number} count
 * @param {(item: T) => string} show
 */
function previewItems(items, count, show) {
  const shown = [];
  for (const item of items) {
    if (shown.length === PREVIEW.items) break;
    shown.push(show(item));
  }
  if (count > shown.length) shown.push(`... ${count - shown.length} more`);
  return shown.join(", ");
}

/**
 * @param {any} value
 * @param {Previewing} state
 * @returns {string}
 */
function previewObject(value, state) {
  const kind = tagOf(value);
  /** @param {unknown} item */
  const show = (item) => previewValue(item, state);
  /** @param {string | number} key */
  const field = (key) => previewField(value, key, state);
  if (isErrorObject(value)) return previewError(value, state);
  if (value instanceof Element)
    return `<${value.localName}${value.hasAttribute("id") ? `#${value.getAttribute("id")}` : ""}>`;
  if (kind === "Date") return value.toJSON() ?? "Invalid Date";
  if (kind === "RegExp" || kind === "URL" || kind === "String") return clip(String(value), PREVIEW.characters);
  if (ArrayBuffer.isView(value) || kind === "ArrayBuffer") return `${kind}(${value.byteLength} bytes)`;
  if (state.path.length > PREVIEW.depth) return Array.isArray(value) ? "[...]" : "{...}";
  if (Array.isArray(value)) return `[${previewItems(value.keys(), value.length, field)}]`;
  if (kind === "Set") return `Set {${previewItems(value, value.size, show)}}`;
  if (["Map", "Headers", "URLSearchParams", "FormData"].includes(kind)) {
    const pair = (/** @type {unknown[]} */ [key, item]) => `${show(key)} => ${previewUnder(key, item, state)}`;
    return `${kind} {${previewItems(value, value.size ?? [...value].length, pair)}}`;
  }
  const keys = Object.keys(value);
  const fields = previewItems(keys, keys.length, (key) => `${clip(key, 100)}: ${field(key)}`);
  if (kind === "Object") return `{${fields}}`;
  return `${kind} {${[...previewBuiltInFields(value, state), fields].filter(Boolean).join(", ")}}`;
}

/**
 * @param {unknown} value
 * @param {Previewing} state
 * @returns {string}
 */
function previewValue(value, state) {
  if (typeof value === "string") {
    return state.path.length === 0 ? clip(value, PREVIEW.characters) : JSON.stringify(clip(value, 200));
  }
  if (typeof value === "function") return "(function)";
  if (typeof value !== "object" || value === null) return String(value);
  if (state.path.includes(value)) return "(circular)";
  if (state.left-- <= 0) return "...";
  state.path.push(value);
  try {
    return previewObject(value, state);
  } catch {
    // It may be a revoked proxy, or a window of another origin.
    return "(unreadable)";
  } finally {
    state.path.pop();
  }
}

/**
 * The text of a console call, with directives such as `%s` filled in.
 * @param {unknown[]} values
 */
export function preview([first, ...rest]) {
  /** @type {Previewing} */
  const state = { path: [], left: PREVIEW.values };
  let text = previewValue(first, state);
  if (typeof first === "string" && rest.length > 0) {
    text = text.replace(/%[sdifoOc%]/g, (directive) => {
      if (directive === "%%") return "%";
      if (rest.length === 0) return directive;
      const value = rest.shift();
      return directive === "%c" ? "" : previewValue(value, state);
    });
  }
  let before = first;
  for (const value of rest) {
    if (text.length > PREVIEW.characters) break;
    // One word before a value names it, as in `console.log("password", value)`.
    const key = typeof before === "string" && /^[\w-]+ ?[:=]? ?$/.test(before) ? before : undefined;
    text += ` ${previewUnder(key, value, state)}`;
    before = value;
  }
  return clip(text, PREVIEW.characters);
}
