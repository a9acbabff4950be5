// The popup: this tab's status, and what the person chooses for it and its site.

/** @import { Details, Obstacle, PopupRequest, Project, Session, Site, TabView, View } from "./types.js" */
import { byId, element, projectOf } from "../dom.js";
import { verdictOf } from "../outcomes.js";
import { ago, badge, button, choice, code, count, dim, having } from "../parts.js";
import { patch, steadily } from "../patch.js";
import { devServersSection, requestLoopback } from "./dev-servers-button.js";
import { patternOf } from "./sites.js";

/** @typedef {[word: string, tone: string, ...remedy: (string | Node)[]]} Status */
/** @typedef {"loading" | "failed" | "loaded"} Load How far the browser has got with the tab's page. */

/** @type {Record<Obstacle, (origin: string) => Status>} */
const OBSTACLES = {
  "no-broker": () => ["not running", "warn", "tabmux is not running. It starts with your next agent session."],
  frozen: () => ["not answering", "bad", "tabmux does not answer. If that lasts, run ", code("tabmux restart"), "."],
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
const START_TIME_FORMAT = new Intl.DateTimeFormat(undefined, { weekday: "short", hour: "numeric", minute: "2-digit" });

/** @param {Project} project */
const placeName = ({ path, branch }) => [projectOf(path), branch].filter(Boolean).join(" on ");

/** What keeps calls from running in a tab that is connected. @param {Details} details @returns {Status | undefined} */
function blockedStatusOf({ tab, paused, refusesChanges }) {
  if (tab?.doubt) return ["in doubt", "warn", `No session lists this tab. ${tab.doubt}`];
  if (paused) return ["paused", "warn", "Agents make no change in any tab until you run ", code("tabmux resume"), "."];
  if (refusesChanges)
    return ["config broken", "bad", "Agents make no change until it is mended. Run ", code("tabmux doctor"), "."];
}

/** @param {string} origin @param {TabView | undefined} tab @param {Load} load @returns {Status} */
function statusOf(origin, tab, load) {
  const reload = button("Reload this tab", "Reload this tab", { reload: true });
  if (tab?.page?.presence === "approved") {
    return [
      "own connection",
      "good",
      "This page connects to tabmux by itself, so the extension stays out of it. The choices here do not apply to it.",
    ];
  }
  if (tab?.obstacle) return OBSTACLES[tab.obstacle](origin);
  if (!tab?.page && load === "loading") return ["loading", "dim"];
  if (!tab?.page && load === "failed")
    return ["did not load", "bad", "The browser could not load this page. Start its server if that is down. ", reload];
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
  if (tab.state.status !== "connected" || !tab.details?.tab) return ["connecting", "dim"];
  return (
    blockedStatusOf(tab.details) ?? [
      "connected",
      "good",
      "Agents know this tab as ",
      code(tab.details.tab.id),
      ".",
      ...(tab.page.needsReload ? [" The site's own tools need a reload. ", reload] : []),
    ]
  );
}

/** @param {string} title @param {HTMLElement[]} rows */
const listSection = (title, rows) =>
  having(element("section", "", element("h2", "", title), element("ul", "list", ...rows)), {
    "data-key": title.replace(/\d/g, ""),
  });

/** @param {TabView["choice"]} choice @param {Session[]} sessions */
function whoSection({ claim, shared }, sessions) {
  /** @param {string | null} serve @param {boolean} isChosen @param {string} name @param {string[]} notes */
  const row = (serve, isChosen, name, ...notes) => {
    const made = having(button(name, [name, ...notes].join(" "), { serve }), { "aria-pressed": String(isChosen) });
    made.append(" ", ...notes.map(dim));
    return having(element("li", "", made), { "data-key": serve ?? "all" });
  };
  /** @param {unknown[]} parts */
  const dotted = (...parts) => parts.filter(Boolean).join(" · ");
  /** @param {Session} session */
  const nameOf = ({ project, cwd }) => (project ? placeName(project) : projectOf(cwd));
  // No choice and no call changes this order, so a row stays under the pointer.
  const inOrder = sessions.toSorted(
    (a, b) => nameOf(a).localeCompare(nameOf(b), "en", { numeric: true }) || a.startedAt.localeCompare(b.startedAt),
  );
  const rows = inOrder.map((session) => {
    const { id, agent, host, machine, startedAt, lastAgentCallAt, isTaken, worksHere } = session;
    const who = dotted(agent?.name, machine && `on ${machine}`, host.app ?? (host.kind !== "unknown" && host.kind), id);
    const doing = dotted(
      isTaken && id !== claim ? "has another tab" : worksHere && "works here",
      lastAgentCallAt ? `called ${ago(lastAgentCallAt)}` : "no call yet",
      `since ${START_TIME_FORMAT.format(new Date(startedAt))}`,
    );
    return row(id, id === claim, nameOf(session), who, doing);
  });
  return listSection("Who may use this tab", [row(null, !claim && shared !== false, "All sessions"), ...rows]);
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

/** @param {Details} details */
function activitySections({ tab, tools, calls, paused, refusesChanges }) {
  /** @param {Details["tools"][number]} tool */
  const ruleOf = ({ isChange, action }) => {
    if (action === "deny" || (isChange && refusesChanges)) return badge("denied", "bad");
    if (isChange && paused) return badge("paused", "warn");
    return dim(`${isChange ? "changes" : "reads"}${action === "ask" ? ", asks you" : ""}`);
  };
  /** @param {(Node | string)[]} parts @param {string} why @param {Node} verdict */
  const row = (parts, why, verdict) =>
    element("li", "", element("span", "", ...parts, why && element("small", "dim", why)), verdict);
  const withheld = (tab?.problems ?? [])
    .filter(({ withheld }) => withheld)
    .map(({ tool, reason }) => row([code(tool)], reason, badge("withheld", "bad")));
  const latest = calls.map((call) => {
    const { words, tone, why } = verdictOf(call);
    return row([code(call.tool), " ", dim(`${projectOf(call.cwd)} · ${ago(call.at)}`)], why, badge(words, tone));
  });
  return [
    latest.length > 0 && listSection("Latest calls", latest),
    listSection(count(tools.length, "tool"), [...withheld, ...tools.map((it) => row([code(it.name)], "", ruleOf(it)))]),
  ];
}

/** @param {string} origin @param {View} view @param {Load} load */
function popupOf(origin, { site, tab, error }, load) {
  const [word, tone, ...remedy] = site ? statusOf(origin, tab, load) : ["not connected", "dim"];
  const details = tab?.state && !tab.obstacle ? tab.details : undefined;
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
    !!details?.tab?.project && having(element("p", "", placeName(details.tab.project)), { "data-key": "project" }),
    element("p", "", ...remedy),
    error && element("p", "bad", error),
    tab && details && whoSection(tab.choice, details.sessions),
    siteSection(origin, site),
    !site.needsProject && button("Disconnect this site", "Disconnect this site", { disconnect: true }),
    ...(details?.tab ? activitySections(details) : []),
  ];
}

/** @param {number} tabId @returns {Promise<Load>} */
function loadOf(tabId) {
  // The browser's own error page keeps the site's address, and only its refusal of a script gives it away.
  return chrome.scripting.executeScript({ target: { tabId }, func: () => {}, injectImmediately: true }).then(
    () => "loaded",
    ({ message }) => (/error page/i.test(message) ? "failed" : "loaded"),
  );
}

async function startPopup() {
  // Opened as a page, it is told which tab it is for.
  const named = Number(new URLSearchParams(location.search).get("tab"));
  const [tab] = named ? [await chrome.tabs.get(named)] : await chrome.tabs.query({ active: true, currentWindow: true });
  const [tabId, root] = [tab.id ?? 0, byId("view")];
  /** @type {chrome.runtime.Port | undefined} */
  let port;
  /** Unknown until it is needed. @type {Load | undefined} */
  let load;
  let origin = "";

  /** @param {View} view */
  function show(view) {
    if (!load && view.site && !view.tab) {
      load = "loading";
      loadOf(tabId).then((found) => (load &&= found));
    }
    const hadSessions = root.querySelector(".list button");
    const draw = () => patch(root, [...popupOf(origin, view, load ?? "loaded"), devServersSection(view.devServers)]);
    // At first, no click can be on its way to an earlier button.
    if (root.hasChildNodes()) steadily(draw);
    else draw();
    if (!hadSessions) root.querySelector(".list [aria-pressed=true]")?.scrollIntoView({ block: "nearest" });
  }

  /** @param {chrome.tabs.Tab} tab Its address is hidden once it has gone to a site that is not connected. */
  function follow(tab) {
    load = tab.status === "loading" ? "loading" : undefined;
    const now = /^https?:/.test(tab.url ?? "") ? new URL(tab.url ?? "").origin : "";
    if (now && now === origin) return;
    port?.disconnect();
    origin = now;
    if (!origin) {
      const advice = port
        ? "This tab has gone to another site. Click the tabmux icon again to connect that."
        : "tabmux connects websites. Open one, and click its icon there.";
      return patch(root, [element("p", "", advice)]);
    }
    port = chrome.runtime.connect({ name: JSON.stringify([tabId, origin]) });
    port.onMessage.addListener(show);
    port.onDisconnect.addListener(() => location.reload());
  }

  follow(tab);
  chrome.tabs.onUpdated.addListener((id, { status }, tab) => id === tabId && status && follow(tab));
  addEventListener("click", async ({ target }) => {
    const json = target instanceof Element && target.closest("button")?.dataset.request;
    if (!json) return;
    /** @type {PopupRequest | {reload: true}} */
    const request = JSON.parse(json);
    if ("reload" in request) return chrome.tabs.reload(tabId);
    // The request goes first, as the browser's question may close the popup.
    if (!port) return;
    port.postMessage(request);
    if ("devServers" in request && request.devServers) await requestLoopback(port);
    if ("connect" in request && !(await chrome.permissions.request({ origins: [patternOf(origin)] })))
      port.postMessage({ disconnect: true });
  });
}

startPopup();
