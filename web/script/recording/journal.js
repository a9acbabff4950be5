// The recent messages of one load of a page.

/** @import { Exchange } from "./traffic.js" */

/**
 * @typedef {"debug" | "info" | "warn" | "error"} Level
 * @typedef {(level: Level, text: string) => void} Note Takes a message.
 *
 * @typedef {object} Entry
 * @property {number} serial
 * @property {Level} level
 * @property {string} text
 * @property {number} at On the page's clock.
 * @property {number} times
 * @property {Exchange} [exchange] The failed request that it tells of.
 * @property {Promise<string>} [shown] The text for agents, once one has read it.
 */

/** From the mildest to the gravest. @type {Level[]} */
export const LEVELS = ["debug", "info", "warn", "error"];
/** Each level has its own room, so that chatter can't push an error out. */
const KEPT_PER_LEVEL = 200;

export class Journal {
  /** The serial number of the newest entry. */
  latest = 0;
  /** For each level, its entries and the serial number of the last one that it has dropped. */
  #shelves = LEVELS.map(() => ({ entries: /** @type {Entry[]} */ ([]), dropped: 0 }));
  /** The newest entry, while a repeat may still be counted into it. @type {Entry | undefined} */
  #unread;

  /**
   * @param {Level} level
   * @param {string} text
   * @param {number} at
   * @param {Exchange} [exchange]
   */
  note(level, text, at = performance.now(), exchange) {
    if (this.#unread?.level === level && this.#unread.text === text) {
      this.#unread.times++;
      this.#unread.exchange = exchange;
      return;
    }
    const shelf = this.#shelves[LEVELS.indexOf(level)];
    this.#unread = { serial: ++this.latest, level, text, at, times: 1, exchange };
    shelf.entries.push(this.#unread);
    if (shelf.entries.length > KEPT_PER_LEVEL) shelf.dropped = shelf.entries.shift()?.serial ?? 0;
  }

  /** The serial number that all later messages come after, repeats too. */
  mark() {
    this.#unread = undefined;
    return this.latest;
  }

  /**
   * The entries after a serial number, oldest first, and whether any of them are no longer kept.
   * @param {Level} mildest
   * @param {number} after
   */
  read(mildest, after) {
    this.mark();
    const shelves = this.#shelves.slice(LEVELS.indexOf(mildest));
    const entries = shelves.flatMap((shelf) => shelf.entries).filter(({ serial }) => serial > after);
    entries.sort((one, other) => one.serial - other.serial);
    return { entries, hasGaps: shelves.some(({ dropped }) => dropped > after) };
  }
}
