// One load of a connected site in one tab: holds its connection to the broker, and passes calls to its relay.

/** @import { State } from "../script/api.js" */
/** @import { Call as WireCall } from "../script/wire.js" */
/** @import { Call, FromRelay, Obstacle, Page, Session, Site, TabView, ToRelay } from "./types.js" */
import { projectOf } from "../dom.js";
import { Connection, SERVE_ALL } from "../script/connection/connection.js";
import { badgeFor } from "./badge.js";
import { pairedLink } from "./link.js";
import { identityOf } from "./tabs.js";

/** All that a tab may tell the broker itself. The rest, such as a claim, comes only from the worker. */
const REPORT = /^\{"type":"(ack|progress|result|lost)","id":"([^"]*)"(,"ok":true)?/;
const CALLS_KEPT = 8;

export class SiteTab {
  /** Holds only for the records of 0.2.0, which left it open until the person chose. */
  shared = true;
  /** The broker finds a dev server's project by itself. */
  project = undefined;
  #port;
  #identity;
  #site;
  #onChange;
  #updateBadge;
  #isOver = false;
  /** The config keeps it out, so nothing may be recorded. This holds until a broker lets it in. */
  #isKeptOut = false;
  /** @type {Page | undefined} */
  #page;
  /** @type {Connection<ReturnType<typeof identityOf>> | undefined} */
  #connection;
  /** @type {(text: string) => void} */
  #send = () => {};
  /** @type {State | undefined} */
  #state;
  /** @type {Obstacle | undefined} */
  #obstacle;
  /** @type {Session[]} */
  #sessions = [];
  /** The latest first. @type {Call[]} */
  #calls = [];
  /** The calls that are under way. @type {Map<string, Call | undefined>} */
  #open = new Map();

  /**
   * @param {chrome.runtime.Port} port To its relay.
   * @param {{tabId: number, origin: string}} place As the browser gives it.
   * @param {Site} site
   * @param {() => void} onChange
   */
  constructor(port, { tabId, origin }, site, onChange) {
    this.origin = origin;
    this.#port = port;
    this.#site = site;
    this.#identity = identityOf(tabId, origin, port.name, !site.newTabsWait);
    this.#onChange = onChange;
    this.#updateBadge = badgeFor(tabId, () => {
      if (this.#isOver) return "none";
      return this.isBusy ? "running" : this.#state?.status === "connected" ? "connected" : "waiting";
    });
    port.onMessage.addListener((message) => this.#receive(message));
    this.setSite(site);
  }

  get offeredTools() {
    return this.#page?.tools ?? [];
  }

  get changes() {
    return this.#site.changes;
  }

  get needsProject() {
    return this.#site.needsProject;
  }

  get isOver() {
    return this.#isOver;
  }

  get isBusy() {
    return this.#open.size > 0;
  }

  describe() {
    return { name: this.#page?.name, title: this.#page?.title, url: this.origin + this.#page?.path };
  }

  /** @param {State} state */
  showState(state) {
    this.#state = state;
    this.#changed();
  }

  /** @param {Session[]} sessions */
  showSessions(sessions) {
    this.#sessions = sessions;
    this.#changed();
  }

  /** For the popup. @returns {TabView} */
  view() {
    if (this.#connection?.watches === false) this.#connection.watch();
    return {
      page: this.#page,
      state: this.#state,
      obstacle: this.#obstacle,
      choice: this.#identity.choice,
      sessions: this.#sessions,
      calls: this.#calls,
    };
  }

  /** @param {Site} site */
  setSite(site) {
    this.#site = site;
    this.#post({ inspects: site.inspects && !this.#isKeptOut });
    this.#connection?.register();
  }

  /** @param {string | null} session Null is all of them. */
  async serve(session) {
    if (session) await this.#connection?.claim(session);
    else this.#connection?.choose(SERVE_ALL);
  }

  /** @param {boolean} isForGood Its site is disconnected. Otherwise its page has gone, and may load again. */
  end(isForGood) {
    if (this.#isOver) return;
    if (isForGood) this.#post({ isOver: true });
    this.#isOver = true;
    if (isForGood) this.#connection?.leave();
    else this.#connection?.unload();
    if (isForGood) this.#identity.forget();
    this.#updateBadge(true);
  }

  #changed() {
    if (this.#isOver) return;
    this.#updateBadge();
    this.#onChange();
  }

  /** @param {ToRelay} message */
  #post(message) {
    try {
      if (!this.#isOver) this.#port.postMessage(message);
    } catch {
      // The page has just gone, which the worker is about to hear.
    }
  }

  /** @param {FromRelay} message */
  #receive(message) {
    if (this.#isOver) return;
    if (typeof message !== "string") return this.#takePage(message);
    const [, type, id, isOk] = REPORT.exec(message) ?? [];
    if (type) this.#send(message);
    if (type === "result" || type === "lost") this.#noteEnd(id, isOk ? "ok" : "error");
  }

  /** @param {Page} page */
  #takePage(page) {
    this.#page = page;
    if (page.presence === "approved") {
      // Calls move on from the page's own tab only to one that is new, such as its server's next error page.
      if (!this.#identity.choice.claim) this.#identity.renew();
      this.#connection?.leave();
      this.#connection = this.#state = this.#obstacle = undefined;
    } else if (this.#connection) {
      this.#connection.register();
    } else if (page.tools.length > 0 && page.presence !== "pending") {
      this.#connect();
    }
    // The browser clears the mark whenever the address changes.
    this.#updateBadge(true);
    this.#changed();
  }

  #connect() {
    /** @param {Obstacle | undefined} obstacle */
    const onObstacle = (obstacle) => {
      if (obstacle === "no-project") {
        this.end(true);
        return this.#onChange();
      }
      const isKeptOut = obstacle === "denied" || obstacle === "dev-servers-off" || (!!obstacle && this.#isKeptOut);
      if (this.#isKeptOut !== (this.#isKeptOut = isKeptOut)) this.setSite(this.#site);
      this.#obstacle = obstacle;
      this.#changed();
    };
    const page = { site: this.origin, needsProject: this.needsProject, loaded: this.#page?.loaded };
    this.#connection = new Connection(this.#identity, 0, this, {
      linkTo: (_port, _project, on) => pairedLink(page, on, onObstacle),
      callsFor: (_findTool, send) => {
        this.#send = send;
        return this.#remoteCalls();
      },
    });
    this.#connection.open();
  }

  /** Stands for the calls that the relay keeps. */
  #remoteCalls() {
    const calls = {
      client: "",
      /** @param {string} id @param {WireCall} [call] */
      report: (id, call) => {
        const { client } = calls;
        if (!call) this.#post({ order: "report", values: [id] });
        else
          this.#post({
            order: "report",
            values: [id, { tool: call.tool, args: call.args, mayStart: call.mayStart }],
            client,
          });
        this.#noteStart(id, call);
      },
      start: async (/** @type {string} */ id) => this.#post({ order: "start", values: [id] }),
      cancel: (/** @type {string} */ id) => {
        this.#post({ order: "cancel", values: [id] });
        this.#noteEnd(id, "cancelled");
      },
      cancelAll: () => {
        this.#post({ order: "cancelAll", values: [] });
        for (const id of [...this.#open.keys()]) this.#noteEnd(id, "cancelled");
      },
    };
    return calls;
  }

  /** @param {string} id @param {WireCall} [call] None if an earlier worker had it. */
  #noteStart(id, call) {
    if (this.#open.has(id)) return;
    /** @type {Call | undefined} */
    const entry = call && {
      id,
      tool: call.tool,
      caller: projectOf(call.session?.cwd ?? ""),
      at: new Date().toISOString(),
      outcome: "running",
    };
    this.#open.set(id, entry);
    if (entry) this.#calls = [entry, ...this.#calls.slice(0, CALLS_KEPT - 1)];
    this.#changed();
  }

  /** @param {string} id @param {Call["outcome"]} outcome */
  #noteEnd(id, outcome) {
    const entry = this.#open.get(id);
    if (entry) entry.outcome = outcome;
    if (this.#open.delete(id)) this.#changed();
  }
}
