// Records a page's requests and connections, and those of its resources that fail.

/** @import { Answered, Sent } from "./traffic.js" */
import { clip } from "../inspect/text.js";
import { probedUrls } from "../own.js";
import { tagOf } from "../values/json.js";
import { startOfAnswer, startOfBody, startOfMessage } from "./bodies.js";
import { noteScript } from "./stacks.js";

/**
 * Each takes a function, which is not called while nothing is being recorded.
 * @typedef {(answered: () => Answered) => void} EndRequest
 * @typedef {(url: unknown, sent: () => Omit<Sent, "url">) => EndRequest} BeginRequest
 * @typedef {(url: string, sent: () => Omit<Sent, "url">) => EndRequest} KeepRequest
 */

const FIRST_BAD_STATUS = 400;
const NO_RESPONSE = { outcome: "no response (network error, or blocked)", hasFailed: true };
const TIMED_OUT = { outcome: "timed out", hasFailed: true };
const CANCELLED = { outcome: "cancelled by the page" };
const REMEMBERED_RESOURCES = 200;

/** @param {number} status */
const withStatus = (status) => ({
  outcome: status ? `status ${status}` : "answered, with a hidden status",
  hasFailed: status >= FIRST_BAD_STATUS,
});
/** @param {unknown} method */
const methodName = (method) => clip(String(method).toUpperCase(), 40);

/**
 * Runs `before` ahead of each call of a method. What that returns is given the call's result.
 * @param {object} owner
 * @param {string} name
 * @param {(receiver: any, args: any[]) => ((result: any) => any) | void} before
 */
function watchCalls(owner, name, before) {
  const watched = new Proxy(Reflect.get(owner, name), {
    apply(original, receiver, args) {
      let after;
      try {
        after = before(receiver, args);
      } catch {
        // The browser has its own answer to arguments that make no sense.
      }
      const result = Reflect.apply(original, receiver, args);
      return after ? after(result) : result;
    },
  });
  Reflect.set(owner, name, watched);
}

/** @param {BeginRequest} begin */
function recordFetch(begin) {
  watchCalls(window, "fetch", (_, [input, init]) => {
    const request = tagOf(input) === "Request" ? input : undefined;
    const end = begin(request?.url ?? input, () => {
      const headers = init?.headers ?? request?.headers;
      return {
        method: methodName(init?.method ?? request?.method ?? "GET"),
        // An iterator can be read only once.
        headers: headers?.next ? [] : [...new Headers(headers)],
        body: request && !init?.body ? startOfMessage(request) : startOfBody(init?.body),
      };
    });
    // The page gets the derived promise, so a rejection that it ignores is still an unhandled one.
    return (result) =>
      Promise.resolve(result).then(
        (response) => {
          end(() => ({
            ...withStatus(response.status),
            headers: [...response.headers],
            body: startOfAnswer(response),
          }));
          return response;
        },
        (error) => {
          end(() =>
            error?.name === "TypeError" ? NO_RESPONSE : error?.name === "TimeoutError" ? TIMED_OUT : CANCELLED,
          );
          throw error;
        },
      );
  });
}

/** @param {XMLHttpRequest} request @returns {Answered} */
function answerOfXhr(request) {
  const { status, response, responseType } = request;
  const lines = request.getAllResponseHeaders().matchAll(/^(.+?): (.*)$/gm);
  const body = startOfBody(responseType === "json" ? JSON.stringify(response) : response);
  return { ...withStatus(status), headers: [...lines].map((line) => line.slice(1)), body };
}

/** @param {BeginRequest} begin */
function recordXhr(begin) {
  /** @type {WeakMap<XMLHttpRequest, {method: string, url: string, headers: string[][], end?: EndRequest}>} */
  const opened = new WeakMap();
  /** @this {XMLHttpRequest} @param {Event} event */
  function onEnd({ type }) {
    const { end } = opened.get(this) ?? {};
    if (!end || (type === "readystatechange" && !(this.readyState === this.DONE && this.status))) return;
    opened.delete(this);
    end(() => ({ error: NO_RESPONSE, timeout: TIMED_OUT, abort: CANCELLED })[type] ?? answerOfXhr(this));
  }
  const { prototype } = XMLHttpRequest;
  watchCalls(prototype, "open", (request, [method, url]) => {
    // The page's own handler may open the object again before ours has run.
    onEnd.call(request, new Event(request.readyState === request.DONE && request.status ? "load" : "abort"));
    opened.set(request, { method: methodName(method), url, headers: [] });
    for (const type of ["readystatechange", "load", "error", "timeout", "abort"])
      request.addEventListener(type, onEnd, true);
  });
  watchCalls(
    prototype,
    "setRequestHeader",
    (request, header) => void opened.get(request)?.headers.push(header.map(String)),
  );
  watchCalls(prototype, "send", (request, [body]) => {
    const state = opened.get(request);
    if (!state || state.end) return;
    state.end = begin(state.url, () => ({ method: state.method, headers: state.headers, body: startOfBody(body) }));
  });
}

/**
 * What passes over a connection is not looked at.
 * @param {"WebSocket" | "EventSource"} kind
 * @param {BeginRequest} begin
 */
function recordConnections(kind, begin) {
  /** @param {WebSocket | EventSource} connection */
  const watch = (connection) => {
    const end = begin(connection.url, () => ({ method: kind }));
    let isOpen = false;
    /** @param {string} outcome */
    const report = (outcome, hasFailed = false) => end(() => ({ outcome, hasFailed }));
    connection.addEventListener("open", () => {
      isOpen = true;
      report("open");
    });
    connection.addEventListener("error", () => {
      // An EventSource has this event too when its server ends the stream in good order.
      if (isOpen && kind === "EventSource") report("ended, and connecting again");
      else if (!isOpen) report("could not connect", true);
      if (kind === "EventSource") isOpen = false;
    });
    connection.addEventListener("close", (event) => {
      const { code, wasClean } = /** @type {CloseEvent} */ (event);
      if (isOpen) report(`${wasClean ? "closed" : "connection lost"} with code ${code}`, !wasClean);
    });
    return connection;
  };
  const watched = new Proxy(window[kind], { construct: (...call) => watch(Reflect.construct(...call)) });
  Reflect.set(window, kind, watched);
  watched.prototype.constructor = watched;
}

/** The browser asks for this by itself, so its absence is no fault of the page. @param {PerformanceEntry} entry */
const isGuessedIcon = (entry) =>
  entry.name === `${location.origin}/favicon.ico` &&
  Reflect.get(entry, "initiatorType") === "other" &&
  !document.querySelector("link[rel~=icon]");

/**
 * Resource timing knows statuses, also from before the script loaded. An element's error event
 * knows none, but comes also where there was no response, or the browser hides it.
 * @param {BeginRequest} begin
 */
function recordResources(begin) {
  const began = performance.now();
  /** The addresses that were reported with a status. @type {string[]} */
  const reported = [];
  /** @param {PerformanceEntryList} entries */
  const take = (entries) => {
    for (const entry of /** @type {PerformanceResourceTiming[]} */ (entries)) {
      const { name, initiatorType, responseStatus, startTime, responseEnd } = entry;
      const isCall = ["fetch", "xmlhttprequest"].includes(initiatorType);
      if (!isCall) noteScript(entry);
      const isListed = isCall ? startTime < began : initiatorType === "beacon" || responseStatus >= FIRST_BAD_STATUS;
      if (!isListed || isGuessedIcon(entry)) continue;
      if (reported.push(name) > REMEMBERED_RESOURCES) reported.shift();
      const end = begin(name, () => ({
        method: initiatorType === "other" ? "resource" : initiatorType,
        at: startTime,
      }));
      end(() => ({ ...withStatus(responseStatus), at: responseEnd }));
    }
  };
  take(performance.getEntriesByType("navigation"));
  const observer = new PerformanceObserver((list) => take(list.getEntries()));
  observer.observe({ type: "resource", buffered: true });
  const catchUp = () => take(observer.takeRecords());
  catchUp();
  /** @param {Event} event */
  const onError = ({ target }) => {
    if (!(target instanceof Element)) return;
    const url = ["currentSrc", "src", "href", "data"].map((key) => Reflect.get(target, key)).find(Boolean);
    catchUp();
    if (typeof url !== "string" || reported.includes(url)) return;
    begin(url, () => ({ method: clip(target.localName, 40) }))(() => ({ outcome: "did not load", hasFailed: true }));
  };
  addEventListener("error", onError, true);
  return catchUp;
}

/**
 * Gives a function that takes in what the browser has not yet told of resources.
 * @param {KeepRequest} keep
 */
export function recordRequests(keep) {
  /** @type {BeginRequest} */
  const begin = (address, sent) => {
    const given = String(address);
    const url = URL.canParse(given, document.baseURI) ? new URL(given, document.baseURI).href : given;
    const end = probedUrls.has(url) ? undefined : keep(url.slice(0, 4000), sent);
    return (answered) => {
      try {
        end?.(answered);
      } catch {
        // A page's replacement for fetch may answer with anything.
      }
    };
  };
  recordFetch(begin);
  recordXhr(begin);
  recordConnections("WebSocket", begin);
  recordConnections("EventSource", begin);
  return recordResources(begin);
}
