// Getting a field ready for the keyboard, and setting those that take no typing.

import { clip, countFitting, fenced } from "../script/inspect/text.js";
import { MAX_NAME } from "../script/reading/names.js";
import { findTarget } from "../script/reading/targets.js";
import { innerRootOf } from "../script/reading/visible.js";
import { isDisabled, isForeignFrame, problemWith, whenReady } from "./pointing.js";

/** These have a picker, or parts that are typed in the browser's own order. */
const PICKED_TYPES = ["color", "date", "datetime-local", "month", "range", "time", "week"];
const UNTYPED_TYPES = ["button", "checkbox", "file", "image", "radio", "reset", "submit"];

/** A label stands for its field. @param {Element} element @returns {Element} */
const controlOf = (element) => Reflect.get(element, "control") ?? element;

/** @param {string} target */
async function readyField(target) {
  const { element } = await whenReady(() => findTarget(target), true);
  return /** @type {HTMLInputElement} */ (controlOf(element));
}

/** @param {Element} element */
function announceInput(element) {
  for (const type of ["input", "change"]) element.dispatchEvent(new Event(type, { bubbles: true, composed: true }));
}

/** The element that has the focus, through shadow roots and frames. */
function focusedElement() {
  let element = document.activeElement;
  for (;;) {
    const inner = element && innerRootOf(element)?.activeElement;
    if (!inner) return element;
    element = inner;
  }
}

/** @param {HTMLElement} field */
function takeFocus(field) {
  field.focus();
  const focused = focusedElement();
  // An editor's inner block gives the focus to the editor.
  if (!focused || (focused !== field && !(field.isContentEditable && focused.contains(field))))
    throw problemWith("The target does not take the focus:", field);
}

/** Without a target, the keys go to whatever has the focus. @param {string | null} target */
export async function focusOn(target) {
  if (target) {
    const field = await readyField(target);
    if (field !== focusedElement()) {
      takeFocus(field);
      // Typing adds to what is there.
      field.ownerDocument.getSelection()?.modify("move", "forward", "documentboundary");
    }
  }
  const focused = focusedElement();
  if (focused && isForeignFrame(focused))
    throw problemWith("The focus is in a frame of another origin, where you can do nothing:", focused);
}

/** Selects what a field holds, and returns whether the text has yet to be typed. @param {string} target @param {string} text */
export async function prepareToFill(target, text) {
  const field = await readyField(target);
  const isTyped = ["input", "textarea"].includes(field.localName) && !UNTYPED_TYPES.includes(field.type);
  if (!isTyped && !field.isContentEditable)
    throw problemWith("The target takes no text. Use click, select or upload:", field);
  if (field.readOnly) throw problemWith("The target is read-only:", field);
  takeFocus(field);
  if (PICKED_TYPES.includes(field.type)) {
    const trial = Object.assign(/** @type {HTMLInputElement} */ (field.cloneNode()), { value: text.trim() });
    if (trial.value !== text.trim())
      throw problemWith(`That is no value for a ${field.type} field. A date is YYYY-MM-DD:`, field);
    // React notices only a value that was not set through the element's own property.
    Reflect.set(Object.getPrototypeOf(field), "value", text.trim(), field);
    announceInput(field);
    return false;
  }
  if (field.type === "number" && Number.isNaN(Number(text)))
    throw problemWith("The target takes only a number:", field);
  if (isTyped) field.select();
  else field.ownerDocument.getSelection()?.selectAllChildren(field);
  return true;
}

/** Chooses an option by its text or value, and returns false if the target is no `<select>`. @param {string} target @param {string} text */
export async function selectNatively(target, text) {
  const select = /** @type {HTMLSelectElement} */ (/** @type {Element} */ (await readyField(target)));
  if (select.localName !== "select") return false;
  const [options, wanted] = [[...select.options], text.trim()];
  const option =
    options.find(({ label }) => label.trim() === wanted) ??
    options.find(({ value }) => value === wanted) ??
    options.find(({ label }) => label.trim().toLowerCase() === wanted.toLowerCase());
  if (!option) {
    const labels = options.map(({ label }) => clip(label, MAX_NAME));
    throw new Error(`It has no such option. It has:\n${fenced(labels.slice(0, countFitting(labels, 4000)))}`);
  }
  if (isDisabled(option)) throw new Error("That option is disabled.");
  select.focus();
  option.selected = true;
  announceInput(select);
  return true;
}

/** A hidden field goes by its label. @param {string} target @returns {Element} */
export const fieldOf = (target) => controlOf(findTarget(target));

/** One is often hidden behind a button, and so need not be visible. @param {string} target */
export function isFileInput(target) {
  const element = fieldOf(target);
  if (isDisabled(element)) throw problemWith("The target is disabled:", element);
  return element.matches("input[type=file]");
}
