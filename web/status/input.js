// Passes the person's mouse and keyboard on to the tab that they have taken over.

/** @import { Picture } from "./types.js" */

const BUTTONS = ["left", "middle", "right"];

/** @param {MouseEvent | KeyboardEvent} event */
const modifiersOf = ({ altKey, ctrlKey, metaKey, shiftKey }) => +altKey + 2 * +ctrlKey + 4 * +metaKey + 8 * +shiftKey;

/** @param {KeyboardEvent} event */
function textOf(event) {
  // Windows reports AltGr as Control and Alt.
  const isShortcut = event.metaKey || (event.ctrlKey && !event.getModifierState("AltGraph"));
  if (event.type !== "keydown" || isShortcut) return "";
  return event.key === "Enter" ? "\r" : [...event.key].length === 1 ? event.key : "";
}

/**
 * What is pasted or composed arrives as text, once this browser has had the keys for it. Nothing is
 * copied in the tab, as agents share its clipboard.
 * @param {KeyboardEvent} event
 */
function staysHere({ key, code, isComposing, ctrlKey, metaKey, shiftKey, altKey }) {
  const isLetterOfClipboard = /^[cxv]$/i.test(key) || /^Key[CXV]$/.test(code);
  const isForClipboard =
    ((ctrlKey || metaKey) && !altKey && isLetterOfClipboard) || key === "Insert" || (shiftKey && key === "Delete");
  return isForClipboard || isComposing || ["Dead", "Process", "Unidentified"].includes(key);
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
    if (!held() || staysHere(event)) return;
    event.preventDefault();
    const { type, key, code, keyCode, repeat } = event;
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
