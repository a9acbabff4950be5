// Describes a link, a control or a picture in a few words: its role, label, value and states.

import { bareUrl, clip } from "../inspect/text.js";
import { isMasked, shownText, squeeze } from "./visible.js";

const MAX_LABEL = 200;
const MAX_VALUE = 500;
/** The roles whose content is their label. */
const LABELLED_BY_CONTENT = /^(button|link|checkbox|radio|switch|tab|option|menuitem(checkbox|radio)?)$/;
const OTHER_CONTROLS = /^(textbox|searchbox|combobox|slider|spinbutton|progressbar|img|dialog|alertdialog|alert)$/;
/** @type {Record<string, string | undefined>} */
const ROLE_OF_TAG = {
  button: "button",
  summary: "button",
  select: "select",
  textarea: "textbox",
  progress: "progressbar",
  meter: "meter",
  img: "img",
  canvas: "canvas",
  video: "video",
  iframe: "frame",
  dialog: "dialog",
};
const ARIA_STATES = [
  "checked",
  "selected",
  "pressed",
  "expanded",
  "current",
  "disabled",
  "required",
  "invalid",
  "busy",
];

/** @param {any} element @returns {string | undefined} */
function roleOf(element) {
  const role = element.getAttribute("role") ?? "";
  if (LABELLED_BY_CONTENT.test(role) || OTHER_CONTROLS.test(role)) return role;
  if (element.localName === "a") return element.hasAttribute("href") ? "link" : undefined;
  if (element.localName === "input") {
    if (["submit", "reset", "image"].includes(element.type)) return "button";
    return element.type === "text" ? "textbox" : element.type;
  }
  if (element.isContentEditable && !element.parentElement?.isContentEditable) return "textbox";
  return Object.hasOwn(ROLE_OF_TAG, element.localName) ? ROLE_OF_TAG[element.localName] : undefined;
}

/** @param {any} element */
const isInputButton = (element) => element.localName === "input" && /^(button|submit|reset|image)$/.test(element.type);

/**
 * @param {any} element
 * @param {string} content
 */
function labelOf(element, content) {
  /** @param {(Element | null)[]} elements */
  const textOf = (elements) => elements.map((each) => (each ? shownText(each, MAX_LABEL) : "")).join(" ");
  /** @type {string[]} */
  const ids = element.getAttribute("aria-labelledby")?.split(/\s+/) ?? [];
  const candidates = [
    textOf(ids.map((id) => element.getRootNode().getElementById(id))),
    element.getAttribute("aria-label"),
    textOf(Array.from(element.labels ?? [])),
    content,
    ...["alt", "title", "placeholder"].map((name) => element.getAttribute(name)),
    isInputButton(element) ? element.value || element.type : "",
  ];
  return clip(candidates.map((text) => squeeze(text ?? "")).find(Boolean) ?? "", MAX_LABEL);
}

/**
 * A "show password" button turns the field into a text field, so its type alone does not tell.
 * @param {any} field
 */
function holdsSecret(field) {
  if (field.type === "password" || isMasked(getComputedStyle(field))) return true;
  const hints = [field.name, field.id, field.getAttribute("autocomplete"), labelOf(field, "")].join(" ");
  return /passw(or)?d|passphrase|passcode|pwd|one-time-code|cc-(number|csc)/i.test(hints);
}

/** @param {any} element @returns {string[]} */
function valueOf(element) {
  /** @param {string | null} value */
  const quoted = (value) => (value ? [`value=${JSON.stringify(clip(value, MAX_VALUE))}`] : []);
  switch (element.localName) {
    case "a":
      return element.hasAttribute("href") ? [linkTarget(element)] : [];
    case "select":
      return quoted(Array.from(element.selectedOptions, ({ label }) => label).join(", "));
    case "progress":
    case "meter":
      return quoted(`${element.value}/${element.max}`);
    case "input":
    case "textarea":
      if (isInputButton(element)) return [];
      if (element.type === "checkbox" || element.type === "radio") {
        return [element.indeterminate ? "mixed" : element.checked ? "checked" : "unchecked"];
      }
      return holdsSecret(element) ? [element.value ? "filled" : "empty"] : quoted(element.value);
    default:
      return quoted(element.getAttribute("aria-valuetext") ?? element.getAttribute("aria-valuenow"));
  }
}

/** An SVG link's `href` is not a string. @param {any} link */
function linkTarget(link) {
  const url = bareUrl(typeof link.href === "string" ? link.href : link.getAttribute("href"));
  return url.startsWith(`${location.origin}/`) ? url.slice(location.origin.length) : url;
}

/** @param {any} element */
function statesOf(element) {
  const states = new Set();
  for (const state of ARIA_STATES) {
    const value = element.getAttribute(`aria-${state}`);
    if (value === "mixed") states.add("mixed");
    else if (value && value !== "false") states.add(state);
    else if (value && state === "checked") states.add("unchecked");
    else if (value && state === "expanded") states.add("collapsed");
  }
  if (element.localName === "summary") states.add(element.parentElement?.open ? "expanded" : "collapsed");
  if (element.matches(":disabled")) states.add("disabled");
  if (element.required) states.add("required");
  if (element.readOnly) states.add("readonly");
  if (element.value && element.validity?.valid === false) states.add("invalid");
  if (element.getRootNode().activeElement === element) states.add("focused");
  return [...states];
}

/**
 * Null for an element that is none of those. `isWhole` says that its children have nothing to add.
 * @param {Element} element
 * @returns {{text: string, isWhole: boolean} | null}
 */
export function describeControl(element) {
  const role = roleOf(element);
  if (!role || role === "hidden") return null;
  let content = LABELLED_BY_CONTENT.test(role) ? squeeze(shownText(element, MAX_LABEL * 2)) : "";
  // A whole card may be one link.
  if (content.length > MAX_LABEL || element.querySelector("a[href], button, input, select, textarea")) content = "";
  const label = labelOf(element, content);
  if (role === "img" && !label) return null;
  const words = [role, ...(label ? [JSON.stringify(label)] : []), ...valueOf(element), ...statesOf(element)];
  return { text: `[${words.join(" ")}]`, isWhole: content !== "" && label.includes(content) };
}
