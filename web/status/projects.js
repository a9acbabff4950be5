// Who works where: a card for each project, with its sessions, tabs and open comments.

/** @import { Filter } from "./filter.js" */
/** @import { Call, Comment, Project, Session, Snapshot } from "./types.js" */
import { element, projectOf } from "../dom.js";
import { badge, button, code, count, having, heading, line } from "../parts.js";
import { branchOf, linkToSession } from "./anchors.js";
import { sessionRow } from "./sessions.js";
import { isOwnTab, ownTab, tabRow, worksIn } from "./tabs.js";

/**
 * @typedef {Project & {machine?: string}} Place
 * @typedef {{head: HTMLElement, hasTab: boolean, rows: HTMLElement[]}} Card
 */

const SHARED = "Tabs of no project";

/** @param {Session} session @returns {Place} */
const placeOf = ({ project, cwd, machine }) => ({ ...(project ?? { path: cwd, branch: null }), machine });

/** @param {string} path @param {string | null} home */
const shortened = (path, home) =>
  home && path.startsWith(home) && /^[\\/]/.test(path.slice(home.length)) ? `~${path.slice(home.length)}` : path;

/** @param {Comment} comment */
function commentRow({ id, session, progress, text }) {
  const state = progress === "seen" ? "seen by " : "not yet seen by ";
  const row = element(
    "li",
    "comment",
    element("p", "", element("q", "", text)),
    line("Your comment", session ? element("span", "", state, linkToSession(session)) : "given to no session yet"),
    button("Dismiss", `Dismiss comment ${id}`, { dismiss: id }),
  );
  return having(row, { "data-key": `comment ${id}` });
}

/** By machine and path. @param {Snapshot} snapshot @param {Session[]} sessions @param {Call[]} ended */
function cardsOf(snapshot, sessions, ended) {
  const { status, overview } = snapshot;
  /** @type {Map<string, Card>} */
  const cards = new Map();
  /** @param {Place | null} place @param {HTMLElement} row @param {boolean} hasTab */
  const add = (place, row, hasTab) => {
    const { path = "", machine } = place ?? {};
    const branch = place && branchOf(place);
    const key = machine ? `${machine}:${path}` : path;
    const title = element("h3", "", path ? projectOf(path) : SHARED, " ", branch && badge(branch, "accent"));
    const card = cards.get(key) ?? {
      head: element("div", "", title, line(shortened(key, snapshot.home))),
      hasTab,
      rows: [],
    };
    cards.set(key, card);
    card.hasTab ||= hasTab;
    card.rows.push(row);
  };
  for (const session of sessions) {
    const row = sessionRow(session, projectOf(placeOf(session).path), snapshot, ended);
    add(placeOf(session), row, session.worksIn.length > 0);
  }
  for (const tab of status.providers) {
    const [users, tools] = [sessions.filter((session) => worksIn(session, tab)), overview.tools[tab.id] ?? []];
    // Only its sessions show which machine a tab's folder is on.
    const remote = users.find((session) => session.machine && tab.project?.path.startsWith(placeOf(session).path));
    const claimed = users.find(({ id }) => id === tab.claims);
    const place = remote ? placeOf(remote) : (tab.project ?? (claimed ? placeOf(claimed) : null));
    if (!isOwnTab(tab)) add(place, tabRow(tab, sessions, tools), true);
    else if (users.length === 0) {
      const row = element(
        "li",
        "session",
        element("p", "", code("tabmux call")),
        ownTab(tab, `tabmux call in ${projectOf(place?.path ?? "")}`, tools),
      );
      add(place, having(row, { "data-key": tab.id }), true);
    }
  }
  for (const comment of overview.comments) {
    const session = sessions.find(({ id }) => id === comment.session);
    add(session ? placeOf(session) : { path: comment.project, branch: null }, commentRow(comment), true);
  }
  return cards;
}

/** @param {Snapshot} snapshot @param {Call[]} ended The latest first. @param {Filter} filter */
export function projectsSection(snapshot, ended, filter) {
  const { providers, restingSessions = [] } = snapshot.status;
  const sessions = [...snapshot.status.sessions, ...restingSessions];
  // The order changes only when a project gains its first tab or loses its last.
  const cards = [...cardsOf(snapshot, sessions, ended)].sort(
    ([a, one], [b, other]) => Number(other.hasTab) - Number(one.hasTab) || a.localeCompare(b, "en", { numeric: true }),
  );
  const shown = cards.flatMap(([key, card]) => {
    const rows = card.rows.filter((row) => filter.matches(row, card.head));
    if (rows.length === 0) return [];
    return having(element("div", "project", card.head, element("ul", "", ...rows)), { "data-key": key });
  });
  if (filter.isOn && shown.length === 0) return [];
  const background = sessions.filter(({ host }) => host.kind === "background").length;
  const counts = [
    count(sessions.length, "session") + (background > 0 ? ` (${background} in the background)` : ""),
    count(providers.length, "tab"),
  ];
  const advice =
    sessions.length === 0
      ? ["No session yet. Start an agent that has tabmux; ", code("tabmux setup"), " registers it."]
      : ["No tab yet. Ask an agent to check its work in the browser, and its tab appears here."];
  return [
    heading("Projects", counts.join(" · ")),
    (sessions.length === 0 || providers.length === 0) && !filter.isOn && element("p", "empty", ...advice),
    element("div", "cards", ...shown),
  ];
}
