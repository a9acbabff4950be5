// A pin on the element of each comment that was made on this route.

/** @import { Pin } from "./messages.js" */
import { elementOf, isInView, routeOf } from "./place.js";
import { createPart, setPixels } from "./surface.js";

const PIN_SIZE = 24;
const PIN_SIGNS = { waiting: "…", seen: "•", answered: "✓" };

export class Pins {
  /** @type {Map<number, {pin: Pin, button: HTMLButtonElement}>} */
  #all = new Map();
  #layer;

  /** @param {HTMLElement} layer */
  constructor(layer) {
    this.#layer = layer;
  }

  /** Those of this route. */
  get shown() {
    return [...this.#all.values()].filter(({ pin }) => routeOf(pin.url) === routeOf(location.href));
  }

  get isEmpty() {
    return this.#all.size === 0;
  }

  /** Gives those that have just been answered. @param {Pin[]} pins */
  set(pins) {
    const before = this.#all;
    this.#all = new Map();
    for (const pin of pins) {
      const button = before.get(pin.id)?.button ?? this.#layer.appendChild(createPart("button", { tabIndex: -1 }));
      const ariaLabel = `Comment ${pin.id}, ${pin.progress}`;
      Object.assign(button, {
        className: `pin ${pin.progress}`,
        textContent: PIN_SIGNS[pin.progress],
        ariaLabel,
        title: ariaLabel,
      });
      this.#all.set(pin.id, { pin, button });
    }
    for (const [id, { button }] of before) if (!this.#all.has(id)) button.remove();
    const hasNewMessage = (/** @type {Pin} */ { id, messages }) =>
      (before.get(id)?.pin.messages ?? messages) < messages;
    return this.shown.filter(({ pin }) => pin.progress === "answered" && hasNewMessage(pin));
  }

  /** One whose element is gone or behind a modal stands above the button, so that it can still be opened. */
  place() {
    const [shown, taken] = [this.shown, new Map()];
    let unplaced = 0;
    for (const { button } of this.#all.values()) button.hidden = !shown.some((each) => each.button === button);
    for (const { pin, button } of shown) {
      const element = elementOf(pin.target);
      if (!element || !isInView(element)) {
        setPixels(button, { left: this.#layer.clientWidth - 42, top: innerHeight - 48 - ++unplaced * (PIN_SIZE + 6) });
        continue;
      }
      const [{ right, top, bottom }, earlier] = [element.getBoundingClientRect(), taken.get(element) ?? 0];
      taken.set(element, earlier + 1);
      const left = Math.min(right - 6, this.#layer.clientWidth - PIN_SIZE - 2) - earlier * PIN_SIZE;
      setPixels(button, { left, top: Math.max(top - PIN_SIZE + 6, Math.min(2, bottom - PIN_SIZE)) });
    }
  }
}
