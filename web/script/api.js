// tabmux.js offers a page's tools to the coding agents on this computer, through the tabmux broker.
// As a script tag it picks up the page's WebMCP tools by itself. Any other page calls tabmux.connect.

/**
 * @typedef {object} Session An agent session.
 * @property {string} id
 * @property {string} cwd
 * @property {number} pid
 * @property {string} startedAt
 * @property {{name: string, version: string} | null} agent
 * @property {string | null} lastAgentCallAt
 * @property {{kind: "terminal" | "background" | "unknown", app: string | null}} host
 * @property {string} [machine] Set if it runs on another machine, whose `cwd` and `pid` those are.
 *
 * @typedef {object} CallContext
 * @property {AbortSignal} signal Aborted when the agent cancels.
 * @property {(progress: number, total?: number, message?: string) => void} progress Each report must be higher.
 * @property {Session} session Who is calling.
 * @property {string} [client] The id that agents know this tab by.
 *
 * @typedef {object} Tool
 * @property {string} name
 * @property {string} [title]
 * @property {string} [description]
 * @property {object} [inputSchema]
 * @property {object} [outputSchema]
 * @property {{readOnlyHint?: boolean, [hint: string]: unknown}} [annotations]
 * @property {(args: any, context: CallContext) => unknown} execute Gives an MCP result, or any value to show as text.
 *
 * @typedef {object} Options
 * @property {string} [name] Tabs with the same origin and name are one app, and a page has one tab for each name. By default, the page's host.
 * @property {Tool[]} [tools]
 * @property {boolean} [shared] With false, the tab serves no session until it claims one.
 * @property {number} [port] The hub's port, if the config has moved it.
 * @property {string} [project] The folder that the page is served from, for when the broker can't tell.
 * @property {boolean} [inspect] Adds the read-only tools page_text, page_console and page_network.
 *
 * @typedef {"no-broker" | "not-approved" | "permission-denied" | "blocked-by-csp" | "safari-https"} Obstacle
 * @typedef {object} State
 * @property {"connecting" | "connected" | "standby" | "closed" | Obstacle} status
 * @property {string} message A sentence for the person.
 * @property {string | null} client The id that agents know this tab by, while it serves any.
 * @property {string | null} claim The id of the session that it holds.
 *
 * @typedef {{path: string | null, candidates: string[], message?: string}} Located
 * @typedef {{ok: true, path: string, mime: string, size: number, data?: string} | {ok: false, reason: string, message?: string}} Image
 *
 * @typedef {object} Tab Fires "state" and "sessions" events.
 * @property {State} state
 * @property {(Session & {isTaken: boolean})[]} sessions Those that it may reach, once it watches them.
 * @property {(tools: Tool[]) => void} setTools
 * @property {(listener: (sessions: Tab["sessions"]) => void) => () => void} watchSessions Returns what stops it.
 * @property {(sessionId: string) => Promise<void>} claim Serves only that session, taking it from any other tab.
 * @property {() => void} share Gives up any claim, and serves every session.
 * @property {() => void} release Gives up any claim, and serves no session.
 * @property {(file: {name: string, firstLine: string, hint?: string}) => Promise<Located>} locate
 * @property {(path: string, options?: {includeData?: boolean}) => Promise<Image>} readImage
 * @property {() => void} close The next connect() of its name carries on as the same tab.
 * @property {(type: "state" | "sessions", listener: () => void) => void} addEventListener
 * @property {(type: "state" | "sessions", listener: () => void) => void} removeEventListener
 *
 * @typedef {object} Tabmux
 * @property {(options?: Options) => Tab} connect
 * @property {(options?: Omit<Options, "tools">) => Promise<Tab>} connectWebMcp Resolves once the page has a tool.
 */
