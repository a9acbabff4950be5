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

/** From the least severe to the most. @type {Level[]} */
export const LEVELS = ["debug", "info", "warn", "error"];
/** Each level has its own limit, so that many debug messages can't push an error out. */
const KEPT_PER_LEVEL = 200;

export class Journal {
  /** The serial number of the newest entry. */
  latest = 0;
  /** For each level, its entries and the serial number of the last one that it has dropped. */
  #buffers = LEVELS.map(() => ({ entries: /** @type {Entry[]} */ ([]), dropped: 0 }));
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
    const buffer = this.#buffers[LEVELS.indexOf(level)];
    this.#unread = { serial: ++this.latest, level, text, at, times: 1, exchange };
    buffer.entries.push(this.#unread);
    if (buffer.entries.length > KEPT_PER_LEVEL) buffer.dropped = buffer.entries.shift()?.serial ?? 0;
  }

  /** The serial number that all later messages come after, repeats too. */
  mark() {
    this.#unread = undefined;
    return this.latest;
  }

  /**
   * The entries after a serial number, oldest first, and whether any of them are no longer kept.
   * @param {Level} minLevel
   * @param {number} after
   */
  read(minLevel, after) {
    this.mark();
    const buffers = this.#buffers.slice(LEVELS.indexOf(minLevel));
    const entries = buffers.flatMap((buffer) => buffer.entries).filter(({ serial }) => serial > after);
    entries.sort((one, other) => one.serial - other.serial);
    return { entries, hasGaps: buffers.some(({ dropped }) => dropped > after) };
  }
}
