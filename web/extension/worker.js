// The service worker: joins each connected tab to the broker, and serves the popup. Only a connected
// tab keeps it running.

/** @import { PopupRequest, Site, View } from "./types.js" */
import { devServers } from "./dev-servers.js";
import { SiteTab } from "./site-tab.js";
import { NEW_SITE, loadSites, migrateSites, siteOf, storeDevServers, storeSite } from "./sites.js";
import { forgetClosedTabs, loadTabs, renumberTab, sitesWithUnsharedTabs } from "./tabs.js";
import { finishUpgrade, upgradeIfDue } from "./upgrade.js";

/** The browser stops a worker that has called none of its functions for 30 s. */
const CLEAN_UP_EVERY = 20_000;
/** A new worker learns of the calls that are running when the broker recalls them. */
const CALLS_KNOWN_AFTER = 3000;
/** How often an open popup has the broker asked for its view of the tab. */
const LOOK_EVERY = 300;

/** By the browser's number for each. @type {Map<number, SiteTab>} */
const siteTabs = new Map();
/** What brings each open popup up to date. @type {Set<() => void>} */
const popups = new Set();
let queue = finishUpgrade().then(loadTabs);

/** Runs a step after those before it, as each reads and writes what is stored. @param {() => unknown} step */
function enqueue(step) {
  return (queue = queue.then(step).then(showAll, console.error));
}

function showAll() {
  for (const show of popups) show();
}

const upgrade = () => upgradeIfDue(() => popups.size > 0 || [...siteTabs.values()].some((tab) => tab.isBusy));

const applySites = () => loadSites(updateTabs);

function updateTabs() {
  for (const [tabId, tab] of siteTabs) {
    const site = siteOf(tab.origin);
    if (site && site.needsProject === tab.needsProject) tab.setSite(site);
    else if (siteTabs.delete(tabId)) tab.end(true);
  }
}

/** The origin and the tab are as the browser gives them, which no page can forge. @param {chrome.runtime.Port} port */
function serveRelay(port) {
  const { origin = "", frameId, tab: { id: tabId = 0 } = {} } = port.sender ?? {};
  /** @type {SiteTab | undefined} */
  let tab;
  let isGone = false;
  port.onDisconnect.addListener(() => {
    void chrome.runtime.lastError;
    isGone = true;
    if (tab && siteTabs.get(tabId) === tab) siteTabs.delete(tabId);
    tab?.end(false);
    showAll();
  });
  enqueue(() => {
    const site = frameId === 0 && siteOf(origin);
    if (isGone) return;
    if (!site) return port.postMessage({ isOver: true });
    siteTabs.get(tabId)?.end(false);
    siteTabs.set(tabId, (tab = new SiteTab(port, { tabId, origin }, site, showAll)));
  });
}

/** @param {chrome.runtime.Port} port Its name is the tab's number and origin. */
function servePopup(port) {
  const [tabId, origin] = JSON.parse(port.name);
  const tab = () => {
    const found = siteTabs.get(tabId);
    return found?.origin === origin && !found?.isOver ? found : undefined;
  };
  /** @param {Partial<Site> | null} settings */
  const store = (settings) => storeSite(origin, settings).then(applySites);
  let [error, isDue] = ["", false];
  const show = () => {
    // Changes that come together are drawn once.
    if (!isDue) setTimeout(postView, 50);
    isDue = true;
  };
  const postView = () => {
    isDue = false;
    const stored = siteOf(origin);
    // A page on loopback that the broker has found no project for is not connected.
    const site = stored?.needsProject && !tab() ? undefined : stored;
    /** @type {View} */
    const view = { devServers, site, tab: tab()?.view(), error };
    if (popups.has(show)) port.postMessage(view);
  };
  const look = () => {
    tab()?.look();
    show();
  };
  const looking = setInterval(look, LOOK_EVERY);
  port.onDisconnect.addListener(() => {
    clearInterval(looking);
    popups.delete(show);
    tab()?.forgetDetails();
  });
  port.onMessage.addListener(async (/** @type {PopupRequest} */ request) => {
    error = "";
    if ("serve" in request) {
      // The site is stored first, so that no copy of the tab can open in between.
      await enqueue(() => request.serve && siteOf(origin) && store({ newTabsWait: true }));
      await tab()
        ?.serve(request.serve)
        .catch(({ message }) => (error = message));
    } else if ("devServers" in request) {
      enqueue(() => storeDevServers(request.devServers).then(applySites));
    } else {
      enqueue(() => store("disconnect" in request ? null : "set" in request ? request.set : NEW_SITE));
    }
    look();
  });
  enqueue(() => popups.add(show)).then(look);
}

chrome.runtime.onConnect.addListener((port) =>
  port.sender?.origin === location.origin ? servePopup(port) : serveRelay(port),
);
// The browser's question closes the popup, and the person can also take a site away in the browser's settings.
chrome.permissions.onAdded.addListener(() => enqueue(applySites));
chrome.permissions.onRemoved.addListener(() => enqueue(applySites));
chrome.tabs.onReplaced.addListener((now, before) => enqueue(() => renumberTab(now, before)));
// This listener makes the browser start the worker after an update, which then runs the lines below.
chrome.runtime.onInstalled.addListener(() => {});
setInterval(() => siteTabs.size > 0 && enqueue(forgetClosedTabs).then(upgrade), CLEAN_UP_EVERY);
setTimeout(upgrade, CALLS_KNOWN_AFTER);
enqueue(() => migrateSites(sitesWithUnsharedTabs()));
enqueue(applySites);
