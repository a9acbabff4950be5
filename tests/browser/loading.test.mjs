// The ways that a page loads the script and comes by its tools.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { pathToFileURL } from "node:url";
import { awaitState, eventually, openWorld } from "./harness.mjs";

const POLYFILL = '<script src="/node_modules/@mcp-b/webmcp-polyfill/dist/index.iife.js"></script>';
const ADD =
  "<script>add = (name, execute = () => name) => document.modelContext.registerTool({ name, description: name, annotations: { readOnlyHint: name === 'late' }, execute })</script>";

for (const [how, tag] of [
  ["as a module", (script) => script.replace("<script", '<script type="module" data-name="notes"')],
  [
    "after an element whose id is module",
    (script) => `<p id="module"></p>${script.replace("<script", '<script data-name="notes"')}`,
  ],
]) {
  test(`the tag works ${how}`, async (t) => {
    const world = await openWorld(t);
    const agent = await world.agent();
    const page = await world.open(
      `${POLYFILL}${ADD}<script>add("first"); add("quiet", () => {})</script>${tag(world.script)}`,
    );
    await agent.awaitTool("quiet");
    assert.equal(await page.evaluate(() => typeof globalThis.tabmux.connect), "function");
    assert.match(JSON.stringify((await world.status()).providers), /notes/);
    assert.equal(
      await agent.call("quiet"),
      "The tool ran, and returned nothing.",
      "even one that was registered before the tag",
    );
  });
}

test("the list follows a polyfill that is cleaned up and started again", async (t) => {
  const world = await openWorld(t);
  const agent = await world.agent();
  const page = await world.open(`${world.script}${POLYFILL}${ADD}<script>add("kept"); add("old")</script>`);
  await agent.awaitTool("old");
  await page.evaluate(
    'WebMCPPolyfill.cleanupWebMCPPolyfill(); WebMCPPolyfill.initializeWebMCPPolyfill(); add("kept", () => "anew")',
  );
  assert.equal(await agent.call("kept"), "anew");
  await page.evaluate('add("fresh")');
  await eventually("the list is new", async () => (await agent.status()).tools.toSorted().join() === "fresh,kept");
  await page.evaluate("WebMCPPolyfill.cleanupWebMCPPolyfill()");
  await eventually("the list is empty", async () => (await agent.status()).tools.length === 0);
});

test("a read waits for a tool that registers 3 s after a reload", async (t) => {
  const world = await openWorld(t);
  const agent = await world.agent();
  const page = await world.open(
    `${world.script}${POLYFILL}${ADD}<script>add("early"); setTimeout(() => add("late"), 3000)</script>`,
  );
  await agent.awaitTool("late");
  await page.reload();
  assert.equal(await agent.call("late"), "late");
});

test("a call waits for the tool of the route or the page that the last call opened", async (t) => {
  const world = await openWorld(t);
  const agent = await world.agent();
  const head = world.script + POLYFILL + ADD;
  world.serve("/paid", `${head}<script>setTimeout(() => add("receipt"), 300)</script>`);
  await world.open(`${head}<form toolname=pay tooldescription=Pays toolautosubmit action=/paid></form>
    <script>add("open_cart", () => { history.pushState(null, "", "/cart"); setTimeout(() => add("total"), 300); })</script>`);
  await Promise.all([agent.awaitTool("open_cart"), agent.awaitTool("pay")]);
  await agent.call("open_cart");
  assert.equal(await agent.call("total"), "total");
  await agent.call("pay");
  assert.equal(await agent.call("receipt"), "receipt");
});

test("a page that is not approved logs few errors, and asks at once when the person comes back", async (t) => {
  const world = await openWorld(t, { approved: false });
  await world.agent();
  const page = await world.open(`${world.script}<script>tab = tabmux.connect()</script>`);
  await page.waitForFunction(() => performance.now() > 7000);
  assert(page.logged.length <= 10, `${page.logged.length} lines`);
  assert.equal(page.logged.filter((line) => line.includes("tabmux allow")).length, 1);
  await world.tabmux("allow", world.origin);
  await page.evaluate(() => dispatchEvent(new Event("focus")));
  await awaitState(page, "connected");
});

test("a page that is opened from disk is told to have itself served", async (t) => {
  const world = await openWorld(t);
  await world.agent();
  const file = path.join(world.root, "page.html");
  fs.writeFileSync(file, `${world.script}<script>tab = tabmux.connect()</script>`);
  const page = await world.context.newPage();
  await page.goto(pathToFileURL(file).href);
  await awaitState(page, "not-approved");
  assert.match(
    await page.evaluate(() => globalThis.tab.state.message),
    /^(?!.*tabmux allow).*from disk.*Serve it over http/,
  );
});
