// The calls under way, and those that have ended.

/** @import { Filter } from "./filter.js" */
/** @import { Call, Snapshot } from "./types.js" */
import { element, projectOf } from "../dom.js";
import { verdictOf } from "../outcomes.js";
import { badge, button, code, count, having, heading, line } from "../parts.js";
import { branchOf, linkToSession, linkToTab } from "./anchors.js";
import { agentOf } from "./sessions.js";

/** As many as the broker keeps. */
export const KEPT = 1000;
const SHOWN_AT_FIRST = 12;
const WHEN = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
  second: "2-digit",
});

/** @param {number} ms */
function duration(ms) {
  if (ms < 1000) return `${ms.toFixed(ms < 10 ? 1 : 0)} ms`;
  return ms < 120_000 ? `${(ms / 1000).toFixed(ms < 10_000 ? 1 : 0)} s` : `${Math.floor(ms / 60_000)} min`;
}

/** @param {Call} call @param {Snapshot} snapshot @param {string} [id] That of a call under way. */
function callRow(call, { status }, id) {
  const { number, at, session, cwd, project, machine, provider, app, tool, durationMs, beganEarlier } = call;
  const { words, tone, why } = verdictOf(call);
  const [caller, tab] = [
    status.sessions.find(({ id }) => id === session),
    status.providers.find(({ id }) => id === provider),
  ];
  const row = element(
    "li",
    "call",
    element(
      "p",
      "",
      element("strong", "", code(tool)),
      " ",
      badge(words, tone),
      " ",
      id && button("Cancel", `Cancel ${tool}`, { cancel: id }),
    ),
    line(
      `${projectOf(project?.path ?? cwd)}${project && branchOf(project) ? ` (${project.branch})` : ""}${machine ? ` on ${machine}` : ""}`,
      element("span", "", caller && `${agentOf(caller)} `, caller ? linkToSession(session) : code(session)),
      tab ? linkToTab(tab) : provider && element("span", "", app, " ", code(provider)),
    ),
    beganEarlier ? line("began before the broker was replaced") : line(WHEN.format(new Date(at)), duration(durationMs)),
    why && element("p", "why", why),
  );
  return having(row, { "data-key": id ?? String(number) });
}

/**
 * @param {Snapshot} snapshot
 * @param {Call[]} ended The latest first.
 * @param {Filter} filter
 * @param {boolean} showsAll
 */
export function callsSection(snapshot, ended, filter, showsAll) {
  const { running, runningCount } = snapshot.overview;
  // The oldest first, so that a new one moves no button.
  const underWay = running
    .toSorted(([, a], [, b]) => a.at.localeCompare(b.at))
    .map(([id, call]) => callRow(call, snapshot, id));
  const rows = underWay.filter((row) => filter.matches(row));
  const room = showsAll ? Infinity : rows.length + SHOWN_AT_FIRST;
  for (const call of ended) {
    const row = callRow(call, snapshot);
    if (filter.matches(row) && rows.push(row) > room) break;
  }
  if (rows.length === 0) return [];
  const past = ended.length < KEPT ? `${ended.length} ended` : `the last ${count(KEPT, "call")} that ended`;
  const more =
    rows.length > room &&
    having(element("li", "", having(element("button", "", "Show earlier calls"), { id: "earlier" })), {
      "data-key": "earlier",
    });
  return [
    heading("Calls", `${runningCount.toLocaleString("en")} under way · ${past}`),
    element("ul", "rows", ...rows.slice(0, room), more),
  ];
}
