// Turns what a page logs into bounded text, without calling its getters or its toJSON.

import { tagOf } from "./json.js";
import { clip } from "../inspect/text.js";

const PREVIEW = { depth: 3, items: 20, values: 200, characters: 2000, frames: 8 };

/**
 * @typedef {object} Previewing
 * @property {object[]} path The objects that hold the value in hand.
 * @property {number} left How many more values may be looked into.
 */

/**
 * @param {Error} error
 * @param {Previewing} state
 */
function previewError(error, state) {
  const heading = clip(`${error.name}: ${error.message}`, PREVIEW.characters);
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
  const field = (key) => {
    const descriptor = Object.getOwnPropertyDescriptor(value, key);
    return descriptor?.get ? "(getter)" : show(descriptor?.value);
  };
  if (value instanceof Error || kind === "Error" || kind === "DOMException") return previewError(value, state);
  if (value instanceof Element)
    return `<${value.localName}${value.hasAttribute("id") ? `#${value.getAttribute("id")}` : ""}>`;
  if (kind === "Date") return value.toJSON() ?? "Invalid Date";
  if (kind === "RegExp" || kind === "URL" || kind === "String") return clip(String(value), PREVIEW.characters);
  if (ArrayBuffer.isView(value) || kind === "ArrayBuffer") return `${kind}(${value.byteLength} bytes)`;
  if (state.path.length > PREVIEW.depth) return Array.isArray(value) ? "[...]" : "{...}";
  if (Array.isArray(value)) return `[${previewItems(value.keys(), value.length, field)}]`;
  if (kind === "Set") return `Set {${previewItems(value, value.size, show)}}`;
  if (kind === "Map")
    return `Map {${previewItems(value, value.size, ([key, item]) => `${show(key)} => ${show(item)}`)}}`;
  const keys = Object.keys(value);
  const fields = previewItems(keys, keys.length, (key) => `${clip(key, 100)}: ${field(key)}`);
  return kind === "Object" ? `{${fields}}` : `${kind} {${fields}}`;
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
  for (const value of rest) {
    if (text.length > PREVIEW.characters) break;
    text += ` ${previewValue(value, state)}`;
  }
  return clip(text, PREVIEW.characters);
}
