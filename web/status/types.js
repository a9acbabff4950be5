// What the broker sends the status page.

/**
 * @typedef {"allow" | "ask" | "deny"} Action
 * @typedef {{path: string, branch: string | null}} Project
 * @typedef {import("../script/api.js").Session & {port: number | null, worksIn: string[], readOnly: boolean,
 *   project: Project | null, approvals?: {tab: string, tool: string}[]}} Session
 * @typedef {{tool: string, withheld: boolean, reason: string}} Problem
 * @typedef {{id: string, kind: string, app: string, origin: string | null, title: string | null, url: string | null,
 *   connected: boolean, claims: string | null, problems: Problem[], project: Project | null}} Provider
 * @typedef {{pid: number, version: string, busyPorts: number[], outOfFiles?: string}} Broker
 * @typedef {{broker: Broker, sessions: Session[], restingSessions?: Session[], providers: Provider[], paused: boolean,
 *   waitingOrigins: string[], waitingDevServers: string[], configError?: string}} Status
 *
 * @typedef {{number: number, at: string, session: string, cwd: string, project?: Project | null, machine?: string,
 *   provider: string | null, app: string | null,
 *   tool: string, durationMs: number, beganEarlier?: boolean, outcome: string, reason?: string}} Call
 * @typedef {{name: string, listedAs: string[], isChange: boolean, action: Action}} Tool
 * @typedef {{app: string, isOrigin: boolean, isAllowed: boolean, isDenied: boolean, isRawgrids: boolean,
 *   isFlagged: boolean, inExtension: Action | null, rule: Action | null, changes: Action, hasExceptions: boolean}} App
 * @typedef {{app: string | null, tool: string | null, action: Action}} Rule
 * @typedef {{id: number, project: string, session: string | null, progress: "waiting" | "seen", text: string}} Comment
 * @typedef {{tools: Record<string, Tool[]>, apps: App[], rules: Rule[], allowsDevServers: boolean,
 *   refusesChanges: boolean, running: [id: string, call: Call][], runningCount: number,
 *   comments: Comment[], turnsEnded: Record<string, string>}} Overview
 *
 * @typedef {{status: Status, overview: Overview, home: string | null}} Snapshot
 * @typedef {{snapshot?: Snapshot, ended?: Call[], done?: string | null, ticket?: string}} Update
 *
 * @typedef {{jpeg: string, width: number, height: number}} Picture
 * @typedef {{step: {words: string, failure: string | null}, url: string | null, isWindow: boolean,
 *   loadError: string | null, wouldReload: boolean, dialog: {kind: string, message: string} | null,
 *   holder: "agent" | "thisPage" | "otherPage" | "changing"}} About
 * @typedef {{ready?: true, about?: [tab: string, About], picture?: [tab: string, Picture]}} FromHost
 */

export {};
