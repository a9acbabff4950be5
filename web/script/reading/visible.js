// What a person can see of a document, through open shadow roots and their slots.

/** What these hold is code, a fallback or a control's value, and not text of the page. */
const WITHOUT_TEXT = ["script", "style", "noscript", "textarea", "select", "iframe", "canvas", "video", "audio"];
/** Scripts can nest elements deeper than a call stack goes. */
export const MAX_NESTING = 400;

/**
 * Null for an element that is not rendered. One that is only invisible may have visible children.
 * @param {Element} element
 */
export function renderedStyle(element) {
  const style = getComputedStyle(element);
  if (style.display === "contents") return style;
  return style.display === "none" || element.checkVisibility?.() === false ? null : style;
}

/** @param {CSSStyleDeclaration} style */
export const isMasked = (style) => !["", "none"].includes(style.getPropertyValue("-webkit-text-security"));

/**
 * The elements and the visible pieces of text that are laid out inside an element.
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @returns {(Element | string)[]}
 */
export function shownChildren(element, style) {
  const { localName } = element;
  if (WITHOUT_TEXT.includes(localName) || style.contentVisibility === "hidden") return [];
  const assigned = localName === "slot" ? /** @type {HTMLSlotElement} */ (element).assignedNodes?.() : undefined;
  const nodes = assigned?.length ? assigned : (element.shadowRoot ?? element).childNodes;
  const isFolded = localName === "details" && !element.hasAttribute("open");
  const showsText = style.visibility === "visible" && !isFolded && !isMasked(style);
  const children = [];
  for (const node of Array.from(nodes)) {
    if (node.nodeType === Node.TEXT_NODE && showsText) children.push(node.nodeValue ?? "");
    if (node.nodeType !== Node.ELEMENT_NODE) continue;
    const child = /** @type {Element} */ (node);
    if (!isFolded || child.localName === "summary") children.push(child);
  }
  return children;
}

/** @param {string} text */
export const squeeze = (text) => text.replace(/\s+/g, " ").trim();

/**
 * An element's visible text, or a little over `most` characters of it.
 * @param {Element} element
 * @param {number} most
 * @returns {string}
 */
export function shownText(element, most, depth = 0) {
  const style = depth < MAX_NESTING && renderedStyle(element);
  if (!style) return "";
  let text = (depth > 0 && (element.getAttribute("alt") ?? element.getAttribute("aria-label"))) || "";
  for (const child of text ? [] : shownChildren(element, style)) {
    if (text.length > most) break;
    text += typeof child === "string" ? child.replace(/\s+/g, " ") : shownText(child, most, depth + 1);
  }
  return style.display === "inline" && element.localName !== "br" ? text : ` ${text} `;
}
