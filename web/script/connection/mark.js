// Shows a dev tab's branch, and whether an agent is at work in it, as the tab's icon. The title is left
// alone: whatever changes it in the tab strip changes it for the app and its tests too.

/** @import { Mark } from "../wire.js" */
import { OWN_ICON_EVENT, followOwnViolations } from "../own.js";
import { followPlace } from "./place.js";

/** A page may have several tabs, of which only some serve a session. @type {Map<object, Mark | null>} */
const marks = new Map();
/** @type {Mark | null} */
let shownMark = null;
let isFollowingIcon = false;
/** The page's Content-Security-Policy has refused the icon, and would log each further try. */
let isIconRefused = false;

/** The initials of the last part's first two words, or the start of its only one. @param {string} name */
function initialsOf(name) {
  const words = (name.split("/").at(-1) ?? "").match(/[\p{L}\p{N}]+/gu) ?? [];
  // Branches that are named after tickets differ only in their numbers.
  const number = words.find((word) => /^\d+$/.test(word));
  if (number) return number.slice(-2);
  const letters = words.length > 1 ? words.map((word) => [...word][0]) : [...(words[0] ?? "")];
  return letters.slice(0, 2).join("");
}

/** @param {Mark} mark */
function iconOf({ name, isBusy }) {
  const hue = [...name].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0) * 47) % 359, 0);
  const bar = isBusy ? '<rect y="12" width="16" height="4" fill="#ffc400"/>' : "";
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16">
<rect width="16" height="16" rx="3" fill="hsl(${hue},70%,32%)"/>${bar}
<text x="8" y="${isBusy ? 10 : 12}" fill="#fff" font-family="Arial,sans-serif" font-size="11" font-weight="bold"
text-anchor="middle">${initialsOf(name)}</text></svg>`;
  return `data:image/svg+xml,${encodeURIComponent(svg)}`;
}

/**
 * The browser takes its icons from the first head, at the moment that one is added. So a head that is gone
 * before any other script runs changes the tab strip, and leaves the document as it was for hydration.
 * @param {Node[]} links
 */
function offerIcons(links) {
  const head = document.createElement("head");
  document.documentElement.prepend(head);
  head.append(...links);
  head.remove();
}

/** @param {string} href */
const iconLink = (href) => Object.assign(document.createElement("link"), { rel: "icon", href });

function drawMark() {
  if (!shownMark || isIconRefused) return;
  dispatchEvent(new Event(OWN_ICON_EVENT));
  offerIcons([iconLink(iconOf(shownMark))]);
}

function restoreIcon() {
  const own = [...document.head.querySelectorAll("link[rel~=icon i]")].map((link) => link.cloneNode());
  offerIcons(own.length > 0 ? own : [iconLink("/favicon.ico")]);
}

/** The browser goes back to the page's own icons when it has loaded, navigates or changes them. */
function followIcon() {
  const redraw = () => void setTimeout(drawMark);
  isFollowingIcon = true;
  followPlace(redraw);
  new MutationObserver(redraw).observe(document.head, { subtree: true, attributeFilter: ["href"] });
  addEventListener("load", redraw);
  followOwnViolations(() => {
    isIconRefused = true;
    restoreIcon();
  });
}

/** With no mark left, the page gets its own icon back. @param {object} tab @param {Mark | null} its */
export function showMark(tab, its) {
  const all = [...marks.set(tab, its).values()];
  const mark = all.find((it) => it?.isBusy) ?? all.find(Boolean) ?? null;
  if (!document.head || JSON.stringify(mark) === JSON.stringify(shownMark)) return;
  shownMark = mark;
  if (!isFollowingIcon) followIcon();
  if (mark) drawMark();
  else restoreIcon();
}
