// The hub's protocol, which docs/protocol.md describes.

/** @import { Image, Located, Obstacle, Session, Tool } from "./api.js" */

/**
 * @typedef {Omit<Tool, "execute">} Definition
 * @typedef {{name?: string, title?: string, url: string}} Description
 * @typedef {"allow" | "ask" | "deny"} Changes
 *
 * @typedef {object} Register
 * @property {"register"} type
 * @property {string} id
 * @property {string} tab
 * @property {string} instance
 * @property {string} [after]
 * @property {Description} client
 * @property {Definition[]} tools
 * @property {string | null} claim
 * @property {boolean} [takeover]
 * @property {boolean} [keep]
 * @property {boolean} [resume]
 * @property {Changes} [changes] From the extension.
 *
 * @typedef {{ok: true, value?: unknown} | {ok: true, result: object} | {ok: false, error: string, ran?: false}} Outcome
 * @typedef {{type: "locate", name: string, firstLine: string, hint?: string}} Locate
 * @typedef {{type: "read-image", path: string, includeData: boolean}} ReadImage
 *
 * @typedef {Register
 *   | {type: "unregister" | "closing" | "watch"}
 *   | {type: "look", details?: boolean}
 *   | {type: "used", at: number}
 *   | {type: "ack" | "lost", id: string, started: boolean}
 *   | {type: "progress", id: string, progress: number, total?: number, message?: string}
 *   | {type: "result", id: string} & Outcome
 *   | {id: string} & (Locate | ReadImage)} ToBroker
 */

/**
 * @typedef {{tool: string, withheld: boolean, reason: string}} Problem
 * @typedef {{type: "registered", id: string, client: string, claim: string | null, problems: Problem[]}} Registered
 * @typedef {{type: "refused", id: string | null, reason: "twin" | "taken" | "no_session" | "no_project"}} Refused
 * @typedef {{tool: string, args: Record<string, unknown>, mayStart?: boolean, session?: Session}} Call
 * @typedef {{session: Session, isTaken: boolean}} KnownSession
 * @typedef {{name: string, isBusy: boolean}} Mark What a dev server's tab shows in the tab strip.
 * @typedef {{type: "view", mark: Mark | null, details?: unknown}} OwnView Only the extension gets `details`.
 * @typedef {{type: "located", id: string} & Located | {type: "image", id: string} & Image} FileAnswer
 *
 * @typedef {{type: "hello", protocol: "tabmux", version: number}
 *   | Registered
 *   | Refused
 *   | OwnView
 *   | {type: "replaced"}
 *   | {type: "call", id: string} & Call
 *   | {type: "start" | "recall" | "cancel" | "session-ended", id: string}
 *   | {type: "sessions", sessions: KnownSession[]}
 *   | {type: "session"} & KnownSession
 *   | FileAnswer} FromBroker
 */

/**
 * @typedef {object} Link A way to the broker, which comes back by itself from `open` until `close`.
 * @property {() => void} open It may be opened again after `close`.
 * @property {(code: number) => void} close
 * @property {(text: string) => void} send What is sent while it is down is dropped.
 *
 * @typedef {object} LinkEvents
 * @property {(message: FromBroker) => void} message Each connection begins with a `hello`.
 * @property {(status: Obstacle | "connecting") => void} down
 *
 * @typedef {(port: number, statedProject: () => string | undefined, on: LinkEvents) => Link} LinkTo
 */

/** @param {ToBroker} message */
export const encodeMessage = (message) => JSON.stringify(message);
