// How the status page and the extension's popup put what became of a call.

/** @import { Call } from "./status/types.js" */

/** The words, the tone and the meaning of each outcome. @type {Record<string, [string, string, string?]>} */
const OUTCOMES = {
  running: ["running", "accent"],
  ok: ["ok", "good"],
  error: ["error", "warn", "The tool ran, and answered with an error"],
  failed: ["failed", "bad", "Nothing was changed"],
  unknown: ["outcome unknown", "bad", "It may have changed something"],
  cancelled: ["cancelled", "dim"],
};

/** @param {Call} call */
export function verdictOf({ outcome, reason }) {
  const isWaiting = outcome === "running" && reason;
  const [words, tone, meaning] = isWaiting ? ["waiting", "warn"] : (OUTCOMES[outcome] ?? OUTCOMES.unknown);
  const why = [meaning, reason].filter(Boolean).join(": ");
  return { words, tone, why: why && `${why[0].toUpperCase()}${why.slice(1)}.` };
}
