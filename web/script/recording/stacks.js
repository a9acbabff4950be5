// Rewrites the call stacks in a message to the project's own files and lines, without the frames of libraries.

/** @import { SourceMap } from "./mappings.js" */
import { probedUrls } from "../own.js";
import { originalPosition } from "./mappings.js";

/** @typedef {{map?: SourceMap, base: string, hasChanged?: boolean}} Served */

/** Chromium's `at name (url:1:2)` and `at url:1:2`, and other browsers' `name@url:1:2`. More of the message may follow. */
const STACK_FRAME = /^\s*(?:at (?:(.+?) \(|async )?|([^@\s]*)@)([a-z-]+:\S+):(\d+):(\d+)\)?([ ,}\]].*|)$/;
const BUILT_IN_FRAME = /^\s*at .*\((?:<anonymous>|native|index \d+)\)$/;
const LIBRARY_PATH = /node_modules|\/@vite\/|\/@react-refresh|\/tabmux\.js|^[a-z-]+-extension:/;
const SCRIPT_PATH = /\.(?:[cm]?[jt]sx?|vue|svelte|astro|mdx)$/;
const MAP_TIMEOUT_MS = 2000;
/** Sets our fetch of a script apart from the page's. A fragment does not reach the server. */
export const OWN_FRAGMENT = "#tabmux";

/** The size of each script as the page loaded it, or 0 where the browser hides that. @type {Map<string, number>} */
const scriptSizes = new Map();

/** @param {PerformanceResourceTiming} resource */
export function noteScript({ name, decodedBodySize }) {
  if (SCRIPT_PATH.test(name.split("?")[0])) scriptSizes.set(name, decodedBodySize);
}

/** @param {string} url @param {AbortSignal} signal */
function fetchAsOurs(url, signal) {
  probedUrls.add(url + OWN_FRAGMENT);
  return fetch(url + OWN_FRAGMENT, { cache: "no-store", signal });
}

/** `Uint8Array.from` is many times slower, which holds the page up where a map has megabytes. @param {string} data */
function fromBase64(data) {
  const binary = atob(data);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return new TextDecoder().decode(bytes);
}

/** @param {string} url @returns {Promise<Served>} */
async function loadServed(url) {
  // Any text can look like a frame, and reading it must not send a request that the page never made.
  if (!scriptSizes.has(url)) return { base: url };
  const signal = AbortSignal.timeout(MAP_TIMEOUT_MS);
  const response = await fetchAsOurs(url, signal);
  const code = await response.blob();
  // A dev server gives the latest edit, whose map would name the wrong lines.
  if (code.size !== (scriptSizes.get(url) || code.size)) return { base: url, hasChanged: true };
  const comments = [...(await code.text()).matchAll(/^\/\/[#@] sourceMappingURL=(\S+)/gm)];
  const link = response.headers.get("sourcemap") ?? comments.at(-1)?.[1];
  if (!link) return { base: url };
  if (!link.startsWith("data:")) {
    const base = new URL(link, url).href;
    return { base, map: await (await fetchAsOurs(base, signal)).json() };
  }
  // A content security policy may forbid fetching a data: address.
  const data = link.slice(link.indexOf(",") + 1);
  const json = link.includes(";base64,") ? fromBase64(data) : decodeURIComponent(data);
  return { base: url, map: JSON.parse(json) };
}

/**
 * A source's path from the project's folder, or its whole path where that folder is not known.
 * @param {URL} source
 */
function pathInProject({ protocol, pathname }) {
  /** The Vite plugin takes its tag out of the document. @type {HTMLScriptElement | null} */
  const tag = Reflect.get(globalThis, Symbol.for("tabmux.tag")) ?? document.querySelector("script[data-project]");
  const path = decodeURIComponent(pathname);
  const onDisk = protocol === "file:" ? path : /\/@fs(\/.*)/.exec(path)?.[1];
  const root = `${tag?.dataset.project?.replace(/^\/?/, "/")}/`;
  if (onDisk) return onDisk.startsWith(root) ? onDisk.slice(root.length) : onDisk;
  // The Vite plugin serves the script from under the app's base.
  const base = /^(\/.*)node_modules\//.exec(tag?.getAttribute("src") ?? "")?.[1] ?? "/";
  return (path.startsWith(base) ? path.slice(base.length) : path).replace(/^\[project\]\//, "");
}

/**
 * @param {Served} served
 * @param {number} line
 * @param {number} column
 * @returns {string | null | undefined} It is null in a library, and undefined where the map does not say.
 */
function placeInProject({ map, base }, line, column) {
  try {
    const found = map && originalPosition(map, line - 1, column - 1);
    if (!found) return undefined;
    if (found.isIgnored || LIBRARY_PATH.test(found.source)) return null;
    return `${pathInProject(new URL(found.source, base))}:${found.line + 1}:${found.column + 1}`;
  } catch {
    // The map is malformed.
    return undefined;
  }
}

/** A place in code that ran on the server, whose maps Next.js serves. @param {string} file @param {number} line @param {number} column */
export async function placeOnServer(file, line, column) {
  const base = `${location.origin}/__nextjs_source-map?filename=${encodeURIComponent(file)}`;
  const response = await fetchAsOurs(base, AbortSignal.timeout(MAP_TIMEOUT_MS));
  return placeInProject({ base, map: await response.json() }, line, column);
}

/** Gives a function that rewrites messages, and that fetches each script once. */
export function stackMapper() {
  /** @type {Map<string, Promise<Served>>} */
  const loading = new Map();
  /** @param {string} text @returns {Promise<string[]>} */
  const mapLine = async (text) => {
    const frame = STACK_FRAME.exec(text);
    if (!frame) return BUILT_IN_FRAME.test(text) ? [] : [text];
    const [, , , url, line, column, rest] = frame;
    const withoutFrame = rest ? [rest.trim()] : [];
    if (LIBRARY_PATH.test(url)) return withoutFrame;
    const pending = loading.get(url) ?? loadServed(url).catch(() => /** @type {Served} */ ({ base: url }));
    loading.set(url, pending);
    const served = await pending;
    const mapped = placeInProject(served, Number(line), Number(column));
    if (mapped === null) return withoutFrame;
    const place = mapped ?? `${url.replace(/[?#].*/, "")}:${line}:${column}`;
    const name = frame[1] ?? frame[2];
    return [`at ${name ? `${name} (${place})` : place}${served.hasChanged ? ", as served before an edit" : ""}${rest}`];
  };
  return async (/** @type {string} */ message) =>
    (await Promise.all(message.split("\n").map(mapLine))).flat().join("\n");
}
