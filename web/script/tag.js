// What a script tag or connectWebMcp() offers.

/** @import { Options, Tab } from "./api.js" */
/** @import { PageTabs } from "./connection/page.js" */
import { readStored, writeStored } from "./connection/records.js";
import { startInspecting } from "./inspect/inspect.js";
import { awaitToolsDue, collectWebMcp } from "./webmcp/webmcp.js";

/**
 * Connects once there is a tool to offer.
 * @param {PageTabs} page
 * @param {Omit<Options, "tools">} options
 * @returns {Promise<Tab>}
 */
export function connectWebMcp(page, options) {
  if (options.inspect) startInspecting();
  const settings = page.settingsFrom(options);
  return new Promise((resolve) => {
    const { collector, refreshAll } = collectWebMcp(settings, false, (found) => {
      const tools = found ?? [];
      if (collector.tab) {
        collector.tab.setTools(tools);
      } else if (tools.length > 0 || settings.inspect) {
        const tab = (collector.tab = page.connect({ ...settings, tools }));
        tab.addEventListener("state", () => tab.state.status === "closed" && refreshAll());
        resolve(tab);
      }
    });
  });
}

/**
 * Adds the page's WebMCP tools to the tab of the tag's name. With `inspect` or `project` that is the
 * main tab, whose settings are the page's defaults.
 * @param {PageTabs} page
 * @param {Omit<Options, "tools">} options
 */
export function offerFromTag(page, options) {
  if (options.inspect) startInspecting();
  const settings = page.settingsFrom(options);
  if (options.inspect || options.project) page.defaults = settings;
  const tab = page.tabFor(settings);
  tab.tagInspects ||= !!settings.inspect;

  // To come back from a reload with the inspect tools alone would fail the calls that wait for the page's own.
  const key = `tabmux-tools:${window === window.top ? "top" : "frame"}:${settings.name}`;
  const due = readStored(key).hadTools ? awaitToolsDue() : null;
  if (settings.inspect) addEventListener("pagehide", () => writeStored(key, { hadTools: tab.hasPageTools }));

  let latest = 0;
  collectWebMcp(settings, true, async (tools) => {
    const mine = ++latest;
    if (tools?.length === 0 && due) await due;
    if (mine === latest) tab.setTagTools(tools);
  });
}
