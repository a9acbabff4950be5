// The object that connect() gives the page.

/** @import { Image, Located, State, Tab, Tool } from "../api.js" */
/** @import { Connection } from "./connection.js" */
/** @import { Locate, ReadImage } from "../wire.js" */
import { logOwnLine } from "../own.js";
import { SERVE_ALL, SERVE_NONE } from "./connection.js";
import { MESSAGES } from "./messages.js";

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
  #isClosed = false;
  #connection;
  #events = new EventTarget();

  /**
   * @param {Tool[]} tools
   * @param {Connection} connection
   * @param {() => void} onClose
   */
  constructor(tools, connection, onClose) {
    this.tools = runnable(tools);
    this.#connection = connection;
    /** @type {Tab} */
    this.tab = this.#makeTab(onClose);
  }

  /** @param {State} state */
  showState(state) {
    if (JSON.stringify(state) === JSON.stringify(this.tab.state)) return;
    this.tab.state = state;
    this.announceState();
  }

  /** @param {Tab["sessions"]} sessions */
  showSessions(sessions) {
    this.tab.sessions = sessions;
    this.#events.dispatchEvent(new Event("sessions"));
  }

  markClosed() {
    this.#isClosed = true;
    this.tab.state = { status: "closed", message: MESSAGES.closed, client: null, claim: null };
  }

  /** It is apart from `markClosed`, so that a listener that connects again finds everything in order. */
  announceState() {
    this.#events.dispatchEvent(new Event("state"));
  }

  /** @param {Locate | ReadImage} request */
  async #askForFile(request) {
    if (!this.tab.state.claim) throw new Error("Only a tab that has claimed a session may read its files.");
    return this.#connection.ask(request);
  }

  /**
   * @param {() => void} onClose
   * @returns {Tab}
   */
  #makeTab(onClose) {
    /** @type {Omit<Tab, "addEventListener" | "removeEventListener">} */
    const members = {
      state: { status: "connecting", message: MESSAGES.connecting, client: null, claim: null },
      sessions: [],
      setTools: (tools) => {
        if (this.#isClosed) return;
        this.tools = runnable(tools);
        this.#connection.defineAgain();
      },
      watchSessions: (listener) => {
        const tell = () => listener(this.tab.sessions);
        this.#events.addEventListener("sessions", tell);
        if (!this.#isClosed) this.#connection.watch();
        return () => this.#events.removeEventListener("sessions", tell);
      },
      claim: async (sessionId) => {
        if (this.#isClosed) throw new Error(MESSAGES.closed);
        if (typeof sessionId !== "string" || sessionId === "") {
          throw new TypeError("claim() needs a session's id, which is a string such as tab.sessions[0].id.");
        }
        await this.#connection.claim(sessionId);
      },
      share: () => {
        if (!this.#isClosed) this.#connection.choose(SERVE_ALL);
      },
      release: () => {
        if (!this.#isClosed) this.#connection.choose(SERVE_NONE);
      },
      locate: (file) => /** @type {Promise<Located>} */ (this.#askForFile({ ...file, type: "locate" })),
      readImage: (path, { includeData = true } = {}) =>
        /** @type {Promise<Image>} */ (this.#askForFile({ type: "read-image", path, includeData })),
      close: () => {
        if (this.#isClosed) return;
        this.markClosed();
        onClose();
        this.announceState();
      },
    };
    return Object.assign(this.#events, members);
  }
}
