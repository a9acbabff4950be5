// An element's role and states, in the words of ARIA.

/** @param {string} words */
const wordSet = (words) => new Set(words.split(" "));

/** The roles whose content is their name. */
export const NAMED_BY_CONTENT = wordSet(
  "button link checkbox radio switch tab option menuitem menuitemcheckbox menuitemradio treeitem clickable",
);
/** The roles that hold a value. */
export const FIELD_ROLES = wordSet("textbox searchbox combobox slider spinbutton progressbar meter");
/** The roles that stand on a line above their content. */
export const GROUP_ROLES = wordSet(
  "dialog alertdialog alert status tooltip menu menubar listbox tablist tabpanel radiogroup group tree frame scrollable",
);
export const PICTURE_ROLES = wordSet("img canvas video audio");
export const CELL_ROLES = wordSet("cell gridcell columnheader rowheader");
const OTHER_ROLES = wordSet("heading row presentation none");
const KNOWN_ROLES = [NAMED_BY_CONTENT, FIELD_ROLES, GROUP_ROLES, PICTURE_ROLES, CELL_ROLES, OTHER_ROLES];

/** @param {Record<string, string>} namesByRole */
const roleByName = (namesByRole) =>
  new Map(Object.entries(namesByRole).flatMap(([role, names]) => names.split(" ").map((name) => [name, role])));

const ROLE_OF_TAG = roleByName({
  button: "button summary",
  textbox: "textarea",
  progressbar: "progress",
  meter: "meter",
  img: "img svg",
  canvas: "canvas",
  video: "video",
  audio: "audio",
  frame: "iframe frame",
  dialog: "dialog",
  group: "fieldset",
  heading: "h1 h2 h3 h4 h5 h6",
  row: "tr",
  cell: "td th",
});
const ROLE_OF_INPUT = roleByName({
  button: "button submit reset image file",
  checkbox: "checkbox",
  radio: "radio",
  slider: "range",
  spinbutton: "number",
  searchbox: "search",
});

/** Empty for an element whose role tells an agent nothing. @param {any} element @returns {string} */
export function roleOf(element) {
  const stated = element.getAttribute("role")?.toLowerCase().replace("image", "img").split(/\s+/);
  const role = stated?.find((/** @type {string} */ each) => KNOWN_ROLES.some((roles) => roles.has(each)));
  if (role === "presentation" || role === "none") {
    if (element.tabIndex < 0) return "";
  } else if (role) return role;
  const tag = element.localName;
  if (tag === "a") return element.hasAttribute("href") ? "link" : "";
  if (tag === "select") return element.multiple || element.size > 1 ? "listbox" : "combobox";
  if (tag === "input")
    return element.hasAttribute("list") ? "combobox" : (ROLE_OF_INPUT.get(element.type) ?? "textbox");
  if (element.hasAttribute("contenteditable") && element.isContentEditable) return "textbox";
  return ROLE_OF_TAG.get(tag) ?? "";
}

/** Each ARIA state, with the word for it when it is false. */
const ARIA_STATES = new Map([
  ["aria-checked", "unchecked"],
  ["aria-expanded", "collapsed"],
  ...["selected", "pressed", "current", "disabled", "required", "readonly", "invalid", "busy"].map(
    (state) => /** @type {[string, string]} */ ([`aria-${state}`, ""]),
  ),
]);

/** @param {any} element @returns {string[]} */
export function statesOf(element) {
  const states = new Set();
  const isToggle = element.localName === "input" && /^(checkbox|radio)$/.test(element.type);
  if (isToggle) states.add(element.indeterminate ? "mixed" : element.checked ? "checked" : "unchecked");
  for (const name of element.getAttributeNames()) {
    if (!ARIA_STATES.has(name) || (isToggle && name === "aria-checked")) continue;
    const value = element.getAttribute(name).toLowerCase();
    if (value) states.add(value === "mixed" ? value : value === "false" ? ARIA_STATES.get(name) : name.slice(5));
  }
  if (element.localName === "summary") states.add(element.parentElement?.open ? "expanded" : "collapsed");
  if (element.matches(":disabled")) states.add("disabled");
  if (element.required) states.add("required");
  if (element.readOnly) states.add("readonly");
  // A required field that nobody has touched yet is not shown as wrong.
  if (element.matches(element.value ? ":invalid" : ":user-invalid")) states.add("invalid");
  if (element.getRootNode().activeElement === element) states.add("focused");
  return [...states].filter(Boolean);
}
