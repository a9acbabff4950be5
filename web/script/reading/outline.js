// The visible page as lines: one for each block of text, with its links and controls in place.

import { describeControl } from "./controls.js";
import { MAX_NESTING, renderedStyle, shownChildren, squeeze } from "./visible.js";

/** The page stands still while it is read. */
const MAX_ELEMENTS = 50_000;
const MAX_LINES = 20_000;
const MAX_LINE = 2000;

/** @param {Element} element */
function prefixOf(element) {
  const isHeading = element.getAttribute("role") === "heading";
  const level = isHeading ? (element.getAttribute("aria-level") ?? "2") : element.localName.match(/^h(\d)$/)?.[1];
  if (level && /^[1-6]$/.test(level)) return `${"#".repeat(Number(level))} `;
  return element.localName === "li" ? "- " : "";
}

/**
 * Whether it is a label whose text its control will show.
 * @param {any} element
 */
function labelsShownControl({ localName, control }) {
  if (localName !== "label" || !control || control.matches("[aria-label], [aria-labelledby]")) return false;
  return renderedStyle(control)?.visibility === "visible";
}

class Outline {
  /** @type {string[]} */
  lines = [];
  isCut = false;
  #line = "";
  #prefix = "";
  #elements = 0;

  endLine() {
    const text = squeeze(this.#line);
    this.#line = "";
    for (let at = 0; at < text.length; at += MAX_LINE) {
      if (this.lines.length === MAX_LINES) {
        this.isCut = true;
        return;
      }
      this.lines.push(this.#prefix + text.slice(at, at + MAX_LINE));
      this.#prefix = "";
    }
  }

  /**
   * @param {Element} element
   * @param {number} depth
   * @param {boolean} inLabel Whether its text is already part of a control's description.
   */
  add(element, depth, inLabel) {
    if (++this.#elements > MAX_ELEMENTS || depth > MAX_NESTING) {
      this.isCut = true;
      return;
    }
    const style = renderedStyle(element);
    if (!style) return;
    const isCell = style.display === "table-cell";
    const isBlock = element.localName === "br" || !(isCell || /^(inline|contents|ruby)/.test(style.display));
    const prefix = prefixOf(element);
    if (isBlock || prefix) this.endLine();
    if (isCell && this.#line.trim()) this.#line += " | ";
    if (prefix) this.#prefix = prefix;

    const control = style.visibility === "visible" ? describeControl(element) : null;
    if (control) this.#line += ` ${control.text} `;
    const framed = element.localName === "iframe" && control && Reflect.get(element, "contentDocument")?.body;
    if (framed) this.add(framed, depth + 1, false);
    if (!control?.isWhole) this.#addChildren(element, style, depth, inLabel || labelsShownControl(element));

    if (isBlock || prefix) this.endLine();
    if (prefix) this.#prefix = "";
  }

  /**
   * @param {Element} element
   * @param {CSSStyleDeclaration} style
   * @param {number} depth
   * @param {boolean} inLabel
   */
  #addChildren(element, style, depth, inLabel) {
    const keepsBreaks = /^(pre|break-spaces)/.test(style.whiteSpace);
    for (const child of shownChildren(element, style)) {
      if (typeof child !== "string") {
        this.add(child, depth + 1, inLabel);
      } else if (!inLabel) {
        const [first, ...others] = keepsBreaks ? child.split("\n") : [child];
        this.#line += first;
        for (const line of others) {
          this.endLine();
          this.#line = line;
        }
      }
    }
  }
}

/** @returns {{lines: string[], isCut: boolean}} */
export function outlinePage() {
  const outline = new Outline();
  outline.add(document.documentElement, 0, false);
  outline.endLine();
  return outline;
}
