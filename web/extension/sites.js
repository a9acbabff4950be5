// The sites that the person has connected, and the scripts that each of them gets.

/** @import { Site } from "./types.js" */

/** Those that are stored and that the browser grants, by origin. @type {Map<string, Site>} */
export const sites = new Map();

/** Without its port, a pattern would take in the host's other origins. @param {string} origin */
export function patternOf(origin) {
  const { protocol, hostname, port } = new URL(origin);
  return `${protocol}//${hostname}:${port || (protocol === "https:" ? 443 : 80)}/*`;
}

/** @returns {Promise<Record<string, Site>>} */
const storedSites = async () => /** @type {any} */ (await chrome.storage.local.get("sites")).sites ?? {};

/** @type {Site} */
export const NEW_SITE = { changes: "ask", inspects: false, newTabsWait: false };

/** @param {string} origin @param {Partial<Site> | null} settings Null forgets the site. */
export async function storeSite(origin, settings) {
  const { [origin]: before = NEW_SITE, ...others } = await storedSites();
  await chrome.storage.local.set({ sites: settings ? { ...others, [origin]: { ...before, ...settings } } : others });
  // A wider grant than the one that we asked for can't be given back.
  if (!settings) await chrome.permissions.remove({ origins: [patternOf(origin)] }).catch(() => {});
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

/** @returns {chrome.scripting.RegisteredContentScript[]} */
function wantedScripts() {
  return [...sites].flatMap(([origin, { inspects }]) => {
    const common = /** @type {const} */ ({ matches: Array.of(patternOf(origin)), runAt: "document_start" });
    return [
      {
        ...common,
        id: `page ${inspects} ${origin}`,
        js: inspects ? ["page.js", "record.js"] : ["page.js"],
        world: "MAIN",
      },
      { ...common, id: `relay ${origin}`, js: ["relay.js"] },
    ];
  });
}

/** Starts the scripts in the tabs that were open before they were registered. @param {string} origin */
async function enterOpenTabs(origin) {
  for (const { id: tabId = 0 } of await chrome.tabs.query({ url: patternOf(origin), discarded: false })) {
    /** @param {string} file @param {"MAIN" | "ISOLATED"} world */
    const inject = (file, world) =>
      chrome.scripting.executeScript({ target: { tabId }, files: [file], world, injectImmediately: true });
    // A frozen tab would hold up the others, and one that shows an error page takes no script.
    Promise.allSettled([inject("page.js", "MAIN"), inject("relay.js", "ISOLATED")]);
  }
}

/**
 * Makes `sites`, and the registered scripts, agree with what is stored and granted.
 * @param {() => void} onLoaded It comes first, so that no trouble with a script keeps a choice from holding.
 */
export async function loadSites(onLoaded) {
  const stored = Object.entries(await storedSites());
  const granted = await Promise.all(
    stored.map(([origin]) => chrome.permissions.contains({ origins: [patternOf(origin)] })),
  );
  const known = new Set(sites.keys());
  sites.clear();
  for (const [origin, site] of stored.filter((_, at) => granted[at])) sites.set(origin, site);
  onLoaded();

  const [wanted, present] = [wantedScripts(), await chrome.scripting.getRegisteredContentScripts()];
  const ids = present.map(({ id }) => id).filter((id) => !wanted.some((script) => script.id === id));
  if (ids.length > 0) await chrome.scripting.unregisterContentScripts({ ids });
  await chrome.scripting.registerContentScripts(wanted.filter(({ id }) => !present.some((script) => script.id === id)));
  await Promise.all([...sites.keys()].filter((origin) => !known.has(origin)).map(enterOpenTabs));
}
