// Describes the element that the person points at, so that an agent finds it in the page and in the source.

/** @import { Place } from "./messages.js" */
import { clip } from "../inspect/text.js";
import { readableAddress } from "../reading/fields.js";
import { outlineLines } from "../reading/outline.js";
import { describeElement, selectThroughRoots } from "../reading/targets.js";
import { layoutClosest, layoutParent, squeeze } from "../reading/visible.js";
import { placeOnServer, stackMapper } from "../recording/stacks.js";

/** A library's components may lie this deep inside the app's own. */
const MAX_OWNERS = 20;
/** Frameworks make such ids anew with each load. */
const GENERATED_ID = /[:«_]r|\d{2}|^(radix|mui|headlessui|react-aria)/i;
/** How React names a server component's file in a stack. */
const SERVER_FRAME = /^(?:about|rsc):\/\/React\/[^/]+\/(.+)/;

/** A reference holds only in this tab. @param {string} text */
const withoutReferences = (text) => text.replace(/ (focused )?@\w+\]/g, "]");

/** The shortest selector, from the element up, that matches nothing else. @param {Element} element */
function selectorOf(element) {
  let selector = "";
  for (let each = /** @type {Element | null} */ (element); each; each = each.parentElement) {
    const { id, localName, parentNode } = each;
    const mark = ["data-testid", "name", "aria-label", "role"].find((name) => each?.getAttribute(name));
    const alike = [...(parentNode?.children ?? [])].filter((other) => other.localName === localName);
    const steps = [
      id && !GENERATED_ID.test(id) && `#${CSS.escape(id)}`,
      mark && `${localName}[${mark}=${JSON.stringify(each.getAttribute(mark))}]`,
    ];
    const inner = selector && ` > ${selector}`;
    const marked = steps.find((step) => step && selectThroughRoots(document, step + inner).length === 1);
    if (marked) return marked + inner;
    selector = CSS.escape(localName) + (alike.length > 1 ? `:nth-of-type(${alike.indexOf(each) + 1})` : "") + inner;
    if (localName === "main" && selectThroughRoots(document, selector).length === 1) break;
  }
  return selector;
}

/** The app's file and line that made an element. @param {string} stack @param {ReturnType<typeof stackMapper>} mapStack */
async function madeAt(stack, mapStack) {
  const [, file, line, column] = /^at (?:.* \()?(\S+):(\d+):(\d+)/m.exec(await mapStack(stack)) ?? [];
  const onServer = file && SERVER_FRAME.exec(file)?.[1];
  if (!onServer) return file && `${file}:${line}`;
  return (await placeOnServer(decodeURI(onServer), Number(line), Number(column)))?.replace(/:\d+$/, "");
}

/** @param {any} fiber @returns {Promise<string | undefined>} */
async function sourceInReact(fiber) {
  const mapStack = stackMapper();
  for (let depth = 0; fiber && depth < MAX_OWNERS; depth++, fiber = fiber._debugOwner ?? fiber.owner) {
    // A server component is no fiber, and has these under other names.
    const { _debugSource: given, debugStack, _debugStack: error = debugStack } = fiber;
    const owner = fiber._debugOwner ?? fiber.owner;
    const file = given ? `${given.fileName}:${given.lineNumber}` : await madeAt(error?.stack ?? "", mapStack);
    const component = owner?.type?.displayName ?? owner?.type?.name ?? owner?.name;
    if (file && !file.includes("node_modules")) return component ? `${component}, ${file}` : file;
  }
}

/** Its component, file and line, as far as its framework tells them in development. @param {Element} element */
async function sourceOf(element) {
  for (let each = /** @type {any} */ (element); each; each = layoutParent(each)) {
    const place = each.__svelte_meta?.loc;
    if (place) return `${place.file}:${place.line}`;
    for (let component = each.__vueParentComponent; component; component = component.parent) {
      const { __file: file, __name, name = __name } = component.type;
      if (file && !file.includes("node_modules")) return name ? `${name}, ${file}` : file;
    }
    const fiber = Object.keys(each).find((key) => key.startsWith("__reactFiber$"));
    if (fiber) return sourceInReact(each[fiber]);
  }
}

/** The page's address, less what changes while it shows the same. @param {string} url */
export const routeOf = (url) => url.replace(/^\w+:\/\/[^/]*|\?[^#]*|#(?![/!]).*/g, "");

/** @param {Element} element @param {string} selected @returns {Promise<Place>} */
export async function placeOf(element, selected) {
  const description = withoutReferences(describeElement(element));
  const text = clip(squeeze(selected || withoutReferences(outlineLines(element).join(" "))), 300);
  return {
    url: readableAddress(location.href),
    window: `${innerWidth}x${innerHeight}`,
    element: description,
    text: text === description ? "" : text,
    target: `css=${selectorOf(element)}`,
    source: await sourceOf(element).catch(() => undefined),
  };
}

/** Whether an element is shown, and no modal dialog lies over it. @param {Element} element */
export function isInView(element) {
  const modals = [...document.querySelectorAll(":modal, [aria-modal=true]")].filter((each) => each.checkVisibility());
  const top = modals.at(-1);
  return (!top || !!layoutClosest(element, (each) => each === top)) && element.checkVisibility();
}

/** The element that a comment is about, if the page has it now. @param {string} target */
export function elementOf(target) {
  const selector = target.slice("css=".length);
  try {
    return document.querySelector(selector) ?? selectThroughRoots(document, selector)[0];
  } catch {
    // It was too long, and has been cut.
    return undefined;
  }
}
