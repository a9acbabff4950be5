// The status page: what the broker last said, drawn anew whenever that or the filter changes.

/** @import { LinkState } from "./link.js" */
/** @import { Call, Snapshot, Update } from "./types.js" */
import { byId, element } from "../dom.js";
import { appsSection, waitingSection } from "./apps.js";
import { KEPT, callsSection } from "./calls.js";
import { connect } from "./link.js";
import { button, code, having, heading } from "../parts.js";
import { patch, steadily } from "../patch.js";
import { projectsSection } from "./projects.js";

/** Why nothing is live, and the command that mends it. @type {Record<Exclude<LinkState, "live">, [string, string]>} */
const OUTAGES = {
  silent: ["The broker does not answer.", "tabmux restart"],
  down: ["The broker is not running, or is being replaced.", "tabmux restart"],
  stranger: ["What answers on this port does not have this page's key.", "tabmux open"],
  expired: ["This page's key has expired.", "tabmux open"],
  keyless: ["This page needs a key.", "tabmux open"],
};
const PAUSE = JSON.stringify({ pause: true });
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const filter = /** @type {HTMLInputElement} */ (byId("filter"));

/** @type {Snapshot | undefined} */
let snapshot;
/** @type {LinkState} */
let link = "live";
/** The latest first. @type {Call[]} */
let ended = [];
let heardAt = new Date();
let [showsAllCalls, isDue, error] = [false, false, ""];
/** The person has pressed Pause, and no broker has yet shown it. */
let owesPause = false;

/** @param {string} tone @param {...(Node | string | false)} parts */
const notice = (tone, ...parts) => having(element("p", `notice ${tone}`, ...parts), { "data-key": tone });

function notices() {
  if (link !== "live") {
    const [why, command] = OUTAGES[link];
    const age =
      !!snapshot && element("strong", "", `Not live: this is how things stood at ${heardAt.toLocaleTimeString()}. `);
    return [notice("stale", age, `${why} Run `, code(command), ".", owesPause && " Changes are not paused yet.")];
  }
  return [
    !!snapshot?.status.paused &&
      notice("paused", element("strong", "", "Paused. "), "No session starts a change. Reads go on."),
    error && notice("failure", `That did not work: ${error}`),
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
  const { broker, paused } = snapshot.status;
  const wanted = filter.value.toLowerCase().split(" ");
  /** @param {Element} row */
  const isWanted = (row) => wanted.every((word) => !word || row.textContent?.toLowerCase().includes(word));
  const busy = broker.busyPorts.length > 0 ? ` · another program holds port ${broker.busyPorts.join(", ")}` : "";
  const words = paused ? "Resume changes" : "Pause changes";
  main.hidden = byId("controls").hidden = false;
  patch(byId("summary"), [new Text(`${broker.version} · pid ${broker.pid}${busy}`)]);
  patch(byId("pause"), [button(words, words, { pause: !paused })]);
  patch(byId("alerts"), alerts(snapshot));
  patch(byId("projects"), projectsSection(snapshot, isWanted));
  patch(byId("calls"), callsSection(snapshot, ended, isWanted, showsAllCalls));
  patch(byId("apps"), appsSection(snapshot, isWanted));
}

function render() {
  isDue = false;
  steadily(() => {
    document.body.classList.toggle("stale", link !== "live");
    document.title = link !== "live" ? "tabmux (not live)" : snapshot?.status.paused ? "tabmux (paused)" : "tabmux";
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
  const wasBroken = snapshot?.status.configError;
  snapshot = message.snapshot ?? snapshot;
  error = wasBroken && !snapshot?.status.configError ? "" : (message.error ?? error);
  owesPause &&= !snapshot?.status.paused && !message.error;
  // A new broker starts over with all that it has.
  const isNew = (/** @type {Call} */ { number }) => number > (ended[0]?.number ?? 0);
  if (message.ended) ended = [...message.ended.filter(isNew).reverse(), ...ended].slice(0, KEPT);
  if (message.snapshot || message.ended || message.error) renderSoon();
}

const send = connect(receive, (state) => {
  if (state === link) return;
  // The broker that it was sent to may have been frozen, and replaced since.
  if (state === "live" && owesPause) send(PAUSE);
  renderSoon();
  link = state;
});

addEventListener("click", ({ target, detail }) => {
  const pressed = /** @type {HTMLElement | null} */ (target instanceof Element ? target.closest("button, a") : null);
  if (!pressed) return;
  // The second half of a double click would undo a pause.
  if (pressed.dataset.request && detail < 2) {
    send(pressed.dataset.request);
    owesPause ||= pressed.dataset.request === PAUSE;
  }
  showsAllCalls ||= pressed.id === "earlier";
  // A link must not lead to a row that the filter hides.
  if (pressed instanceof HTMLAnchorElement && !document.getElementById(pressed.hash.slice(1))) filter.value = "";
  error = "";
  render();
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === filter) return;
  event.preventDefault();
  filter.focus();
});
filter.addEventListener("input", render);
// For the times that are given as "ago".
setInterval(render, 15_000);
