// The sites that the person has connected, and the scripts that each of them gets.

/** @import { Site } from "./types.js" */
import { LOOPBACK, chooseDevServers, devServers, isLoopback, loadDevServers, settleDevServers } from "./dev-servers.js";

/** Those that are stored and that the browser grants, by origin. @type {Map<string, Site>} */
const sites = new Map();

/** Without its port, a pattern would take in the host's other origins. @param {string} origin */
export function patternOf(origin) {
  const { protocol, hostname, port } = new URL(origin);
  return `${protocol}//${hostname}:${port || (protocol === "https:" ? 443 : 80)}/*`;
}

/** @returns {Promise<Record<string, Site>>} */
const storedSites = async () => /** @type {any} */ (await chrome.storage.local.get("sites")).sites ?? {};

/** @type {Site} */
export const NEW_SITE = { changes: "ask", inspects: false, newTabsWait: false };

/** What `allow --dev-servers` gives a page with tabmux.js. @type {Site} */
const DEV_SERVER = { changes: "allow", inspects: true, newTabsWait: false, needsProject: true };

/** What holds for an origin, if it is connected by name or may be a dev server's. @param {string} origin */
export const siteOf = (origin) => sites.get(origin) ?? (devServers.isOn && isLoopback(origin) ? DEV_SERVER : undefined);

/**
 * @param {string} origin
 * @param {Partial<Site> | null} settings Null forgets the site, and `NEW_SITE` connects it by name.
 */
export async function storeSite(origin, settings) {
  const { [origin]: before = siteOf(origin) ?? NEW_SITE, ...others } = await storedSites();
  const site = settings === NEW_SITE ? settings : { ...before, ...settings };
  await chrome.storage.local.set({ sites: settings ? { ...others, [origin]: site } : others });
  if (settings || (devServers.isOn && isLoopback(origin))) return;
  // A wider grant than the one that we asked for can't be given back.
  await chrome.permissions.remove({ origins: [patternOf(origin)] }).catch(() => {});
}

/** @param {boolean} isOn Off also forgets what was chosen for each dev server. */
export async function storeDevServers(isOn) {
  await chooseDevServers(isOn);
  if (isOn) return;
  const named = Object.entries(await storedSites()).filter(([, site]) => !site.needsProject);
  await chrome.storage.local.set({ sites: Object.fromEntries(named) });
  // A site on loopback that is connected by name would lose its grant too.
  if (!named.some(([origin]) => isLoopback(origin))) await chrome.permissions.remove({ origins: LOOPBACK });
}

/**
 * Adds `newTabsWait` to the sites that 0.2.0 stored.
 * @param {string[]} origins Those whose new tabs must wait.
 */
export async function migrateSites(origins) {
  for (const [origin, { newTabsWait }] of Object.entries(await storedSites())) {
    if (newTabsWait === undefined) await storeSite(origin, { newTabsWait: origins.includes(origin) });
  }
}

/** @typedef {{name: string, site: Site, matches: string[], excludeMatches?: string[]}} Group Pages with the same scripts. */

/** @returns {Group[]} */
function wantedGroups() {
  const named = [...sites].map(([origin, site]) => ({ name: origin, site, matches: [patternOf(origin)] }));
  if (!devServers.isOn) return named;
  const excludeMatches = [...sites.keys()].filter(isLoopback).map(patternOf);
  return [...named, { name: `loopback ${excludeMatches}`, site: DEV_SERVER, matches: LOOPBACK, excludeMatches }];
}

/** @param {Group[]} groups @returns {chrome.scripting.RegisteredContentScript[]} */
function scriptsFor(groups) {
  return groups.flatMap(({ name, site: { inspects }, ...where }) => {
    const common = /** @type {const} */ ({ ...where, runAt: "document_start" });
    return [
      {
        ...common,
        id: `page ${inspects} ${name}`,
        js: inspects ? ["page.js", "record.js"] : ["page.js"],
        world: "MAIN",
      },
      { ...common, id: `relay ${name}`, js: ["relay.js"] },
    ];
  });
}

/** Starts the scripts in the tabs that were open before they were registered. @param {Group} group */
async function injectIntoOpenTabs({ matches }) {
  for (const { id: tabId = 0 } of await chrome.tabs.query({ url: matches, discarded: false })) {
    /** @param {string} file @param {"MAIN" | "ISOLATED"} world */
    const inject = (file, world) =>
      chrome.scripting.executeScript({ target: { tabId }, files: [file], world, injectImmediately: true });
    // A frozen tab would hold up the others, and one that shows an error page takes no script.
    Promise.allSettled([inject("page.js", "MAIN"), inject("relay.js", "ISOLATED")]);
  }
}

/** The groups whose open tabs have been given the scripts. @type {string[]} */
let injectedGroups = [];

/** A tab starts again when its site is connected in the other way. @param {Group} group */
const keyOf = ({ name, site }) => `${name} ${site.needsProject}`;

/**
 * Makes `sites`, and the registered scripts, agree with what is stored and granted.
 * @param {() => void} onLoaded It comes first, so that no trouble with a script keeps a choice from holding.
 */
export async function loadSites(onLoaded) {
  await loadDevServers();
  const stored = Object.entries(await storedSites()).filter(([, site]) => devServers.isOn || !site.needsProject);
  const granted = await Promise.all(
    stored.map(([origin]) => chrome.permissions.contains({ origins: [patternOf(origin)] })),
  );
  sites.clear();
  for (const [origin, site] of stored.filter((_, at) => granted[at])) sites.set(origin, site);
  onLoaded();

  const groups = wantedGroups();
  const [wanted, present] = [scriptsFor(groups), await chrome.scripting.getRegisteredContentScripts()];
  const ids = present.map(({ id }) => id).filter((id) => !wanted.some((script) => script.id === id));
  if (ids.length > 0) await chrome.scripting.unregisterContentScripts({ ids });
  await chrome.scripting.registerContentScripts(wanted.filter(({ id }) => !present.some((script) => script.id === id)));
  await Promise.all(groups.filter((group) => !injectedGroups.includes(keyOf(group))).map(injectIntoOpenTabs));
  injectedGroups = groups.map(keyOf);
  await settleDevServers();
}
