// The window's size, and what is too wide for it.

/** @import { Part } from "./tree.js" */
import { clip } from "../inspect/text.js";
import { referenceTo } from "./references.js";
import { plainTextOf } from "./render.js";
import { squeeze, windowArea } from "./visible.js";

const MAX_OVERFLOWING = 5;

/**
 * The outermost parts that cross the window's edge, each with its width. What scrolls by itself is meant to be wide.
 * @param {Part} part
 * @param {number} edge
 * @param {boolean} isPageWider
 * @returns {{part: Part, width: number}[]}
 */
function overflowingIn(part, edge, isPageWider) {
  const { sight, element } = part;
  if (!sight) return [];
  const inChildren = () =>
    part.children.flatMap((child) => (child.kind === "part" ? overflowingIn(child, edge, isPageWider) : []));
  // In a page that fits, only what is cut off can cross the edge.
  if (!isPageWider && sight.around.right === Infinity && sight.inner === sight.around)
    return part.role === "frame" ? [] : inChildren();
  const { left, right, width } = sight.box;
  if (part.children.length === 0 && right <= edge && left >= 0) return [];
  const isRightToLeft = left < -1 && sight.style.direction === "rtl";
  if (sight.isShown && (right > edge + 1 || isRightToLeft)) return [{ part, width }];
  const isContained = sight.inner !== sight.around && (sight.inner.right === Infinity || sight.inner.right < edge - 1);
  if (part.role === "frame" || isContained) return [];
  const found = inChildren();
  // A long word leaves its element's box as it is.
  const mayHoldWord =
    found.length === 0 &&
    sight.inner.right > edge &&
    part.children.some((child) => child.kind === "words" && child.text.length > 10);
  return mayHoldWord && left + element.scrollWidth > edge + 1 ? [{ part, width: element.scrollWidth }] : found;
}

/** @param {Part | null} root */
export function windowLines(root) {
  const edge = windowArea(document).right;
  const { scrollWidth } = document.scrollingElement ?? document.documentElement;
  const wider = scrollWidth > edge + 1 ? `. The page is ${scrollWidth} px wide, and scrolls sideways.` : "";
  const found = root ? overflowingIn(root, edge, !!wider) : [];
  const lines = found.slice(0, MAX_OVERFLOWING).map(({ part, width }) => {
    const { localName, id, classList } = part.element;
    const selector = clip(squeeze(localName + (id ? `#${id}` : classList[0] ? `.${classList[0]}` : "")), 60);
    const start = JSON.stringify(clip(squeeze(plainTextOf(part)) || part.name, 40));
    const from = Math.round((part.sight?.box.left ?? 0) + scrollX);
    return `Overflows the window: [${selector} ${start} ${referenceTo(part.element)}], ${Math.round(width)} px wide from x=${from}`;
  });
  if (found.length > MAX_OVERFLOWING) lines.push(`${found.length - MAX_OVERFLOWING} more overflow it.`);
  return [`Window: ${innerWidth}x${innerHeight}${wider}`, ...lines];
}
