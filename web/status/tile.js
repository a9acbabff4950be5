// A small live picture of a session's own tab, with its last step.
// It draws into a shadow root, which an update of the page around it leaves alone.

/** @import { About, Picture } from "./types.js" */
import { element } from "../dom.js";
import { having } from "../parts.js";
import { setInSight } from "./watching.js";

const sight = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) setInSight(/** @type {Tile} */ (target), isIntersecting);
});

/** @param {HTMLImageElement} image @param {Picture} picture */
export function drawPicture(image, { jpeg }) {
  image.src = `data:image/jpeg;base64,${jpeg}`;
  return image.decode();
}

/** @param {About | undefined} about */
export function captionOf(about) {
  if (!about) return "No live picture";
  if (about.url === null) return "Its page has crashed or was closed";
  return about.holder === "agent" ? about.step.words && `Last step: ${about.step.words}` : "You have taken it over";
}

/** @param {About | undefined} about */
export function failureOf(about) {
  // It is an error's first line, which may end by announcing a list.
  return about?.holder === "agent" ? (about.step.failure?.replace(/(?<=\.) [^.]*:$/, "") ?? "") : "";
}

class Tile extends HTMLElement {
  size = /** @type {const} */ ("small");
  #image = having(new Image(), { part: "picture", alt: "" });
  #failure = having(element("span", ""), { part: "failure", hidden: "" });
  #caption = having(element("span", ""), { part: "caption" });

  get tab() {
    return this.dataset.key ?? "";
  }

  connectedCallback() {
    if (!this.shadowRoot) this.attachShadow({ mode: "open" }).append(this.#image, this.#failure, this.#caption);
    sight.observe(this);
  }

  disconnectedCallback() {
    sight.unobserve(this);
    setInSight(this, false);
  }

  /** @param {Picture} picture */
  draw(picture) {
    return drawPicture(this.#image, picture);
  }

  /** @param {About | undefined} about */
  tell(about) {
    this.#caption.textContent = captionOf(about);
    this.#failure.textContent = failureOf(about);
    this.#failure.hidden = !failureOf(about);
    this.#image.part.toggle("stale", !about?.url);
  }
}
customElements.define("tab-tile", Tile);

/** @param {string} tab @param {string} name Whose it is. */
export const tile = (tab, name) =>
  having(element("button", "tile", having(element("tab-tile", ""), { "data-key": tab })), {
    "aria-label": `Enlarge the tab of ${name}`,
    "data-tab": tab,
    "data-name": name,
  });
