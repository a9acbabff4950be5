// tabmux.js offers a page's tools to the coding agents on this computer, through the tabmux broker.
// As a script tag it picks up the page's WebMCP tools by itself. Any other page calls tabmux.connect.

/**
 * @typedef {object} Session An agent session.
 * @property {string} id
 * @property {string} cwd
 * @property {number} pid
 * @property {string} startedAt
 * @property {{name: string, version: string} | null} agent
 * @property {string | null} lastAgentCallAt
 * @property {{kind: "terminal" | "background" | "unknown", app: string | null}} host
 *
 * @typedef {object} CallContext
 * @property {AbortSignal} signal Aborted when the agent cancels.
 * @property {(progress: number, total?: number, message?: string) => void} progress Each report must be higher.
 * @property {Session} session Who is calling.
 *
 * @typedef {object} Tool
 * @property {string} name
 * @property {string} [title]
 * @property {string} [description]
 * @property {object} [inputSchema]
 * @property {object} [outputSchema]
 * @property {{readOnlyHint?: boolean, [hint: string]: unknown}} [annotations]
 * @property {(args: any, context: CallContext) => unknown} execute Gives an MCP result, or any value to show as text.
 *
 * @typedef {object} Options
 * @property {string} [name] Tabs with the same origin and name are one app. By default, the page's host.
 * @property {Tool[]} [tools]
 * @property {boolean} [shared] With false, the tab serves no session until it claims one.
 * @property {number} [port] The hub's port, if the config has moved it.
 *
 * @typedef {"no-broker" | "not-approved" | "permission-denied" | "blocked-by-csp" | "safari-https"} Obstacle
 * @typedef {object} State
 * @property {"connecting" | "connected" | "standby" | "closed" | Obstacle} status
 * @property {string} message A sentence for the person.
 * @property {string | null} client The id that agents know this tab by, while it serves any.
 * @property {string | null} claim The id of the session that it holds.
 *
 * @typedef {{path: string | null, candidates: string[]}} Located
 * @typedef {{ok: true, path: string, mime: string, size: number, data?: string} | {ok: false, reason: string}} Image
 *
 * @typedef {object} Tab Fires "state" and "sessions" events.
 * @property {State} state
 * @property {(Session & {isTaken: boolean})[]} sessions Those that it may reach, once it watches them.
 * @property {(tools: Tool[]) => void} setTools
 * @property {(listener: (sessions: Tab["sessions"]) => void) => () => void} watchSessions Returns what stops it.
 * @property {(sessionId: string) => Promise<void>} claim Serves only that session, taking it from any other tab.
 * @property {() => void} share Gives up any claim, and serves every session.
 * @property {() => void} release Gives up any claim, and serves no session.
 * @property {(file: {name: string, firstLine: string, hint?: string}) => Promise<Located>} locate
 * @property {(path: string, options?: {includeData?: boolean}) => Promise<Image>} readImage
 * @property {() => void} close
 * @property {(type: "state" | "sessions", listener: () => void) => void} addEventListener
 * @property {(type: "state" | "sessions", listener: () => void) => void} removeEventListener
 *
 * @typedef {object} Tabmux
 * @property {(options?: Options) => Tab} connect
 * @property {(options?: Omit<Options, "tools">) => Promise<Tab>} connectWebMcp Resolves once the page has a tool.
 */

/** @type {Tabmux} */
// eslint-disable-next-line no-var -- It must be a global, and survive the script being loaded twice.
var tabmux = (() => {
  "use strict";

  const HUB_PORT = 47820;
  /** Tells the broker that the page is going, so that its calls fail now and not after the grace. */
  const UNLOADING = 4001;
  const MAX_MESSAGE = 64 * 2 ** 20;
  /** How much is remembered of calls that have ended, in case a broker asks again. */
  const MEMORY = { calls: 4096, characters: 32 * 2 ** 20 };
  const ANSWER_WITHIN = 15_000;
  /** @type {Record<State["status"], string>} */
  const MESSAGES = {
    connecting: "Connecting to tabmux.",
    connected: "Connected to tabmux.",
    standby: "Connected to tabmux, but serving no session.",
    closed: "Disconnected from tabmux.",
    "no-broker": "tabmux is not running. It starts with the next agent session.",
    "not-approved": "This site is not approved yet. To approve it, run: tabmux allow ORIGIN",
    "permission-denied": "The browser keeps this site from reaching apps on this device. Allow that in the site's settings.",
    "blocked-by-csp": "This page's Content-Security-Policy blocks tabmux. Its connect-src needs ws://127.0.0.1:PORT.",
    "safari-https": "Safari does not let https pages reach tabmux. Use another browser.",
  };
  /** @type {Record<string, string>} */
  const REFUSALS = { no_session: "That session is not connected.", taken: "Another tab has claimed that session." };

  const randomId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
  /** @param {number} ms */
  const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

  /** The names whose stored identity a tab in this page has taken. @type {Set<string>} */
  const namesInUse = new Set();

  /**
   * What a tab keeps across a reload. A duplicate gets a copy of sessionStorage while its original
   * is live, and a reloaded page only after its predecessor has said goodbye.
   * @param {string} name
   * @param {boolean} shared
   */
  function identityFor(name, shared) {
    const key = `tabmux:${name}`;
    // Frames share their tab's storage, and could swap identities.
    const persists = window === window.top && !namesInUse.has(name);
    namesInUse.add(name);
    const identity = {
      tab: randomId(),
      /** @type {string | null} */
      claim: null,
      shared,
      /** @param {boolean} live */
      save(live) {
        try {
          if (persists) sessionStorage.setItem(key, JSON.stringify({ tab: this.tab, claim: this.claim, live }));
        } catch {
          // Without storage, each load is a new tab.
        }
      },
      abandon() {
        this.save(false);
        if (persists) namesInUse.delete(name);
      },
    };
    try {
      const stored = persists && JSON.parse(sessionStorage.getItem(key) ?? "null");
      if (stored && (!stored.live || Reflect.get(document, "wasDiscarded"))) {
        Object.assign(identity, { tab: stored.tab, claim: stored.claim, shared: shared && !stored.claim });
      }
    } catch {
      // As above.
    }
    identity.save(true);
    return identity;
  }

  /**
   * Finds out why a socket did not open, which a WebSocket's own error never says.
   * @param {string} host
   * @returns {Promise<Obstacle | null>}
   */
  async function findObstacle(host) {
    /** @param {RequestMode} mode */
    const answers = (mode) =>
      fetch(`http://${host}/hello`, { mode, cache: "no-store", signal: AbortSignal.timeout(5000) }).then(
        () => true,
        () => false,
      );
    if (await answers("no-cors")) return (await answers("cors")) ? null : "not-approved";
    if (location.protocol === "https:" && navigator.vendor.startsWith("Apple")) return "safari-https";
    const name = /** @type {PermissionName} */ ("loopback-network");
    const permission = await navigator.permissions?.query({ name }).catch(() => null);
    // A page on loopback needs no permission, whatever the query says.
    const needsIt = !["localhost", "127.0.0.1", "[::1]"].includes(location.hostname);
    return needsIt && permission?.state === "denied" ? "permission-denied" : "no-broker";
  }

  /**
   * The `result` message for what a tool gave or threw.
   * @param {string} id
   * @param {() => unknown} execute
   */
  async function outcomeOf(id, execute) {
    try {
      const value = /** @type {any} */ (await execute());
      const isMcp = Array.isArray(value?.content) && value.content.every((/** @type {any} */ block) => block?.type);
      const text = JSON.stringify({ type: "result", id, ok: true, [isMcp ? "result" : "value"]: value });
      if (text.length * 3 < MAX_MESSAGE || new Blob([text]).size < MAX_MESSAGE) return text;
      throw new Error("The tool ran, but its result is over the limit of 64 MiB.");
    } catch (error) {
      const message = /** @type {Error | undefined} */ (error)?.message || String(error);
      return JSON.stringify({ type: "result", id, ok: false, error: message });
    }
  }

  /**
   * The calls that a tab has been sent. Each runs once, and only when the broker has heard it
   * acknowledged, so one that was sent to a frozen tab does not start when the tab wakes.
   * @param {(name: string) => Tool | undefined} findTool
   * @param {(text: string) => void} send
   */
  function callsFor(findTool, send) {
    /** @type {Map<string, {call: any, abort?: AbortController}>} */
    const open = new Map();
    /** @type {Map<string, string>} */
    const ended = new Map();
    let remembered = 0;
    /** @param {string} id */
    const cancel = (id) => {
      open.get(id)?.abort?.abort();
      open.delete(id);
    };
    return {
      cancel,
      cancelAll: () => [...open.keys()].forEach(cancel),
      /** Says what has become of a call, or takes it on if it is new. @param {string} id @param {object} [call] */
      report(id, call) {
        if (call && !open.has(id) && !ended.has(id)) open.set(id, { call });
        send(ended.get(id) ?? JSON.stringify({ type: open.has(id) ? "ack" : "lost", id }));
      },
      /** @param {string} id */
      async start(id) {
        const entry = open.get(id);
        if (!entry || entry.abort) return;
        const { signal } = (entry.abort = new AbortController());
        /** @type {CallContext["progress"]} */
        const progress = (progress, total, message) => {
          if (open.get(id) === entry) send(JSON.stringify({ type: "progress", id, progress, total, message }));
        };
        const { tool: name, args, session } = entry.call;
        const outcome = await outcomeOf(id, () => {
          const tool = findTool(name);
          if (!tool) throw new Error("The page has just withdrawn this tool.");
          return tool.execute(args, { signal, progress, session });
        });
        if (signal.aborted) return;
        open.delete(id);
        ended.set(id, outcome);
        remembered += outcome.length;
        send(outcome);
        for (const [oldest, text] of ended) {
          if (oldest === id || (ended.size <= MEMORY.calls && remembered <= MEMORY.characters)) break;
          ended.delete(oldest);
          remembered -= text.length;
        }
      },
    };
  }

  /**
   * A socket to the hub that comes back by itself, and is put away while the page is.
   * @param {string} host
   * @param {{message: (message: any) => void, down: (status: Obstacle | "connecting") => void}} on
   */
  function linkTo(host, on) {
    /** @type {WebSocket | undefined} */
    let socket;
    /** Counts openings and closings, so that a loop that was overtaken ends. */
    let turn = 0;
    /** @type {Set<string>} */
    const blocked = new Set();
    document.addEventListener("securitypolicyviolation", ({ blockedURI, disposition }) => {
      if (disposition === "enforce" && blockedURI.includes(`//${host}`)) blocked.add(blockedURI.split(":")[0]);
    });

    /** Resolves, when the socket has closed, to whether it was ever greeted. @returns {Promise<boolean>} */
    const converse = () =>
      new Promise((resolve) => {
        let greeted = false;
        socket = new WebSocket(`ws://${host}/`);
        socket.onclose = socket.onerror = () => resolve(greeted);
        socket.onmessage = ({ data }) => {
          greeted = true;
          on.message(JSON.parse(data));
        };
      });

    return {
      async open() {
        const mine = ++turn;
        let [since, worthTrying] = [Date.now(), true];
        while (turn === mine) {
          // Browsers slow a page's WebSockets after failures, so while it is down only fetches knock.
          if (worthTrying && (await converse().catch(() => false)) && turn === mine) {
            since = Date.now();
            on.down("connecting");
          }
          await pause(Math.min(50 + (Date.now() - since) / 4, 2000));
          const obstacle = blocked.has("ws") ? "blocked-by-csp" : await findObstacle(host);
          // A broker that is being replaced is back before it is worth a mention.
          const isNews = obstacle !== "no-broker" || Date.now() - since > 1000;
          if (turn === mine && obstacle && isNews) on.down(obstacle);
          if (obstacle === "blocked-by-csp") return;
          worthTrying = !obstacle || blocked.has("http");
        }
      },
      /** @param {number} code */
      close(code) {
        turn++;
        if (socket) socket.onmessage = null;
        socket?.close(code);
      },
      /** @param {string} text */
      send(text) {
        if (socket?.readyState === WebSocket.OPEN) socket.send(text);
      },
    };
  }

  /** @param {Tool[]} tools */
  function checked(tools) {
    return tools.filter((tool) => {
      const runs = typeof tool?.execute === "function";
      if (!runs) console.warn(`tabmux: tool ${JSON.stringify(tool?.name)} is withheld: it has no execute function`);
      return runs;
    });
  }

  /** @type {Tabmux["connect"]} */
  function connect({ name = location.host, tools: given = [], shared = true, port = HUB_PORT } = {}) {
    const [identity, instance, events] = [identityFor(name, shared), randomId(), new EventTarget()];
    let tools = checked(given);
    let [isUp, watches, refusal, described, warned] = [false, false, "", "", ""];
    /** @type {Map<string, Tab["sessions"][number]>} */
    const sessions = new Map();
    /** The requests that await an answer, by id. @type {Map<string, (answer: any) => void>} */
    const asked = new Map();

    /** @param {object} message */
    const send = (message) => isUp && link.send(JSON.stringify(message));
    const calls = callsFor(
      (name) => tools.find((tool) => tool.name === name),
      (text) => link.send(text),
    );
    /** @param {State["status"]} status @param {Partial<State>} [more] */
    const setState = (status, more) => {
      const message = MESSAGES[status].replace("PORT", String(port)).replace("ORIGIN", location.origin);
      const state = { status, message, client: null, claim: null, ...more };
      if (JSON.stringify(state) === JSON.stringify(tab.state)) return;
      tab.state = state;
      if (!["connecting", "connected", "standby", "closed"].includes(status)) console.info(`tabmux: ${message}`);
      events.dispatchEvent(new Event("state"));
    };
    const describe = () => ({ name, title: document.title, url: location.origin + location.pathname });

    /** @param {object} [more] */
    function register(more) {
      identity.save(true);
      refusal = "";
      if (!isUp) return;
      // Its session may connect to a new broker after it does.
      if (identity.claim && !watches) watch();
      if (!identity.claim && !identity.shared) {
        send({ type: "unregister" });
        return setState("standby");
      }
      described = JSON.stringify(describe());
      const definitions = tools.map(({ name, title, description, inputSchema, outputSchema, annotations }) => {
        return { name, title, description, inputSchema, outputSchema, annotations };
      });
      const { tab, claim } = identity;
      send({ type: "register", tab, instance, claim, client: describe(), tools: definitions, ...more });
    }

    function watch() {
      watches = true;
      send({ type: "watch" });
    }

    /** @param {string | null} claim @param {boolean} shared @param {object} [more] */
    function serve(claim, shared, more) {
      Object.assign(identity, { claim, shared });
      register(more);
    }

    /** @param {string} type @param {(id: string) => void} request @returns {Promise<any>} */
    function ask(type, request) {
      return new Promise((resolve, reject) => {
        const id = randomId();
        const timer = setTimeout(() => asked.get(id)?.(null), ANSWER_WITHIN);
        asked.set(id, (answer) => {
          asked.delete(id);
          clearTimeout(timer);
          if (answer) resolve(answer);
          else reject(new Error(`tabmux did not answer ${type}.`));
        });
        request(id);
      });
    }

    /** @param {string} type @param {object} fields */
    async function askForFile(type, fields) {
      if (!tab.state.claim) throw new Error("Only a tab that has claimed a session may read its files.");
      return ask(type, (id) => send({ ...fields, type, id }));
    }

    /** @param {any[]} known */
    function noteSessions(known) {
      for (const { session, isTaken } of known) sessions.set(session.id, { ...session, isTaken });
      if (refusal === "no_session" && sessions.has(identity.claim ?? "")) register();
      tab.sessions = [...sessions.values()];
      events.dispatchEvent(new Event("sessions"));
    }

    /** @type {Record<string, (message: any) => void>} */
    const handlers = {
      hello() {
        isUp = true;
        if (watches) watch();
        register();
      },
      registered({ client, claim, problems }) {
        /** @type {string[]} */
        const lines = problems.map((/** @type {any} */ { tool, withheld, reason }) => {
          return `tabmux: tool ${JSON.stringify(tool)} is ${withheld ? "withheld" : "repaired"}: ${reason}`;
        });
        lines.filter((line) => !warned.includes(line)).forEach((line) => console.warn("%s", line));
        warned = lines.join();
        setState("connected", { client, claim });
      },
      refused({ reason }) {
        if (reason === "twin") {
          identity.tab = randomId();
          return serve(null, shared && !identity.claim);
        }
        refusal = reason;
        if (reason === "taken") serve(null, false);
        setState("standby", { message: REFUSALS[reason] ?? MESSAGES.standby });
      },
      replaced() {
        calls.cancelAll();
        handlers.refused({ reason: "taken" });
      },
      call: (call) => calls.report(call.id, call),
      recall: ({ id }) => calls.report(id),
      start: ({ id }) => calls.start(id),
      cancel: ({ id }) => calls.cancel(id),
      sessions(message) {
        sessions.clear();
        noteSessions(message.sessions);
      },
      session: (message) => noteSessions([message]),
      "session-ended"({ id }) {
        sessions.delete(id);
        noteSessions([]);
      },
    };

    const link = linkTo(`127.0.0.1:${port}`, {
      message(message) {
        if (Object.hasOwn(handlers, message.type)) handlers[message.type](message);
        asked.get(message.id)?.(message);
      },
      down(status) {
        isUp = false;
        setState(status);
      },
    });

    /** @param {number} code @param {State["status"]} status */
    function hangUp(code, status) {
      link.close(code);
      isUp = false;
      calls.cancelAll();
      setState(status);
    }

    const life = new AbortController();
    const hide = () => {
      identity.save(false);
      hangUp(UNLOADING, "connecting");
    };
    /** @param {PageTransitionEvent} event */
    const show = ({ persisted }) => {
      if (!persisted) return;
      identity.save(true);
      link.open();
    };
    addEventListener("pagehide", hide, life);
    addEventListener("pageshow", show, life);
    // Agents tell twin tabs apart by their titles, so those must stay current.
    const titles = new MutationObserver(() => tab.state.client && described !== JSON.stringify(describe()) && register());
    titles.observe(document.head, { subtree: true, childList: true, characterData: true });

    /** @type {Tab} */
    const tab = Object.assign(events, {
      state: /** @type {State} */ ({ status: "connecting", message: MESSAGES.connecting, client: null, claim: null }),
      sessions: [],
      /** @param {Tool[]} given */
      setTools(given) {
        tools = checked(given);
        register();
      },
      /** @param {(sessions: Tab["sessions"]) => void} listener */
      watchSessions(listener) {
        const tell = () => listener(tab.sessions);
        events.addEventListener("sessions", tell);
        watch();
        return () => events.removeEventListener("sessions", tell);
      },
      /** @param {string} sessionId */
      async claim(sessionId) {
        if (!isUp) throw new Error(tab.state.message);
        const answer = await ask("claim", (id) => serve(sessionId, false, { id, takeover: true }));
        if (answer.type === "refused") throw new Error(REFUSALS[answer.reason] ?? MESSAGES.standby);
      },
      share: () => serve(null, true),
      release: () => serve(null, false),
      /** @type {Tab["locate"]} */
      locate: (file) => askForFile("locate", file),
      /** @type {Tab["readImage"]} */
      readImage: (path, { includeData = true } = {}) => askForFile("read-image", { path, includeData }),
      close() {
        serve(null, false);
        identity.abandon();
        life.abort();
        titles.disconnect();
        hangUp(1000, "closed");
      },
    });
    // A page that is only being prerendered may never be looked at.
    if (Reflect.get(document, "prerendering")) document.addEventListener("prerenderingchange", link.open, life);
    else link.open();
    return tab;
  }

  /** @param {unknown} text */
  function parsed(text) {
    try {
      return typeof text === "string" ? JSON.parse(text) : text;
    } catch {
      return text;
    }
  }

  /**
   * Fields are copied by name, as newer browsers' tools can't be spread, and have null for what is absent.
   * @param {any} context
   * @param {any} tool
   * @returns {Tool}
   */
  function fromWebMcp(context, tool) {
    const hints = ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint", "untrustedContentHint"];
    return {
      name: tool.name,
      title: tool.title || undefined,
      description: tool.description ?? undefined,
      inputSchema: parsed(tool.inputSchema) || { type: "object" },
      annotations: Object.fromEntries(hints.map((hint) => [hint, tool.annotations?.[hint] ?? undefined])),
      async execute(args, { signal }) {
        // Browsers take an object and the polyfill a string. Trying one and then the other could run it twice.
        const input = { toJSON: () => args, toString: () => JSON.stringify(args) };
        const text = await context.executeTool(tool, input, { signal });
        const value = parsed(text);
        return Array.isArray(value?.content) ? value : text;
      },
    };
  }

  /** @type {Tabmux["connectWebMcp"]} */
  async function connectWebMcp(options) {
    // A polyfill may be loaded at any time, and there is no event for that.
    for (let wait = 20; !Reflect.get(document, "modelContext")?.getTools; wait = Math.min(wait * 1.5, 1000)) {
      await pause(wait);
    }
    const context = Reflect.get(document, "modelContext");
    /** @type {Tab | undefined} */
    let tab;
    let latest = 0;
    return new Promise((resolve) => {
      const refresh = async () => {
        const mine = ++latest;
        // Each registration fires an event of its own, and this lets a run of them pass.
        await pause(0);
        const found = mine === latest && (await context.getTools());
        if (mine !== latest) return;
        const tools = [...found].map((tool) => fromWebMcp(context, tool));
        if (tab) tab.setTools(tools);
        else if (tools.length > 0) resolve((tab = connect({ ...options, tools })));
      };
      context.addEventListener("toolchange", refresh);
      refresh();
    });
  }

  // A second copy of the script would offer every WebMCP tool a second time.
  const earlier = Reflect.get(globalThis, "tabmux");
  if (earlier?.connect) return earlier;
  // In a bundle nothing happens until the page asks for it.
  if (typeof module !== "object" && document.currentScript) {
    const { name, port } = document.currentScript.dataset;
    connectWebMcp({ name, port: port ? Number(port) : undefined });
  }
  return { connect, connectWebMcp };
})();

if (typeof module === "object") module.exports = tabmux;
