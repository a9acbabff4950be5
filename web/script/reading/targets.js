// Finds the one element that an agent means.

/** @import { Part } from "./tree.js" */
import { clip, countFitting, fenced } from "../inspect/text.js";
import { readPruned } from "./outline.js";
import { splitByLayer } from "./prune.js";
import { looksLikeReference, referencedElement } from "./references.js";
import { bracketOf, plainTextOf } from "./render.js";
import { Reading, isControl, partsIn } from "./tree.js";
import { innerRootOf, isVisible, layoutParent, squeeze } from "./visible.js";

const MAX_CANDIDATES = 15;
const MAX_DESCRIPTION = 60;

/** One short line with its reference. @param {Element} element */
export function describeElement(element) {
  const part = new Reading().identify(element);
  return bracketOf(part, clip(part.name, MAX_DESCRIPTION));
}

/** The text around it tells apart controls of one name. @param {Element} element */
function describeInPlace(element) {
  const textOf = (/** @type {Element} */ each) => squeeze(Reflect.get(each, "innerText") ?? "");
  let around = layoutParent(element);
  while (around && textOf(around).length <= textOf(element).length) around = layoutParent(around);
  const tree = around && new Reading().read(around);
  const place = tree && clip(squeeze(plainTextOf(tree)), MAX_DESCRIPTION);
  return describeElement(element) + (place ? ` in ${JSON.stringify(place)}` : "");
}

/** @param {string} problem @param {Element[]} candidates @param {(element: Element) => string} describe */
function targetError(problem, candidates, describe = describeElement) {
  const lines = candidates.slice(0, MAX_CANDIDATES).map((element) => describe(element));
  lines.length = countFitting(lines, 4000);
  if (lines.length === 0) return new Error(`${problem} The page shows no controls.`);
  const more = candidates.length > lines.length ? `\n${candidates.length - lines.length} more are left out.` : "";
  return new Error(`${problem} Candidates:\n${fenced(lines)}${more}`);
}

/** Those that nothing blocks come first. @returns {[Part[], Part[]]} */
function shownControls() {
  const { tree } = readPruned(document.documentElement);
  const { usable, blocked } = tree ? splitByLayer(tree) : { usable: [], blocked: undefined };
  const controlsIn = (/** @type {Part[]} */ parts) => parts.flatMap((part) => partsIn(part)).filter(isControl);
  return [controlsIn(usable), controlsIn(blocked ? [blocked] : [])];
}

/** Those whose names share the most with a text come first. @param {Part[]} controls @param {string} text */
function likeliestFor(controls, text) {
  const stems = text.toLowerCase().match(/[\p{L}\d]{1,4}/gu) ?? [];
  const scored = controls.map(({ element, name }) => ({
    element,
    score: stems.filter((stem) => name.toLowerCase().includes(stem)).length,
  }));
  return scored.sort((a, b) => b.score - a.score).map(({ element }) => element);
}

/** @param {Document | ShadowRoot} root @param {string} selector @returns {Element[]} */
export function selectThroughRoots(root, selector) {
  const inner = [...root.querySelectorAll("*")].flatMap((each) => innerRootOf(each) ?? []);
  return [...root.querySelectorAll(selector), ...inner.flatMap((each) => selectThroughRoots(each, selector))];
}

/** What is hidden counts only if nothing else matches, as a file field may be. @param {string} selector */
function matchingSelector(selector) {
  try {
    document.documentElement.matches(selector);
  } catch {
    throw new Error(`${JSON.stringify(clip(selector, 200))} is not a CSS selector.`);
  }
  const all = selectThroughRoots(document, selector);
  const shown = all.length > 1 ? all.filter(isVisible) : all;
  return shown.length > 0 ? shown : all;
}

/**
 * Style sheets change a name's case, and forms end a label with a colon or a star. A name that differs only so counts if none is exact.
 * @param {Part[][]} layers
 * @param {string} name
 */
function matchingName(layers, name) {
  /** @type {((part: Part) => boolean)[]} */
  const tests = [
    (part) => part.name === name,
    (part) => [part.name, squeeze(plainTextOf(part))].some((text) => text.toLowerCase() === name.toLowerCase()),
    (part) => part.name.replace(/[ :*]+$/, "").toLowerCase() === name.toLowerCase(),
  ];
  const found = layers
    .flatMap((controls) => tests.map((test) => controls.filter(test)))
    .find(({ length }) => length > 0);
  return found?.map(({ element }) => element) ?? [];
}

/**
 * Throws an error that lists the candidates if the target is stale, missing or ambiguous.
 * @param {string} target A reference, `css=` and a selector, or a control's exact name.
 * @returns {Element}
 */
export function findTarget(target) {
  if (typeof target !== "string" || !target.trim())
    throw new Error("target must be a reference, css=SELECTOR or a control's name.");
  const text = squeeze(target);
  const known = referencedElement(text);
  if (known?.isConnected && known.ownerDocument.defaultView) return known;
  const selector = /^\s*css=(.*)/is.exec(target)?.[1];
  const layers = selector === undefined ? shownControls() : undefined;
  const found = layers ? matchingName(layers, text) : matchingSelector(selector ?? "");
  if (found.length === 1) return found[0];
  const quoted = JSON.stringify(clip(text, 200));
  if (found.length > 1)
    throw targetError(`${quoted} matches ${found.length} elements. Pass a reference.`, found, describeInPlace);
  const problem = looksLikeReference(text)
    ? `${quoted} is stale: its element has left the page, or the page has loaded again.`
    : `Nothing matches ${quoted}.`;
  throw targetError(
    problem,
    likeliestFor((layers ?? shownControls()).flat(), known ? new Reading().identify(known).name : text),
  );
}
