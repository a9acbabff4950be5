// A session: how its work stands, its own tab, and what it may do without asking.

/** @import { Call, Session, Snapshot } from "./types.js" */
import { element } from "../dom.js";
import { ago, badge, button, code, having, line } from "../parts.js";
import { linkToTab } from "./anchors.js";
import { isOwnTab, ownTab, worksIn } from "./tabs.js";

/** An agent thinks between two calls. */
const WORKING_FOR = 60_000;

/** @param {Session} session */
export const agentOf = (session) => session.agent?.name ?? "An agent";

/**
 * Only an agent with the waking hook tells when its turn ends, so any other is called quiet and not done.
 * @param {Session} session @param {Snapshot} snapshot @param {Call[]} ended The latest first.
 * @returns {[words: string, tone?: string]}
 */
function standingOf({ id, lastAgentCallAt }, { overview }, ended) {
  const running = overview.running.flatMap(([, call]) => (call.session === id ? call : []));
  const own = ended.filter(({ session }) => session === id);
  const lastGood = own.findIndex(({ outcome }) => outcome === "ok" || outcome === "cancelled");
  const failures = lastGood < 0 ? own.length : lastGood;
  const waiting = running.find(({ reason }) => reason);
  if (waiting?.reason) return [waiting.reason, "warn"];
  if (running.length > 0)
    return running.every(({ tool }) => tool === "page_comments") ? ["waits for a comment"] : ["working", "accent"];
  if (failures > 0) return [failures > 1 ? `last ${failures} calls failed` : "last call failed", "bad"];
  if (overview.turnsEnded[id]) return [`done ${ago(overview.turnsEnded[id])}`, "good"];
  if (!lastAgentCallAt) return ["no call yet"];
  const isRecent = Date.now() - Date.parse(lastAgentCallAt) < WORKING_FOR;
  return isRecent ? ["working", "accent"] : [`last call ${ago(lastAgentCallAt)}`];
}

/** @param {Session} session @param {Snapshot} snapshot */
const approvalsOf = ({ id, approvals = [] }, { status }) =>
  approvals.map((approval) => {
    const tab = status.providers.find(({ id }) => id === approval.tab);
    const withdraw = button("Withdraw", `Withdraw the approval of ${approval.tool}`, { withdraw: [id, approval] });
    const where = tab ? linkToTab(tab) : code(approval.tab);
    return element("p", "approval", "Runs ", code(approval.tool), " in ", where, " without asking again ", withdraw);
  });

/** @param {Session} session @param {string} project Its name. @param {Snapshot} snapshot @param {Call[]} ended */
export function sessionRow(session, project, snapshot, ended) {
  const { status, overview } = snapshot;
  const { id, host, machine, port, readOnly } = session;
  const tabs = status.providers.filter((tab) => worksIn(session, tab));
  const isResting = status.restingSessions?.includes(session);
  const row = element(
    "li",
    "session",
    element(
      "p",
      "",
      element("strong", "", agentOf(session)),
      " ",
      isResting ? badge("resting") : badge(...standingOf(session, snapshot, ended)),
      machine && badge(`on ${machine}`),
      readOnly && badge("read-only", "accent"),
    ),
    line(
      code(id),
      host.app ? `${host.kind} (${host.app})` : host.kind !== "unknown" && host.kind,
      isResting && "connects again when its agent next asks for something",
      port !== null && status.providers.some(({ kind }) => kind === "rawgrid") && `port ${port}`,
      ...tabs.filter((tab) => !isOwnTab(tab)).map((tab) => element("span", "", "uses ", linkToTab(tab))),
    ),
    ...tabs
      .filter(isOwnTab)
      .map((tab) => ownTab(tab, `${agentOf(session)} in ${project}`, overview.tools[tab.id] ?? [])),
    ...approvalsOf(session, snapshot),
  );
  return having(row, { id: `session-${id}`, "data-key": id, tabindex: "-1" });
}
