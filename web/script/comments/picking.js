// Choosing an element with the mouse or the keyboard, and keeping that input from the app.

import { layoutParent } from "../reading/visible.js";
import { isInView } from "./place.js";
import { sheetOf } from "./surface.js";

/** @typedef {{element: Element, selected: string}} Pointed */

const CONTROLS =
  "a, button, input, label, select, summary, textarea, [role=button], [contenteditable], [draggable=true]";
const POINTER_EVENTS =
  "pointerdown pointerup pointermove mousedown mouseup mousemove click auxclick dblclick contextmenu touchstart touchend";
const OTHER_EVENTS = "keydown keyup focus blur focusin focusout";

/**
 * Has `take` see input before the app does. What it returns true for, the app never sees.
 * @param {(event: Event) => boolean} take
 */
export function interceptInput(take) {
  for (const type of `${POINTER_EVENTS} ${OTHER_EVENTS}`.split(" ")) {
    const passive = type.startsWith("touch");
    addEventListener(type, (event) => event.isTrusted && take(event) && event.stopImmediatePropagation(), {
      capture: true,
      passive,
    });
  }
}

/** @returns {Pointed | undefined} */
export function selectedText() {
  const selection = getSelection();
  const selected = selection?.toString().trim();
  const node = selected && selection?.getRangeAt(0).commonAncestorContainer;
  const element = node instanceof Element ? node : node && node.parentElement;
  return element && selected ? { element, selected } : undefined;
}

/** A click on a button's icon means the button. @param {Event} event */
function elementUnder(event) {
  const inner = /** @type {Element} */ (event.composedPath()[0]);
  return inner.closest?.(`${CONTROLS}, svg`)?.closest(CONTROLS) ?? inner.closest?.("svg") ?? inner;
}

/** @param {Element} from @param {KeyboardEvent} event */
function neighbourOf(from, { key, shiftKey }) {
  const shown = (/** @type {Iterable<Element>} */ all) => [...all].filter((each) => each === from || isInView(each));
  const beside = (/** @type {Element[]} */ all, /** @type {number} */ step) =>
    all.at((all.indexOf(from) + step) % all.length);
  if (key === "Tab") return beside(shown(document.querySelectorAll(CONTROLS)), shiftKey ? -1 : 1);
  if (key === "ArrowUp") return from === document.body ? from : layoutParent(from);
  if (key === "ArrowDown") return shown((from.shadowRoot ?? from).children)[0];
  if (key === "ArrowLeft" || key === "ArrowRight")
    return beside(shown(from.parentNode?.children ?? []), key === "ArrowLeft" ? -1 : 1);
}

/** It lasts until `end` is called. */
export class Picking {
  element = document.activeElement ?? document.body;
  // A frame would take the click for itself.
  #style = sheetOf("* { cursor: crosshair !important } iframe { pointer-events: none !important }");
  #onEnd;

  /** @param {(pointed?: Pointed) => void} onEnd */
  constructor(onEnd) {
    this.#onEnd = onEnd;
    document.adoptedStyleSheets = [...document.adoptedStyleSheets, this.#style];
  }

  /** @param {Pointed} [pointed] */
  end(pointed) {
    document.adoptedStyleSheets = document.adoptedStyleSheets.filter((sheet) => sheet !== this.#style);
    this.#onEnd(pointed);
  }

  /** @param {Event} event */
  take(event) {
    if (event instanceof KeyboardEvent) {
      event.preventDefault();
      if (event.type !== "keydown") return;
      if (event.key === "Escape") return this.end();
      if (event.key === "Enter") return this.end({ element: this.element, selected: "" });
      this.element = neighbourOf(this.element, event) ?? this.element;
      this.element.scrollIntoView({ block: "nearest" });
    } else if (event instanceof MouseEvent) {
      if (event.type.startsWith("pointer")) this.element = elementUnder(event);
      // Pressing on text may begin a selection. Pressing on a control would work it.
      const maySelect = /^(pointer|mouse)/.test(event.type) && !this.element.matches(CONTROLS);
      if (!maySelect && event.type !== "pointerdown") event.preventDefault();
      // A disabled control gets no click.
      if (event.type === "pointerup") this.end(selectedText() ?? { element: this.element, selected: "" });
    }
  }
}
