// What a tab keeps in sessionStorage from one load to the next: a record for each app's name.
// A duplicated tab gets a copy of that storage, so finding an id there does not make it this tab's.

/**
 * @typedef {object} Choice Whom the person last chose to serve.
 * @property {string | null} claim
 * @property {boolean | null} shared Null until they have chosen.
 *
 * @typedef {Partial<Choice> & {tab?: string, instance?: string, live?: boolean, left?: number, hadTools?: boolean, wasUp?: boolean}} TabRecord
 */

const RECORD_PREFIX = "tabmux:";
/** Browsers round both of their clocks. */
const CLOCK_SLACK = 2;

/** The records that this page will pass on, by name. @type {Map<string, TabRecord>} */
const records = new Map();
/** When this page was left, until it is shown again. @type {number | undefined} */
let leftAt;
/** A prerendered page has only a copy of the storage, which is thrown away when it is shown. */
let hasStorage = false;

/**
 * @param {string} key
 * @returns {TabRecord}
 */
export function readStored(key) {
  try {
    return JSON.parse(sessionStorage.getItem(key) ?? "{}") ?? {};
  } catch {
    return {};
  }
}

/**
 * @param {string} key
 * @param {TabRecord} record
 */
export function writeStored(key, record) {
  try {
    sessionStorage.setItem(key, JSON.stringify(record));
  } catch {
    // Without storage, each load is a new tab.
  }
}

export function storedNames() {
  try {
    const keys = Object.keys(sessionStorage).filter((key) => key.startsWith(RECORD_PREFIX));
    return keys.map((key) => key.slice(RECORD_PREFIX.length));
  } catch {
    return [];
  }
}

/** @param {string} name */
export function recordOf(name) {
  return records.get(name) ?? {};
}

/**
 * @param {string} name
 * @param {TabRecord} changes
 */
export function updateRecord(name, changes) {
  const record = { ...records.get(name), ...changes, live: leftAt === undefined, left: leftAt };
  records.set(name, record);
  if (hasStorage) writeStored(RECORD_PREFIX + name, record);
}

/**
 * Whether this load came straight after the record's holder, in the same tab. Only then was the
 * holder left during this load's navigation: a duplicate's copy is older than the duplicate.
 * @param {TabRecord} record
 */
function isInherited({ live, left }) {
  // A discarded page is given no chance to say that it is leaving.
  if (live) return Reflect.get(document, "wasDiscarded") === true;
  if (left === undefined) {
    // A record that release 0.1.0 stored has no time.
    const [navigation] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
    return navigation?.type === "reload";
  }
  const now = Date.now();
  return now - performance.now() - CLOCK_SLACK <= left && left <= now + CLOCK_SLACK;
}

/**
 * What is left of a choice without the id that made it: a claim can't be kept, and must not widen.
 * @param {Partial<Choice>} choice
 * @returns {Choice}
 */
export function withoutClaim({ claim, shared = null }) {
  return { claim: null, shared: claim ? false : shared };
}

/** Judges every record at once, as a page that never connects must still pass its own on. */
export function takeRecords() {
  hasStorage = true;
  for (const name of storedNames()) {
    const record = readStored(RECORD_PREFIX + name);
    updateRecord(name, isInherited(record) ? record : withoutClaim(record));
  }
}

export function leaveRecords() {
  leftAt = Date.now();
  for (const name of records.keys()) updateRecord(name, {});
}

/** For a page that is back from the back-forward cache. Only its own tab can have written since it left. */
export function retakeRecords() {
  leftAt = undefined;
  for (const name of storedNames()) updateRecord(name, readStored(RECORD_PREFIX + name));
}
