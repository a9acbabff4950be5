// The recent messages of one load of a page.

import { withBareUrls } from "../inspect/text.js";

/**
 * @typedef {"debug" | "info" | "warn" | "error"} Level
 * @typedef {(level: Level, text: string, at?: number) => void} Note Takes a message. `at` is on the page's clock.
 * @typedef {{serial: number, level: Level, text: string, at: number, times: number}} Entry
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

  /** @type {Note} */
  note = (level, message, at = performance.now()) => {
    const text = withBareUrls(message);
    if (this.#unread?.level === level && this.#unread.text === text) {
      this.#unread.times++;
      return;
    }
    const shelf = this.#shelves[LEVELS.indexOf(level)];
    this.#unread = { serial: ++this.latest, level, text, at, times: 1 };
    shelf.entries.push(this.#unread);
    if (shelf.entries.length > KEPT_PER_LEVEL) shelf.dropped = shelf.entries.shift()?.serial ?? 0;
  };

  /**
   * The entries after a serial number, oldest first, and whether any of them are no longer kept.
   * @param {Level} mildest
   * @param {number} after
   */
  read(mildest, after) {
    this.#unread = undefined;
    const shelves = this.#shelves.slice(LEVELS.indexOf(mildest));
    const entries = shelves.flatMap((shelf) => shelf.entries).filter(({ serial }) => serial > after);
    entries.sort((one, other) => one.serial - other.serial);
    return { entries, hasGaps: shelves.some(({ dropped }) => dropped > after) };
  }
}
