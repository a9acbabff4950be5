// Who works where: the sessions and tabs of each project.

/** @import { Filter, Project, Provider, Session, Snapshot, Tool } from "./types.js" */
import { element, projectOf } from "../dom.js";
import { ago, badge, button, code, count, dim, having, heading, line } from "../parts.js";
import { linkToSession, linkToTab } from "./anchors.js";

/** @typedef {Project & {machine?: string}} Place */

/** A tab with more sessions than this only counts them. */
const NAMED_USERS = 4;
const SHARED = "Tabs and viewers of no project";

/** @param {Session} session @param {Provider} tab */
const worksIn = (session, tab) => tab.claims === session.id || session.worksIn.includes(tab.id);

/** @param {Session} session @param {Provider[]} tabs @param {boolean} isResting */
function sessionRow(session, tabs, isResting) {
  const { id, agent, host, machine, port, readOnly, lastAgentCallAt } = session;
  const used = tabs.filter((tab) => worksIn(session, tab)).map((tab) => element("span", "uses", "→ ", linkToTab(tab)));
  const row = element(
    "li",
    "session",
    element(
      "p",
      "",
      element("strong", "", agent?.name ?? "An agent"),
      " ",
      code(id),
      " ",
      machine && badge(`on ${machine}`),
      readOnly && badge("read-only", "accent"),
      isResting && badge("resting"),
      ...used,
    ),
    line(
      host.app ? `${host.kind} (${host.app})` : host.kind !== "unknown" && host.kind,
      lastAgentCallAt ? `last call ${ago(lastAgentCallAt)}` : "no call yet",
      isResting ? "connects again when its agent next asks for something" : port !== null && `port ${port}`,
    ),
    ...(session.approvals ?? []).map((approval) => {
      const tab = tabs.find(({ id }) => id === approval.tab);
      const withdraw = button("Withdraw", `Withdraw the approval of ${approval.tool}`, { withdraw: [id, approval] });
      return element(
        "p",
        "approval",
        "Runs ",
        code(approval.tool),
        " in ",
        tab ? linkToTab(tab) : code(approval.tab),
        " without asking again ",
        withdraw,
      );
    }),
  );
  return having(row, { id: `session-${id}`, "data-key": id, tabindex: "-1" });
}

/** @param {Tool} tool */
function toolRow({ name, listedAs, isChange, action }) {
  const rule =
    action !== "allow" && badge(action === "ask" ? "asks first" : "denied", action === "ask" ? "warn" : "bad");
  const own = !listedAs.includes(name) && dim(` (${name} to the page and to rules)`);
  return having(
    element("li", "", code(listedAs.join(", ")), own, " ", dim(isChange ? "changes" : "reads"), " ", rule),
    { "data-key": name },
  );
}

/** @param {Provider} tab @param {Tool[]} tools */
function toolList({ problems }, tools) {
  const withheld = problems.filter((problem) => problem.withheld).length;
  const summary = element(
    "summary",
    "",
    count(tools.length, "tool"),
    withheld > 0 && element("span", "bad", `, ${withheld} withheld`),
  );
  const flawed = problems.map(({ tool, withheld, reason }) => {
    return element(
      "li",
      "",
      element("code", withheld ? "bad" : "warn", tool),
      " ",
      dim(`${withheld ? "Withheld" : "Repaired"}: ${reason}`),
    );
  });
  const list = element("ul", "", ...flawed);
  list.append(...tools.map(toolRow));
  return element("details", "", summary, list);
}

/** @param {Provider} tab @param {Session[]} sessions @param {Tool[]} tools */
function tabRow(tab, sessions, tools) {
  const { id, app, origin, title, url, connected, claims } = tab;
  const users = sessions.filter((session) => worksIn(session, tab));
  const links =
    users.length > NAMED_USERS
      ? [count(users.length, "session")]
      : users.flatMap(({ id }, at) => [at > 0 && ", ", linkToSession(id)]);
  const state = connected ? badge("connected", "good") : badge(origin ? "away" : "no page", "warn");
  const row = element(
    "li",
    "tab",
    element("p", "", element("strong", "", title || app), " ", code(id), " ", state),
    line(
      title && title !== app && app,
      url ?? origin,
      users.length > 0 ? element("span", "", claims ? "only for " : "used by ", ...links) : "not in use",
    ),
    toolList(tab, tools),
  );
  return having(row, { id: `tab-${id}`, "data-key": id, tabindex: "-1" });
}

/** @param {Snapshot} snapshot @param {Filter} isWanted */
export function projectsSection({ status, overview }, isWanted) {
  const { providers, restingSessions = [] } = status;
  const sessions = [...status.sessions, ...restingSessions];
  /** @type {Map<string, {head: HTMLElement, hasTab: boolean, rows: HTMLElement[]}>} */
  const groups = new Map();
  /** @param {Place | null} place @param {HTMLElement} row @param {boolean} isTab */
  const add = (place, row, isTab) => {
    const { path = "", branch, machine } = place ?? {};
    const key = machine ? `${machine}:${path}` : path;
    const head = () =>
      element("h3", "", path ? projectOf(path) : SHARED, " ", branch && badge(branch, "accent"), " ", key && dim(key));
    const group = groups.get(key) ?? { head: head(), hasTab: false, rows: [] };
    groups.set(key, group);
    group.hasTab ||= isTab;
    if (isWanted(row) || isWanted(group.head)) group.rows.push(row);
  };
  /** @param {Session} session @returns {Place} */
  const placeOf = ({ project, cwd, machine }) => ({ ...(project ?? { path: cwd, branch: null }), machine });
  for (const session of sessions) {
    add(
      placeOf(session),
      sessionRow(session, providers, restingSessions.includes(session)),
      providers.some((tab) => worksIn(session, tab)),
    );
  }
  for (const tab of providers) {
    const claimed = sessions.find(({ id }) => id === tab.claims);
    // Only its sessions show which machine a tab's folder is on.
    const remote = sessions.find(
      (session) => session.machine && worksIn(session, tab) && tab.project?.path.startsWith(placeOf(session).path),
    );
    const place = remote ? placeOf(remote) : (tab.project ?? (claimed ? placeOf(claimed) : null));
    add(place, tabRow(tab, sessions, overview.tools[tab.id] ?? []), true);
  }

  const shown = [...groups].filter(([, { rows }]) => rows.length > 0);
  // The order changes only when a project gains its first tab or loses its last.
  shown.sort(
    ([a, one], [b, other]) => Number(other.hasTab) - Number(one.hasTab) || a.localeCompare(b, "en", { numeric: true }),
  );
  const background = sessions.filter(({ host }) => host.kind === "background").length;
  const counts = [
    count(sessions.length, "session") + (background > 0 ? ` (${background} in the background)` : ""),
    count(providers.length, "tab"),
  ];
  return [
    heading("Projects", counts.join(" · ")),
    sessions.length === 0 &&
      element("p", "empty", "No session yet. Start an agent that has tabmux; ", code("tabmux setup"), " registers it."),
    providers.length === 0 && element("p", "empty", "No tab yet. Open a page that offers tools, or a Cellucid viewer."),
    groups.size > 0 && shown.length === 0 && element("p", "empty", "Nothing here matches the filter."),
    ...shown.map(([path, { head, rows }]) =>
      having(element("div", "project", head, element("ul", "rows", ...rows)), { "data-key": path }),
    ),
  ];
}
