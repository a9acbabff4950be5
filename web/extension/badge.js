// The mark on the extension's icon, for one tab.

const BADGES = {
  none: { text: "", color: "#5a6473", title: "tabmux" },
  waiting: { text: "–", color: "#5a6473", title: "tabmux: this site is connected, but serves no session now" },
  connected: { text: "on", color: "#14733f", title: "tabmux: connected" },
  running: { text: "run", color: "#1f5fd1", title: "tabmux: a call is running" },
};
/** A call is shown for at least this long, and a run of quick ones costs the browser one update. */
const SHOWN_FOR = 400;

/**
 * Returns what brings the mark up to date.
 * @param {number} tabId
 * @param {() => keyof typeof BADGES} look
 */
export function badgeFor(tabId, look) {
  /** @type {keyof typeof BADGES | undefined} */
  let shown;
  let isHeld = false;
  return function update(isForced = false) {
    const now = look();
    if (!isForced && (isHeld || now === shown)) return;
    const { text, color, title } = BADGES[(shown = now)];
    const { action } = chrome;
    // The tab may have closed.
    Promise.allSettled([
      action.setBadgeText({ tabId, text }),
      action.setBadgeBackgroundColor({ tabId, color }),
      action.setTitle({ tabId, title }),
    ]);
    if (now !== "running" || isHeld) return;
    isHeld = true;
    setTimeout(() => {
      isHeld = false;
      update();
    }, SHOWN_FOR);
  };
}
