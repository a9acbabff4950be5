// Runs in a connected site's own world, before its scripts: lists its tools, and runs them for relay.js.

/** @import { CallContext, Tool } from "../script/api.js" */
import { prepareComments } from "../script/comments/comments.js";
import { placeQuery } from "../script/connection/link.js";
import { startInspecting } from "../script/inspect/inspect.js";
import { PRESENCE_EVENT, ownPresence } from "../script/connection/presence.js";
import { eraseRecording, openRecording } from "../script/recording/recorder.js";
import { watchPasswords } from "../script/reading/passwords.js";
import { outcomeOf } from "../script/values/results.js";
import { definitionOf, isOnLoopback, withdrawnError } from "../script/util.js";
import { awaitToolsDue, collectWebMcp } from "../script/webmcp/webmcp.js";
import { onEvent, sendEvent } from "./channel.js";
import { controlEmbed } from "./embed.js";
import { providePolyfill } from "./polyfill.js";

const STARTED = Symbol.for("tabmux.extension");

function startPage() {
  // A site that looked for WebMCP before we came has registered nothing.
  const needsReload = document.readyState !== "loading" && !("modelContext" in document);
  /** @type {Tool[]} */
  let own = [];
  let [inspects, isDue, isConnected] = [false, false, false];
  const suspendEmbed = controlEmbed();
  const showComments = isOnLoopback() ? prepareComments(placeQuery(undefined)) : undefined;
  /** @type {string | undefined} */
  let box;
  /** @type {Map<string, AbortController>} */
  const running = new Map();

  function offered() {
    // To come back from a reload with the inspect tools alone would fail the calls that wait for the site's own.
    const added = inspects && (isDue || own.length > 0) ? startInspecting() : [];
    return [...own, ...added.filter(({ name }) => !own.some((tool) => tool.name === name))];
  }

  function announce() {
    const presence = ownPresence();
    suspendEmbed(isConnected && own.length > 0 && presence !== "approved");
    showComments?.(inspects && isDue ? box : undefined);
    sendEvent("tools", { tools: offered().map(definitionOf), presence, needsReload });
  }

  onEvent("record", startInspecting);
  onEvent("hello", (settings) => {
    [inspects, isConnected, box] = [settings.inspects, !settings.isOver, settings.box];
    if (inspects) {
      openRecording(performance.now());
      startInspecting();
    } else eraseRecording();
    announce();
  });
  onEvent("abort", ({ run }) => running.get(run)?.abort());
  onEvent("run", async ({ run, tool: name, args, client }) => {
    const abort = new AbortController();
    running.set(run, abort);
    /** @type {Omit<CallContext, "session">} A site is told of no session. */
    const context = { signal: abort.signal, client, progress: (...values) => sendEvent("progress", { run, values }) };
    const execute = () => {
      const tool = offered().find((tool) => tool.name === name);
      if (!tool) throw withdrawnError();
      return tool.execute(args, /** @type {CallContext} */ (context));
    };
    sendEvent("outcome", { run }, await outcomeOf("", execute));
    running.delete(run);
  });
  addEventListener(PRESENCE_EVENT, () => queueMicrotask(announce));

  watchPasswords();
  providePolyfill();
  collectWebMcp({ name: "extension", port: 0 }, false, (tools) => {
    own = tools ?? [];
    announce();
  });
  awaitToolsDue().then(() => {
    isDue = true;
    announce();
  });
}

// It is injected again when its site is connected anew, or the extension updated.
if (!Reflect.has(window, STARTED) && Reflect.set(window, STARTED, true)) startPage();
