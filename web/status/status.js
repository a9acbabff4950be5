// The status page: what the broker last said, drawn anew whenever that or the filter changes.

/** @import { LinkState } from "./link.js" */
/** @import { Call, Snapshot, Update } from "./types.js" */
import { byId, element } from "../dom.js";
import { button, code, count, having, heading } from "../parts.js";
import { patch, steadily } from "../patch.js";
import { appsSection, waitingSection } from "./apps.js";
import { KEPT, callsSection } from "./calls.js";
import { Filter } from "./filter.js";
import { connect } from "./link.js";
import { projectsSection } from "./projects.js";
import { Requests } from "./requests.js";
import { isHolding, openStage } from "./stage.js";

/** Why nothing is live, and the command that mends it. @type {Record<Exclude<LinkState, "live">, [string, string]>} */
const OUTAGES = {
  silent: ["The broker does not answer.", "tabmux restart"],
  down: ["The broker is not running, or is being replaced.", "tabmux restart"],
  stranger: ["What answers on this port does not have this page's key.", "tabmux open"],
  expired: ["This page's key has expired.", "tabmux open"],
  keyless: ["This page needs a key.", "tabmux open"],
};
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const search = /** @type {HTMLInputElement} */ (byId("filter"));

/** @type {Snapshot | undefined} */
let snapshot;
/** @type {LinkState} */
let link = "live";
/** The latest first. @type {Call[]} */
let ended = [];
let heardAt = new Date();
let [showsAllCalls, isDue] = [false, false];

/** @param {string} tone @param {...(Node | string | false)} parts */
const notice = (tone, ...parts) => having(element("p", `notice ${tone}`, ...parts), { "data-key": tone });

function notices() {
  const { failures, unapplied } = requests;
  const failed = failures.length > 0 && notice("failure", failures.join(" "));
  if (link !== "live") {
    const [why, command] = OUTAGES[link];
    const age =
      !!snapshot && element("strong", "", `Not live: this is how things stood at ${heardAt.toLocaleTimeString()}. `);
    const owed = unapplied.length > 0 && element("strong", "", ` Not applied yet: ${unapplied.join("; ")}.`);
    return [notice("stale", age, `${why} Run `, code(command), ".", owed), failed];
  }
  return [
    !!snapshot?.status.paused &&
      notice("paused", element("strong", "", "Paused. "), "No session starts a change. Reads go on."),
    failed,
  ];
}

/** @param {Snapshot} snapshot */
function alerts({ status, overview }) {
  const { configError, broker } = status;
  /** @param {string} key @param {string} title @param {string} cause @param {string} [upshot] */
  const alert = (key, title, cause, upshot) => {
    const section = element(
      "section",
      "fault",
      heading(title),
      element("p", "bad", cause),
      element("p", "dim", upshot),
    );
    return having(section, { id: key, "data-key": key });
  };
  const meanwhile = `The last good one holds until it is mended${overview.refusesChanges ? ". As it may have rules, no change is made meanwhile" : ""}.`;
  return [
    configError && alert("config", "The config is broken", configError, meanwhile),
    broker.outOfFiles && alert("files", "New sessions and pages are refused", broker.outOfFiles),
    waitingSection(status, overview.apps),
  ];
}

/** @param {Snapshot} snapshot */
function draw(snapshot) {
  const { broker, paused, providers, waitingOrigins } = snapshot.status;
  const filter = new Filter(search.value);
  const isPortMissed = broker.busyPorts.length > 0 && providers.some(({ kind }) => kind === "rawgrid");
  const busy = isPortMissed ? ` · another program holds port ${broker.busyPorts.join(", ")}` : "";
  const words = paused ? "Resume changes" : "Pause changes";
  const sections = {
    projects: projectsSection(snapshot, ended, filter),
    apps: appsSection(snapshot, filter),
    calls: callsSection(snapshot, ended, filter, showsAllCalls),
  };
  main.hidden = byId("controls").hidden = false;
  patch(byId("summary"), [new Text(`${broker.version} · pid ${broker.pid}${busy}`)]);
  patch(byId("to-waiting"), [waitingOrigins.length > 0 && new Text(`${count(waitingOrigins.length, "site")} waiting`)]);
  patch(byId("pause"), [button(words, words, { pause: !paused })]);
  patch(byId("alerts"), alerts(snapshot));
  for (const [id, parts] of Object.entries(sections)) {
    patch(byId(id), parts);
    byId(`to-${id}`).hidden = parts.length === 0;
  }
  byId("no-match").hidden = Object.values(sections).some(({ length }) => length > 0);
}

function title() {
  const waiting = snapshot?.status.waitingOrigins.length;
  const states = [
    link === "live" && waiting && `${count(waiting, "site")} waiting`,
    link !== "live" ? "not live" : snapshot?.status.paused && "paused",
    isHolding() && "you have a tab",
  ];
  return [...states.filter(Boolean), "tabmux"].join(" · ");
}

function render() {
  isDue = false;
  steadily(() => {
    document.body.classList.toggle("stale", link !== "live");
    document.title = title();
    patch(byId("notices"), notices());
    if (snapshot) draw(snapshot);
  });
}

/** Messages that come together are drawn once. */
function renderSoon() {
  if (!isDue) setTimeout(render);
  isDue = true;
}

/** @param {Update} message */
function receive(message) {
  heardAt = new Date();
  if (snapshot?.status.configError && message.snapshot && !message.snapshot.status.configError) requests.failures = [];
  snapshot = message.snapshot ?? snapshot;
  if (message.done !== undefined) requests.answered(message.done);
  // A new broker starts over with all that it has.
  const isNew = (/** @type {Call} */ { number }) => number > (ended[0]?.number ?? 0);
  if (message.ended) ended = [...message.ended.filter(isNew).reverse(), ...ended].slice(0, KEPT);
  if (message.snapshot || message.ended || message.done) renderSoon();
}

/** @param {LinkState} state */
function follow(state) {
  if (state === "live") requests.sendKept();
  if (state !== link) renderSoon();
  link = state;
}

/** @type {Requests} */
const requests = new Requests(
  connect({
    message: receive,
    state: follow,
    end() {
      requests.socketEnded();
      renderSoon();
    },
  }),
);

addEventListener("click", ({ target, detail }) => {
  const pressed = /** @type {HTMLElement | null} */ (target instanceof Element ? target.closest("button, a") : null);
  if (!pressed) return;
  const { request, tab, name } = pressed.dataset;
  // The second half of a double click would undo a pause.
  if (request && detail < 2) {
    requests.failures = [];
    requests.make({ label: pressed.ariaLabel ?? "", json: request });
  }
  if (tab) openStage(tab, name ?? "");
  showsAllCalls ||= pressed.id === "earlier";
  // A link must not lead to a row that the filter hides.
  if (pressed instanceof HTMLAnchorElement && !document.getElementById(pressed.hash.slice(1))) search.value = "";
  render();
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === search || document.querySelector(":modal")) return;
  event.preventDefault();
  search.focus();
});
search.addEventListener("input", () => {
  render();
  new Filter(search.value).unfold();
  scrollTo(0, 0);
});
byId("stage").addEventListener("change", render);
// The header grows with its notices and in a narrow window, and a link must lead below it.
new ResizeObserver(([{ target }]) => {
  document.documentElement.style.scrollPaddingTop = `${target.clientHeight + 8}px`;
}).observe(byId("top"));
// For the times that are given as "ago".
setInterval(render, 15_000);
