// A page's tabs, one for each name, and how they follow the page as it comes and goes.

/** @import { Options } from "../api.js" */
/** @import { LinkTo } from "../wire.js" */
/** @import { Settings } from "./tab.js" */
import { startInspecting } from "../inspect/inspect.js";
import { leaveRecords, retakeRecords, takeRecords } from "./records.js";
import { NamedTab } from "./tab.js";

export const HUB_PORT = 47820;

export class PageTabs {
  /** The main tab's settings. @type {Settings | undefined} */
  defaults;
  /** A page that is being prerendered, or is in the back-forward cache, may never be looked at. */
  isShown = false;
  /** @type {Map<string, NamedTab>} */
  #tabs = new Map();

  /** @param {LinkTo} linkTo */
  constructor(linkTo) {
    this.linkTo = linkTo;
  }

  /** Must be called when the script loads, whether or not the page connects. */
  follow() {
    /** @param {() => void} readRecords */
    const show = (readRecords) => {
      this.isShown = true;
      if (window === window.top) readRecords();
      for (const tab of this.#tabs.values()) tab.resume();
    };
    if (Reflect.get(document, "prerendering")) document.addEventListener("prerenderingchange", () => show(takeRecords));
    else show(takeRecords);
    addEventListener("pageshow", ({ persisted }) => persisted && show(retakeRecords));
    // Where there is this event, it comes just before `pagehide` whenever another document follows in the tab.
    let isFollowed = false;
    addEventListener("pageswap", () => (isFollowed = true));
    addEventListener("pagehide", ({ persisted }) => {
      const isClosing = "onpageswap" in window && window === window.top && !isFollowed && !persisted;
      isFollowed = false;
      this.isShown = false;
      leaveRecords();
      for (const tab of this.#tabs.values()) tab.unload(isClosing);
    });
  }

  /**
   * @param {Options} options
   * @returns {Settings}
   */
  settingsFrom({ name, shared = true, port, project, inspect }) {
    name ??= this.defaults?.name ?? location.host;
    port ??= this.defaults?.port ?? HUB_PORT;
    project ??= this.defaults?.project;
    return { name, shared, port, project, inspect };
  }

  /** @param {Settings} settings */
  tabFor(settings) {
    const tab = this.#tabs.get(settings.name) ?? new NamedTab(settings, this);
    this.#tabs.set(settings.name, tab);
    return tab;
  }

  /** @param {Options} options */
  connect(options) {
    if (options.inspect) startInspecting();
    const settings = this.settingsFrom(options);
    return this.tabFor(settings).connect(settings, options.tools ?? []);
  }
}
