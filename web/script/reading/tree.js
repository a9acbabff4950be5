// Reads what a page shows into a tree.

/** @import { Sight } from "./visible.js" */
import { Names } from "./names.js";
import { watchPasswords } from "./passwords.js";
import { CELL_ROLES, FIELD_ROLES, GROUP_ROLES, NAMED_BY_CONTENT, PICTURE_ROLES, roleOf } from "./roles.js";
import { generatedText, isElementNode, isMasked, layoutChildren, lookAt, sightOf, textBoxes } from "./visible.js";

/**
 * @typedef {object} Words A run of text.
 * @property {"words"} kind
 * @property {string} text
 * @property {boolean} isStruck
 *
 * @typedef {object} Part An element that is shown, or that holds something that is.
 * @property {"part"} kind
 * @property {Element} element
 * @property {Element} control Whose value and states it shows: itself, or the hidden control that it is the label of.
 * @property {Sight | null} sight Null for a cell that only keeps its column.
 * @property {string} role
 * @property {string} name
 * @property {Element[]} sources The elements whose text the name is.
 * @property {Piece[]} children
 *
 * @typedef {Words | Part} Piece
 */

/** The page stands still while it is read. */
const MAX_ELEMENTS = 60_000;
/** Scripts can nest elements deeper than a call stack goes. */
const MAX_NESTING = 400;
/** What these hold is a fallback or a value, and not text of the page. */
const WITHOUT_CONTENT = /^(input|textarea|select|img|iframe|frame|canvas|video|audio|progress|meter|br)$/;

/** @param {string} text @param {boolean} isStruck @returns {Words} */
const wordsPiece = (text, isStruck = false) => ({ kind: "words", text, isStruck });

/** Whether an agent can act on it. @param {Piece} piece */
export const isControl = (piece) =>
  piece.kind === "part" &&
  (NAMED_BY_CONTENT.has(piece.role) || FIELD_ROLES.has(piece.role) || piece.element.localName === "select");

/** A part and all the parts in it, in order. @param {Part} part @param {Part[]} found */
export function partsIn(part, found = []) {
  found.push(part);
  for (const child of part.children) if (child.kind === "part") partsIn(child, found);
  return found;
}

/** @param {Piece} piece @returns {boolean} */
export const hasContent = (piece) =>
  piece.kind === "words"
    ? /[^\s\u200b]/.test(piece.text)
    : isControl(piece) || PICTURE_ROLES.has(piece.role) || piece.role === "frame" || piece.children.some(hasContent);

/** @param {Piece} piece @returns {boolean} */
export const holdsControl = (piece) =>
  piece.kind === "part" && piece.children.some((child) => isControl(child) || holdsControl(child));

/** @param {DOMRect} a @param {DOMRect} b */
const areTouching = (a, b) =>
  a.top < b.bottom && b.top < a.bottom && Math.min(Math.abs(a.right - b.left), Math.abs(a.left - b.right)) < 1;

/** @param {Element} element @param {Sight | null} sight @param {string} role @returns {Part} */
const newPart = (element, sight, role) => ({
  kind: "part",
  element,
  control: element,
  sight,
  role,
  name: "",
  sources: [],
  children: [],
});

export class Reading {
  isCut = false;
  #names = new Names();
  #elements = 0;
  /** Where the latest text ended. @type {DOMRect | undefined} */
  #lastBox;

  /** Null if it shows nothing. @param {Element} root */
  read(root) {
    const sight = sightOf(root);
    return sight && this.#readPart(sight, 0, false, "");
  }

  /** An element by itself, whether or not it is shown. @param {Element} element */
  identify(element) {
    const role = roleOf(element);
    return Object.assign(newPart(element, null, role), this.#names.of(element, role || "clickable"));
  }

  /**
   * @param {Sight} sight
   * @param {number} depth
   * @param {boolean} isStruck
   * @param {string} outerCursor
   * @returns {Part | null}
   */
  #readPart(sight, depth, isStruck, outerCursor) {
    const { element, style } = sight;
    const part = newPart(element, sight, roleOf(element));
    const tag = element.localName;
    const isLeaf = WITHOUT_CONTENT.test(tag) || (FIELD_ROLES.has(part.role) && !element.querySelector("input"));
    const cursor = isLeaf && part.role !== "img" ? outerCursor : style.cursor;
    if (!isLeaf) this.#readChildren(part, sight, depth, isStruck, cursor);
    const framed = part.role === "frame" && sight.isShown && /** @type {HTMLIFrameElement} */ (element).contentDocument;
    if (framed && framed.documentElement) {
      watchPasswords(framed);
      this.#readChild(part, framed.documentElement, null, depth, false, "");
    }
    if (!part.children.some(hasContent) && tag !== "br" && !CELL_ROLES.has(part.role) && !sight.isShown) return null;

    if (tag === "label") this.#standInForHidden(part, sight);
    else if (!isControl(part) && isClickable(part, cursor === "pointer" && outerCursor !== "pointer")) {
      if (!part.role || PICTURE_ROLES.has(part.role)) part.role = "clickable";
      else if (!GROUP_ROLES.has(part.role)) part.children.unshift(newPart(element, null, "clickable"));
    }
    if (!part.role && sight.scrolls) part.role = "scrollable";
    if (isControl(part) || GROUP_ROLES.has(part.role) || PICTURE_ROLES.has(part.role))
      Object.assign(part, this.#names.of(part.control, part.role));
    // A picture without a name is decoration.
    if (part.role === "img" && !part.name) part.role = "";
    return part;
  }

  /** A styled label is all that a person sees of many a checkbox or file field. @param {Part} part @param {Sight} sight */
  #standInForHidden(part, sight) {
    const control = /** @type {HTMLInputElement | null} */ (/** @type {HTMLLabelElement} */ (sight.element).control);
    if (!control || !/^(checkbox|radio|file)$/.test(control.type) || sightOf(control)?.isShown) return;
    Object.assign(part, { control, role: roleOf(control) });
  }

  /**
   * @param {Part} part
   * @param {Sight} sight
   * @param {number} depth
   * @param {boolean} inStruck
   * @param {string} cursor
   */
  #readChildren(part, sight, depth, inStruck, cursor) {
    const { element, style } = sight;
    if (element.shadowRoot) watchPasswords(element.shadowRoot);
    const isStruck = inStruck || style.textDecorationLine.includes("line-through");
    const isFolded = element.localName === "details" && !element.hasAttribute("open");
    let hasElements = false;
    for (const node of layoutChildren(element)) {
      if (isElementNode(node)) {
        hasElements = true;
        this.#readChild(part, node, sight, depth, isStruck, cursor);
      } else if (node.nodeType === Node.TEXT_NODE && !isFolded) this.#readWords(part, node, sight, isStruck);
    }
    // Asking for generated text is slow, and it is nearly always on an element that holds no other.
    if (hasElements) return;
    const [before, after] = [generatedText(element, "::before"), generatedText(element, "::after")];
    if (!(before || after) || !sight.isShown) return;
    if (before) part.children.unshift(wordsPiece(` ${before}`));
    if (after) part.children.push(wordsPiece(`${after} `));
  }

  /**
   * @param {Part} parent
   * @param {Element} element
   * @param {Sight | null} parentSight
   * @param {number} depth
   * @param {boolean} isStruck
   * @param {string} cursor
   */
  #readChild(parent, element, parentSight, depth, isStruck, cursor) {
    if (++this.#elements > MAX_ELEMENTS || depth > MAX_NESTING) {
      this.isCut = true;
      return;
    }
    const sight = lookAt(element, parentSight);
    const part = sight && this.#readPart(sight, depth + 1, isStruck, cursor);
    if (part) parent.children.push(part);
    else if (parent.role === "row" && element.checkVisibility()) parent.children.push(newPart(element, null, "cell"));
  }

  /** Texts are one word only if they touch on the screen. @param {Part} part @param {Node} node @param {Sight} sight @param {boolean} isStruck */
  #readWords(part, node, sight, isStruck) {
    let text = node.nodeValue ?? "";
    if (/\S/.test(text)) {
      const boxes = textBoxes(node, sight);
      if (boxes.length === 0 || isMasked(sight.style)) return;
      if (sight.display !== "inline" && sight.style.contentVisibility === "hidden") return;
      if (this.#lastBox && !areTouching(this.#lastBox, boxes[0]) && !/^\s/.test(text))
        part.children.push(wordsPiece(" "));
      this.#lastBox = boxes.at(-1);
    }
    if (text.includes("\n") && !/^(pre|break-spaces)/.test(sight.style.whiteSpace)) text = text.replace(/\s+/g, " ");
    part.children.push(wordsPiece(text, isStruck));
  }
}

/** Whether all that it shows is one part such as an alert. @param {Part} part @returns {boolean} */
function wrapsGroup(part) {
  const [only, second] = part.children.filter(hasContent);
  return !second && only?.kind === "part" && (GROUP_ROLES.has(only.role) || wrapsGroup(only));
}

/**
 * A script can't see listeners, so this goes by the signs of one. React leaves an `onclick` on each element that has one.
 * @param {Part} part
 * @param {boolean} hasPointer
 */
function isClickable(part, hasPointer) {
  const element = /** @type {HTMLElement} */ (part.element);
  const isMarked = hasPointer || element.getAttribute("draggable") === "true";
  // What scrolls is made focusable for the keyboard's sake.
  const takesFocus = element.tabIndex >= 0 && !/auto|scroll/.test(part.sight?.style.overflow ?? "") && hasContent(part);
  if (!isMarked && !element.onclick && !element.ondblclick && !takesFocus) return false;
  // React also leaves an `onclick` on the element that it renders into.
  const isRoot =
    element.matches("html, body") || Object.keys(element).some((key) => key.startsWith("__reactContainer"));
  if (isRoot || (!hasContent(part) && part.sight?.position === "fixed")) return false;
  if (part.role === "row" || !(holdsControl(part) || wrapsGroup(part))) return true;
  // Otherwise it may only wrap a control or an alert, or listen for all that is in it.
  /** @type {(piece: Piece) => boolean} */
  const hasOwnText = (piece) =>
    piece.kind === "words" ? hasContent(piece) : !isControl(piece) && piece.children.some(hasOwnText);
  return isMarked && hasOwnText(part);
}
