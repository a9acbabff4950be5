// One load of a connected site in one tab: holds its connection to the broker, and passes calls to its relay.

/** @import { State } from "../script/api.js" */
/** @import { Call as WireCall, OwnView } from "../script/wire.js" */
/** @import { Details, FromRelay, Obstacle, Page, Site, TabView, ToRelay } from "./types.js" */
import { Connection, SERVE_ALL } from "../script/connection/connection.js";
import { badgeFor } from "./badge.js";
import { FROZEN_AFTER, pairedLink } from "./link.js";
import { identityOf } from "./tabs.js";

/** All that a tab may tell the broker itself. The rest, such as a claim, comes only from the worker. */
const REPORT = /^\{"type":"(ack|progress|result|lost)","id":"([^"]*)"/;

export class SiteTab {
  /** The default for a tab record that 0.2.0 stored, in which `shared` was null until the person chose. */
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
  /** @type {Details | undefined} */
  #details;
  /** When the broker was asked for the details, until it answers. @type {number | undefined} */
  #askedAt;
  #usedAt = 0;
  /** The ids of the calls that are under way. @type {Set<string>} */
  #open = new Set();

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
    // What was asked on an earlier socket will get no answer.
    this.#askedAt = undefined;
    this.#changed();
  }

  /** @param {Omit<OwnView, "type">} view */
  showView({ mark, details }) {
    this.#post({ mark });
    if (!details) return;
    [this.#details, this.#askedAt] = [/** @type {Details} */ (details), undefined];
    this.#changed();
  }

  /** Asks the broker for what the popup shows, unless it has yet to answer. */
  look() {
    if (this.#askedAt || !["connected", "standby"].includes(this.#state?.status ?? "")) return;
    this.#askedAt = Date.now();
    this.#connection?.look(true);
  }

  /** For the popup. @returns {TabView} */
  view() {
    const isFrozen = this.#askedAt && Date.now() - this.#askedAt > FROZEN_AFTER;
    return {
      page: this.#page,
      state: this.#state,
      obstacle: this.#obstacle ?? (isFrozen ? "frozen" : undefined),
      choice: this.#identity.choice,
      details: this.#details,
    };
  }

  /** The next popup must not begin with what was true for the last. */
  forgetDetails() {
    this.#details = undefined;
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
    if (isForGood) {
      this.#connection?.leave();
      this.#identity.forget();
    } else this.#connection?.unload();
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
    if (typeof message !== "string")
      return "tools" in message ? this.#takePage(message) : this.#connection?.noteUse((this.#usedAt = message.usedAt));
    const [, type, id] = REPORT.exec(message) ?? [];
    if (type) this.#send(message);
    if (type === "result" || type === "lost") this.#noteEnd(id);
  }

  /** @param {Page} page */
  #takePage(page) {
    this.#page = page;
    if (page.presence === "approved") {
      // Calls move on from the page's own tab only to one that is new, such as its server's next error page.
      if (!this.#identity.choice.claim) this.#identity.renew();
      this.#connection?.leave();
      this.#post({ mark: null });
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
      if (this.#isKeptOut !== isKeptOut) {
        this.#isKeptOut = isKeptOut;
        this.setSite(this.#site);
      }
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
    this.#connection.noteUse(this.#usedAt);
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
        this.#open.add(id);
        this.#updateBadge();
      },
      start: async (/** @type {string} */ id) => this.#post({ order: "start", values: [id] }),
      cancel: (/** @type {string} */ id) => {
        this.#post({ order: "cancel", values: [id] });
        this.#noteEnd(id);
      },
      cancelAll: () => {
        this.#post({ order: "cancelAll", values: [] });
        for (const id of this.#open) this.#noteEnd(id);
      },
    };
    return calls;
  }

  /** @param {string} id */
  #noteEnd(id) {
    if (this.#open.delete(id)) this.#updateBadge();
  }
}
