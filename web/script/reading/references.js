// Short references to elements. Each lasts as long as its element, and is never given to another.

/** @type {WeakMap<Element, string>} */
const referenceByElement = new WeakMap();
/** @type {Map<string, WeakRef<Element>>} */
const elementByReference = new Map();
let referencesGiven = 0;
let loadLetters = "";
let sweepReferencesAt = 20_000;

/** They count hundredths of a second, so that no two loads within an hour have the same. */
function lettersOfLoad() {
  const ticks = Math.floor((performance.timeOrigin + performance.now()) / 10);
  return [0, 1, 2, 3].map((place) => String.fromCharCode(97 + (Math.floor(ticks / 26 ** place) % 26))).join("");
}

/** @param {Element} element */
export function referenceTo(element) {
  let reference = referenceByElement.get(element);
  if (reference) return reference;
  if (elementByReference.size > sweepReferencesAt) {
    for (const [old, held] of elementByReference) if (!held.deref()) elementByReference.delete(old);
    sweepReferencesAt = Math.max(sweepReferencesAt, elementByReference.size * 2);
  }
  reference = `@${(loadLetters ||= lettersOfLoad())}${++referencesGiven}`;
  referenceByElement.set(element, reference);
  elementByReference.set(reference, new WeakRef(element));
  return reference;
}

/** The "@" may be left out. @param {string} text */
export const looksLikeReference = (text) => /^@?[a-z]{4}\d+$/.test(text);

/** The element may have left the page. @param {string} text */
export const referencedElement = (text) => elementByReference.get(text.replace(/^@?/, "@"))?.deref();
