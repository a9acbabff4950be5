// Brings the page up to date in place, so that focus, a selection and an open list outlast an update.

/** How long a button that has moved takes no click. */
const SETTLES_IN = 600;

/** Siblings are told apart by their `data-key`, or else by their order among those of their kind. @param {Node[]} nodes */
function byKey(nodes) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  return new Map(
    nodes.map((node) => {
      const kind = `${node.nodeName} ${node instanceof HTMLElement ? node.dataset.key : ""}`;
      const count = (counts.get(kind) ?? 0) + 1;
      counts.set(kind, count);
      return [`${count} ${kind}`, node];
    }),
  );
}

/** @param {Node} old @param {Node} fresh */
function patchNode(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element)) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    // Whether a list is open is the person's choice.
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  patch(old, [...fresh.childNodes]);
}

/**
 * Makes an element's children like these.
 * @param {Element} parent
 * @param {(Node | false | undefined | "")[]} children
 */
export function patch(parent, children) {
  const [old, fresh] = [byKey([...parent.childNodes]), byKey(children.flatMap((child) => child || []))];
  for (const [key, node] of old) if (!fresh.has(key)) parent.removeChild(node);
  let next = /** @type {Node | null} */ (parent.firstChild);
  for (const [key, wanted] of fresh) {
    const node = old.get(key) ?? wanted;
    if (node !== wanted) patchNode(node, wanted);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * Runs an update. A button that it moves or adds lets clicks pass for a moment, as those were aimed
 * at whatever was there before. The focus stays on its button, wherever that turns up.
 * @param {() => void} update
 */
export function steadily(update) {
  const buttons = () => /** @type {HTMLElement[]} */ ([...document.querySelectorAll("[data-request]")]);
  /** @param {Element} button */
  const placeOf = (button) => {
    const { x, y } = button.getBoundingClientRect();
    return `${Math.round(x)} ${Math.round(y)} ${button.getAttribute("data-request")}`;
  };
  const [before, focused] = [new Set(buttons().map(placeOf)), document.activeElement];
  const section = focused?.closest("section");
  update();
  const settling = { pointerEvents: "none", opacity: 0.5 };
  for (const button of buttons().filter((button) => !before.has(placeOf(button))))
    button.animate([settling, settling], SETTLES_IN);
  if (focused instanceof HTMLElement && document.activeElement !== focused) {
    const twin = buttons().find((button) => button.dataset.request === focused.dataset.request);
    [focused, twin, section].find((element) => element?.isConnected)?.focus({ preventScroll: true });
  }
}
