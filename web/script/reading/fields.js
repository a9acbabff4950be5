// What a control holds: its value unless that is secret, its options, or its address.

/** @import { Part } from "./tree.js" */
import { clip, countFitting } from "../inspect/text.js";
import { HIDDEN, hideSecrets, isSecret } from "../values/secrets.js";
import { MAX_NAME } from "./names.js";
import { wasEverPassword } from "./passwords.js";
import { FIELD_ROLES } from "./roles.js";
import { squeeze } from "./visible.js";

const MAX_FIELD_VALUE = 500;
const MAX_OPTIONS = 25;
const OPTIONS_BYTES = 1200;
const MAX_PLACEHOLDER = 80;

/** Relative to the page's origin, if it is there. @param {string} address @param {string} [base] */
export function readableAddress(address, base) {
  if (!URL.canParse(address, base)) return "(not a URL)";
  const url = new URL(address, base);
  if (["data:", "javascript:"].includes(url.protocol)) return `${url.protocol}...`;
  url.username = url.password = "";
  const isOwn = base && url.href.startsWith(`${location.origin}/`);
  return clip(hideSecrets(url.href.slice(isOwn ? location.origin.length : 0, 4000)), 200);
}

/** All that says what a field is for. @param {any} field @param {string} name @returns {string[]} */
function keysOfField(field, name) {
  const keys = [name, field.id, ...["name", "autocomplete", "placeholder"].map((each) => field.getAttribute(each))];
  // A label is often only placed before its field.
  if (!name || name === field.placeholder)
    keys.push(
      (field.previousElementSibling ?? field.parentElement?.previousElementSibling ?? field.previousSibling)
        ?.textContent,
    );
  // A code is often typed into one box for each digit.
  const group = field.maxLength === 1 && field.closest("fieldset, [role=group]");
  if (group) keys.push(group.ariaLabel ?? group.textContent);
  return keys.some(Boolean) ? keys.filter(Boolean) : [""];
}

/** @param {any} field @param {string} name @param {string} value */
function typedValue(field, name, value) {
  if (!value) return [];
  const start = value.slice(0, MAX_FIELD_VALUE * 4);
  const isHidden = wasEverPassword(field) || keysOfField(field, name).some((key) => isSecret(key, start));
  return [
    `value=${isHidden ? HIDDEN : JSON.stringify(clip(/[=:\d]/.test(start) ? hideSecrets(start) : start, MAX_FIELD_VALUE))}`,
  ];
}

/** @param {HTMLSelectElement} select */
function choicesOf(select) {
  const labelOf = (/** @type {HTMLOptionElement} */ { label }) => clip(squeeze(label), MAX_NAME);
  const options = [...select.options].filter(({ hidden }) => !hidden);
  const listed = options
    .slice(0, MAX_OPTIONS)
    .map((option) => JSON.stringify(labelOf(option)) + (option.disabled ? " disabled" : ""));
  listed.length = countFitting(listed, OPTIONS_BYTES);
  if (options.length > listed.length) listed.push(`${options.length - listed.length} more`);
  const chosen = clip(Array.from(select.selectedOptions, ({ label }) => squeeze(label)).join(", "), MAX_FIELD_VALUE);
  return [`value=${JSON.stringify(chosen)}`, `options=(${listed.join(", ")})`];
}

/** @param {Part} part @returns {string[]} */
export function detailsOf({ control, role, name }) {
  const element = /** @type {any} */ (control);
  const tag = element.localName;
  if (tag === "a" && element.hasAttribute("href"))
    return [readableAddress(element.getAttribute("href"), element.baseURI)];
  if (role === "frame")
    return element.contentDocument ? [] : [readableAddress(element.src, element.baseURI), "cross-origin, not read"];
  if (tag === "select") return choicesOf(element);
  if (element.type === "file")
    return ["type=file", ...typedValue(element, name, Array.from(element.files ?? [], (file) => file.name).join(", "))];
  if (!FIELD_ROLES.has(role)) return [];
  const stated = element.getAttribute("aria-valuetext") ?? element.getAttribute("aria-valuenow");
  if (tag === "progress" || tag === "meter")
    return element.position < 0 ? [] : [`value="${element.value}/${element.max}"`];
  if (tag !== "input" && tag !== "textarea")
    return typedValue(element, name, stated ?? element.innerText?.replace(/\u200b/g, "").trim());
  const { type, value, placeholder } = element;
  const hint =
    !value && placeholder.trim() && placeholder !== name
      ? [`placeholder=${JSON.stringify(clip(placeholder, MAX_PLACEHOLDER))}`]
      : [];
  return [
    ...(role === "textbox" && !type.startsWith("text") ? [`type=${type}`] : []),
    ...typedValue(element, name, stated ?? value),
    ...hint,
  ];
}
