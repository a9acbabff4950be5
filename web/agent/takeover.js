// The page while the person has taken its tab over, and what they have typed in it.

import { selectThroughRoots } from "../script/reading/targets.js";
import { eraseRecording, openRecording } from "../script/recording/recorder.js";
import { endClick } from "./pointing.js";

/** The list of a `<select>` is a window of the desktop's, and so in no picture, unless the page draws it. */
const listsInPage = new CSSStyleSheet();
/** Each with what it held after the last key. @type {Map<Element, string | undefined>} */
const typedIn = new Map();

/** @param {Element} field @returns {string | undefined} */
const textIn = (field) => Reflect.get(field, "value");

/** @param {Event} event */
function noteTyping(event) {
  const field = /** @type {Element} */ (event.composedPath()[0]);
  if (event instanceof InputEvent) typedIn.set(field, textIn(field));
}

export function beginTakeover() {
  endClick();
  listsInPage.replaceSync("select, ::picker(select) { appearance: base-select }");
  document.adoptedStyleSheets.push(listsInPage);
  addEventListener("input", noteTyping, true);
}

export function endTakeover() {
  document.adoptedStyleSheets = document.adoptedStyleSheets.filter((sheet) => sheet !== listsInPage);
  removeEventListener("input", noteTyping, true);
  typedIn.clear();
}

/** Erases the console and the requests, and tells whether no field holds what was typed. */
export function forgetTyping() {
  eraseRecording();
  openRecording(performance.now());
  const [fields, texts] = [[...typedIn.keys()], [...typedIn.values()].filter(Boolean)];
  // A Show button may put another field in a password's place.
  const hasCopy = selectThroughRoots(document, "input, textarea").some((field) => texts.includes(textIn(field)));
  return !hasCopy && fields.every((field) => !field.isConnected || textIn(field) === "");
}
