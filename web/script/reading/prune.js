// Takes out of the tree what is not the app's or is said twice, and finds what lies in front of the rest.

/** @import { Part, Piece } from "./tree.js" */
/** @import { Area } from "./visible.js" */
import { MAX_NAME } from "./names.js";
import { hasContent, isControl, partsIn } from "./tree.js";
import { layoutClosest, showsIn, windowArea } from "./visible.js";

const DEV_TOOLBARS =
  "tabmux-comments, nextjs-portal, astro-dev-toolbar, vercel-live-feedback, #nuxt-devtools-container, #__vue-devtools-container__, " +
  ".tsqd-parent-container, .TanStackRouterDevtools, #djDebug, #djDebugRoot, .sf-toolbar, .phpdebugbar";

/** @param {Part} part */
const isDialog = ({ role }) => role === "dialog" || role === "alertdialog";

/** A toolbar's dialog stays, as that is how it shows an error. @param {Part} root */
export function dropDevToolbars(root) {
  const toolbars = new Set(root.element.querySelectorAll(DEV_TOOLBARS));
  if (toolbars.size === 0) return;
  for (const part of partsIn(root)) {
    if (toolbars.has(part.element))
      Object.assign(part, { role: "", children: partsIn(part).slice(1).filter(isDialog) });
  }
}

/** A label's text is left only in the name of what it labels. A heading stays, as it orders the page. @param {Part} root */
export function dropRepeatedLabels(root) {
  const parts = partsIn(root);
  const naming = parts.filter(
    (part) => part.role && (isControl(part) || part.element.localName === "fieldset" || part.role === "radiogroup"),
  );
  const cellOf = (/** @type {Element} */ element) => element.closest("td, th, [role$=cell]");
  const labels = new Set();
  for (const { element, name, sources } of naming) {
    // A name that is cut short does not say it all, and a cell must keep its value.
    if (name.length > MAX_NAME) continue;
    for (const source of sources) if (source !== element && cellOf(source) === cellOf(element)) labels.add(source);
  }
  /** @param {Part} part */
  const dropWords = (part) => {
    if (part.role) return;
    part.children = part.children.filter((child) => child.kind === "part");
    for (const child of part.children) dropWords(/** @type {Part} */ (child));
  };
  for (const part of parts) if (labels.has(part.element)) dropWords(part);
}

/** The elements that a click at the middle or near a corner of an area would land on. @param {Area} area */
function hitsIn(area) {
  const view = windowArea(document);
  const [left, top, right, bottom] = [
    Math.max(area.left, 0),
    Math.max(area.top, 0),
    Math.min(area.right, view.right),
    Math.min(area.bottom, view.bottom),
  ];
  return [
    [0.5, 0.5],
    [0.05, 0.05],
    [0.95, 0.05],
    [0.05, 0.95],
    [0.95, 0.95],
  ].map(([across, down]) => {
    const [x, y] = [left + (right - left) * across, top + (bottom - top) * down];
    let hit = document.elementFromPoint(x, y);
    for (let inner; (inner = hit?.shadowRoot?.elementFromPoint(x, y)) && inner !== hit;) hit = inner;
    return hit;
  });
}

/** What is fixed behind its siblings is a background. @param {Part} part */
const isLayer = (part) =>
  isDialog(part) || (part.sight?.position === "fixed" && !(Number(part.sight.style.zIndex) < 0));

/** @param {Part} part */
function coversWindow({ sight }) {
  const { right, bottom } = windowArea(document);
  if (sight?.position !== "fixed") return false;
  return sight.box.left <= 1 && sight.box.top <= 1 && sight.box.right >= right - 20 && sight.box.bottom >= bottom - 20;
}

/** The boxes of the first few texts and controls that are in the window. @param {Part} root */
function firstInWindow(root) {
  const view = windowArea(document);
  const boxes = [];
  for (const part of partsIn(root)) {
    const isContent = isControl(part) || part.children.some((child) => child.kind === "words" && hasContent(child));
    if (isContent && part.sight && part.element.ownerDocument === document && showsIn(part.sight.box, view))
      boxes.push(part.sight.box);
    if (boxes.length === 5) break;
  }
  return boxes;
}

/** @param {Part} part @param {Set<Piece>} taken @returns {Part} */
const withoutParts = (part, taken) => ({
  ...part,
  children: part.children
    .filter((child) => !taken.has(child))
    .map((child) => (child.kind === "part" ? withoutParts(child, taken) : child)),
});

/**
 * Splits off a modal dialog, an open menu or an error overlay. Few of them say that they block the page,
 * so this goes by where a click would land.
 * @param {Part} root
 * @returns {{usable: Part[], blocked?: Part}}
 */
export function splitByLayer(root) {
  const layers = partsIn(root).filter((part) => part.element.ownerDocument === document && isLayer(part));
  const layerElements = new Set(layers.map(({ element }) => element));
  /** @param {Element | null} hit */
  const layerAt = (hit) => layoutClosest(hit, (each) => layerElements.has(each));
  const onTop = layers.filter(
    ({ element, sight }) => sight && hitsIn(sight.box).some((hit) => layerAt(hit) === element),
  );
  // What covers the window may also be a background, with the page's content on top of it.
  const isPageReached = () =>
    firstInWindow(withoutParts(root, new Set(layers))).some((box) => !layerAt(hitsIn(box)[0]));
  const blocks = (/** @type {Part} */ part) =>
    part.element.matches(":modal, [aria-modal=true]") || (coversWindow(part) && !isPageReached());
  const isPageOff = document.body && getComputedStyle(document.body).pointerEvents === "none";
  if (!isPageOff && !onTop.some(blocks)) return { usable: [root] };

  const nested = new Set(onTop.flatMap((part) => partsIn(part).slice(1)));
  const rank = (/** @type {Part} */ part) => Number(partsIn(part).some(isDialog) || coversWindow(part));
  const usable = onTop.filter((part) => !nested.has(part) && hasContent(part)).sort((a, b) => rank(b) - rank(a));
  const blocked = withoutParts(root, new Set(usable));
  return hasContent(blocked) ? { usable, blocked } : { usable: [root] };
}
