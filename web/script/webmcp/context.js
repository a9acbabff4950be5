// Follows `document.modelContext`. A polyfill may set it up, clean it up and set it up again, all without an event.

import { pause } from "../util.js";
import { legacyContextOf } from "./legacy.js";

/** Marks the context that the extension gives a browser without WebMCP. */
export const STAND_IN = Symbol.for("tabmux.standIn");
const LOOK_AT_LEAST_EVERY = 500;

/** @param {Document} where */
export function modelContextOf(where) {
  const context = Reflect.get(where, "modelContext");
  return context?.getTools ? context : undefined;
}

/**
 * Tells `listener` of each new context, and with undefined that it has gone.
 * @param {(context: any) => void} listener
 */
export async function followModelContext(listener) {
  /** @type {unknown[]} */
  const known = [];
  const look = () => {
    for (const [at, context] of [modelContextOf(document), legacyContextOf(document)].entries()) {
      if (context !== known[at]) listener((known[at] = context));
    }
  };
  // A polyfill's tag fires this before the next script can register a tool.
  document.addEventListener("load", look, true);
  for (let wait = 20; ; wait = Math.min(wait * 1.5, LOOK_AT_LEAST_EVERY)) {
    look();
    await pause(wait);
  }
}
