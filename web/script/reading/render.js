// Writes the tree as lines: one for each block of text or row, with its controls in place.

/** @import { Part, Piece } from "./tree.js" */
import { clip } from "../inspect/text.js";
import { detailsOf } from "./fields.js";
import { MAX_NAME } from "./names.js";
import { referenceTo } from "./references.js";
import { CELL_ROLES, GROUP_ROLES, PICTURE_ROLES, statesOf } from "./roles.js";
import { hasContent, holdsControl, isControl, partsIn } from "./tree.js";
import { squeeze } from "./visible.js";

/** In characters, of up to three bytes each. */
const MAX_LINE = 2000;
const MAX_SPAN = 50;

/** @param {Part} part @param {string} name */
export function bracketOf(part, name = part.name) {
  const quoted = name && JSON.stringify(clip(name, MAX_NAME));
  const states = part.role === "clickable" && !part.sight ? [] : statesOf(part.control);
  return `[${[part.role || part.element.localName, quoted, ...detailsOf(part), ...states, referenceTo(part.element)].filter(Boolean).join(" ")}]`;
}

/** @param {Piece} piece @returns {string} */
export const plainTextOf = (piece) => (piece.kind === "words" ? piece.text : piece.children.map(plainTextOf).join(""));

/** @param {Piece} piece @returns {boolean} */
const holdsStruck = (piece) => (piece.kind === "words" ? piece.isStruck : piece.children.some(holdsStruck));

/** @param {Piece} piece @returns {boolean} */
const holdsLines = (piece) =>
  piece.kind === "part" &&
  (piece.role === "heading" ||
    (piece.children.filter(hasContent).length > 1 &&
      !isSideBySide(piece) &&
      piece.children.some((child) => isBlockPart(child) && hasContent(child))) ||
    piece.children.some(holdsLines));

/** @param {Piece} piece */
const isBlockPart = (piece) =>
  piece.kind === "part" &&
  (piece.element.localName === "br" || !/^(inline|contents|ruby|math)/.test(piece.sight?.display ?? "inline"));

/** @param {Part} part */
const isSideBySide = ({ sight }) => !!sight?.display.endsWith("flex") && sight.style.flexDirection.startsWith("row");

class Lines {
  /** @type {string[]} */
  all = [];
  #line = "";
  #prefix = "";
  #listDepth = 0;
  #isStruck = false;
  /** The latest number in each list. @type {Map<Element | null, number>} */
  #numbers = new Map();
  /** For each column, how many more rows a cell from above takes. @type {Map<Element | null, number[]>} */
  #spans = new Map();

  /** @param {number} most Once it has this many lines, it adds no more parts. */
  constructor(most) {
    this.most = most;
  }

  endLine() {
    if (!this.#line) return;
    this.#write("", false);
    let text = squeeze(this.#line);
    this.#line = "";
    while (text) {
      const end = text.length <= MAX_LINE ? MAX_LINE : text.lastIndexOf(" ", MAX_LINE) + 1 || MAX_LINE;
      this.all.push(this.#prefix + text.slice(0, end).trimEnd());
      [text, this.#prefix] = [text.slice(end), ""];
    }
  }

  /** @param {string} text @param {boolean} isStruck */
  #write(text, isStruck = false) {
    if (isStruck !== this.#isStruck && (text === "" || text.trim())) {
      this.#line = isStruck ? `${this.#line} ~~` : `${this.#line.trimEnd()}~~ `;
      this.#isStruck = isStruck;
      text = text.trimStart();
    }
    this.#line += text;
  }

  /** @param {Piece} piece @param {boolean} isInRow */
  add(piece, isInRow = false) {
    if (this.all.length >= this.most) return;
    if (piece.kind === "words") {
      // The page's text must not pass for a control.
      piece.text
        .replace(/\[(?=[a-z]+ )/g, "\\[")
        .split("\n")
        .forEach((text, n) => {
          if (n > 0) this.endLine();
          if (text) this.#write(text, piece.isStruck);
        });
      return;
    }
    if (
      piece.role === "row" &&
      !partsIn(piece)
        .slice(1)
        .some(({ role }) => role === "row")
    )
      return this.#addRow(piece);
    const isGroup =
      GROUP_ROLES.has(piece.role) && !isControl(piece) && hasContent(piece) && (piece.role !== "group" || !!piece.name);
    const prefix = this.#prefixOf(piece);
    const isBlock = isGroup || !!prefix || (isBlockPart(piece) && !(isInRow && !holdsLines(piece)));
    const isItem = piece.element.localName === "li";
    if (isBlock) this.endLine();
    if (prefix) this.#prefix = isItem ? prefix : this.#prefix + prefix;
    if (piece.element.localName === "sup") this.#write("^");
    this.#listDepth += Number(isItem);

    if (isControl(piece) || PICTURE_ROLES.has(piece.role)) this.#addControl(piece);
    else if (isGroup) this.#addGroup(piece);
    else this.#addChildren(piece, isInRow);

    this.#listDepth -= Number(isItem);
    if (isBlock) this.endLine();
    if (prefix) this.#prefix = "";
  }

  /** @param {Part} part @param {boolean} isInRow */
  #addChildren(part, isInRow = false) {
    const sideBySide = (isInRow && !holdsLines(part)) || isSideBySide(part);
    for (const child of part.children) this.add(child, sideBySide);
  }

  /** @param {Part} part */
  #prefixOf({ role, element, sight }) {
    if (role === "heading")
      return `${"#".repeat(Number(/^[1-6]$/.exec(element.ariaLevel ?? element.localName[1])?.[0] ?? 2))} `;
    if (element.localName !== "li" || role) return "";
    const indent = "  ".repeat(this.#listDepth);
    const list = /** @type {HTMLOListElement | null} */ (element.parentElement);
    if (
      list?.localName !== "ol" ||
      sight?.display !== "list-item" ||
      /none|disc|circle|square/.test(sight.style.listStyleType)
    )
      return `${indent}- `;
    const step = list.reversed ? -1 : 1;
    const first = list.reversed && !list.hasAttribute("start") ? list.children.length : list.start;
    const number = element.hasAttribute("value")
      ? Reflect.get(element, "value")
      : (this.#numbers.get(list) ?? first - step) + step;
    this.#numbers.set(list, number);
    const letter = /^(lower|upper)-(alpha|latin)$/.exec(sight.style.listStyleType);
    return `${indent}${letter && number > 0 && number <= 26 ? String.fromCharCode((letter[1] === "lower" ? 96 : 64) + number) : number}. `;
  }

  /** Its content follows unless its name says all of it. A whole card may be one link. @param {Part} part */
  #addControl(part) {
    const letters = (/** @type {string} */ text) => text.replace(/[^\p{L}\p{N}]/gu, "").toLowerCase();
    const text = part.children.length > 0 ? squeeze(plainTextOf(part)) : "";
    const isOwnName = part.sources[0] === part.element;
    const hasStructure = holdsControl(part) || partsIn(part).some(({ role }) => role === "heading" || role === "row");
    const isWhole =
      !hasStructure &&
      (!text || (part.name.length <= MAX_NAME && !holdsStruck(part) && letters(part.name).includes(letters(text))));
    // The browser joins texts that are apart on the screen, such as a label and its count.
    const name =
      isOwnName &&
      text &&
      letters(part.name) === letters(text) &&
      text.replace(/ /g, "") === part.name.replace(/ /g, "")
        ? text
        : part.name;
    this.#write(` ${bracketOf(part, isWhole || !isOwnName ? name : "")} `);
    if (!isWhole) this.#addChildren(part);
  }

  /** Its content is indented, so that it has an end. @param {Part} part */
  #addGroup(part) {
    const inner = new Lines(this.most);
    inner.#addChildren(part);
    inner.endLine();
    const isShort = inner.all.length === 1;
    this.#write(`${bracketOf(part)} ${isShort ? inner.all[0] : ""}`);
    this.endLine();
    if (!isShort) for (const line of inner.all) this.all.push(`  ${line}`);
  }

  /** @param {Part} row */
  #addRow(row) {
    const spans = this.#spans.get(row.element.parentElement) ?? [];
    this.#spans.set(row.element.parentElement, spans);
    /** @type {string[]} */
    const cells = [];
    /** @type {(part: Part) => Piece[]} */
    const cellsIn = (part) =>
      part.children.flatMap((child) => (child.kind === "part" && !child.role ? cellsIn(child) : [child]));
    let extra = "";
    const skipSpanned = () => {
      for (; spans[cells.length] > 0; cells.push("^")) spans[cells.length]--;
    };
    for (const cell of cellsIn(row)) {
      const text = renderLines([cell]).join(" ").replaceAll("|", "\\|");
      if (cell.kind === "words" || !CELL_ROLES.has(cell.role)) {
        extra += ` ${text}`;
        continue;
      }
      skipSpanned();
      const span = (/** @type {string} */ name) =>
        Number(cell.element.getAttribute(name) ?? cell.element.getAttribute(`aria-${name}`)) || 1;
      for (let n = 0; n < Math.min(span("colspan"), MAX_SPAN); n++) {
        spans[cells.length] = span("rowspan") - 1;
        cells.push(n === 0 ? text : "<");
      }
    }
    skipSpanned();
    this.endLine();
    if (hasContent(row))
      this.#write(`| ${cells.join(" | ")} |${extra}${row.element.ariaSelected === "true" ? " selected" : ""}`);
    this.endLine();
  }
}

/** @param {Piece[]} pieces @param {number} most Lines past this many may be missing or incomplete. */
export function renderLines(pieces, most = Infinity) {
  const lines = new Lines(most);
  for (const piece of pieces) {
    lines.add(piece);
    lines.endLine();
  }
  return lines.all;
}
