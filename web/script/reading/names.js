// What an element is called, by the browser's rules for accessible names. No field's value becomes part of a name.
// Names keep the case of the source, whatever `text-transform` shows.

import { FIELD_ROLES, NAMED_BY_CONTENT, roleOf } from "./roles.js";
import { generatedText, isElementNode, isMasked, layoutChildren, squeeze } from "./visible.js";

export const MAX_NAME = 200;
const MAX_NAME_DEPTH = 40;
const CAPTION_OF_INPUT = new Map([
  ["submit", "Submit"],
  ["reset", "Reset"],
  ["image", "Submit"],
  ["button", ""],
]);

/** The elements that an attribute lists by id. @param {any} element @param {string} attribute @returns {Element[]} */
function listedBy(element, attribute) {
  const ids = element.getAttribute(attribute)?.split(/\s+/) ?? [];
  return ids.flatMap((/** @type {string} */ id) => element.getRootNode().getElementById?.(id) ?? []);
}

/** @param {any} element @returns {string} */
function ownCaption(element) {
  if (element.localName === "svg") return element.querySelector(":scope > title")?.textContent ?? "";
  const caption = element.localName === "input" ? CAPTION_OF_INPUT.get(element.type) : undefined;
  return element.getAttribute("alt") ?? (caption === undefined ? "" : element.value || caption);
}

/**
 * Text for screen readers counts. What is hidden counts only within a label that is hidden itself.
 * @param {Element} element
 * @param {boolean} takesHidden
 * @returns {string}
 */
function contentText(element, takesHidden, depth = 0) {
  if (depth > MAX_NAME_DEPTH || isMasked(getComputedStyle(element))) return "";
  let text = "";
  for (const node of layoutChildren(element)) {
    if (text.length > MAX_NAME * 2) break;
    if (node.nodeType === Node.TEXT_NODE) text += node.nodeValue?.replace(/\s+/g, " ");
    if (!isElementNode(node) || node.matches("script, style, select") || FIELD_ROLES.has(roleOf(node))) continue;
    const { display, visibility } = getComputedStyle(node);
    if (!takesHidden && (display === "none" || visibility !== "visible" || node.ariaHidden === "true")) continue;
    const caption = node.getAttribute("aria-label") || ownCaption(node);
    const part = caption || contentText(node, takesHidden, depth + 1);
    text += !caption && /^(inline|contents)$/.test(display) && node.localName !== "br" ? part : ` ${part} `;
  }
  return text.trim() ? text : generatedText(element, "::before") + text + generatedText(element, "::after");
}

/** Names elements for the length of one reading. */
export class Names {
  /** A field's own `labels` searches the whole document each time. @type {Map<Node, Map<Element | null, Element[]>>} */
  #labelsByRoot = new Map();

  /** @param {Element} element */
  labelsOf(element) {
    const root = /** @type {Document} */ (element.getRootNode());
    let labels = this.#labelsByRoot.get(root);
    if (!labels) {
      this.#labelsByRoot.set(root, (labels = new Map()));
      for (const label of root.querySelectorAll("label")) {
        const { control } = label;
        if (control) labels.set(control, [...(labels.get(control) ?? []), label]);
      }
    }
    return labels.get(element) ?? [];
  }

  /**
   * The name, and the elements whose text it is.
   * @param {Element} element
   * @param {string} role
   * @returns {{name: string, sources: Element[]}}
   */
  of(element, role) {
    /** @param {Element[]} sources */
    const from = (sources) => {
      const textOf = (/** @type {Element} */ source) =>
        source.getAttribute("aria-label") ||
        (FIELD_ROLES.has(roleOf(source)) ? "" : contentText(source, source.checkVisibility() === false));
      const name = sources.length > 0 && squeeze(sources.map(textOf).join(" "));
      return name ? { name, sources } : undefined;
    };
    /** @param {string | null} text */
    const plain = (text) => (text?.trim() ? { name: squeeze(text), sources: [] } : undefined);
    return (
      from(listedBy(element, "aria-labelledby")) ??
      plain(element.getAttribute("aria-label")) ??
      from(
        element.localName === "fieldset" ? [...element.querySelectorAll(":scope > legend")] : this.labelsOf(element),
      ) ??
      plain(ownCaption(element)) ??
      from(NAMED_BY_CONTENT.has(role) ? [element] : []) ??
      plain(element.getAttribute("title")) ??
      plain(element.getAttribute("placeholder")) ?? { name: "", sources: [] }
    );
  }
}
