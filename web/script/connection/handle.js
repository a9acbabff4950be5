// The object that connect() gives the page.

/** @import { State, Tab, Tool } from "../api.js" */
/** @import { Connection } from "./connection.js" */
import { SERVE_ALL, SERVE_NONE } from "./connection.js";
import { startInspecting } from "../inspect/inspect.js";
import { MESSAGES } from "./messages.js";
import { logOwnLine } from "../own.js";
import { notePresence } from "./presence.js";

/**
 * @typedef {object} Settings A connection's options, with their defaults filled in.
 * @property {string} name
 * @property {Tool[]} tools
 * @property {boolean} shared
 * @property {number} port
 * @property {string | undefined} project
 * @property {boolean | undefined} inspect
 *
 * @typedef {object} TagOffer What a script tag adds to the main tab, whichever handle holds that.
 * @property {Tool[]} tools
 * @property {boolean | undefined} inspect
 */

/** @param {Tool[]} tools */
function runnable(tools) {
  return tools.filter((tool) => {
    const runs = typeof tool?.execute === "function";
    if (!runs) logOwnLine("warn", `tool ${JSON.stringify(tool?.name)} is withheld: it has no execute function`);
    return runs;
  });
}

/** The page sees only its `tab`. Once it is closed, nothing there reaches the connection, which may be another's. */
export class Handle {
  isClosed = false;
  /** A later connect() has taken its place, and left it a connection of its own in case it claims a session. */
  hasYielded = false;
  /** Set while it holds the main tab. @type {TagOffer | undefined} */
  tagOffer;
  #events = new EventTarget();

  /**
   * @param {Settings} settings
   * @param {string} stack Where the page made it.
   * @param {(handle: Handle) => Connection} findConnection
   * @param {(handle: Handle) => void} onClose
   */
  constructor({ name, tools, shared, port, project, inspect }, stack, findConnection, onClose) {
    this.name = name;
    this.tools = runnable(tools);
    this.shared = shared;
    this.port = port;
    this.project = project;
    this.inspect = inspect;
    this.stack = stack;
    /** @type {Tab} */
    this.tab = this.#makeTab(onClose);
    notePresence(this, "new");
    /** @type {Connection} */
    this.connection = findConnection(this);
  }

  /** Whether it has yielded, and has not been put to any use since. */
  get isSpare() {
    return this.hasYielded && !this.connection.identity.choice.claim && !this.connection.servesAll;
  }

  /** Its own tools, and then those that are added to it. Of two with one name, the page's own is offered. */
  get offeredTools() {
    const inspects = this.inspect ?? this.tagOffer?.inspect;
    const tools = [...this.tools];
    for (const added of [...(this.tagOffer?.tools ?? []), ...(inspects ? startInspecting() : [])]) {
      if (!tools.some(({ name }) => name === added.name)) tools.push(added);
    }
    return tools;
  }

  describe() {
    return { name: this.name, title: document.title, url: location.origin + location.pathname };
  }

  /** @param {State} state */
  showState(state) {
    if (this.isClosed || JSON.stringify(state) === JSON.stringify(this.tab.state)) return;
    this.tab.state = state;
    notePresence(this, state.status);
    // The line on approval must stand out among the browser's own about the refusal.
    const level = state.status === "not-approved" ? "warn" : "info";
    if (!["connecting", "connected", "standby"].includes(state.status)) logOwnLine(level, state.message);
    this.announceState();
  }

  /** @param {Tab["sessions"]} sessions */
  showSessions(sessions) {
    if (this.isClosed) return;
    this.tab.sessions = sessions;
    this.#events.dispatchEvent(new Event("sessions"));
  }

  markClosed() {
    this.isClosed = true;
    notePresence(this, "closed");
    this.tab.state = { status: "closed", message: MESSAGES.closed, client: null, claim: null };
  }

  /** It is apart from `markClosed`, so that a listener that connects again finds everything in order. */
  announceState() {
    this.#events.dispatchEvent(new Event("state"));
  }

  /**
   * @param {string} type
   * @param {object} fields
   */
  async #askForFile(type, fields) {
    if (!this.tab.state.claim) throw new Error("Only a tab that has claimed a session may read its files.");
    return this.connection.ask(type, fields);
  }

  /**
   * @param {(handle: Handle) => void} onClose
   * @returns {Tab}
   */
  #makeTab(onClose) {
    /** @type {Omit<Tab, "addEventListener" | "removeEventListener">} */
    const members = {
      state: { status: "connecting", message: MESSAGES.connecting, client: null, claim: null },
      sessions: [],
      setTools: (tools) => {
        if (this.isClosed) return;
        this.tools = runnable(tools);
        this.connection.defineAgain();
      },
      watchSessions: (listener) => {
        const tell = () => listener(this.tab.sessions);
        this.#events.addEventListener("sessions", tell);
        if (!this.isClosed) this.connection.watch();
        return () => this.#events.removeEventListener("sessions", tell);
      },
      claim: async (sessionId) => {
        if (this.isClosed) throw new Error(MESSAGES.closed);
        if (typeof sessionId !== "string" || sessionId === "") {
          throw new TypeError("claim() needs a session's id, which is a string such as tab.sessions[0].id.");
        }
        await this.connection.claim(sessionId);
      },
      share: () => {
        if (!this.isClosed) this.connection.choose(SERVE_ALL);
      },
      release: () => {
        if (!this.isClosed) this.connection.choose(SERVE_NONE);
      },
      locate: (file) => this.#askForFile("locate", file),
      readImage: (path, { includeData = true } = {}) => this.#askForFile("read-image", { path, includeData }),
      close: () => {
        if (this.isClosed) return;
        onClose(this);
        this.announceState();
      },
    };
    return Object.assign(this.#events, members);
  }
}
