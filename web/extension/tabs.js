// What each browser tab is to the broker. It is kept for as long as the browser runs, so that it outlasts
// a reload and the worker. A duplicated tab has a new number, and so is a new tab.

/** @import { Choice } from "../script/connection/records.js" */
/** @import { TabRecord } from "./types.js" */
import { withoutClaim } from "../script/connection/records.js";
import { randomId } from "../script/util.js";

/** By the tab's number and the site, as nothing may follow a tab to another. @type {Map<string, TabRecord>} */
const tabRecords = new Map();

export async function loadTabs() {
  for (const [key, record] of Object.entries(await chrome.storage.session.get(null)))
    tabRecords.set(key, /** @type {TabRecord} */ (record));
}

/** The sites that have a tab which does not serve every session. */
export function sitesWithUnsharedTabs() {
  return [...tabRecords].filter(([, { choice }]) => choice.shared === false).map(([key]) => key.split(" ")[1]);
}

/** Listening for closed tabs would wake the worker for each, so this looks now and then. */
export async function forgetClosedTabs() {
  const open = new Set((await chrome.tabs.query({})).map(({ id }) => id));
  const closed = [...tabRecords.keys()].filter((key) => !open.has(parseInt(key)) && tabRecords.delete(key));
  await chrome.storage.session.remove(closed);
}

/** @param {string} key @param {TabRecord} record */
function keep(key, record) {
  tabRecords.set(key, record);
  chrome.storage.session.set({ [key]: record });
}

/** The browser may give a tab a new number when it discards it. @param {number} now @param {number} before */
export function renumberTab(now, before) {
  for (const [key, record] of [...tabRecords]) {
    if (parseInt(key) === before) keep(key.replace(/^\d+/, String(now)), record);
  }
}

/**
 * The same as a page's own `Identity`, but from what the browser says.
 * @param {number} tabId
 * @param {string} origin
 * @param {string} instance
 * @param {boolean} shared Whether it serves every session, if it has no record yet.
 */
export function identityOf(tabId, origin, instance, shared) {
  const key = `${tabId} ${origin}`;
  const identity = {
    ...(tabRecords.get(key) ?? { tab: randomId(), choice: /** @type {Choice} */ ({ claim: null, shared }) }),
    instance,
    after: undefined,
    /** @param {Choice} choice */
    choose(choice) {
      identity.choice = choice;
      keep(key, { tab: identity.tab, choice });
    },
    forget() {
      tabRecords.delete(key);
      chrome.storage.session.remove(key);
    },
    renew() {
      identity.tab = randomId();
      identity.choose(withoutClaim(identity.choice));
    },
  };
  identity.choose(identity.choice);
  return identity;
}
