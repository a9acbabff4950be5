// Which sites may connect, and what agents may change in each.

/** @import { Action, App, Filter, Rule, Snapshot, Status } from "./types.js" */
import { element } from "../dom.js";
import { button, choice, code, having, heading, line } from "../parts.js";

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

/** @param {App} app */
function describe({ app, isOrigin, isAllowed, isDenied, isRawgrids, isFlagged, inExtension }) {
  if (!isOrigin) return NAMED_APPS[app];
  if (isDenied) return isRawgrids ? "Denied, and so md builder can't connect from here either" : "Denied";
  if (isAllowed) return "Allowed for every session";
  const ways = [
    inExtension && "through the extension",
    isRawgrids && "for md builder",
    isFlagged && "for the sessions whose flags name it",
  ].filter(Boolean);
  return ways.length > 0 ? `Let in only ${ways.join(" and ")}` : "Not allowed by name";
}

/** @param {App} app @param {string | false} override What holds for now, whatever the rules. */
function appRow(app, override) {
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
    element("p", "", element("strong", "", name)),
    line(describe(app), effect),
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
  const state = line(isOn ? "Allowed, each for its own project's sessions" : "Each needs approval by its origin");
  const row = element(
    "li",
    "app",
    element("p", "", element("strong", "", "Your dev servers")),
    state,
    element("div", "choices", access),
  );
  return having(row, { "data-key": "dev servers" });
}

/** @param {Rule} rule */
const ruleRow = ({ app, tool, action }) =>
  element("li", "", `${ACTIONS[action]}: `, tool ? code(tool) : "every change", ` in ${app ?? "any app"}`);

/** @param {Snapshot} snapshot @param {Filter} isWanted */
export function appsSection({ status, overview }, isWanted) {
  const { apps, rules, allowsDevServers } = overview;
  // What is there by default comes last. No choice here changes that order.
  const rank = (/** @type {App} */ { isOrigin, isRawgrids }) => (isOrigin ? Number(isRawgrids) * 2 : 1);
  const sorted = apps.toSorted((a, b) => rank(a) - rank(b));
  const override = overview.refusesChanges
    ? "changes are refused until the config is mended"
    : status.paused && "changes are paused";
  const row = (/** @type {App} */ app) => appRow(app, override);
  const rows = [
    ...sorted.filter((app) => rank(app) === 0).map(row),
    devServersRow(allowsDevServers),
    ...sorted.filter((app) => rank(app) > 0).map(row),
  ].filter(isWanted);
  const all = element(
    "details",
    "",
    element("summary", "", "All rules, of which the first that matches decides"),
    element("ol", "rules", ...rules.map(ruleRow)),
  );
  return [
    heading("Permissions"),
    rows.length > 0 ? element("ul", "rows", ...rows) : element("p", "empty", "Nothing here matches the filter."),
    rules.length > 0 && all,
  ];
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
