// What a person does with comments in a page.

import { eventually } from "./harness.mjs";

/** The frame of the box, once its page may be commented on. */
export async function boxOf(page) {
  const box = await eventually("the page has its box", () =>
    page.frames().find((frame) => /\/box(\.html)?$/.test(frame.url())),
  );
  // The button is in a closed shadow root, so only the point tells that it is there.
  await page.waitForFunction(
    () =>
      document.elementFromPoint(innerWidth - 30, innerHeight - 30)?.localName === "tabmux-comments" ||
      document.querySelector("dialog:modal"),
  );
  return box;
}

/** Points at an element, and leaves the box open with the focus. */
export async function pointAt(page, selector) {
  const box = await boxOf(page);
  const { x, y, width, height } = await page.locator(selector).boundingBox();
  await page.keyboard.press("Alt+Shift+C");
  await page.mouse.click(x + width / 2, y + height / 2);
  await awaitFocus(box);
  return box;
}

export const awaitFocus = (box) =>
  box.waitForFunction(() => document.hasFocus() && document.activeElement.id === "words");

export async function postComment(page, selector, words) {
  const box = await pointAt(page, selector);
  await page.keyboard.type(words);
  await page.keyboard.press("Enter");
  await box.locator("#dismiss").waitFor();
  return box;
}

/** Waits until a reply is in view. */
export async function awaitReply(page, text) {
  await (await boxOf(page)).locator("li.reply", { hasText: text }).waitFor({ timeout: 60_000 });
}
