// A tab's end of the hub's protocol, in a page or in the extension.

/** @import { State, Tab, Tool } from "../api.js" */
/** @import { callsFor } from "./calls.js" */
/** @import { Changes, Definition, Description, FileAnswer, FromBroker, KnownSession } from "../wire.js" */
/** @import { LinkTo, Locate, OwnView, ReadImage, Refused, Registered, ToBroker } from "../wire.js" */
/** @import { Identity } from "./identity.js" */
/** @import { Choice } from "./records.js" */
import { MESSAGES, REFUSALS, messageFor } from "./messages.js";
import { logOwnLine } from "../own.js";
import { definitionOf, randomId } from "../util.js";
import { encodeMessage } from "../wire.js";

/**
 * @typedef {object} Holder What a connection needs of its tab.
 * @property {(Tool | Definition)[]} offeredTools
 * @property {Changes} [changes] In the extension, what the person has chosen for them.
 * @property {string | undefined} project
 * @property {boolean} shared Whether it serves every session until the person chooses.
 * @property {() => Description} describe
 * @property {(state: State) => void} showState
 * @property {(sessions: Tab["sessions"]) => void} [showSessions]
 * @property {(view: Omit<OwnView, "type">) => void} [showView] Without it, the broker is not asked for one.
 *
 * @typedef {Registered | Refused | FileAnswer | {type: "down", message: string}} Answer
 */

/** Tells the broker that the page is going, so that its calls fail now and not after the grace. */
const UNLOADING = 4001;
/** Tells the broker that the handle was closed, and that another may be right behind it. */
const PARKING = 4002;
/** How long the broker then holds the tab's calls and its claim. */
const PARKED_FOR = 2000;
const ANSWER_WITHIN = 15_000;
/** @type {Choice} */
export const SERVE_NONE = { claim: null, shared: false };
/** @type {Choice} */
export const SERVE_ALL = { claim: null, shared: true };

/** @template {Pick<Identity, "tab" | "instance" | "after" | "choice" | "choose" | "renew">} [Named=Identity] */
export class Connection {
  #holder;
  #port;
  #link;
  #calls;
  /** @type {State} */
  #state = { status: "connecting", message: MESSAGES.connecting, client: null, claim: null };
  #isUp = false;
  #watches = false;
  #awaitsSession = false;
  /** The id of the latest `register`. An answer to an earlier one is out of date. */
  #latest = "";
  /** What the broker was last told of the page, while it lists the tab. */
  #described = "";
  /** The tools that it was last told of. */
  #defined = "";
  #warned = "";
  /** When the person last turned to the tab. A new broker is told again. */
  #usedAt = 0;
  /**
   * The unanswered `claim()`, what holds if it fails, and whether the broker may have an earlier claim to keep.
   * @type {{id: string, fallback: Choice, keep: boolean} | null}
   */
  #claiming = null;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #parking;
  /** @type {Map<string, Tab["sessions"][number]>} */
  #sessions = new Map();
  /** The requests that await an answer, by id. @type {Map<string, (answer: Answer | null) => void>} */
  #asked = new Map();

  /**
   * @param {Named} identity
   * @param {number} port
   * @param {Holder} holder
   * @param {{linkTo: LinkTo, callsFor: typeof callsFor}} ends How it reaches the broker, and the tools.
   */
  constructor(identity, port, holder, ends) {
    this.identity = identity;
    this.#port = port;
    this.#holder = holder;
    this.#calls = ends.callsFor(
      // The extension has only definitions here, and finds its tools in the page.
      (name) => /** @type {Tool | undefined} */ (this.#holder.offeredTools.find((tool) => tool.name === name)),
      (text) => this.#link.send(text),
    );
    this.#link = ends.linkTo(port, () => this.#holder.project, {
      message: (message) => this.#receive(message),
      down: (status) => this.#goDown(status),
    });
  }

  get #servesAll() {
    const { claim, shared } = this.identity.choice;
    return !claim && (shared ?? this.#holder.shared);
  }

  open() {
    clearTimeout(this.#parking);
    this.#link.open();
  }

  /** Tells the broker of a new handle's tools, and that handle how things stand. */
  refresh() {
    if (this.#isUp) this.register();
    else this.#holder.showState(this.#state);
  }

  /** Hangs up, but lets running calls carry on for as long as the broker waits for the next handle. */
  park() {
    this.#link.close(PARKING);
    this.#goDown("connecting");
    this.#parking = setTimeout(() => {
      this.#calls.cancelAll();
      if (this.identity.choice.claim) this.choose(SERVE_NONE);
    }, PARKED_FOR);
  }

  abortCalls() {
    this.#calls.cancelAll();
  }

  /** Withdraws the tab for good, whatever the person chose for it. */
  leave() {
    this.#send({ type: "unregister" });
    this.unload();
  }

  /** @param {boolean} [isClosing] The browser's tab is being closed. */
  unload(isClosing) {
    if (isClosing) this.#send({ type: "closing" });
    clearTimeout(this.#parking);
    this.#claiming = null;
    this.#link.close(UNLOADING);
    this.#calls.cancelAll();
    this.#goDown("connecting");
  }

  /** @param {Choice} choice */
  choose(choice) {
    this.#claiming = null;
    this.identity.choose(choice);
    this.register();
  }

  /** @param {string} sessionId */
  async claim(sessionId) {
    if (!this.#isUp && this.#state.status !== "connecting") throw new Error(this.#state.message);
    const held = this.#claiming?.fallback ?? this.identity.choice;
    // A tab that wanted one session must not be left serving them all.
    const fallback = held.claim ? held : SERVE_NONE;
    const claiming = { id: randomId(), fallback, keep: this.identity.choice.claim !== null };
    this.#claiming = claiming;
    // It is stored at once, as the page may be gone before the answer comes.
    this.identity.choose({ claim: sessionId, shared: false });
    this.#sendRegister();
    const answer = await this.#answerTo(claiming.id);
    const isGranted = answer?.type === "registered";
    if (this.#claiming === claiming) this.choose(isGranted ? this.identity.choice : claiming.fallback);
    if (isGranted) return;
    if (answer?.type === "down") throw new Error(answer.message);
    if (answer?.type === "refused") throw new Error(REFUSALS[answer.reason] ?? MESSAGES.standby);
    throw new Error("tabmux did not answer claim.");
  }

  /** Tells the broker how things stand. An unanswered claim does so when it ends: a refusal now would drop the one held. */
  register() {
    if (!this.#claiming) this.#sendRegister();
  }

  /** Agents tell twin tabs apart by their titles and addresses, so those must stay current. */
  describeAgain() {
    if (this.#described && this.#described !== JSON.stringify(this.#holder.describe())) this.register();
  }

  /** A page may set its tools on every render, with nothing new but their functions. */
  defineAgain() {
    if (!this.#described || this.#defined !== JSON.stringify(this.#definitions())) this.register();
  }

  watch() {
    this.#watches = true;
    this.#send({ type: "watch" });
  }

  /** Asks for the tab's view. The broker then tells it of each change of its mark. */
  look(details = false) {
    this.#send({ type: "look", details });
  }

  noteUse(at = this.#usedAt) {
    this.#usedAt = at;
    if (at) this.#send({ type: "used", at });
  }

  /** @param {Locate | ReadImage} request */
  async ask(request) {
    const id = randomId();
    this.#send({ ...request, id });
    const answer = await this.#answerTo(id);
    if (!answer) throw new Error(`tabmux did not answer ${request.type}.`);
    return answer;
  }

  /**
   * @param {string} id
   * @returns {Promise<Answer | null>} Null if none comes in time.
   */
  #answerTo(id) {
    return new Promise((resolve) => {
      const timer = setTimeout(() => this.#asked.get(id)?.(null), ANSWER_WITHIN);
      this.#asked.set(id, (answer) => {
        this.#asked.delete(id);
        clearTimeout(timer);
        resolve(answer);
      });
    });
  }

  /** @param {ToBroker} message */
  #send(message) {
    if (this.#isUp) this.#link.send(encodeMessage(message));
  }

  #definitions() {
    return this.#holder.offeredTools.map(definitionOf);
  }

  #sendRegister() {
    if (!this.#isUp) return;
    const { tab, instance, after, choice } = this.identity;
    const { claim } = choice;
    const id = (this.#latest = this.#claiming?.id ?? randomId());
    this.#awaitsSession = false;
    if (!claim && !this.#servesAll) {
      this.#described = "";
      this.#send({ type: "unregister" });
      this.#setState("standby");
      return;
    }
    // Its session may connect to a new broker after it does.
    if (claim && !this.#watches) this.watch();
    const client = this.#holder.describe();
    this.#described = JSON.stringify(client);
    const tools = this.#definitions();
    this.#defined = JSON.stringify(tools);
    const terms = this.#claiming ? { takeover: true, keep: this.#claiming.keep } : { resume: !!claim };
    this.#send({
      type: "register",
      id,
      tab,
      instance,
      after,
      claim,
      client,
      tools,
      changes: this.#holder.changes,
      ...terms,
    });
  }

  /**
   * @param {State["status"]} status
   * @param {Partial<State>} [more]
   */
  #setState(status, more) {
    const message = messageFor(status, this.#port);
    this.#state = { status, message, client: null, claim: null, ...more };
    this.#holder.showState(this.#state);
    // The mark stays while a broker is being replaced.
    if (status !== "connected" && status !== "connecting") this.#holder.showView?.({ mark: null });
  }

  /** @param {State["status"]} status */
  #goDown(status) {
    this.#isUp = false;
    this.#described = "";
    this.#setState(status);
    if (this.#claiming && status !== "connecting")
      this.#asked.get(this.#claiming.id)?.({ type: "down", message: this.#state.message });
  }

  /** @param {FromBroker} message */
  #receive(message) {
    switch (message.type) {
      case "hello":
        this.#isUp = true;
        if (this.#watches) this.watch();
        this.#sendRegister();
        break;
      case "registered":
        this.#onRegistered(message);
        this.#asked.get(message.id)?.(message);
        break;
      case "refused":
        // Under its new id the tab asks again, so this answers no claim.
        if (message.reason === "twin") return this.#onTwin(message);
        this.#onRefused(message);
        if (message.id) this.#asked.get(message.id)?.(message);
        break;
      case "located":
      case "image":
        this.#asked.get(message.id)?.(message);
        break;
      case "view":
        this.#holder.showView?.(message);
        break;
      case "replaced":
        this.#calls.cancelAll();
        this.#onRefused({ id: null, reason: "taken" });
        break;
      case "call":
        this.#calls.report(message.id, message);
        break;
      case "recall":
        this.#calls.report(message.id);
        break;
      case "start":
        this.#calls.start(message.id);
        break;
      case "cancel":
        this.#calls.cancel(message.id);
        break;
      case "sessions":
        this.#sessions.clear();
        this.#noteSessions(message.sessions);
        break;
      case "session":
        this.#noteSessions([message]);
        break;
      case "session-ended":
        this.#sessions.delete(message.id);
        this.#noteSessions([]);
        break;
    }
  }

  /** @param {Registered} message */
  #onRegistered({ id, client, claim, problems }) {
    if (id !== this.#latest) {
      if (this.#claiming && claim && this.#asked.has(id)) this.#claiming.fallback = { claim, shared: false };
      return;
    }
    const lines = problems.map(({ tool, withheld, reason }) => {
      return `tool ${JSON.stringify(tool)} is ${withheld ? "withheld" : "repaired"}: ${reason}`;
    });
    for (const line of lines) {
      if (!this.#warned.includes(line)) logOwnLine("warn", line);
    }
    this.#warned = lines.join();
    if (this.#state.client !== client) {
      if (this.#holder.showView) this.look();
      this.noteUse();
    }
    this.#calls.client = client;
    this.#setState("connected", { client, claim });
  }

  /** @param {Omit<Refused, "type">} message Without an id, the tab has lost the claim that it held. */
  #onRefused({ id, reason }) {
    if (reason === "no_project") {
      // Nothing more is said on this socket. The broker closes it when its config changes.
      this.#goDown("not-approved");
      return;
    }
    if (this.#claiming) {
      if (!id) this.#claiming.fallback = SERVE_NONE;
      return;
    }
    if ((id && id !== this.#latest) || !this.identity.choice.claim) return;
    this.#described = "";
    this.#awaitsSession = reason === "no_session";
    if (reason === "taken") this.identity.choose(SERVE_NONE);
    this.#setState("standby", { message: REFUSALS[reason] ?? MESSAGES.standby });
  }

  /** @param {Refused} message */
  #onTwin({ id }) {
    if (id && id !== this.#latest) return;
    const { choice } = this.identity;
    this.#calls.cancelAll();
    this.identity.renew();
    if (this.#claiming) {
      this.#claiming.fallback = SERVE_NONE;
      this.identity.choose(choice);
    }
    this.#sendRegister();
  }

  /** @param {KnownSession[]} known */
  #noteSessions(known) {
    for (const { session, isTaken } of known) this.#sessions.set(session.id, { ...session, isTaken });
    if (this.#awaitsSession && this.#sessions.has(this.identity.choice.claim ?? "")) this.register();
    this.#holder.showSessions?.([...this.#sessions.values()]);
  }
}
