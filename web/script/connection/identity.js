// Which tab a connection is to the broker, and whom the person has chosen that it serves.

/** @import { Choice } from "./records.js" */
import { readStored, recordOf, updateRecord, withoutClaim, writeStored } from "./records.js";
import { randomId } from "../util.js";

export class Identity {
  tab = randomId();
  /** New each time that the page is loaded or restored. */
  instance = randomId();
  /** The instance that had this tab's id before, and is known to be over. @type {string | undefined} */
  after;
  /** @type {Choice} */
  choice = { claim: null, shared: null };
  #name;
  #choiceKey;

  /** @param {string} name */
  constructor(name) {
    this.#name = name;
    // Frames share their tab's storage and load in any order, so they could swap ids. They keep none.
    this.#choiceKey = window === window.top ? null : `tabmux-choice:frame:0:${name}`;
    this.restore();
  }

  /** Takes up what the tab's earlier pages have left. */
  restore() {
    if (this.#choiceKey) {
      const stored = readStored(this.#choiceKey);
      // Another frame may have stored it, so it may only narrow.
      const isOwnClaim = stored.claim && stored.claim === this.choice.claim;
      if (stored.shared === false && !isOwnClaim) this.choice = withoutClaim(stored);
      return;
    }
    const { tab = this.tab, instance, claim = null, shared = null } = recordOf(this.#name);
    this.tab = tab;
    this.after = instance;
    this.instance = randomId();
    this.choose({ claim, shared });
  }

  /** @param {Choice} choice */
  choose(choice) {
    this.choice = choice;
    if (this.#choiceKey) writeStored(this.#choiceKey, choice);
    else updateRecord(this.#name, { tab: this.tab, instance: this.instance, ...choice });
  }

  /** Gives up an id that another tab has too. */
  renew() {
    this.tab = randomId();
    this.after = undefined;
    this.choose(withoutClaim(this.choice));
  }
}
