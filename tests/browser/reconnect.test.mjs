// A page that connects more than once: by hot reloading under Vite, as a React effect does, or on purpose.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { createServer } from "vite";
import { awaitState, eventually, openWorld } from "./harness.mjs";

const POLYFILL = `<script src="/node_modules/@mcp-b/webmcp-polyfill/dist/index.iife.js"></script>`;

/** `connect(answer, ...names)` offers tools that give `answer`, and `hold` waits for `release()`. */
function helpers() {
  const held = new Promise((resolve) => (globalThis.release = resolve));
  const hold = (_, { signal }) => {
    globalThis.signals = [...(globalThis.signals ?? []), signal];
    return held;
  };
  globalThis.connect = (answer, ...names) => {
    const tools = names.map((name) => ({ name, execute: name === "hold" ? hold : () => answer }));
    return globalThis.tabmux.connect({ name: "app", tools });
  };
  globalThis.settled = async (tab) => {
    while (tab.state.status === "connecting") await new Promise((resolve) => tab.addEventListener("state", resolve));
    return tab.state;
  };
}

async function setUp(t) {
  const world = await openWorld(t);
  const [agent, other] = [await world.agent(), await world.agent({ project: "other" })];
  const page = await world.open(`${world.script}<script>(${helpers})()</script>`);
  const run = (code) => page.evaluate(`(async () => { ${code} })()`);
  return { world, agent, other, page, run, mine: await agent.sessionId() };
}

const clientsOf = async (agent) => (await agent.status()).clients.map(({ id }) => id);

/** Serves a module under Vite. `save` changes it, and resolves when the page has run it again. */
async function openUnderVite(t, moduleOf) {
  const world = await openWorld(t);
  const [agent, other] = [await world.agent(), await world.agent({ project: "other" })];
  const root = path.join(world.root, "site");
  fs.mkdirSync(root);
  const write = (version) => {
    fs.writeFileSync(
      path.join(root, "main.js"),
      `${moduleOf(version)}; globalThis.version = ${version}; import.meta.hot.accept();`,
    );
  };
  write(0);
  fs.writeFileSync(
    path.join(root, "index.html"),
    `<head>${world.script}<script type="module" src="/main.js"></script></head>`,
  );
  const server = { host: "127.0.0.1", port: world.hubPort + 12, strictPort: true, watch: null };
  const vite = await (await createServer({ root, configFile: false, logLevel: "silent", server })).listen();
  world.onEnd(() => vite.close());
  const origin = `http://127.0.0.1:${server.port}`;
  await world.tabmux("allow", origin);
  const page = await world.context.newPage();
  await Promise.all([
    page.waitForEvent("console", (message) => message.text() === "[vite] connected."),
    page.goto(origin),
  ]);
  await awaitState(page, "connected");
  const save = async (version) => {
    write(version);
    // A real watcher drops a change that comes right after another.
    vite.watcher.emit("change", path.join(root, "main.js"));
    await page.waitForFunction((version) => globalThis.version === version, version);
    await awaitState(page, "connected");
  };
  return { agent, other, page, save };
}

const connecting = (tool, version) =>
  `tabmux.connect({ name: "app", tools: [{ name: "${tool}", execute: () => "version ${version}" }] })`;

test("three saves under Vite leave one tab with one id, and the newest code answers", async (t) => {
  const { agent, save } = await openUnderVite(
    t,
    (version) => `globalThis.tab = ${connecting(version < 3 ? "ask" : "renamed", version)}`,
  );
  const clients = await clientsOf(agent);
  for (const version of [1, 2, 3]) {
    await save(version);
    assert.deepEqual(await clientsOf(agent), clients);
    assert.equal(await agent.call(version < 3 ? "ask" : "renamed"), `version ${version}`);
  }
  assert.deepEqual((await agent.status()).tools, ["renamed"]);
});

test("a save under Vite keeps a tab's claim", async (t) => {
  const { agent, other, page, save } = await openUnderVite(
    t,
    (version) => `globalThis.tab = ${connecting("ask", version)}`,
  );
  await page.evaluate((id) => globalThis.tab.claim(id), await agent.sessionId());
  await save(1);
  assert.deepEqual([await agent.call("ask"), await clientsOf(other)], ["version 1", []]);
});

test("a quick close() and connect() costs neither a running call nor one in the gap", async (t) => {
  const { agent, page, run } = await setUp(t);
  const { client } = await run(`return settled(tab = connect("old", "ask", "hold"))`);
  const running = agent.call("hold");
  await page.waitForFunction("globalThis.signals");
  await run("tab.close()");
  const inTheGap = agent.call("ask");
  await eventually("the broker has seen it close", async () => (await clientsOf(agent)).length === 0);
  assert.equal((await run(`return settled(tab = connect("new", "ask", "hold"))`)).client, client);
  await run(`release("written")`);
  assert.deepEqual(await Promise.all([running, inTheGap]), ["written", "new"]);
  assert.deepEqual(await run("return signals.map(({ aborted }) => aborted)"), [false]);
});

test("a close() that nothing follows aborts the running call and withdraws the tools", async (t) => {
  const { agent, page, run } = await setUp(t);
  await run(`await settled(tab = connect("old", "hold"))`);
  const running = agent.error("hold");
  await page.waitForFunction("globalThis.signals");
  await run("tab.close()");
  assert.match(await running, /^Outcome unknown/);
  await page.waitForFunction("signals[0].aborted");
  assert.deepEqual((await agent.status()).tools, []);
});

test("a repeated connect() does not widen a remembered claim", async (t) => {
  const { agent, other, page, run, mine } = await setUp(t);
  const connectTwice = `connect("first", "ask"); return settled(tab = connect("second", "ask"))`;
  await run(connectTwice);
  await run(`await tab.claim("${mine}")`);
  await page.reload();
  assert.equal((await run(connectTwice)).claim, mine);
  assert.deepEqual([await agent.call("ask"), await clientsOf(other)], ["second", []]);
});

test("a connect() with other tools takes the tab too, and the console says so", async (t) => {
  const { agent, page, run } = await setUp(t);
  const { client } = await run(`return settled(first = connect("first", "left"))`);
  await run(`await settled(connect("second", "right"))`);
  assert.deepEqual(
    [await clientsOf(agent), await agent.call("right"), await run("return first.state.status")],
    [[client], "second", "closed"],
  );
  assert.match(page.logged.join(), /called again for "app".*give each its own name/);
});

test("a tag and two calls of connectWebMcp() offer a tool once", async (t) => {
  const world = await openWorld(t);
  const agent = await world.agent();
  const page = await world.open(`${POLYFILL}${world.script}<script type="module">
    document.modelContext.registerTool({ name: "ask", description: "Asks.", execute: async () => "answer" });
    await tabmux.connectWebMcp();
    globalThis.tab = await tabmux.connectWebMcp();
  </script>`);
  await awaitState(page, "connected");
  assert.deepEqual([await agent.call("ask"), (await clientsOf(agent)).length], ["answer", 1]);
});
