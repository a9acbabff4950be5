// What the person sees of comments in a page: a button, pins, an outline, and the frame of the box.
// All of it is in the browser's top layer and a closed shadow root, so it takes no part in the app's layout.

const BOX_WIDTH = 372;
const MARGIN = 10;

const SURFACE_STYLE = `
:host { all: initial !important; display: contents !important; }
* { box-sizing: border-box; }
.layer, dialog { color-scheme: light dark; font: 600 12px/1 system-ui, sans-serif; --card: light-dark(#fff, #1a1f27); --accent: light-dark(#1f5fd1, #7fb0ff); }
.layer { inset: 0; width: 100%; height: 100%; margin: 0; padding: 0; border: 0; background: none; overflow: hidden; pointer-events: none; }
::backdrop { all: unset; position: fixed; inset: 0; }
.layer::backdrop, dialog:popover-open::backdrop { display: none; }
button { position: absolute; display: grid; place-items: center; padding: 0; font: inherit; cursor: pointer; pointer-events: auto; box-shadow: 0 1px 6px #0005; }
button:focus-visible { outline: 2px solid var(--accent); outline-offset: 2px; }
.start { right: 14px; bottom: 14px; width: 32px; height: 32px; border: 1px solid light-dark(#dde1e7, #2e3541); border-radius: 50%; background: var(--card); color: var(--accent); opacity: 0.75; }
.start::before { content: ""; width: 14px; height: 14px; border: 2px solid; border-radius: 50% 50% 50% 1px; box-sizing: border-box; }
.start:is(:hover, :focus-visible, [aria-pressed=true]) { opacity: 1; }
.start[aria-pressed=true] { background: var(--accent); color: var(--card); }
.pin { width: 24px; height: 24px; border: 2px solid var(--card); border-radius: 50% 50% 50% 2px; color: var(--card); background: light-dark(#a86400, #f0b45a); }
.pin.seen { background: var(--accent); }
.pin.answered { background: light-dark(#14733f, #5fd093); }
.outline { position: absolute; border-radius: 3px; outline: 2px solid var(--accent); background: color-mix(in srgb, var(--accent) 12%, transparent); }
.hint { position: absolute; right: 56px; bottom: 14px; margin-left: 14px; padding: 8px 12px; line-height: 16px; border-radius: 16px; background: var(--accent); color: var(--card); font-weight: 500; }
[hidden] { display: none; }
dialog { position: fixed; inset: auto; max-width: none; max-height: none; margin: 0; padding: 0; border: 1px solid light-dark(#dde1e7, #39424f); border-radius: 12px; background: var(--card); box-shadow: 0 8px 32px #0004; overflow: hidden; }
iframe { display: block; width: 100%; height: 150px; border: 0; outline: 0; }
@media print { .layer, dialog { display: none; } }`;

/** @template {keyof HTMLElementTagNameMap} Tag @param {Tag} tag @param {Partial<HTMLElementTagNameMap[Tag]>} properties */
export const createPart = (tag, properties) => Object.assign(document.createElement(tag), properties);

/** @param {HTMLElement} part @param {Record<string, number>} pixels */
export function setPixels(part, pixels) {
  for (const [name, value] of Object.entries(pixels)) part.style.setProperty(name, `${Math.round(value)}px`);
}

/** A style sheet that no content security policy stops. @param {string} text */
export function sheetOf(text) {
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(text);
  return sheet;
}

/** @param {Element} part @param {Event} event */
export function isOn(part, event) {
  const { left, right, top, bottom } = part.getBoundingClientRect();
  return event instanceof MouseEvent && event.x >= left && event.x < right && event.y >= top && event.y < bottom;
}

export class Surface {
  host = document.createElement("tabmux-comments");
  root = this.host.attachShadow({ mode: "closed" });
  layer = createPart("div", { className: "layer", popover: "manual" });
  button = createPart("button", {
    className: "start",
    ariaLabel: "Comment for your agent",
    title: "Comment for your agent (Alt+Shift+C)",
    tabIndex: -1,
  });
  outline = createPart("div", { className: "outline", hidden: true });
  hint = createPart("div", {
    className: "hint",
    role: "status",
    hidden: true,
    textContent: "Click an element or select text. Arrows and Enter work too.",
  });
  dialog = createPart("dialog", { popover: "manual", ariaLabel: "Comment for your agent" });
  frame = createPart("iframe", { title: "Comment for your agent" });

  constructor() {
    this.root.adoptedStyleSheets = [sheetOf(SURFACE_STYLE)];
    this.layer.append(this.outline, this.hint, this.button);
    this.dialog.append(this.frame);
    this.root.append(this.layer, this.dialog);
  }

  /** An app that renders the whole document may have taken it out. */
  attach() {
    if (!this.host.isConnected) document.documentElement.append(this.host);
  }

  /** Puts the layer over whatever the app has opened since. @param {boolean} isShown */
  raise(isShown) {
    this.attach();
    this.layer.togglePopover(false);
    this.layer.togglePopover(isShown);
  }

  get isBoxShown() {
    return this.dialog.matches("[open], :popover-open");
  }

  /** Only a modal dialog takes input over a modal dialog of the app's. @param {boolean} isModal */
  showBox(isModal) {
    this.hideBox();
    if (isModal) return this.dialog.showModal();
    // Even as a popover, a dialog takes the focus from what the person is typing in, unless it is inert.
    this.dialog.inert = true;
    this.dialog.showPopover();
    this.dialog.inert = false;
  }

  hideBox() {
    if (this.dialog.open) this.dialog.close();
    else if (this.isBoxShown) this.dialog.hidePopover();
  }

  /** Puts the box below an area or else above it, and inside the window. @param {DOMRect} area */
  placeBox(area) {
    const [width, height] = [Math.min(BOX_WIDTH, innerWidth - 2 * MARGIN), this.dialog.offsetHeight];
    const isAbove = area.bottom + height + 2 * MARGIN > innerHeight && area.top > height + 2 * MARGIN;
    const within = (/** @type {number} */ at, /** @type {number} */ most) =>
      Math.max(MARGIN, Math.min(at, most - MARGIN));
    const top = isAbove ? area.top - height - 2 * MARGIN : area.bottom + MARGIN;
    setPixels(this.dialog, {
      width,
      left: within(area.left, innerWidth - width),
      top: within(top, innerHeight - height),
    });
  }

  /** @param {Element | undefined} element */
  mark(element) {
    this.outline.hidden = !element?.isConnected;
    if (!element) return;
    const { left, top, width, height } = element.getBoundingClientRect();
    setPixels(this.outline, { left, top, width, height });
  }

  /** The button that an event is on. It goes by the point, as under an app's modal dialog no event is ours. @param {Event} event */
  buttonOf(event) {
    if (!this.layer.matches(":popover-open")) return undefined;
    const buttons = [...this.layer.querySelectorAll("button")].reverse();
    if (!(event instanceof MouseEvent) || (event.type === "click" && event.detail === 0))
      return buttons.find((button) => button === this.root.activeElement);
    return buttons.find((button) => isOn(button, event));
  }
}
