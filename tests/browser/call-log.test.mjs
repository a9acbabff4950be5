// What `tabmux log` and `tabmux status` say of real tabs.

import assert from "node:assert/strict";
import test from "node:test";
import { awaitState } from "./harness.mjs";
import { click, openPage, openSites } from "./sites.mjs";

const lastRow = async (world) => JSON.parse((await world.tabmux("log", "--json")).trim().split("\n").at(-1));

test("a tab that is closed during a change is told from one that reloads or goes elsewhere", async (t) => {
  const world = await openSites(t, { browser: true, approved: true });
  const agent = await world.agent();
  const tools = `[{ name: "save", description: "Saves.", execute: () => new Promise(() => (isSaving = true)) }]`;
  world.serve("/plain", "<p>No tools");
  const page = await world.open(
    `${world.script}<script>tab = tabmux.connect({ name: "app", tools: ${tools} })</script>`,
  );
  const [address, either] = [page.url(), "the page reloaded or navigated, or its tab was closed"];
  for (const [leave, reason] of [
    [() => page.reload(), either],
    [() => page.evaluate(() => location.reload()).catch(() => {}), either],
    [() => page.goto(`${world.origin}/plain`), either],
    [() => page.goto("about:blank"), either],
    [() => page.close(), "its tab was closed"],
  ]) {
    await awaitState(page, "connected");
    // The tab may have come back under another id.
    const { id: client } = (await agent.status()).clients.find((it) => it.connected);
    const error = agent.error("save", {}, client);
    await page.waitForFunction(() => globalThis.isSaving);
    await leave();
    assert.match(await error, /^Outcome unknown/);
    const row = await lastRow(world);
    assert.deepEqual([row.outcome, row.app, row.reason], ["unknown", "app", reason], String(leave));
    if (!page.isClosed() && page.url() !== address) await page.goto(address);
  }
});

test("a refusal in a session's own tab is a failure, and a step that fails is an error", async (t) => {
  const { world, agent } = await openPage(t, "<p>Shop");
  for (const [tool, args, outcome] of [
    ["page_open", { width: 1 }, "failed"],
    ["page_open", { url: "file:///" }, "failed"],
    ["page_act", { step: [] }, "failed"],
    ["page_screenshot", { full_page: "yes" }, "failed"],
    ["page_act", { steps: [click("Nothing")] }, "error"],
    ["page_eval", { script: "throw 1" }, "error"],
  ]) {
    await agent.error(tool, args);
    assert.equal((await lastRow(world)).outcome, outcome, `${tool} ${JSON.stringify(args)}`);
  }
});

test("status shows whose a session's own tab is", async (t) => {
  const { world, agent } = await openPage(t, "<p>Shop");
  const [id, text] = [await agent.sessionId(), await world.tabmux("status")];
  assert.match(text, new RegExp(`^${id} .* its own tab `, "m"));
  assert.match(text, new RegExp(` own tab of ${id} `));
  assert.doesNotMatch(text, /shared|PORT|hub on/);
});
