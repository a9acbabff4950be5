// The box in which the person writes comments and reads replies. It runs in a frame of the hub's or
// the extension's origin, out of the reach of the page around it.

/** @import { FromBox, Place, ToBox } from "../script/comments/messages.js" */
/** @import { Comment, State } from "./words.js" */
import { byId, element } from "../dom.js";
import { randomId } from "../script/util.js";
import { sessionLabel, standingOf } from "./words.js";

/**
 * @typedef {State | {type: "done", key: string, error: string | null}} FromBroker
 * @typedef {(site: string, query: string, on: {message: (message: any) => void, down: () => void}) => (text: string) => void} Connect
 */

/** @param {Connect} connect */
export function startBox(connect) {
  const words = /** @type {HTMLTextAreaElement} */ (byId("words"));
  const picker = /** @type {HTMLSelectElement} */ (byId("session"));
  /** @type {State} */
  let state = { type: "state", isOn: false, sessions: [], comments: [] };
  /** What is shown: a comment, or the place of one that is being written. @type {{id?: number, key?: string, place?: Place}} */
  let shown = {};
  let [site, isConnected, picked] = ["", false, ""];
  /** @type {(text: string) => void} */
  let send = () => {};
  /** What is not yet confirmed as stored, by its key. A new broker is sent it again. @type {Map<string, {text: string, words?: string, commentId?: unknown}>} */
  const outbox = new Map();

  const tellPage = (/** @type {FromBox} */ message) => site && parent.postMessage(message, site);
  const shownComment = () =>
    state.comments.find(({ id, messages }) => id === shown.id || messages[0].key === shown.key);

  /** @param {{type: string, text?: string} & Record<string, unknown>} message */
  function ask(message) {
    const key = randomId();
    const text = JSON.stringify({ ...message, key });
    outbox.set(key, { text, words: message.text, commentId: message.id });
    if (isConnected) send(text);
    return key;
  }

  /** @param {Comment | undefined} comment */
  function drawPicker(comment) {
    const isOffered = (/** @type {unknown} */ id) => state.sessions.some(({ session }) => session.id === id);
    const chosen = [comment?.session, picked, state.usual].find(isOffered) ?? "";
    const options = state.sessions.map(({ session }) => new Option(sessionLabel(session, state), session.id));
    if (!chosen) options.unshift(new Option("Choose a session", ""));
    // Replacing the options would close a list that is open.
    if (
      options.map(({ value, text }) => value + text).join() !==
      [...picker.options].map(({ value, text }) => value + text).join()
    )
      picker.replaceChildren(...options);
    picker.value = chosen;
    picker.disabled = byId("recipient").hidden = state.sessions.length === 0;
    byId("nobody").hidden = state.sessions.length > 0;
  }

  function draw() {
    const comment = shownComment();
    const place = comment?.place ?? shown.place;
    const stored = new Set(comment?.messages.map(({ key }) => key));
    const unsent = [...outbox].filter(([key, { words, commentId }]) => {
      const isInThread = key === shown.key || (comment && commentId === comment.id);
      return words && isInThread && !stored.has(key);
    });
    const messages = [
      ...(comment?.messages ?? []),
      ...unsent.map(([, { words }]) => ({ isReply: false, text: words })),
    ];
    const thread = byId("thread");
    if (thread.textContent !== messages.map(({ text }) => text).join("")) {
      thread.replaceChildren(...messages.map(({ isReply, text }) => element("li", isReply ? "reply" : "", text)));
      thread.scrollTop = thread.scrollHeight;
    }
    byId("element").textContent = place?.source || place?.element || "";
    drawPicker(comment);
    const [tone, standing] = isConnected
      ? standingOf(comment, picker.value, state)
      : ["warn", "tabmux is not running. What you send waits in this tab until it is."];
    Object.assign(byId("standing"), { className: tone, textContent: standing });
    words.placeholder = comment ? "Follow up" : "What should change?";
    byId("dismiss").hidden = !comment;
  }

  /** @param {FromBroker} message */
  function hearBroker(message) {
    if (message.type === "done") {
      const sent = outbox.get(message.key);
      outbox.delete(message.key);
      if (message.error) {
        byId("error").textContent = message.error;
        words.value ||= sent?.words ?? "";
        if (shown.key === message.key) shown.key = undefined;
      }
    } else {
      if (!isConnected) for (const { text } of outbox.values()) send(text);
      [state, isConnected] = [message, true];
      const pins = state.comments.map(({ id, place: { url, target }, progress, messages }) => ({
        id,
        url,
        target,
        progress,
        messages: messages.length,
      }));
      tellPage({ type: "pins", isOn: state.isOn, pins });
    }
    draw();
  }

  function loseBroker() {
    if (!isConnected) return;
    isConnected = false;
    draw();
  }

  addEventListener("message", (/** @type {MessageEvent<ToBox>} */ { source, origin, data }) => {
    if (source !== parent) return;
    if (data.type === "start" && !site) {
      site = origin;
      send = connect(site, String(data.query), { message: hearBroker, down: loseBroker });
    } else if (data.type === "draft" || data.type === "show") {
      shown = data.type === "draft" ? { place: data.place } : { id: data.id };
      byId("error").textContent = "";
      draw();
      if (data.type === "draft" || data.takesFocus) words.focus();
    }
  });
  // The page's giving the focus to this frame can come after its message, and clears ours.
  addEventListener("focus", () => document.activeElement === document.body && words.focus());
  byId("form").addEventListener("submit", (event) => {
    event.preventDefault();
    const [text, comment] = [words.value.trim(), shownComment()];
    if (!text || (!comment && (shown.key || !shown.place))) return words.focus();
    if (comment) ask({ type: "follow-up", id: comment.id, text });
    else shown.key = ask({ type: "post", text, place: shown.place, session: picker.value || null });
    words.value = byId("error").textContent = "";
    tellPage({ type: "sent" });
    draw();
  });
  words.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    byId("send").click();
  });
  picker.addEventListener("change", () => {
    const comment = shownComment();
    picked = picker.value;
    if (comment && picked) ask({ type: "give", id: comment.id, session: picked });
    else draw();
  });
  byId("dismiss").addEventListener("click", () => {
    const comment = shownComment();
    for (const { key } of comment?.messages ?? []) outbox.delete(key);
    if (comment) ask({ type: "dismiss", id: comment.id });
    tellPage({ type: "close" });
  });
  byId("close").addEventListener("click", () => tellPage({ type: "close" }));
  addEventListener(
    "keydown",
    ({ key, isComposing }) => key === "Escape" && !isComposing && tellPage({ type: "close" }),
  );
  new ResizeObserver(() => tellPage({ type: "height", height: byId("form").offsetHeight })).observe(byId("form"));
}
