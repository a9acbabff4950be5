// A tab or a viewer, with its tools.

/** @import { Provider, Session, Tool } from "./types.js" */
import { element } from "../dom.js";
import { badge, code, count, dim, having, line } from "../parts.js";
import { linkToSession } from "./anchors.js";
import { tile } from "./tile.js";

/** A tab with more sessions than this only counts them. */
const NAMED_USERS = 4;

/** Whether it is in the headless browser. @param {Provider} tab */
export const isOwnTab = ({ kind }) => kind === "browser";
/** @param {Session} session @param {Provider} tab */
export const worksIn = (session, tab) => tab.claims === session.id || session.worksIn.includes(tab.id);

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
export function tabRow(tab, sessions, tools) {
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
      title && title !== app && !url?.includes(app) && app,
      url ?? origin,
      users.length > 0 ? element("span", "", claims ? "only for " : "used by ", ...links) : "not in use",
    ),
    toolList(tab, tools),
  );
  return having(row, { id: `tab-${id}`, "data-key": id, tabindex: "-1" });
}

/** @param {Provider} tab @param {string} name Whose it is. @param {Tool[]} tools */
export function ownTab(tab, name, tools) {
  const { id, url } = tab;
  const shown = element("div", "own-tab", tile(id, name), line(code(id), url), toolList(tab, tools));
  return having(shown, { id: `tab-${id}`, "data-key": id, tabindex: "-1" });
}
