// What the agent is told after its steps: what has changed in the page, and what went wrong in it.

/** @import { Mark } from "../script/recording/tools.js" */
import { MAX_CONTENT_BYTES, byteLength, countFitting, fenced } from "../script/inspect/text.js";
import { headingLines, outlineLines } from "../script/reading/outline.js";
import { referencedElement } from "../script/reading/references.js";
import { findTarget } from "../script/reading/targets.js";
import { Reading } from "../script/reading/tree.js";
import { isVisible, squeeze } from "../script/reading/visible.js";
import { markNow, problemsSince } from "../script/recording/tools.js";
import { changedLines } from "./lines.js";
import { problemWith } from "./pointing.js";
import { realPause } from "./settling.js";

const PROBLEM_BYTES = 3000;
const FROM_THE_LOAD = { load: "", serial: 0 };

/** How the page stood before the steps, unless they have led to this load. @type {{lines: string[], mark: Mark} | undefined} */
let start;

/** Every click moves the focus, which is not reported as a change. @param {string} line */
const withoutFocus = (line) => line.replace(/ focused(?=[^[\]"]*@\w+\])/, "");

/** Gives the name of each target that is a reference, which would tell the person nothing. @param {(string | null)[]} targets */
export function begin(targets) {
  start = { lines: [...headingLines(), ...outlineLines()], mark: markNow() };
  return targets.map((target) => {
    const element = target && referencedElement(target.trim());
    return (element && new Reading().identify(element).name) || null;
  });
}

export function forgetStart() {
  start = undefined;
}

/** @param {number} taken How many bytes the host says before this. @param {number | null} status The document's, if it is an error's. */
export async function report(taken, status) {
  const [heading, outline, before] = [headingLines(), outlineLines(), start];
  const problems = await problemsSince(before?.mark ?? FROM_THE_LOAD);
  const shownProblems = problems.slice(0, Math.max(1, countFitting(problems, PROBLEM_BYTES)));
  const parts = status && !before ? [`The server answered with status ${status}.`] : [];
  if (problems.length > 0) {
    const more = problems.length - shownProblems.length;
    parts.push(`New errors${more > 0 ? `, without ${more} more that page_console has` : ""}. ${fenced(shownProblems)}`);
  }
  const room = MAX_CONTENT_BYTES - taken - byteLength(parts.join());
  const all = [...heading, ...outline];
  const changes = before && changedLines(before.lines.map(withoutFocus), all.map(withoutFocus));
  if (before && changes?.length === 0) {
    const focused = all.filter((line) => line !== withoutFocus(line) && !before.lines.includes(line));
    const butFocus = focused.length > 0 ? `, apart from the focus. ${fenced(focused)}` : ".";
    return [...parts, `Nothing in the page's text has changed${butFocus}`].join("\n");
  }
  // Where most has changed, as on another route, the whole page is shorter than the changes.
  if (changes && changes.length <= all.length) {
    const fitting = countFitting(changes, room);
    parts.push(`Lines that came (+) and went (-). ${fenced(changes.slice(0, fitting))}`);
    if (fitting < changes.length) parts.push(`${changes.length - fitting} more changed. page_text has the whole page.`);
  } else {
    const fitting = Math.max(heading.length, countFitting(all, room));
    parts.push(fenced(all.slice(0, fitting)));
    if (fitting < all.length)
      parts.push(
        `${all.length - fitting} more lines follow. To read on, call page_text with offset: ${fitting - heading.length}`,
      );
  }
  return parts.join("\n");
}

/** @param {string | null} target @param {string | null} text */
function checkShown(target, text) {
  const element = target ? findTarget(target) : undefined;
  if (element && !isVisible(element)) throw problemWith("The target is not visible:", element);
  if (text && !squeeze(outlineLines(element).join(" ")).toLowerCase().includes(squeeze(text).toLowerCase()))
    throw new Error("The page does not show that text.");
}

/** Waits for a target, for a text, or for a text in a target. @param {string | null} target @param {string | null} text @param {number} ms */
export async function waitFor(target, text, ms) {
  for (const end = performance.now() + ms; ; await realPause(50)) {
    try {
      return checkShown(target, text);
    } catch (error) {
      if (performance.now() > end) throw error;
    }
  }
}
