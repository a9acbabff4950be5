// Finding the point at which a person would click a target, once they could.

import { roleOf } from "../script/reading/roles.js";
import { describeElement, findTarget } from "../script/reading/targets.js";
import { innerRootOf, isVisible, layoutClosest } from "../script/reading/visible.js";
import { fenced } from "../script/inspect/text.js";
import { isAtRest, nextFrame, realPause } from "./settling.js";

/** @typedef {{x: number, y: number}} Point In the top window. */

const READY_WITHIN = 3000;
/** Where in a box to try, as its middle may be under a badge or a sticky bar. */
const SPOTS = [0.5, 0.2, 0.8];
const CLICK_EVENTS = "pointerdown mousedown pointerup mouseup click auxclick dblclick contextmenu".split(" ");

/** Where the window of an element's document lies in the top one. @param {Document} page @returns {Point} */
function offsetOf(page) {
  const frame = page.defaultView?.frameElement;
  if (!frame) return { x: 0, y: 0 };
  const [box, outer, style] = [frame.getBoundingClientRect(), offsetOf(frame.ownerDocument), getComputedStyle(frame)];
  return {
    x: outer.x + box.left + frame.clientLeft + parseFloat(style.paddingLeft),
    y: outer.y + box.top + frame.clientTop + parseFloat(style.paddingTop),
  };
}

/** What takes the mouse at a point, through shadow roots and frames. @param {Point} point */
function elementAt(point) {
  let hit = document.elementFromPoint(point.x, point.y);
  for (;;) {
    /** @type {Document | ShadowRoot | null} */
    const inner = hit && innerRootOf(hit);
    const { x, y } = offsetOf(inner?.ownerDocument ?? /** @type {Document} */ (inner ?? document));
    const deeper = inner?.elementFromPoint(point.x - x, point.y - y);
    if (!deeper || deeper === hit) return hit;
    hit = deeper;
  }
}

/** @param {Element} element */
export const isForeignFrame = (element) => "contentWindow" in element && !Reflect.get(element, "contentDocument");

/** @param {Element} element */
export const isDisabled = (element) =>
  !!layoutClosest(element, (each) => each.matches(":disabled:not(fieldset), [aria-disabled=true]"));

/** @param {string} problem @param {Element[]} elements */
export const problemWith = (problem, ...elements) =>
  new Error(`${problem}\n${fenced(elements.map((element) => describeElement(element)))}`);

/** A styled checkbox hides its input, and shows its label. @param {Element} element @returns {Element[]} */
const withLabels = (element) => [element, ...(Reflect.get(element, "labels") ?? [])];

/** @param {Element} element @returns {Point | Error} */
function pointNow(element) {
  const clickables = withLabels(element);
  const isTransparentField = (/** @type {Element} */ clickable) =>
    clickable.localName === "input" && clickable.checkVisibility();
  /** @type {Element | null} */
  let cover = null;
  for (const clickable of clickables.filter((each) => isVisible(each) || isTransparentField(each))) {
    for (const block of /** @type {const} */ ([null, "center", "end", "start"])) {
      if (block) clickable.scrollIntoView({ block, inline: "nearest", behavior: "instant" });
      const { x, y } = offsetOf(clickable.ownerDocument);
      const boxes = [clickable, ...clickable.children].flatMap((each) => [...each.getClientRects()]).slice(0, 4);
      const points = boxes.flatMap((box) =>
        SPOTS.map((part) => ({ x: x + box.left + box.width * part, y: y + box.top + box.height * part })),
      );
      for (const point of points) {
        const hit = elementAt(point);
        if (hit && !isForeignFrame(hit) && layoutClosest(hit, (each) => clickables.includes(each))) return point;
        cover ??= hit;
      }
    }
  }
  return cover
    ? problemWith("The target is covered. These are it and what covers it:", element, cover)
    : problemWith("The target is not visible:", element);
}

/**
 * Waits until a target is visible, still, not covered and perhaps enabled.
 * @param {() => Element} find It is asked again if a render replaces the element.
 * @param {boolean} needsEnabled
 */
export async function whenReady(find, needsEnabled) {
  const end = performance.now() + READY_WITHIN;
  let element = find();
  if (isForeignFrame(element)) throw problemWith("This frame is of another origin, where you can do nothing:", element);
  /** @type {Point | Error | undefined} */
  let last;
  for (;;) {
    const isStill = isAtRest();
    const before = element.getBoundingClientRect().top;
    const now =
      needsEnabled && isDisabled(element) ? problemWith("The target is disabled:", element) : pointNow(element);
    const hasScrolled = before !== element.getBoundingClientRect().top;
    if (!(now instanceof Error) && ((isStill && !hasScrolled) || JSON.stringify(now) === JSON.stringify(last)))
      return { element, point: now };
    if (performance.now() > end) throw now instanceof Error ? now : problemWith("The target keeps moving:", element);
    last = now;
    await (now instanceof Error ? realPause(50) : nextFrame());
    if (!element.isConnected) element = find();
  }
}

/** The click that is about to come. @type {{element: Element, hasMissed?: boolean} | undefined} */
let expectedClick;

/** The page may move as the mouse comes, as when a tooltip closes. A click then must not hit something else. */
export function guardClicks() {
  const guard = (/** @type {Event} */ event) => {
    if (!expectedClick || !event.isTrusted) return;
    const clickables = withLabels(expectedClick.element);
    expectedClick.hasMissed ??= !event
      .composedPath()
      .some((each) => clickables.includes(/** @type {Element} */ (each)));
    if (!expectedClick.hasMissed) return;
    event.stopImmediatePropagation();
    event.preventDefault();
  };
  for (const type of CLICK_EVENTS) addEventListener(type, guard, true);
}

/** Whether the click missed, and so was kept from the page. */
export function endClick() {
  const hasMissed = !!expectedClick?.hasMissed;
  expectedClick = undefined;
  return hasMissed;
}

/** @param {() => Element} find @param {boolean} needsEnabled @param {boolean} isClicked */
async function pointWhenReady(find, needsEnabled, isClicked) {
  const { element, point } = await whenReady(find, needsEnabled);
  expectedClick = isClicked ? { element } : undefined;
  return point;
}

/** @param {string} target @param {boolean} needsEnabled */
export const pointAt = (target, needsEnabled, isClicked = false) =>
  pointWhenReady(() => findTarget(target), needsEnabled, isClicked);

/** An option of the list that is open. Its name may be the chosen value's too. @param {string} name */
export async function pointAtOption(name) {
  const isIt = (/** @type {Element} */ each) =>
    /^(option|menuitem)/.test(roleOf(each)) && each.textContent?.trim() === name.trim() && isVisible(each);
  const find = () => [...document.querySelectorAll("[role]")].find(isIt) ?? findTarget(name);
  return pointWhenReady(find, true, true);
}

/** What is being dragged may lie over the place to drop it. @param {string} target @returns {Point} */
export function dropPoint(target) {
  const element = findTarget(target);
  element.scrollIntoView({ block: "nearest", inline: "nearest", behavior: "instant" });
  const [box, { x, y }] = [element.getBoundingClientRect(), offsetOf(element.ownerDocument)];
  return { x: x + box.left + box.width / 2, y: y + box.top + box.height / 2 };
}

/**
 * Brings a target into view. With a direction, gives where to turn the wheel and by how much.
 * @param {string | null} target @param {string | null} direction
 */
export async function prepareToScroll(target, direction) {
  if (target && !direction) return findTarget(target).scrollIntoView({ block: "center", behavior: "instant" });
  const element = target && findTarget(target);
  const [width, height] = element ? [element.clientWidth, element.clientHeight] : [innerWidth, innerHeight];
  const far = 1e6;
  /** @type {Record<string, number[]>} */
  const ways = {
    up: [0, -0.8 * height],
    down: [0, 0.8 * height],
    left: [-0.8 * width, 0],
    right: [0.8 * width, 0],
    top: [0, -far],
    bottom: [0, far],
  };
  const way = ways[String(direction).trim().toLowerCase()];
  if (!Array.isArray(way)) throw new Error(`text must be one of ${Object.keys(ways).join(", ")}.`);
  const at = target ? await pointAt(target, false) : { x: innerWidth / 2, y: innerHeight / 2 };
  return [at, { x: way[0], y: way[1] }];
}

/** What a screenshot shows. @param {string | null} target @param {boolean | null} isFullPage */
export function areaOf(target, isFullPage) {
  let area = { x: scrollX, y: scrollY, width: innerWidth, height: innerHeight };
  if (target) {
    const element = findTarget(target);
    if (!isVisible(element)) throw problemWith("The target is not visible:", element);
    const [box, { x, y }] = [element.getBoundingClientRect(), offsetOf(element.ownerDocument)];
    area = { x: scrollX + x + box.left, y: scrollY + y + box.top, width: box.width, height: box.height };
  } else if (isFullPage) {
    const { scrollWidth, scrollHeight } = document.scrollingElement ?? document.documentElement;
    area = { x: 0, y: 0, width: scrollWidth, height: scrollHeight };
  }
  const [right, bottom] = [area.x + area.width - scrollX, area.y + area.height - scrollY];
  const isInWindow = area.x >= scrollX && area.y >= scrollY && right <= innerWidth && bottom <= innerHeight;
  return { ...area, isInWindow };
}
