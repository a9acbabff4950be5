// Tells the extension whether the page has a connection of its own, so that no tab is offered twice.
// The two may be of different releases, so these names stay.

/** @import { State } from "../api.js" */

/** @typedef {"none" | "pending" | "approved"} Presence */

const PRESENT = Symbol.for("tabmux.present");
export const PRESENCE_EVENT = "tabmux:presence";
/** A connection that is neither let in nor kept out by then may never be, as under an unanswered prompt. */
const PENDING_FOR = 3000;

/** @returns {Presence} */
export function ownPresence() {
  const all = [...(Reflect.get(window, PRESENT)?.values() ?? [])];
  return all.includes("approved") ? "approved" : all.length > 0 ? "pending" : "none";
}

/**
 * @param {object} handle
 * @param {State["status"] | "new"} status
 */
export function notePresence(handle, status) {
  // These come with each new broker, and say nothing of approval.
  if (status === "connecting" || status === "no-broker") return;
  /** @type {Map<object, Presence>} */
  const present = Reflect.get(window, PRESENT) ?? new Map();
  Reflect.set(window, PRESENT, present);
  if (status === "new") {
    present.set(handle, "pending");
    setTimeout(() => present.get(handle) === "pending" && notePresence(handle, "closed"), PENDING_FOR);
  } else if (status === "connected" || status === "standby") present.set(handle, "approved");
  else present.delete(handle);
  dispatchEvent(new Event(PRESENCE_EVENT));
}
