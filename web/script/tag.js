// What a script tag or connectWebMcp() offers. With `data-inspect` or `data-project` a tag opens the
// main tab: one that is there without any code of the page's, and that the page's own connect() joins.

/** @import { Options, Tab } from "./api.js" */
import { startInspecting } from "./inspect/inspect.js";
import { openMainTab, openTab, settingsFrom } from "./connection/page.js";
import { readStored, writeStored } from "./connection/records.js";
import { awaitToolsDue, collectWebMcp } from "./webmcp/webmcp.js";

/**
 * Resolves once there is a tool to offer.
 * @param {Omit<Options, "tools">} options
 * @param {string | null} stack Where the page asked for it, or null for a script tag.
 * @returns {Promise<Tab>}
 */
export function offerWebMcp(options, stack) {
  if (options.inspect) startInspecting();
  const settings = settingsFrom(options);
  return new Promise((resolve) => {
    const { collector, refreshAll } = collectWebMcp(settings, stack === null, (tools) => {
      if (!tools) {
        collector.tab?.close();
        collector.tab = undefined;
      } else if (collector.tab) {
        collector.tab.setTools(tools);
      } else if (tools.length > 0 || settings.inspect) {
        const tab = (collector.tab = openTab({ ...settings, tools }, stack ?? ""));
        tab.addEventListener("state", () => tab.state.status === "closed" && refreshAll());
        resolve(tab);
      }
    });
  });
}

/** @param {Omit<Options, "tools">} options */
export function offerFromTag(options) {
  if (!options.inspect && !options.project) {
    offerWebMcp(options, null);
    return;
  }
  if (options.inspect) startInspecting();
  const settings = settingsFrom(options);
  const main = openMainTab(settings);

  // To come back from a reload with the inspect tools alone would fail the calls that wait for the page's own.
  const key = `tabmux-tools:${window === window.top ? "top" : "frame"}:${settings.name}`;
  const due = readStored(key).hadTools ? awaitToolsDue() : null;
  addEventListener("pagehide", () => writeStored(key, { hadTools: main.hasPageTools() }));

  let latest = 0;
  collectWebMcp(settings, true, async (tools) => {
    const mine = ++latest;
    if (tools?.length === 0 && due) await due;
    if (mine === latest) main.setTools(tools);
  });
}
