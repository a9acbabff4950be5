// What a person can see or scroll to, through open shadow roots, slots and same-origin frames.

/** @typedef {{left: number, top: number, right: number, bottom: number}} Area In the coordinates of a frame's window. */

/** @type {Area} */
const NOWHERE = { left: 0, top: 0, right: 0, bottom: 0 };
const SEEN_PLAINLY = { opacityProperty: true, visibilityProperty: true };
const CLIPPED_AWAY = /^(inset\((50|100)%\)|circle\(0(px|%)?[ )]|rect\(([01]px,? ?){4}\))/;

/** @param {Area} a @param {Area} b @returns {Area} */
const overlapOf = (a, b) => ({
  left: Math.max(a.left, b.left),
  top: Math.max(a.top, b.top),
  right: Math.min(a.right, b.right),
  bottom: Math.min(a.bottom, b.bottom),
});

/** Text for screen readers is put in a box of one pixel. @param {Area} box @param {Area} area */
export function showsIn(box, area) {
  const width = Math.min(box.right, area.right) - Math.max(box.left, area.left);
  return width > 1 && Math.min(box.bottom, area.bottom) - Math.max(box.top, area.top) > 1;
}

/** Without its scroll bars. @param {Document} page @returns {Area} */
export function windowArea(page) {
  const { clientWidth, clientHeight } = page.scrollingElement ?? page.documentElement;
  return { left: 0, top: 0, right: clientWidth, bottom: clientHeight };
}

/** A page that does not scroll down is usually only locked while a dialog is open. @param {Document} page */
function pageArea(page) {
  const { scrollLeft, scrollTop } = page.scrollingElement ?? page.documentElement;
  const styles = [page.documentElement, page.body ?? page.documentElement].map((each) => getComputedStyle(each));
  const { right } = windowArea(page);
  const area = { left: 0, top: -scrollTop, right, bottom: Infinity };
  if (/hidden|clip/.test(styles.find(({ overflowX }) => overflowX !== "visible")?.overflowX ?? "")) return area;
  if (styles[1].direction === "rtl") return { ...area, left: -Infinity, right: right - scrollLeft };
  return { ...area, left: -scrollLeft, right: Infinity };
}

/** @param {CSSStyleDeclaration} style */
const holdsFixed = (style) =>
  style.transform !== "none" || style.filter !== "none" || /paint|layout|strict|content/.test(style.contain);

/**
 * A positioned element escapes the clipping of the ancestors that are not its containing block.
 * @param {Element} element
 * @param {string} position
 * @param {Sight | null} parent
 */
function areaAround(element, position, parent) {
  let holder = parent;
  if (position === "absolute" || position === "fixed") {
    if (element.matches(":modal, :popover-open")) holder = null;
    while (holder && !(position === "absolute" && holder.position !== "static") && !holdsFixed(holder.style))
      holder = holder.parent;
  }
  return holder?.inner ?? (position === "fixed" ? windowArea : pageArea)(element.ownerDocument);
}

/** The root's overflow belongs to the window, and so does the body's if the root has none. @param {Element} element */
function overflowsForWindow(element) {
  const { documentElement, body } = element.ownerDocument;
  return element === documentElement || (element === body && getComputedStyle(documentElement).overflow === "visible");
}

/**
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @param {DOMRect} box
 * @param {Area} around
 */
function clipContent(element, { overflowX, overflowY }, box, around) {
  const seen = overlapOf(box, around);
  const inner = { ...around, ...(overflowX !== "visible" && { left: seen.left, right: seen.right }) };
  if (overflowY !== "visible") Object.assign(inner, { top: seen.top, bottom: seen.bottom });
  const across = /auto|scroll/.test(overflowX) && element.scrollWidth > element.clientWidth + 1;
  const down = /auto|scroll/.test(overflowY) && element.scrollHeight > element.clientHeight + 1;
  if (!showsIn(box, around)) return { inner, scrolls: false };
  if (across) Object.assign(inner, { left: box.left - element.scrollWidth, right: Infinity });
  if (down) Object.assign(inner, { top: box.top - element.scrollHeight, bottom: Infinity });
  return { inner, scrolls: across || down };
}

/** Component libraries make these transparent, and lay them over a drawing of their own. @param {Element} element */
const liesOverDrawing = (element) =>
  element.matches("input:is([type=checkbox], [type=radio], [type=range], [type=file]):not([aria-hidden=true])");

/** How one element is laid out. */
export class Sight {
  /** Whether it has more content than it shows, and a person can scroll it. */
  scrolls = false;
  /** @type {DOMRect | undefined} */
  #box;

  /**
   * @param {Element} element
   * @param {Sight | null} parent Within the same document.
   * @param {boolean} isPainted Whether its own box and text are drawn.
   */
  constructor(element, parent, isPainted) {
    const style = getComputedStyle(element);
    this.element = element;
    this.parent = parent;
    this.isPainted = isPainted;
    this.style = style;
    this.display = style.display;
    this.position = style.position;
    const isClipped =
      CLIPPED_AWAY.test(style.clipPath) || (this.position === "absolute" && CLIPPED_AWAY.test(style.clip));
    /** Where it can be seen or scrolled to. @type {Area} */
    this.around =
      isClipped && !element.matches("input[type=range]") ? NOWHERE : areaAround(element, this.position, parent);
    /** The same for its content. @type {Area} */
    this.inner = this.around;
    const mayClip = this.display !== "contents" && this.display !== "inline" && element.localName !== "input";
    if (mayClip && style.overflow !== "visible" && !overflowsForWindow(element))
      Object.assign(this, clipContent(element, style, this.box, this.around));
  }

  /** Measuring is slow, and most elements need none. */
  get box() {
    return (this.#box ??= this.element.getBoundingClientRect());
  }

  /** Whether its own box is seen. Its children may be seen even if not. */
  get isShown() {
    return this.isPainted && showsIn(this.box, this.around);
  }
}

/**
 * Null if nothing in the element can be seen.
 * @param {Element} element
 * @param {Sight | null} parent
 * @returns {Sight | null}
 */
export function lookAt(element, parent) {
  // One call answers for nearly every element, and is cheaper than a look at each property.
  if (element.checkVisibility(SEEN_PLAINLY)) return new Sight(element, parent, true);
  const { display, visibility } = getComputedStyle(element);
  const mayShow = display === "contents" || element.checkVisibility({ opacityProperty: !liesOverDrawing(element) });
  return mayShow ? new Sight(element, parent, visibility === "visible") : null;
}

/** The element that it is laid out in, within its document. @param {Element} element @returns {Element | null} */
export const layoutParent = (element) =>
  element.assignedSlot ?? element.parentElement ?? /** @type {ShadowRoot | null} */ (element.parentNode)?.host ?? null;

/**
 * The element or its nearest ancestor in the layout that passes a test.
 * @param {Element | null} element
 * @param {(element: Element) => boolean} test
 */
export function layoutClosest(element, test) {
  while (element && !test(element)) element = layoutParent(element);
  return element;
}

/** Its open shadow root, or its document if it is a same-origin frame. @param {Element} element @returns {Document | ShadowRoot | null} */
export const innerRootOf = (element) => element.shadowRoot ?? Reflect.get(element, "contentDocument") ?? null;

/** The nodes that are laid out in it. @param {Element} element @returns {Node[]} */
export function layoutChildren(element) {
  const assigned = element.localName === "slot" && /** @type {HTMLSlotElement} */ (element).assignedNodes?.();
  if (assigned && assigned.length > 0) return assigned;
  const nodes = [];
  for (let node = (element.shadowRoot ?? element).firstChild; node; node = node.nextSibling) nodes.push(node);
  return nodes;
}

/** Looks at an element through all of its ancestors. @param {Element} element */
export function sightOf(element) {
  const frame = element.ownerDocument.defaultView?.frameElement;
  if (!element.isConnected || (element.ownerDocument !== document && !(frame && isVisible(frame)))) return null;
  const path = [];
  for (let each = /** @type {Element | null} */ (element); each; each = layoutParent(each)) path.push(each);
  /** @type {Sight | null} */
  let sight = null;
  for (const each of path.reverse()) if (!(sight = lookAt(each, sight))) break;
  return sight;
}

/** Whether a person can see the element or something in it, if need be by scrolling. @param {Element} element @returns {boolean} */
export function isVisible(element) {
  /** @type {(sight: Sight | null) => boolean} */
  const showsAny = (sight) =>
    !!sight &&
    (sight.isShown ||
      layoutChildren(sight.element).some((node) =>
        isElementNode(node) ? showsAny(lookAt(node, sight)) : textBoxes(node, sight).length > 0,
      ));
  return showsAny(sightOf(element));
}

/** A frame's nodes are not instances of this window's classes. @param {Node} node @returns {node is Element} */
export const isElementNode = (node) => node.nodeType === 1;

/** @param {CSSStyleDeclaration} style */
export const isMasked = (style) => !["", "none"].includes(style.getPropertyValue("-webkit-text-security"));

/** The document keeps every range up to date, so one is used for all text. @type {Range | undefined} */
let textRange;

/** The boxes of a text node's lines, or none if it can't be seen. @param {Node} node @param {Sight} parent */
export function textBoxes(node, parent) {
  if (node.nodeType !== Node.TEXT_NODE || !parent.isPainted) return [];
  (textRange ??= new Range()).selectNodeContents(node);
  const boxes = [];
  for (let all = textRange.getClientRects(), n = 0; n < all.length; n++) boxes.push(all[n]);
  return boxes.some((box) => showsIn(box, parent.inner)) ? boxes : [];
}

/** The text that a style sheet puts before or after an element. @param {Element} element @param {"::before" | "::after"} side */
export function generatedText(element, side) {
  const style = getComputedStyle(element, side);
  const { content } = style;
  if (!content.startsWith('"') || style.display === "none" || style.visibility !== "visible" || style.opacity === "0")
    return "";
  // An icon font's glyphs are in the private use area.
  return (/^"((?:[^"\\]|\\.)*)"/.exec(content)?.[1] ?? "")
    .replace(/\\[\da-f]+ ?|\p{Co}/gu, " ")
    .replace(/\\(.)/g, "$1");
}

/** @param {string} text */
export const squeeze = (text) => text.replace(/[\s\u200b\u0085]+/g, " ").trim();
