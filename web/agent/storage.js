// An origin's storage as JSON, and back. A browser context keeps it only in memory.

import { tagOf } from "../script/values/json.js";

/**
 * Later releases must read these, so only add fields.
 * @typedef {{local: [string, string][], databases?: Database[]}} Kept
 * @typedef {{name: string, version: number, stores: Store[]}} Database
 * @typedef {{name: string, keyPath: any, autoIncrement: boolean, indexes: Index[], rows: any[]}} Store
 * @typedef {{name: string, keyPath: any, unique: boolean, multiEntry: boolean}} Index
 */

/** A larger store is a cache, which the app fills again. */
const MAX_ROWS = 5000;

/**
 * Values that JSON lacks, each with how it is taken apart and made again.
 * @type {Record<string, [(value: any) => unknown, (parts: any) => unknown]>}
 */
const KINDS = {
  Array: [(list) => list.map(packed), (parts) => parts.map(unpacked)],
  Object: [(object) => packed(Object.entries(object)), (parts) => Object.fromEntries(unpacked(parts))],
  Map: [(map) => packed([...map]), (parts) => new Map(unpacked(parts))],
  Set: [(set) => packed([...set]), (parts) => new Set(unpacked(parts))],
  Date: [Number, (time) => new Date(time)],
  BigInt: [String, BigInt],
  Undefined: [() => null, () => undefined],
  Uint8Array: [(bytes) => [...bytes], (bytes) => new Uint8Array(bytes)],
  ArrayBuffer: [(buffer) => [...new Uint8Array(buffer)], (bytes) => new Uint8Array(bytes).buffer],
};

/** Throws for a value of any other kind, such as a key that may not be exported. @param {unknown} value @returns {unknown} */
function packed(value) {
  if (value === null || ["string", "number", "boolean"].includes(typeof value)) return value;
  const kind = tagOf(value);
  return [kind, KINDS[kind][0](value)];
}

/** @param {any} value @returns {any} */
const unpacked = (value) => (Array.isArray(value) ? KINDS[value[0]][1](value[1]) : value);

/** @template T @param {IDBRequest<T>} request @returns {Promise<T>} */
const answerTo = (request) =>
  new Promise((resolve, reject) =>
    Object.assign(request, { onsuccess: () => resolve(request.result), onerror: reject }),
  );

/** @param {IDBObjectStore} store @returns {Promise<Store>} */
async function readStore(store) {
  const indexes = [...store.indexNames].map((name) => {
    const { keyPath, unique, multiEntry } = store.index(name);
    return { name, keyPath, unique, multiEntry };
  });
  const [keys, values] = await Promise.all(
    [store.getAllKeys(null, MAX_ROWS), store.getAll(null, MAX_ROWS)].map(answerTo),
  );
  const rows = (keys.length < MAX_ROWS ? keys : []).flatMap((key, at) => {
    try {
      return [packed([key, values[at]])];
    } catch {
      return [];
    }
  });
  return { name: store.name, keyPath: store.keyPath, autoIncrement: store.autoIncrement, indexes, rows };
}

/** @param {IDBDatabaseInfo} info @returns {Promise<Database>} */
async function readDatabase({ name = "" }) {
  const database = await answerTo(indexedDB.open(name));
  const reads = [...database.objectStoreNames].map((store) =>
    readStore(database.transaction(store).objectStore(store)),
  );
  // It closes once these have ended, and so holds up no upgrade of the app's.
  database.close();
  return { name, version: database.version, stores: await Promise.all(reads) };
}

/** @returns {Promise<Kept>} */
export async function readStorage() {
  const databases = await Promise.all((await indexedDB.databases()).map(readDatabase));
  return { local: Object.entries(localStorage).sort(), databases };
}

/** It runs in an empty page of the origin. @param {Kept} kept */
export async function restoreStorage({ local, databases = [] }) {
  for (const [key, value] of local) localStorage.setItem(key, value);
  for (const { name, version, stores } of databases) {
    const request = indexedDB.open(name, version);
    request.onupgradeneeded = () => {
      for (const { name, keyPath, autoIncrement, indexes, rows } of stores) {
        const store = request.result.createObjectStore(name, { keyPath, autoIncrement });
        for (const index of indexes) store.createIndex(index.name, index.keyPath, index);
        for (const [key, value] of rows.map(unpacked)) store.put(value, keyPath === null ? key : undefined);
      }
    };
    (await answerTo(request)).close();
  }
}
