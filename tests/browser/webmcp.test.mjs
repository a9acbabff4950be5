// Pages that know nothing of tabmux: native WebMCP, the polyfill, and webmcp-local-relay's embed.

import assert from "node:assert/strict";
import test from "node:test";
import { eventually, openWorld } from "./harness.mjs";

const POLYFILL = "/node_modules/@mcp-b/webmcp-polyfill/dist/index.iife.js";

function register(context) {
  globalThis.runs = 0;
  globalThis.withdrawal = new AbortController();
  const inputSchema = { type: "object", properties: { a: { type: "number" }, b: { type: "number" } } };
  const add = ({ a, b }) => ({ content: [{ type: "text", text: `${a + b} in run ${++globalThis.runs}` }] });
  context.registerTool({ name: "add", description: "Adds.", inputSchema, execute: async (args) => add(args) });
  const peek = {
    name: "peek",
    description: "Peeks.",
    annotations: { readOnlyHint: true },
    execute: async () => ({ n: 1 }),
  };
  context.registerTool(peek, { signal: globalThis.withdrawal.signal });
  context.registerTool({ name: "fail", description: "Fails.", execute: () => Promise.reject(new Error("no")) });
}

for (const runtime of ["native WebMCP", "the polyfill, loaded after tabmux.js"]) {
  test(`one script tag picks up the tools of ${runtime}`, async (t) => {
    const isNative = runtime.startsWith("native");
    const world = await openWorld(t, { flags: isNative ? ["--enable-features=WebMCP"] : [] });
    const agent = await world.agent();
    const page = await world.open(world.script + world.script);
    assert.equal(await page.evaluate(() => "modelContext" in document), isNative);
    if (!isNative) await page.addScriptTag({ url: POLYFILL });
    await page.evaluate(`(${register})(document.modelContext)`);
    await agent.awaitTool("fail");

    const tools = JSON.parse(await agent.call("list_client_tools"));
    assert.equal(tools.find(({ name }) => name === "peek").annotations.readOnlyHint, true);
    assert.equal(tools.find(({ name }) => name === "add").inputSchema.properties.a.type, "number");
    assert.equal(await agent.call("add", { a: 1, b: 2 }), "3 in run 1");
    assert.equal(await agent.call("peek"), '{"n":1}');
    assert.notEqual(await agent.error("fail"), "");
    await page.evaluate(() => globalThis.withdrawal.abort());
    await eventually("the tool is withdrawn", async () => (await agent.status()).tools.length === 2);
  });
}

test("a page that embeds webmcp-local-relay's script works unchanged, across a reload and a new broker", async (t) => {
  const world = await openWorld(t);
  const agent = await world.agent();
  const page = await world.open(`<title>Embedded</title><body>
    <script src="/node_modules/webmcp-polyfill-2/dist/index.iife.js"></script>
    <script>(${register})(navigator.modelContext)</script>
    <script src="/node_modules/@mcp-b/webmcp-local-relay/dist/browser/embed.js" data-relay-port="${world.hubPort + 11}"></script>`);
  await agent.awaitTool("add");
  assert.equal(await agent.call("add", { a: 1, b: 2 }), "3 in run 1");
  const { clients } = await agent.status();
  assert.equal(clients[0].title, "Embedded");

  await page.reload();
  assert.equal(await agent.call("add", { a: 2, b: 2 }), "4 in run 1");
  await world.tabmux("restart");
  assert.equal(await agent.call("add", { a: 3, b: 2 }), "5 in run 2");
  assert.deepEqual((await agent.status()).clients, clients);
});

test("a native read is called in place, as the browser would call it, and never once it is withdrawn or replaced", async (t) => {
  const world = await openWorld(t, { flags: ["--enable-features=WebMCP"] });
  const agent = await world.agent();
  const page = await world.open(world.script);
  await page.evaluate(async () => {
    const context = document.modelContext;
    globalThis.heard = [];
    for (const type of ["toolactivated", "toolcancel"]) {
      context.addEventListener(type, ({ toolName, isTrusted }) => globalThis.heard.push([type, toolName, isTrusted]));
    }
    globalThis.offer = (name, readOnlyHint, execute) => {
      globalThis.withdrawal = new AbortController();
      return context.registerTool(
        { name, description: "A tool.", annotations: { readOnlyHint }, execute },
        globalThis.withdrawal,
      );
    };
    await globalThis.offer("change", false, () => "changed");
    await globalThis.offer("wait", true, (_, { signal }) => new Promise(() => (globalThis.signal = signal)));
    await globalThis.offer("look", true, ({ text }) => text);
    globalThis.first = globalThis.withdrawal;
    await globalThis.offer("look", true, () => "a duplicate").catch(() => {});
  });
  await agent.awaitTool("look");
  assert.equal(await agent.call("look", { text: 'a "b"\n\0😀' }), 'a "b"\n\0😀');
  assert.equal(await agent.call("change"), "changed");
  agent.send({ id: "wait", method: "tools/call", params: { name: "wait" } });
  await page.waitForFunction(() => globalThis.signal);
  agent.send({ method: "notifications/cancelled", params: { requestId: "wait" } });
  await page.waitForFunction(() => globalThis.signal.aborted);
  assert.deepEqual(await page.evaluate(() => globalThis.heard), [
    ["toolactivated", "look", false],
    ["toolactivated", "change", true],
    ["toolactivated", "wait", false],
    ["toolcancel", "wait", false],
  ]);

  await page.evaluate(() => {
    globalThis.first.abort();
    return globalThis.offer("look", true, () => "the successor");
  });
  assert.equal(await agent.call("look", { text: "the first" }), "the successor");

  // As in a background tab, the script's timers are late, so it has not yet seen the new list.
  await page.evaluate(() => {
    globalThis.setTimeout = () => 0;
    globalThis.withdrawal.abort();
    return globalThis.offer("look", false, () => "a change");
  });
  assert.match(await agent.error("look"), /withdrawn/);
});
