// Which sites may connect, and what agents may change in each.

/** @import { Filter } from "./filter.js" */
/** @import { Action, App, Rule, Snapshot, Status } from "./types.js" */
import { element } from "../dom.js";
import { button, choice, code, count, having, heading, line } from "../parts.js";

/** @type {Record<Action, string>} */
const ACTIONS = { allow: "Allow", ask: "Ask", deny: "Deny" };
/** @type {Record<Action, string>} */
const EFFECTS = { allow: "changes run", ask: "changes ask you first", deny: "changes are refused" };
/** @type {Record<string, string>} */
const NAMED_APPS = { rawgrid: "md builder's tabs", cellucid: "Cellucid's viewers" };

/** @param {string} origin @param {"allow" | "deny" | null} verdict */
const decide = (origin, verdict) => ({ edit: { origin: [origin, verdict] } });
/** @param {"allow" | "deny"} verdict */
const decideDevServers = (verdict) => ({ edit: { devServers: verdict } });

/** @param {App} app @param {Status} status */
function describe({ app, isOrigin, isAllowed, isDenied, isRawgrids, isFlagged, inExtension }, { providers }) {
  if (!isOrigin) return NAMED_APPS[app];
  if (isDenied) return isRawgrids ? "Denied, and so md builder can't connect from here either" : "Denied";
  if (isAllowed) return "Allowed for every session";
  const ways = [
    providers.some(({ origin, project }) => origin === app && project) && "as its project's server",
    inExtension && "through the extension",
    isRawgrids && providers.some(({ kind }) => kind === "rawgrid") && "for md builder",
    isFlagged && "for the sessions whose flags name it",
  ].filter(Boolean);
  return ways.length > 0 ? `Let in only ${ways.join(" and ")}` : "Not allowed by name";
}

/** @param {App} app @param {Snapshot} snapshot */
function appRow(app, { status, overview }) {
  const override = overview.refusesChanges
    ? "changes are refused until the config is mended"
    : status.paused && "changes are paused";
  const { app: name, isOrigin, isAllowed, isDenied, rule, changes, hasExceptions, inExtension } = app;
  const access = choice("Access", name, [
    ["Default", !isAllowed && !isDenied, decide(name, null)],
    ["Allow", isAllowed && !isDenied, decide(name, "allow")],
    ["Deny", isDenied, decide(name, "deny")],
  ]);
  const actions = /** @type {(Action | null)[]} */ ([null, ...Object.keys(ACTIONS)]);
  const rules = choice(
    "Changes",
    name,
    actions.map((action) => [
      action ? ACTIONS[action] : "Default",
      rule === action,
      { edit: { changes: [name, action] } },
    ]),
  );
  const but = hasExceptions
    ? ", unless a rule names their tool"
    : rule && rule !== changes
      ? ", by an earlier rule"
      : "";
  const isStricter = inExtension && actions.indexOf(inExtension) > actions.indexOf(changes);
  const effect =
    !isDenied && (override || (isStricter ? `${EFFECTS[inExtension]}, by its popup` : EFFECTS[changes] + but));
  const row = element(
    "li",
    "app",
    element("div", "", element("strong", "", name), line(describe(app, status), effect)),
    element("div", "choices", isOrigin && access, rules),
  );
  return having(row, { "data-key": name });
}

/** @param {boolean} isOn */
function devServersRow(isOn) {
  const access = choice("Access", "dev servers", [
    ["Default", !isOn, decideDevServers("deny")],
    ["Allow", isOn, decideDevServers("allow")],
  ]);
  const state = line(
    isOn
      ? "Your own tabs of them connect, each to its own project's sessions"
      : "Your own tabs of each connect only once you allow its origin",
  );
  const row = element(
    "li",
    "app",
    element("div", "", element("strong", "", "Your dev servers"), state),
    element("div", "choices", access),
  );
  return having(row, { "data-key": "dev servers" });
}

/** @param {Rule} rule */
const ruleRow = ({ app, tool, action }) =>
  element("li", "", `${ACTIONS[action]}: `, tool ? code(tool) : "every change", ` in ${app ?? "any app"}`);

/** @param {App} app */
const isDecided = ({ isAllowed, isDenied, rule, inExtension }) => isAllowed || isDenied || !!rule || !!inExtension;

/** What the person has decided, and in a fold whatever else is open. @param {Snapshot} snapshot @param {Filter} filter */
export function appsSection(snapshot, filter) {
  const { apps, rules, allowsDevServers } = snapshot.overview;
  const isInUse = (/** @type {App} */ { app, isFlagged }) =>
    isFlagged || snapshot.status.providers.some(({ kind, origin }) => [kind, origin].includes(app));
  /** @param {boolean} wantsDecided */
  const rowsOf = (wantsDecided) => {
    const its = apps.filter((app) => (wantsDecided ? isDecided(app) : !isDecided(app) && isInUse(app)));
    const devServers = allowsDevServers === wantsDecided ? [devServersRow(allowsDevServers)] : [];
    return [...devServers, ...its.map((app) => appRow(app, snapshot))].filter((row) => filter.matches(row));
  };
  /** @param {string} key @param {string} summary @param {HTMLElement} list */
  const fold = (key, summary, list) =>
    list.hasChildNodes() && having(element("details", "", element("summary", "", summary), list), { "data-key": key });
  const [decided, others] = [rowsOf(true), rowsOf(false)];
  const ruleRows = rules.map((rule, at) => having(ruleRow(rule), { value: String(at + 1) }));
  const parts = [
    decided.length > 0 && element("ul", "rows", ...decided),
    fold("defaults", `${others.length} with the default settings`, element("ul", "rows", ...others)),
    fold(
      "rules",
      count(rules.length, "rule") + (rules.length > 1 ? ", of which the first that matches decides" : ""),
      element("ol", "rules", ...ruleRows.filter((row) => filter.matches(row))),
    ),
  ];
  const isUnset = decided.length + rules.length === 0 && !filter.isOn;
  return parts.some(Boolean) ? [heading("Permissions", isUnset ? "none set" : ""), ...parts] : [];
}

/** @param {Status} status @param {App[]} apps */
export function waitingSection({ waitingOrigins, waitingDevServers }, apps) {
  if (waitingOrigins.length === 0) return undefined;
  /** @param {string} key @param {string | false} note @param {HTMLElement[]} buttons */
  const row = (key, note, buttons) => {
    const about = element("div", "", element("strong", "", key), note && line(note));
    return having(element("li", "", about, element("div", "buttons", ...buttons)), { "data-key": key });
  };
  const rows = waitingOrigins.map((origin) => {
    const isRawgrids = apps.some(({ app, isRawgrids }) => app === origin && isRawgrids);
    return row(
      origin,
      isRawgrids && "This is one of rawgrid's origins. Deny also keeps md builder from connecting from it.",
      [
        button("Allow", `Allow ${origin}`, decide(origin, "allow")),
        button("Deny", `Deny ${origin}`, decide(origin, "deny")),
      ],
    );
  });
  const note = `${waitingDevServers.join(", ")} and any later one, each for its own project's sessions only`;
  const offer =
    waitingDevServers.length > 0 &&
    row("Your dev servers", note, [button("Allow dev servers", "Allow dev servers", decideDevServers("allow"))]);
  const warning = element(
    "p",
    "dim",
    "Any site can ask. One that you allow can offer tools to every session, so allow only one you know. You can change your mind under Permissions.",
  );
  const section = element(
    "section",
    "",
    heading("Waiting for approval"),
    warning,
    element("ul", "rows", offer, ...rows),
  );
  return having(section, { id: "waiting", "data-key": "waiting", tabindex: "-1" });
}
