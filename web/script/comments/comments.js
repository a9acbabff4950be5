// Lets the person point at an element of a dev server's page, and say something about it to their agent.
// What they type is in the box's frame, and never here.

/** @import { FromBox, ToBox } from "./messages.js" */
/** @import { Pointed } from "./picking.js" */
import { isPersonsTab } from "../connection/person.js";
import { Picking, interceptInput, selectedText } from "./picking.js";
import { Pins } from "./pins.js";
import { elementOf, placeOf } from "./place.js";
import { Surface, isOn } from "./surface.js";

const COMMENTS = Symbol.for("tabmux.comments");
/** No event reports a moved element or a new route, so both are polled. */
const FOLLOW_EVERY = 200;

/** The key that is pressed with Alt and Shift. On a Mac that types a letter, which a field must get. @param {Event} event */
function shortcutOf(event) {
  if (!(event instanceof KeyboardEvent) || !event.altKey || !event.shiftKey || event.ctrlKey || event.metaKey) return;
  const [target] = event.composedPath();
  const isTyping = !/^[a-z]$/i.test(event.key) && target instanceof Element && target.matches(":read-write");
  return isTyping ? undefined : event.code;
}

class CommentLayer {
  #surface = new Surface();
  #pins = new Pins(this.#surface.layer);
  #origin;
  #isOn = false;
  /** The app's own tests must meet no button or pin, so a browser that they drive has none until the shortcut. */
  #isWanted = isPersonsTab();
  /** @type {Picking | undefined} */
  #picking;
  /** What the box is about. @type {{id?: number, find: () => Element | undefined} | undefined} */
  #subject;
  /** The press that is under way began as ours, so its remaining events are too. */
  #ownsPress = false;
  /** @type {Element | null} */
  #appModal = null;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #following;

  /** @param {string} address The box's. @param {string} query What the page says of where it comes from. */
  constructor(address, query) {
    const { frame } = this.#surface;
    // An extension's address has no origin that a script could work out.
    this.#origin = address.split("/", 3).join("/");
    frame.src = address;
    frame.addEventListener("load", () => this.#postToBox({ type: "start", query }));
    addEventListener("scroll", () => this.#following && this.#follow(), { capture: true, passive: true });
    this.#surface.attach();
  }

  remove() {
    this.#picking?.end();
    clearTimeout(this.#following);
    this.#following = undefined;
    this.#surface.host.remove();
  }

  /** @param {ToBox} message */
  #postToBox(message) {
    this.#surface.frame.contentWindow?.postMessage(message, this.#origin);
  }

  /** @param {MessageEvent<FromBox>} event */
  onMessage(event) {
    const { data, source, origin } = event;
    if (source !== this.#surface.frame.contentWindow || origin !== this.#origin) return;
    event.stopImmediatePropagation();
    if (data.type === "pins") {
      if (this.#isOn !== data.isOn) this.#surface.raise(data.isOn && this.#isWanted);
      this.#isOn = data.isOn;
      const [answered] = this.#pins.set(data.pins);
      if (answered && this.#isWanted && !this.#surface.isBoxShown && !this.#picking) this.#show(answered.pin.id, false);
    } else if (data.type === "height") this.#surface.frame.style.height = `${data.height}px`;
    else if (data.type === "close") this.#surface.hideBox();
    // The box stops being modal, so that the person can use the app and still see the comment's progress.
    else if (data.type === "sent" && this.#surface.dialog.open) this.#surface.showBox(false);
    this.#follow();
  }

  /** Returns whether an event is kept from the app. @param {Event} event */
  take(event) {
    if (!this.#isOn) return false;
    const { dialog, host, button } = this.#surface;
    const shortcut = shortcutOf(event);
    if (shortcut === "KeyC" || (shortcut === "KeyN" && this.#pins.shown.length > 0)) {
      event.preventDefault();
      if (event.type !== "keydown" || Reflect.get(event, "repeat")) return true;
      this.#isWanted = true;
      this.#surface.raise(true);
      if (shortcut === "KeyC") this.#toggle();
      else this.#showNext();
      return true;
    }
    if (event instanceof KeyboardEvent && event.key === "Escape" && this.#surface.isBoxShown) {
      event.preventDefault();
      this.#surface.hideBox();
      this.#follow();
      return true;
    }
    // An app's focus trap would take the focus back from the box.
    if (event instanceof FocusEvent)
      return dialog.open || !!this.#picking || event.target === host || event.relatedTarget === host;
    const pressed = this.#surface.buttonOf(event);
    if (event.type === "pointerdown") {
      // A press on the box comes here only if an app's modal dialog has made it inert.
      const isOnBox = this.#surface.isBoxShown && isOn(dialog, event);
      this.#ownsPress = !!(pressed || isOnBox || this.#picking || dialog.open);
      if (isOnBox) this.#surface.showBox(true);
      else if (!pressed) this.#surface.hideBox();
    } else if (event.type === "keydown") this.#ownsPress = false;
    const isMove = event.type.endsWith("move");
    if (this.#picking && !pressed) this.#picking.take(event);
    else if (isMove || !(this.#ownsPress || pressed)) return dialog.open;
    else if (event.type !== "pointerdown" && !event.type.startsWith("touch")) event.preventDefault();
    if (event.type === "click" && pressed === button) this.#toggle();
    else if (event.type === "click" && pressed)
      this.#show(this.#pins.shown.find((each) => each.button === pressed)?.pin.id, true);
    this.#follow();
    return true;
  }

  #toggle() {
    const selected = !this.#surface.isBoxShown && selectedText();
    this.#surface.hideBox();
    this.#surface.raise(true);
    if (this.#picking) this.#picking.end();
    else if (selected) this.#draft(selected);
    else {
      this.#picking = new Picking((pointed) => {
        this.#picking = undefined;
        if (pointed) this.#draft(pointed);
      });
    }
    this.#follow();
  }

  #showNext() {
    const { shown } = this.#pins;
    const at = shown.findIndex(({ pin }) => pin.id === this.#subject?.id);
    this.#show(shown[(at + 1) % shown.length]?.pin.id, true);
  }

  /** @param {Pointed} pointed */
  async #draft({ element, selected }) {
    const place = await placeOf(element, selected);
    this.#subject = { find: () => (element.isConnected ? element : elementOf(place.target)) };
    this.#surface.showBox(true);
    this.#postToBox({ type: "draft", place });
    this.#follow();
  }

  /** @param {number | undefined} id @param {boolean} takesFocus */
  #show(id, takesFocus) {
    const found = this.#pins.shown.find(({ pin }) => pin.id === id);
    if (!found) return;
    this.#subject = { id, find: () => elementOf(found.pin.target) };
    if (takesFocus) this.#subject.find()?.scrollIntoView({ block: "nearest" });
    this.#surface.showBox(takesFocus);
    this.#postToBox({ type: "show", id: found.pin.id, takesFocus });
    this.#follow();
  }

  /** Puts everything where its element is, and goes on doing so while there is any. */
  #follow() {
    const surface = this.#surface;
    surface.attach();
    const modal = document.querySelector("dialog:modal");
    if (modal && modal !== this.#appModal && !surface.isBoxShown) surface.raise(this.#isOn && this.#isWanted);
    this.#appModal = modal;
    const subject = surface.isBoxShown ? this.#subject?.find() : undefined;
    surface.button.ariaPressed = String(!!this.#picking);
    surface.hint.hidden = !this.#picking;
    surface.mark(this.#picking?.element ?? subject);
    this.#pins.place();
    if (surface.isBoxShown)
      surface.placeBox((subject?.checkVisibility() ? subject : surface.button).getBoundingClientRect());
    clearTimeout(this.#following);
    const isNeeded = surface.isBoxShown || this.#picking || !this.#pins.isEmpty;
    this.#following = isNeeded ? setTimeout(() => this.#follow(), FOLLOW_EVERY) : undefined;
  }
}

/**
 * Starts listening, which must be before the app does. Gives what shows the layer with the box at an address,
 * or without one takes it away. A page has one layer, whoever asks; a frame and an agent's own tab have none.
 * @param {string} query What the page says of where it comes from.
 * @returns {(address: string | undefined) => void}
 */
export function prepareComments(query) {
  if (window !== window.top || Reflect.has(window, Symbol.for("tabmux.agent"))) return () => {};
  /** @type {CommentLayer | undefined} */
  let layer;
  /** @type {string | undefined} */
  let wanted;
  const update = () => {
    if (layer && !wanted) {
      layer.remove();
      layer = undefined;
      Reflect.deleteProperty(window, COMMENTS);
    }
    // By then an app has hydrated what its server rendered.
    if (wanted && document.readyState === "complete" && !Reflect.has(window, COMMENTS)) {
      layer = new CommentLayer(wanted, query);
      Reflect.set(window, COMMENTS, true);
    }
  };
  interceptInput((event) => !!layer?.take(event));
  addEventListener("message", (event) => layer?.onMessage(event), true);
  addEventListener("load", update);
  return (address) => {
    wanted = address;
    update();
  };
}
