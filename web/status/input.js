// Passes the person's mouse and keyboard on to the tab that they have taken over.

/** @import { Picture } from "./types.js" */

const BUTTONS = ["left", "middle", "right"];
/** The browser on a Mac leaves these to the system's menus, which a tab without a window lacks. @type {Record<string, string>} */
const COMMANDS = { a: "selectAll", z: "undo", Z: "redo", Backspace: "deleteToBeginningOfLine" };

/** @param {MouseEvent | KeyboardEvent} event */
const modifiersOf = ({ altKey, ctrlKey, metaKey, shiftKey }) => +altKey + 2 * +ctrlKey + 4 * +metaKey + 8 * +shiftKey;

/** @param {KeyboardEvent} event */
function textOf(event) {
  // Windows reports AltGr as Control and Alt.
  const isShortcut = event.metaKey || (event.ctrlKey && !event.getModifierState("AltGraph"));
  if (event.type !== "keydown" || isShortcut) return "";
  return event.key === "Enter" ? "\r" : [...event.key].length === 1 ? event.key : "";
}

/** What is pasted or composed arrives as text, once this browser has had the keys for it. @param {KeyboardEvent} event */
function leadsToText({ key, code, isComposing, ctrlKey, metaKey, shiftKey }) {
  const isPaste =
    ((ctrlKey || metaKey) && (key.toLowerCase() === "v" || code === "KeyV")) || (shiftKey && key === "Insert");
  return isPaste || isComposing || ["Dead", "Process", "Unidentified"].includes(key);
}

/**
 * @param {HTMLImageElement} image
 * @param {HTMLTextAreaElement} keyboard It is out of sight, and has the focus.
 * @param {() => Picture | undefined} held The picture, while the person has the tab.
 * @param {(input: object) => void} send
 */
export function forwardInput(image, keyboard, held, send) {
  /** @param {string} type @param {MouseEvent} event @param {object} [more] */
  function sendMouse(type, event, more) {
    const [picture, box] = [held(), image.getBoundingClientRect()];
    if (!picture) return;
    event.preventDefault();
    const scale = picture.width / box.width;
    const [x, y] = [(event.clientX - box.left) * scale, (event.clientY - box.top) * scale];
    send({ mouse: { type, x, y, buttons: event.buttons, modifiers: modifiersOf(event), ...more } });
  }
  /** @param {MouseEvent} event */
  const click = ({ button, detail }) => ({ button: BUTTONS[button] ?? "none", clickCount: detail });

  // A drag goes on outside the picture.
  image.onpointerdown = ({ pointerId }) => image.setPointerCapture(pointerId);
  image.onmousedown = (event) => {
    sendMouse("mousePressed", event, click(event));
    if (held()) keyboard.focus();
  };
  image.onmouseup = (event) => sendMouse("mouseReleased", event, click(event));
  image.onmousemove = (event) => sendMouse("mouseMoved", event, { button: event.buttons & 1 ? "left" : "none" });
  image.onwheel = (event) => sendMouse("mouseWheel", event, { deltaX: event.deltaX, deltaY: event.deltaY });
  image.oncontextmenu = () => !held();

  keyboard.onkeydown = keyboard.onkeyup = (event) => {
    if (!held() || leadsToText(event)) return;
    event.preventDefault();
    const { type, key, code, keyCode, repeat, metaKey, shiftKey } = event;
    const command = type === "keydown" && metaKey && COMMANDS[shiftKey && key === "z" ? "Z" : key];
    send({
      key: {
        type: type === "keydown" ? "keyDown" : "keyUp",
        key,
        code,
        windowsVirtualKeyCode: keyCode,
        autoRepeat: repeat,
        text: textOf(event),
        // With Control or Alt the tab would take a character for a shortcut.
        modifiers: textOf(event) && event.ctrlKey ? 0 : modifiersOf(event),
        commands: command ? [command] : [],
      },
    });
  };
  const sendText = () => {
    if (held() && keyboard.value) send({ text: keyboard.value });
    keyboard.value = "";
  };
  keyboard.oninput = (event) => /** @type {InputEvent} */ (event).isComposing || sendText();
  keyboard.addEventListener("compositionend", sendText);
}
