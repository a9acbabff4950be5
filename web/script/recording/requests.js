// Records a page's requests that fail, or are answered with a status of 400 or more.

/** @import { Note } from "./journal.js" */
import { probedUrls } from "../own.js";
import { bareUrl, clip } from "../inspect/text.js";

/** @typedef {(kind: string, url: string, outcome: string, at?: number) => void} NoteFailure */

const FIRST_BAD_STATUS = 400;
const NO_RESPONSE = "no response (network error, or blocked)";
const REMEMBERED_RESOURCES = 200;

/** @param {NoteFailure} fail */
function recordFetch(fail) {
  window.fetch = new Proxy(window.fetch, {
    apply(original, receiver, args) {
      const [input, init] = args;
      /** @param {string} outcome */
      const report = (outcome) => {
        fail(String(init?.method ?? input?.method ?? "GET").toUpperCase(), String(input?.url ?? input), outcome);
      };
      // The page gets the derived promise, so a rejection that it ignores is still an unhandled one.
      return Promise.resolve(Reflect.apply(original, receiver, args)).then(
        (response) => {
          if (response?.status >= FIRST_BAD_STATUS) report(`status ${response.status}`);
          return response;
        },
        (error) => {
          // Any other reason is the page's own, for giving the request up.
          if (error?.name === "TypeError") report(NO_RESPONSE);
          if (error?.name === "TimeoutError") report("timed out");
          throw error;
        },
      );
    },
  });
}

/** @param {NoteFailure} fail */
function recordXhr(fail) {
  /** What each object was last opened for. @type {WeakMap<XMLHttpRequest, {method: string, url: string}>} */
  const opened = new WeakMap();
  /** @this {XMLHttpRequest} @param {Event} event */
  function onEnd({ type }) {
    const { method = "", url = "" } = opened.get(this) ?? {};
    if (type !== "load") fail(method, url, type === "timeout" ? "timed out" : NO_RESPONSE);
    else if (this.status >= FIRST_BAD_STATUS) fail(method, url, `status ${this.status}`);
  }
  XMLHttpRequest.prototype.open = new Proxy(XMLHttpRequest.prototype.open, {
    apply(original, request, args) {
      const result = Reflect.apply(original, request, args);
      opened.set(request, { method: String(args[0]).toUpperCase(), url: String(args[1]) });
      for (const type of ["load", "error", "timeout"]) request.addEventListener(type, onEnd, true);
      return result;
    },
  });
}

/**
 * Resource timing knows statuses, also from before the script loaded. An element's error event
 * knows none, but comes also where there was no response, or the browser hides it.
 * @param {NoteFailure} fail
 */
function recordResources(fail) {
  const began = performance.now();
  /** The addresses that were reported with a status. @type {string[]} */
  const reported = [];
  /** @param {PerformanceEntryList} entries */
  const take = (entries) => {
    for (const entry of /** @type {PerformanceResourceTiming[]} */ (entries)) {
      const { name, initiatorType, responseStatus, startTime, responseEnd } = entry;
      const isWrapped = ["fetch", "xmlhttprequest"].includes(initiatorType) && startTime >= began;
      if (isWrapped || !(responseStatus >= FIRST_BAD_STATUS)) continue;
      if (reported.push(name) > REMEMBERED_RESOURCES) reported.shift();
      fail(initiatorType === "other" ? "resource" : initiatorType, name, `status ${responseStatus}`, responseEnd);
    }
  };
  take(performance.getEntriesByType("navigation"));
  const observer = new PerformanceObserver((list) => take(list.getEntries()));
  observer.observe({ type: "resource", buffered: true });
  take(observer.takeRecords());
  /** @param {Event} event */
  const onError = ({ target }) => {
    if (!(target instanceof Element)) return;
    const url = ["currentSrc", "src", "href", "data"].map((key) => Reflect.get(target, key)).find(Boolean);
    take(observer.takeRecords());
    if (typeof url === "string" && !reported.includes(url)) fail(target.localName, url, "did not load");
  };
  addEventListener("error", onError, true);
}

/** @param {Note} note */
export function recordRequests(note) {
  /** @type {NoteFailure} */
  const fail = (kind, url, outcome, at) => {
    if (!probedUrls.has(url)) note("error", `Request failed: ${clip(kind, 40)} ${bareUrl(url)}: ${outcome}`, at);
  };
  recordResources(fail);
  recordFetch(fail);
  recordXhr(fail);
}
