// How the box names a session, and says how a comment stands.

/**
 * @typedef {object} Recipient
 * @property {string} id
 * @property {{name: string} | null} agent
 * @property {{kind: string, app: string | null}} host
 * @property {string | null} lastAgentCallAt
 * @property {string} startedAt
 * @property {string} [machine]
 *
 * @typedef {object} Comment
 * @property {number} id
 * @property {import("../script/comments/messages.js").Place} place
 * @property {{key: string, isReply: boolean, text: string}[]} messages
 * @property {"waiting" | "seen" | "answered"} progress
 * @property {string | null} session
 *
 * @typedef {object} State
 * @property {"state"} type
 * @property {boolean} isOn
 * @property {string | null} [usual]
 * @property {{session: Recipient, wakes: "now" | "afterTurn" | "no"}[]} sessions
 * @property {Comment[]} comments
 */

const AGENT_TITLES = new Map([
  ["claude-code", "Claude Code"],
  ["codex-mcp-client", "Codex"],
]);

/** @param {Recipient} session */
const agentOf = ({ agent }) => (agent ? (AGENT_TITLES.get(agent.name) ?? agent.name) : "An agent");

/** @param {string} time */
const clockTime = (time) => new Date(time).toLocaleTimeString([], { timeStyle: "short" });

/** The more there are, the more it takes to tell them apart. @param {Recipient} session @param {State} state */
export function sessionLabel(session, { sessions }) {
  const { host, machine, lastAgentCallAt, startedAt } = session;
  const where = [machine, host.kind !== "unknown" && host.kind];
  const when = lastAgentCallAt ? `active ${clockTime(lastAgentCallAt)}` : `started ${clockTime(startedAt)}`;
  const particulars = sessions.length > 1 ? [when, session.id.slice(-4)] : [];
  return [agentOf(session), ...where, ...particulars].filter(Boolean).join(" · ");
}

/**
 * A class and a sentence. Before a comment is sent there is only a warning, if one is due.
 * @param {Comment | undefined} comment
 * @param {string} id The session that has it, or would get it.
 * @param {State} state
 */
export function standingOf(comment, id, { sessions }) {
  const recipient = sessions.find(({ session }) => session.id === (comment ? comment.session : id));
  const agent = recipient ? agentOf(recipient.session) : "The agent";
  if (comment?.progress === "answered") return ["good", "Answered."];
  if (comment?.progress === "seen") return ["accent", `${agent} has seen it.`];
  if (recipient?.wakes === "no") return ["warn", `${agent} can't be woken. It hears of this when it next uses tabmux.`];
  if (!comment) return ["", ""];
  if (!recipient) return ["warn", sessions.length > 0 ? "Waiting. Choose the session that gets it." : "Waiting."];
  return [
    "warn",
    recipient.wakes === "now" ? `Waiting for ${agent}.` : `Waiting for ${agent}, which is in the middle of a turn.`,
  ];
}
