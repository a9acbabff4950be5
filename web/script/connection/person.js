// Notices the person turning to this tab, by which an agent chooses between tabs of one app.

/** A frame has no place in the tab strip, and a browser that a test drives has no person. */
export const isPersonsTab = () => window === window.top && globalThis.navigator?.webdriver === false;

/** @param {(at: number) => void} onUse Gets the time, in Unix milliseconds. */
export function followUse(onUse) {
  if (!isPersonsTab()) return;
  const options = { capture: true, passive: true };
  addEventListener("pointerdown", ({ isTrusted }) => isTrusted && onUse(Date.now()), options);
  addEventListener("focus", ({ isTrusted }) => isTrusted && onUse(Date.now()));
  if (document.hasFocus()) onUse(Date.now());
}
