// What the parts of the extension tell each other, and what it stores.

/** @import { State, Tab } from "../script/api.js" */
/** @import { Presence } from "../script/connection/presence.js" */
/** @import { Choice } from "../script/connection/records.js" */
/** @import { Call } from "../status/types.js" */
/** @import { Call as WireCall, Changes, Definition, Mark, Problem } from "../script/wire.js" */

/**
 * @typedef {object} Site What the person has chosen for a site.
 * @property {Changes} changes
 * @property {boolean} inspects
 * @property {boolean} newTabsWait A tab with no record serves nobody. Giving a tab to one session sets this, as
 *   the browser does not say which tab a duplicated, reopened or restored one comes from.
 * @property {boolean} [needsProject] It is connected only as a dev server, so the broker decides for each load.
 *
 * @typedef {object} DevServers What the person has chosen with "Connect my dev servers".
 * @property {boolean} isOn
 * @property {boolean} [isDue] The broker has yet to hear of it.
 * @property {boolean} [hasAllowed] It is the button that allowed dev servers in the config.
 * @property {string} [error] Why the broker could not change the config.
 *
 * @typedef {{tab: string, choice: Choice}} TabRecord What a browser tab is to the broker, on one site.
 *
 * @typedef {{tools: Definition[], presence: Presence, needsReload: boolean}} Offer
 * @typedef {Offer & {title: string, path: string, loaded?: number, name?: string}} Page
 * @typedef {Page | {usedAt: number} | string} FromRelay A string is a message about a call, for the broker.
 * @typedef {{order: "report", values: [id: string, call?: WireCall], client?: string}
 *   | {order: "start" | "cancel", values: [id: string]}
 *   | {order: "cancelAll", values: []}} Order
 * @typedef {Order | {inspects: boolean} | {mark: Mark | null} | {isOver: true}} ToRelay
 *
 * @typedef {"no-broker" | "frozen" | "stranger" | "denied" | "full" | "no-project" | "dev-servers-off"} Obstacle
 * @typedef {{path: string, branch: string | null}} Project
 * @typedef {Tab["sessions"][number] & {project: Project | null, worksHere: boolean}} Session
 *
 * @typedef {object} Details The broker's view of a tab.
 * @property {{id: string, project: Project | null, doubt?: string, problems: Problem[]} | null} tab
 * @property {boolean} paused
 * @property {boolean} refusesChanges
 * @property {{name: string, isChange: boolean, action: Changes}[]} tools
 * @property {Session[]} sessions
 * @property {Call[]} calls
 *
 * @typedef {{page?: Page, state?: State, obstacle?: Obstacle, choice: Choice, details?: Details}} TabView
 * @typedef {{devServers: DevServers, site?: Site, tab?: TabView, error?: string}} View What the popup shows.
 * @typedef {{devServers: boolean} | {connect: true} | {disconnect: true} | {set: Partial<Site>} | {serve: string | null}} PopupRequest What it asks for.
 */
