// Remembers which fields were ever password fields, as a Show button makes a text field of one.

import { isMasked } from "./visible.js";

const MAX_RECENT_PASSWORDS = 20;

/** @type {WeakSet<Node>} */
const oncePasswords = new WeakSet();
/** Some Show buttons put another field in the first one's place. @type {Set<HTMLInputElement>} */
const recentPasswords = new Set();
/** @type {WeakSet<Node>} */
const passwordRoots = new WeakSet();
/** @type {MutationObserver | undefined} */
let typeObserver;

/** @param {MutationRecord[]} records */
function noteTypeChanges(records) {
  for (const { target, oldValue } of records) if (oldValue?.toLowerCase() === "password") oncePasswords.add(target);
}

/** @param {Document | ShadowRoot} root */
function notePasswordsIn(root) {
  for (const field of root.querySelectorAll("input[type=password]"))
    recentPasswords.add(/** @type {HTMLInputElement} */ (field));
  for (const oldest of recentPasswords) if (recentPasswords.size > MAX_RECENT_PASSWORDS) recentPasswords.delete(oldest);
}

/** An observer does not see into shadow roots and frames, so they are found by their events. @param {Event} event */
function followIntoRoots(event) {
  for (const node of /** @type {any[]} */ (event.composedPath())) {
    if (node.contentDocument) watchPasswords(node.contentDocument);
    if (
      event.type === "load" ||
      !(node.nodeType === Node.DOCUMENT_NODE || node.nodeType === Node.DOCUMENT_FRAGMENT_NODE)
    )
      continue;
    watchPasswords(node);
    notePasswordsIn(node);
  }
}

/** A field that has taken a password field's place has that one's value only until the next key. @param {Event} event */
function noteBeforeTyping({ target }) {
  if (Reflect.get(target ?? {}, "localName") === "input") wasEverPassword(target);
}

/** @param {Document | ShadowRoot} root */
export function watchPasswords(root = document) {
  if (passwordRoots.has(root)) return;
  passwordRoots.add(root);
  (typeObserver ??= new MutationObserver(noteTypeChanges)).observe(root, {
    subtree: true,
    attributeFilter: ["type"],
    attributeOldValue: true,
  });
  for (const type of ["pointerdown", "click", "load"])
    root.addEventListener(type, followIntoRoots, { capture: true, passive: true });
  root.addEventListener("beforeinput", noteBeforeTyping, { capture: true, passive: true });
}

/** @param {any} field */
export function wasEverPassword(field) {
  noteTypeChanges(typeObserver?.takeRecords() ?? []);
  const replaces = (/** @type {HTMLInputElement} */ old) => {
    const isSame = old.name && field.name ? old.name === field.name : old.value && old.value === field.value;
    return isSame && !old.checkVisibility();
  };
  if (field.type === "password" || isMasked(getComputedStyle(field)) || [...recentPasswords].some(replaces))
    oncePasswords.add(field);
  return oncePasswords.has(field);
}
