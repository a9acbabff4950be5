// One tab at full size, where the person can take it over.

/** @import { About, Picture } from "./types.js" */
/** @import { View } from "./watching.js" */
import { byId } from "../dom.js";
import { forwardInput } from "./input.js";
import { captionOf, drawPicture, failureOf } from "./tile.js";
import { sendToHost, setInSight } from "./watching.js";

const stage = /** @type {HTMLDialogElement} */ (byId("stage"));
const image = /** @type {HTMLImageElement} */ (byId("picture"));
const keyboard = /** @type {HTMLTextAreaElement} */ (byId("keyboard"));
const toggle = /** @type {HTMLButtonElement} */ (byId("take"));
const [address, reply] = /** @type {HTMLInputElement[]} */ ([byId("address"), byId("reply")]);
/** @type {Record<string, string>} */
const HINTS = {
  thisPage: "You have this tab, and its agent's calls are told to wait. Alt+Shift+H hands it back.",
  typed: "Handing back loads the page anew, so that its agent can't see what you typed.",
  otherPage: "You have taken it over in another status page.",
  changing: "It is changing hands…",
  lost: "The connection was lost, so the tab went back to its agent.",
};

/** @type {View | undefined} */
let view;
/** @type {About | undefined} */
let about;
/** @type {Picture | undefined} */
let picture;
/** The person had the tab, and lost it without handing it back. */
let wasLost = false;

export const isHolding = () => about?.holder === "thisPage";

/** @param {object | string} input */
const sendInput = (input) => sendToHost({ input });

/** @param {About | undefined} news */
function hintOf(news) {
  if (news?.loadError) return `The page did not load: ${news.loadError}`;
  if (news?.holder === "thisPage" && news.wouldReload) return HINTS.typed;
  return HINTS[news?.holder ?? ""] ?? [captionOf(news), failureOf(news)].filter(Boolean).join(". ");
}

/** @param {About | undefined} news */
function tell(news) {
  const [wasHolding, hadDialog] = [isHolding(), !!about?.dialog];
  about = news;
  const [isHeld, dialog] = [isHolding(), isHolding() && news?.dialog];
  wasLost = !isHeld && (wasLost || (wasHolding && !news));
  stage.classList.toggle("held", isHeld);
  image.classList.toggle("stale", !news?.url);
  toggle.textContent = isHeld ? "Hand back" : "Take over";
  toggle.ariaDisabled = String(!isHeld && !(news?.url && news.holder === "agent"));
  byId("hint").textContent = wasLost ? HINTS.lost : hintOf(news);
  byId("keep").hidden = !(isHeld && news?.wouldReload);
  address.readOnly = keyboard.disabled = !isHeld;
  if (document.activeElement !== address || !isHeld) address.value = news?.url ?? "";
  byId("back").hidden = !isHeld;
  byId("close-window").hidden = !(isHeld && news?.isWindow);
  byId("question").hidden = !dialog;
  if (dialog) {
    byId("message").textContent = dialog.kind === "beforeunload" ? "Leave this page?" : dialog.message;
    reply.hidden = dialog.kind !== "prompt";
    if (!hadDialog) (reply.hidden ? byId("accept") : reply).focus();
  } else if (isHeld && (!wasHolding || hadDialog)) keyboard.focus();
  if (isHeld !== wasHolding) stage.dispatchEvent(new Event("change", { bubbles: true }));
}

/** @param {string} tab @param {string} name Whose it is. */
export function openStage(tab, name) {
  byId("stage-name").textContent = name;
  image.removeAttribute("src");
  [about, picture, wasLost] = [undefined, undefined, false];
  tell(undefined);
  view = { tab, size: "large", tell, draw: (fresh) => drawPicture(image, (picture = fresh)) };
  setInSight(view, true);
  stage.showModal();
}

/** @param {string | null} text `null` dismisses the page's dialog. */
function answer(text) {
  sendInput({ answer: text });
  reply.value = "";
}

stage.onclose = () => {
  sendToHost({ takeOver: null });
  if (view) setInSight(view, false);
  view = undefined;
  tell(undefined);
};
// Escape is for the tab then, and a slip must not end a login that is half done.
stage.oncancel = () => !isHolding();
stage.addEventListener(
  "keydown",
  (event) => {
    if (!(event.altKey && event.shiftKey && event.code === "KeyH" && isHolding())) return;
    event.stopPropagation();
    event.preventDefault();
    toggle.focus();
    toggle.click();
  },
  true,
);
toggle.onclick = (/** @type {MouseEvent} */ { detail }) => {
  // The second half of a double click would hand it back.
  if (detail < 2 && toggle.ariaDisabled !== "true") sendToHost({ takeOver: isHolding() ? null : view?.tab });
};
byId("keep").onclick = () => {
  sendInput("keepPage");
  sendToHost({ takeOver: null });
};
byId("close").onclick = () => stage.close();
byId("back").onclick = () => sendInput("back");
byId("close-window").onclick = () => sendInput("closeWindow");
byId("dismiss").onclick = () => answer(null);
byId("question").onsubmit = (event) => {
  event.preventDefault();
  answer(reply.value);
};
byId("bar").onsubmit = (event) => {
  event.preventDefault();
  if (!isHolding()) return;
  const typed = address.value.trim();
  const isBare = !/^(https?:\/)?\//i.test(typed);
  const url = URL.parse(isBare ? `http://${typed}` : typed, about?.url ?? undefined);
  if (!url || /\s/.test(typed)) return void (byId("hint").textContent = "That is no web address.");
  sendInput({ go: url.href });
  keyboard.focus();
};
forwardInput(image, keyboard, () => (isHolding() ? picture : undefined), sendInput);
