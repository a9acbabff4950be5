// The popup: how this tab stands, and what the person chooses for it and its site.

/** @import { Obstacle, Session, Site, TabView, View, Wish } from "./types.js" */
import { byId, element, projectOf } from "../dom.js";
import { ago, badge, button, choice, code, count, dim, having } from "../parts.js";
import { patch, steadily } from "../patch.js";
import { devServersSection, requestLoopback } from "./dev-servers-button.js";
import { patternOf } from "./sites.js";

/** @typedef {[word: string, tone: string, ...remedy: (string | Node)[]]} Standing */

/** @type {Record<Obstacle, (origin: string) => Standing>} */
const OBSTACLES = {
  "no-broker": () => ["not running", "warn", "tabmux is not running. It starts with your next agent session."],
  stranger: () => [
    "not paired",
    "bad",
    "What holds tabmux's port is not your broker, or is an old one. Run ",
    code("tabmux extension"),
    ", then ",
    code("tabmux restart"),
    ".",
  ],
  denied: (origin) => [
    "denied",
    "bad",
    "Your config denies this site. Undo that on the page that ",
    code("tabmux open"),
    " shows, by Default under ",
    origin,
    ".",
  ],
  "no-project": () => ["not connected", "dim", "No project of yours serves this page."],
  "dev-servers-off": () => [
    "denied",
    "bad",
    "Your config keeps dev servers out. Run ",
    code("tabmux allow --dev-servers"),
    ".",
  ],
  full: () => ["refused", "bad", "tabmux is at its limit of tabs. Close some."],
};
/** @type {[Site["changes"], string][]} */
const CHANGES = [
  ["ask", "Ask"],
  ["allow", "Allow"],
  ["deny", "Read only"],
];
const TONES = { running: "accent", ok: "good", error: "warn", cancelled: "dim" };

/** @param {string} origin @param {TabView | undefined} tab @returns {Standing} */
function standingOf(origin, tab) {
  const reload = button("Reload this tab", "Reload this tab", { reload: true });
  if (tab?.page?.presence === "approved") {
    return [
      "own connection",
      "good",
      "This page connects to tabmux by itself, so the extension stays out of it. The choices here do not apply to it.",
    ];
  }
  if (tab?.obstacle) return OBSTACLES[tab.obstacle](origin);
  if (!tab?.page || (tab.page.needsReload && !tab.state))
    return ["needs a reload", "warn", "This tab was loaded before its site was connected. ", reload];
  if (!tab.state && tab.page.tools.length > 0) return ["connecting", "dim"];
  if (!tab.state)
    return [
      "no tools",
      "dim",
      "This page offers no WebMCP tools now. Agents can still read it, if you turn that on below.",
    ];
  if (tab.state.status === "standby")
    return [
      "serves no session",
      "warn",
      `${tab.choice.claim ? "Its session has ended" : "It has not been given to a session, or another tab has taken that"}. Choose who may use it.`,
    ];
  if (tab.state.status !== "connected") return ["connecting", "dim"];
  return [
    "connected",
    "good",
    "Agents know this tab as ",
    code(tab.state.client ?? ""),
    ".",
    ...(tab.page.needsReload ? [" The site's own tools need a reload. ", reload] : []),
  ];
}

/** @param {string} title @param {HTMLElement[]} rows */
const listSection = (title, rows) =>
  having(element("section", "", element("h2", "", title), element("ul", "list", ...rows)), {
    "data-key": title.replace(/\d/g, ""),
  });

/** @param {TabView} tab */
function whoSection({ choice: { claim, shared }, sessions }) {
  /** @param {string | null} serve @param {string} name @param {string} note @param {boolean} isChosen */
  const row = (serve, name, note, isChosen) => {
    const made = having(button(name, `${name} ${note}`.trim(), { serve }), { "aria-pressed": String(isChosen) });
    made.append(" ", dim(note));
    return having(element("li", "", made), { "data-key": serve ?? "all" });
  };
  /** @param {Session} session */
  const nameOf = ({ project, cwd }) => projectOf(project ?? cwd);
  // The chosen one must be seen, however long the list.
  const inOrder = sessions.toSorted(
    (a, b) =>
      Number(b.id === claim) - Number(a.id === claim) || nameOf(a).localeCompare(nameOf(b), "en", { numeric: true }),
  );
  const rows = inOrder.map((session) => {
    const { id, agent, host, machine, isTaken } = session;
    const note = [
      agent?.name,
      machine && `on ${machine}`,
      host.kind !== "unknown" && host.kind,
      id,
      isTaken && id !== claim && "has another tab",
    ];
    return row(id, nameOf(session), note.filter(Boolean).join(" · "), id === claim);
  });
  return listSection("Who may use this tab", [row(null, "All sessions", "", !claim && shared !== false), ...rows]);
}

/** @param {string} origin @param {Site} site */
function siteSection(origin, { changes, inspects, newTabsWait }) {
  const sharing = choice("New tabs serve", origin, [
    ["Every session", !newTabsWait, { set: { newTabsWait: false } }],
    ["Nobody", newTabsWait, { set: { newTabsWait: true } }],
  ]);
  const changing = choice(
    "Changes",
    origin,
    CHANGES.map(([value, text]) => [text, changes === value, { set: { changes: value } }]),
  );
  const inspecting = choice("Agents may read its text, console and requests", origin, [
    ["Off", !inspects, { set: { inspects: false } }],
    ["On", inspects, { set: { inspects: true } }],
  ]);
  return having(element("section", "choices", sharing, changing, inspecting), { "data-key": "site" });
}

/** @param {TabView} tab */
function activity({ page, calls }) {
  const tools = (page?.tools ?? []).map(({ name, annotations }) =>
    element("li", "", code(name), dim(annotations?.readOnlyHint ? "reads" : "changes")),
  );
  const latest = calls.map(({ tool, caller, at, outcome }) => {
    return element(
      "li",
      "",
      element("span", "", code(tool), " ", dim(`${caller} · ${ago(at)}`)),
      badge(outcome, TONES[outcome]),
    );
  });
  const refusals = element(
    "p",
    "dim",
    "A call that is paused, refused or declined never reaches this tab. ",
    code("tabmux open"),
    " shows those.",
  );
  return [
    listSection(count(tools.length, "tool"), tools),
    latest.length > 0 && listSection("Latest calls", latest),
    refusals,
  ];
}

/** @param {string} origin @param {View} view */
function popupOf(origin, { site, tab, error }) {
  const [word, tone, ...remedy] = site ? standingOf(origin, tab) : ["not connected", "dim"];
  const head = element(
    "header",
    "",
    element("h1", "", origin.replace("https://", "")),
    having(badge(word, tone), { role: "status" }),
  );
  if (!site) {
    const connect = having(button("Connect this site", "Connect this site", { connect: true }), { class: "primary" });
    return [
      head,
      element(
        "p",
        "dim",
        "Your coding agents get this site's tools, in every tab of it, and ask you before each change. Its text reaches their model, so connect only a site that you trust.",
      ),
      connect,
    ];
  }
  return [
    head,
    element("p", "", ...remedy),
    error && element("p", "bad", error),
    tab?.state && !tab.obstacle && whoSection(tab),
    siteSection(origin, site),
    !site.needsProject && button("Disconnect this site", "Disconnect this site", { disconnect: true }),
    ...(tab?.state ? activity(tab) : []),
  ];
}

async function startPopup() {
  // Opened as a page, it is told which tab it is for.
  const named = Number(new URLSearchParams(location.search).get("tab"));
  const [{ id: tabId = 0, url = "" }] = named
    ? [await chrome.tabs.get(named)]
    : await chrome.tabs.query({ active: true, currentWindow: true });
  if (!/^https?:/.test(url))
    return patch(byId("view"), [element("p", "", "tabmux connects websites. Open one, and click its icon there.")]);
  const { origin } = new URL(url);
  const port = chrome.runtime.connect({ name: JSON.stringify([tabId, origin]) });
  port.onMessage.addListener((view) => {
    const draw = () => patch(byId("view"), [...popupOf(origin, view), devServersSection(view.devServers)]);
    // At first, no click can be on its way to an earlier button.
    if (byId("view").hasChildNodes()) steadily(draw);
    else draw();
  });
  port.onDisconnect.addListener(() => location.reload());
  addEventListener("click", async ({ target }) => {
    const request = target instanceof Element && target.closest("button")?.dataset.request;
    if (!request) return;
    /** @type {Wish | {reload: true}} */
    const wish = JSON.parse(request);
    if ("reload" in wish) return chrome.tabs.reload(tabId);
    // The wish goes first, as the browser's question may close the popup.
    port.postMessage(wish);
    if ("devServers" in wish && wish.devServers) await requestLoopback(port);
    if ("connect" in wish && !(await chrome.permissions.request({ origins: [patternOf(origin)] })))
      port.postMessage({ disconnect: true });
  });
}

startPopup();
