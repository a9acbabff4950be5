// The one tab that a page has under a name. It offers the tools of the latest connect(), and those of a script tag.

/** @import { State, Tab, Tool } from "../api.js" */
/** @import { LinkTo, Mark } from "../wire.js" */
import { startInspecting } from "../inspect/inspect.js";
import { logOwnLine } from "../own.js";
import { callsFor } from "./calls.js";
import { Connection } from "./connection.js";
import { Handle } from "./handle.js";
import { Identity } from "./identity.js";
import { showMark } from "./mark.js";
import { replacedMessage } from "./messages.js";
import { followUse, isPersonsTab } from "./person.js";
import { followPlace } from "./place.js";
import { notePresence } from "./presence.js";

/**
 * @typedef {object} Settings A connection's options, with their defaults filled in.
 * @property {string} name
 * @property {boolean} shared
 * @property {number} port
 * @property {string | undefined} project
 * @property {boolean | undefined} inspect
 */

/** How long after close() the tab carries on with a tag's tools alone. The broker waits longer. */
const REOPEN_AFTER = 500;

export class NamedTab {
  tagInspects = false;
  showView = isPersonsTab() ? (/** @type {{mark: Mark | null}} */ { mark }) => showMark(this, mark) : undefined;
  /** Null while a tag offers nothing here. @type {Tool[] | null} */
  #tagTools = null;
  /** They outlast their handle, so that a tag's tools serve no more sessions than the page chose. */
  #settings;
  #page;
  /** @type {Handle | undefined} */
  #handle;
  /** Made when it first opens, so that a page with no tools passes the tab's record on unchanged. @type {Connection | undefined} */
  #connection;
  #isOpen = false;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #reopening;
  /** @type {State["status"] | undefined} */
  #status;
  #hasWarned = false;

  /**
   * @param {Settings} settings
   * @param {{linkTo: LinkTo, isShown: boolean}} page
   */
  constructor(settings, page) {
    this.#settings = settings;
    this.#page = page;
  }

  get shared() {
    return this.#settings.shared;
  }

  get project() {
    return this.#settings.project;
  }

  get hasPageTools() {
    return !!(this.#handle?.tools.length || this.#tagTools?.length);
  }

  /** Of two tools with one name, the handle's is offered. */
  get offeredTools() {
    const inspects = (this.#handle ? this.#settings.inspect : undefined) ?? this.tagInspects;
    const tools = [...(this.#handle?.tools ?? [])];
    for (const added of [...(this.#tagTools ?? []), ...(inspects ? startInspecting() : [])]) {
      if (!tools.some(({ name }) => name === added.name)) tools.push(added);
    }
    return tools;
  }

  describe() {
    return { name: this.#settings.name, title: document.title, url: location.origin + location.pathname };
  }

  /** @param {State} state */
  showState(state) {
    const { status, message } = state;
    if (this.#isOpen && status !== this.#status) {
      this.#status = status;
      notePresence(this, status);
      // The line on approval must stand out among the browser's own about the refusal.
      const level = status === "not-approved" ? "warn" : "info";
      if (!["connecting", "connected", "standby"].includes(status)) logOwnLine(level, message);
    }
    this.#handle?.showState(state);
  }

  /** @param {Tab["sessions"]} sessions */
  showSessions(sessions) {
    this.#handle?.showSessions(sessions);
  }

  /**
   * Gives the tab to a new handle, and closes the one that held it.
   * @param {Settings} settings
   * @param {Tool[]} tools
   */
  connect(settings, tools) {
    const [earlier, { port, project }] = [this.#handle, this.#settings];
    this.#handle = undefined;
    if (earlier) {
      earlier.markClosed();
      // Its listeners may connect again, so they run once this call is complete.
      queueMicrotask(() => earlier.announceState());
      if (!this.#hasWarned) logOwnLine("warn", replacedMessage(settings.name));
      this.#hasWarned = true;
    }
    // Both are part of the socket's address.
    if (settings.port !== port || settings.project !== project) this.#hangUp();
    if (settings.port !== port) {
      this.unload();
      this.#connection = undefined;
    }
    this.#settings = settings;
    const connection = this.#open();
    this.#handle = new Handle(tools, connection, () => this.#closeHandle());
    // The page adds its listeners once connect() has returned.
    queueMicrotask(() => connection.refresh());
    return this.#handle.tab;
  }

  /** @param {Tool[] | null} tools A tag's WebMCP tools, or null if another window offers them. */
  setTagTools(tools) {
    this.#tagTools = tools;
    if (!this.#handle && !tools) this.#hangUp();
    else if (this.#isOpen) this.#connection?.defineAgain();
    else if (!this.#reopening) this.#openForTag();
  }

  /** The page is shown, for the first time or again. */
  resume() {
    this.#connection?.identity.restore();
    if (this.#isOpen) this.#connection?.open();
  }

  /** @param {boolean} [isClosing] The browser's tab is being closed. */
  unload(isClosing) {
    this.#connection?.unload(isClosing);
  }

  #open() {
    clearTimeout(this.#reopening);
    this.#reopening = undefined;
    if (!this.#connection) {
      const { name, port } = this.#settings;
      const connection = new Connection(new Identity(name), port, this, { linkTo: this.#page.linkTo, callsFor });
      followPlace(() => connection.describeAgain());
      followUse((at) => connection.noteUse(at));
      this.#connection = connection;
    }
    if (!this.#isOpen) {
      this.#isOpen = true;
      notePresence(this, "new");
      if (this.#page.isShown) this.#connection.open();
    }
    return this.#connection;
  }

  #openForTag() {
    if (!this.#tagTools || (this.#tagTools.length === 0 && !this.tagInspects)) return;
    this.#connection?.abortCalls();
    this.#open();
  }

  #hangUp() {
    if (!this.#isOpen) return;
    [this.#isOpen, this.#status] = [false, undefined];
    notePresence(this, "closed");
    this.showView?.({ mark: null });
    this.#connection?.park();
  }

  #closeHandle() {
    this.#handle = undefined;
    this.#hangUp();
    // The inspect tools matter most when an app has crashed, and its clean-up has closed its handle.
    this.#reopening = setTimeout(() => {
      this.#reopening = undefined;
      this.#openForTag();
    }, REOPEN_AFTER);
  }
}
