// Runs in each connected tab, out of the site's reach. It keeps the tab's calls, so that they outlast the
// worker, and tells the site only a call's tool and arguments.

/** @import { CallContext, Tool } from "../script/api.js" */
/** @import { FromRelay, Offer, ToRelay } from "./types.js" */
import { callsFor } from "../script/connection/calls.js";
import { showMark } from "../script/connection/mark.js";
import { followUse, isPersonsTab } from "../script/connection/person.js";
import { followPlace } from "../script/connection/place.js";
import { storedNames } from "../script/connection/records.js";
import { outcomeOf } from "../script/values/results.js";
import { randomId } from "../script/util.js";
import { onEvent, sendEvent } from "./channel.js";

/** How page.js begins each outcome, as it is given no id. */
const RESULT_WITHOUT_ID = '{"type":"result","id":""';
/** The browser's limit on a message to the worker, less some room. */
const MAX_POSTED = 63 * 2 ** 20;
const RECONNECT_AFTER = 50;

/** @type {typeof outcomeOf} */
async function outcomeWithId(id, execute) {
  try {
    const text = String(await execute());
    const fits = text.length * 6 < MAX_POSTED || new Blob([JSON.stringify(text)]).size < MAX_POSTED;
    if (fits) return `${RESULT_WITHOUT_ID.slice(0, -2)}${JSON.stringify(id)}${text.slice(RESULT_WITHOUT_ID.length)}`;
    return outcomeOf(id, () => "The tool ran, but its result is too large to send (the limit is 63 MiB).");
  } catch (error) {
    return outcomeOf(id, () => Promise.reject(error));
  }
}

/** Returns what connects it, unless it is connected. */
function startRelay() {
  /** @type {chrome.runtime.Port | undefined} */
  let port;
  let instance = randomId();
  /** @type {Offer} */
  let offer = { tools: [], presence: "none", needsReload: false };
  let described = "";
  let usedAt = 0;
  const [navigation] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  const names = storedNames();
  /** What tabmux.js called the app on this tab's earlier pages, so that its error page is of the same app. */
  const appName = names.length === 1 ? names[0] : undefined;
  /** The page's server had started by then. This script may come much later. */
  const loaded = Math.ceil(performance.timeOrigin + (navigation?.responseStart || performance.now()));
  /** @type {Map<string, {resolve: (text: string) => void, progress: CallContext["progress"]}>} */
  const runs = new Map();

  /** After a reload of the extension, this copy still has a port, which would throw. @param {FromRelay} message */
  const post = (message) => void (chrome.runtime?.id && port?.postMessage(message));
  const calls = callsFor(findTool, post, outcomeWithId);

  /** @param {string} name @returns {Tool | undefined} */
  function findTool(name) {
    const tool = offer.tools.find((tool) => tool.name === name);
    /** @type {Tool["execute"]} */
    const execute = (args, { signal, progress, client }) =>
      new Promise((resolve) => {
        const run = randomId();
        runs.set(run, { resolve, progress });
        signal.addEventListener("abort", () => runs.delete(run) && sendEvent("abort", { run }));
        sendEvent("run", { run, tool: name, args, client });
      });
    return tool && { ...tool, execute };
  }

  function describe() {
    const page = { ...offer, title: document.title, path: location.pathname, loaded, name: appName };
    const text = JSON.stringify(page);
    if (text !== described) post(page);
    described = text;
  }

  /** @param {ToRelay} message */
  function onWorkerMessage(message) {
    if ("client" in message) calls.client = message.client ?? "";
    if ("order" in message) Reflect.apply(calls[message.order], calls, message.values);
    else if ("inspects" in message) passSettingsToPage(message);
    else if ("mark" in message) showMark(calls, isPersonsTab() ? message.mark : null);
    else {
      showMark(calls, null);
      disconnect();
      sendEvent("hello", { inspects: false, isOver: true });
    }
  }

  /** @param {{inspects: boolean}} settings */
  function passSettingsToPage(settings) {
    // A worker that was still starting has missed what was posted before this.
    described = "";
    post({ usedAt });
    sendEvent("hello", { ...settings, box: chrome.runtime.getURL("box.html") });
  }

  function connect() {
    // An update leaves this script without its extension, and another takes its place.
    if (port || !chrome.runtime?.id || Reflect.get(document, "prerendering")) return;
    [port, described] = [chrome.runtime.connect({ name: instance }), ""];
    port.onMessage.addListener(onWorkerMessage);
    // The worker was stopped, and connecting starts another.
    port.onDisconnect.addListener(() => {
      // The browser logs an error that nobody has read.
      void chrome.runtime.lastError;
      port = undefined;
      setTimeout(connect, RECONNECT_AFTER);
    });
  }

  function disconnect() {
    calls.cancelAll();
    port?.disconnect();
    [port, instance] = [undefined, randomId()];
  }

  onEvent("tools", ({ tools, presence, needsReload }) => {
    offer = { tools: tools.filter((tool) => typeof tool?.name === "string"), presence, needsReload: !!needsReload };
    describe();
  });
  onEvent("progress", ({ run, values: [progress, total, message] }) =>
    runs.get(run)?.progress(progress, total, message),
  );
  onEvent("outcome", ({ run }, text) => {
    runs.get(run)?.resolve(text);
    runs.delete(run);
  });
  addEventListener("pagehide", ({ isTrusted }) => isTrusted && disconnect());
  addEventListener("pageshow", ({ isTrusted, persisted }) => isTrusted && persisted && connect());
  document.addEventListener("prerenderingchange", connect);
  const follow = () => {
    if (document.head) followPlace(describe);
    followUse((at) => {
      usedAt = at;
      post({ usedAt });
    });
    describe();
  };
  if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", follow, { once: true });
  else follow();
  return connect;
}

// Each new worker injects it again, from files that may be newer, and the first must keep its calls.
// A reload of the extension gives it a new world.
const RELAY = Symbol.for("relay");
if (!Reflect.has(globalThis, RELAY)) Reflect.set(globalThis, RELAY, startRelay());
Reflect.get(globalThis, RELAY)();
