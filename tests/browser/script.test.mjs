// tabmux.connect, in a real browser.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { BIN, ROOT, awaitState, eventually, openWorld, run, serveFromNoProject } from "./harness.mjs";

/** Runs are counted in sessionStorage, which outlasts a reload. `hold` calls wait for `release()`. */
function notes(options) {
  const count = (name) => (sessionStorage[name] = Number(sessionStorage[name] ?? 0) + 1);
  const held = new Promise((resolve) => (globalThis.release = resolve));
  const tool = (name, execute, readOnlyHint) => ({
    name,
    inputSchema: { type: "object" },
    annotations: { readOnlyHint },
    execute,
  });
  const tools = [
    tool("echo", (args, { session }) => ({ args, session: session.id, runs: count("echo") })),
    tool("hold_write", () => count("hold_write") && held),
    tool("hold_read", () => (count("hold_read") === 1 ? held : "read again"), true),
    tool("navigate", () => new Promise(() => (location.href = "/next"))),
    tool("picture", () => ({
      content: [{ type: "image", data: document.createElement("canvas").toDataURL(), mimeType: "image/png" }],
    })),
    tool("throw", () => Promise.reject(new RangeError("no such note"))),
    tool("slow", (_, { signal, progress }) => {
      progress(1, 2, "half");
      return new Promise((resolve) => signal.addEventListener("abort", () => resolve(count("aborted"))));
    }),
  ];
  globalThis.tab = globalThis.tabmux.connect({ name: "notes", tools, ...options });
  addEventListener("pageshow", ({ persisted }) => (globalThis.restored = persisted));
}

const html = (world, options = {}) =>
  `<title>Notes</title>${world.script}<script>(${notes})(${JSON.stringify(options)})</script>`;
/** For pages that can't load the script from the hub. */
const bundled = `<script>${(await run(path.join(BIN, "tabmux"), ["script"])).stdout}</script>`;
const runs = (page, name) => page.evaluate((name) => Number(sessionStorage[name] ?? 0), name);
const awaitRun = (page, name) => page.waitForFunction((name) => sessionStorage[name], name);
const clientOf = async (page) =>
  (await awaitState(page, "connected")) && page.evaluate(() => globalThis.tab.state.client);

async function setUp(t, options) {
  const world = await openWorld(t);
  const agent = await world.agent();
  const page = await world.open(html(world, options));
  return { world, agent, page, client: options?.shared === false ? null : await clientOf(page) };
}

test("the manual's first snippet works as it stands", async (t) => {
  const world = await openWorld(t);
  const agent = await world.agent();
  const snippet = fs.readFileSync(path.join(ROOT, "docs/pages.md"), "utf8").match(/```html\n(.*?)```/s)[1];
  const page = await world.open(snippet.replace("47820", world.hubPort));
  await agent.awaitTool("set_title");
  await agent.call("set_title", { title: "From the agent" });
  assert.equal(await page.title(), "From the agent");
  await eventually(
    "agents see the new title",
    async () => (await agent.status()).clients[0].title === "From the agent",
  );
});

test("results, pictures, throws, progress and cancels pass", async (t) => {
  const { agent, page } = await setUp(t);
  assert.deepEqual(JSON.parse(await agent.call("echo", { a: "é" })).args, { a: "é" });
  assert.match((await agent.result("picture")).content[0].data, /^iVBOR/);
  assert.equal(await agent.error("throw"), "no such note");

  agent.send({ id: "slow", method: "tools/call", params: { name: "slow", _meta: { progressToken: 7 } } });
  const progress = await eventually("there is progress", () =>
    agent.notifications.find(({ params }) => params?.progressToken),
  );
  assert.deepEqual(progress.params, { progressToken: 7, progress: 1, total: 2, message: "half" });
  agent.send({ method: "notifications/cancelled", params: { requestId: "slow" } });
  await awaitRun(page, "aborted");
});

test("fifty sessions call one tab with the same request ids", async (t) => {
  const { world, page } = await setUp(t);
  const agents = await Promise.all(Array.from({ length: 50 }, () => world.agent()));
  const answers = await Promise.all(agents.map(async (agent, n) => JSON.parse(await agent.call("echo", { n }))));
  const ids = await Promise.all(agents.map(async (agent) => (await agent.status()).session.id));
  assert.deepEqual(
    answers.map(({ args, session }) => [args.n, session]),
    [...ids.entries()],
  );
  assert.equal(await runs(page, "echo"), 50);
});

test("a reload repeats a read, fails a write, and keeps the tab's identity", async (t) => {
  const { agent, page, client } = await setUp(t);
  const [read, write] = [agent.call("hold_read"), agent.error("hold_write")];
  await awaitRun(page, "hold_write");
  await page.reload();
  assert.equal(await read, "read again");
  assert.match(await write, /^Outcome unknown: the page reloaded/);
  assert.deepEqual([await clientOf(page), await runs(page, "hold_write")], [client, 1]);
});

test("a duplicated tab gets its own identity, and both keep theirs", async (t) => {
  const { world, agent, page, client } = await setUp(t);
  await agent.call("echo");
  const [duplicate] = await Promise.all([
    world.context.waitForEvent("page"),
    page.evaluate(() => void open(location.href)),
  ]);
  const other = await clientOf(duplicate);
  assert.equal(await runs(duplicate, "echo"), 1, "it has a copy of sessionStorage");
  assert.notEqual(other, client);

  await Promise.all([duplicate.reload(), page.reload()]);
  assert.deepEqual([await clientOf(page), await clientOf(duplicate)], [client, other]);
  await agent.call("echo");
  assert.deepEqual([await runs(page, "echo"), await runs(duplicate, "echo")], [2, 1]);
});

test("back and forward keep the identity, through the back-forward cache", async (t) => {
  const { world, agent, page, client } = await setUp(t);
  world.serve("/next", html(world));
  await page.goto(`${world.origin}/next`);
  for (const step of [-1, 1]) {
    await eventually("the page is connected", async () => (await agent.status()).clients[0].connected);
    // Playwright loses sight of a page that comes out of the cache, so this goes to the browser itself.
    const browser = await world.context.newCDPSession(page);
    const evaluate = async (expression) =>
      (await browser.send("Runtime.evaluate", { expression }).catch(() => null))?.result.value;
    await evaluate(`history.go(${step})`);
    const place = step < 0 ? "/" : "/next";
    await eventually("it is back from the cache", () => evaluate(`location.pathname === "${place}" && restored`));
    await agent.call("echo");
    assert.deepEqual(
      (await agent.status()).clients.map(({ id, url }) => [id, url]),
      [[client, world.origin + place]],
    );
  }
});

test("a call to a frozen tab fails as not run, and does not start when the tab wakes", async (t) => {
  const world = await openWorld(t);
  const agent = await world.agent();
  world.serve("/", html(world));
  // A page that Playwright drives always counts as visible, and Chromium freezes only hidden ones.
  const chromium = await world.context.browser().newBrowserCDPSession();
  const { browserContextId } = await chromium.send("Target.createBrowserContext");
  const { targetId } = await chromium.send("Target.createTarget", { url: world.origin, browserContextId });
  const { sessionId } = await chromium.send("Target.attachToTarget", { targetId });
  const become = async (state) => {
    const message = JSON.stringify({ id: 1, method: "Page.setWebLifecycleState", params: { state } });
    await Promise.all([
      once(chromium, "Target.receivedMessageFromTarget"),
      chromium.send("Target.sendMessageToTarget", { sessionId, message }),
    ]);
  };
  await agent.awaitTool("echo");
  await become("frozen");
  assert.match(await agent.error("echo"), /asleep or busy/);
  await become("active");
  assert.equal(JSON.parse(await agent.call("echo")).runs, 1);
});

test("a tool that navigates fails at once, and the next call waits for the new page", async (t) => {
  const { world, agent } = await setUp(t);
  world.serve("/next", html(world));
  assert.match(await agent.error("navigate"), /navigated away/);
  await agent.call("echo");
  assert.equal((await agent.status()).clients[0].url, `${world.origin}/next`);
});

for (const when of ["after", "before"]) {
  test(`kill -9 during a write gives one ordinary result and one run, if it ends ${when} the tab is back`, async (t) => {
    const { world, agent, page, client } = await setUp(t);
    const write = agent.call("hold_write");
    await awaitRun(page, "hold_write");
    const status = when === "after" ? "connected" : "connecting";
    await page.evaluate((status) => {
      globalThis.tab.addEventListener(
        "state",
        () => globalThis.tab.state.status === status && globalThis.release("written"),
      );
    }, status);
    await world.killBroker();
    assert.deepEqual([await write, await runs(page, "hold_write"), await clientOf(page)], ["written", 1, client]);
  });
}

test("a page of an unknown origin says how to approve it, and connects by itself once it is", async (t) => {
  const world = await openWorld(t, { approved: false });
  const agent = await world.agent();
  const page = await world.open(html(world));
  await awaitState(page, "not-approved");
  assert((await page.evaluate(() => globalThis.tab.state.message)).endsWith(`tabmux allow ${world.origin}`));
  assert.deepEqual((await world.status()).waitingOrigins, [world.origin]);
  await world.tabmux("allow", world.origin);
  await awaitState(page, "connected");
  await agent.call("echo");
  await world.tabmux("deny", world.origin);
  await awaitState(page, "not-approved");
  await world.tabmux("stop");
  await awaitState(page, "no-broker");
});

test("a page whose policy blocks the hub says so, and one that allows only the socket gets by", async (t) => {
  const world = await openWorld(t);
  const agent = await world.agent();
  await awaitState(
    await world.open(html(world), "/none", { "content-security-policy": "connect-src 'self'" }),
    "blocked-by-csp",
  );
  const page = await world.open(html(world), "/ws", {
    "content-security-policy": `connect-src ws://127.0.0.1:${world.hubPort}`,
  });
  await awaitState(page, "connected");
  await page.evaluate(() => globalThis.release("let go"));
  await agent.call("echo");
  await world.killBroker();
  await agent.call("hold_read");
});

test("a public site whose visitor has denied the permission says so", async (t) => {
  const world = await openWorld(t, { flags: ["--host-resolver-rules=MAP site.test 127.0.0.1"] });
  await world.agent();
  const page = await world.open("");
  // A real denial needs a site with a public address, so this one plays the browser's part: no answer, and "denied".
  const denial = `navigator.permissions.query = async ({ name }) => ({ state: name === "loopback-network" && "denied" })`;
  world.serve("/public", `${bundled}<script>${denial}; tab = tabmux.connect({ port: ${world.hubPort + 12} })</script>`);
  await page.goto(`${world.origin.replace("localhost", "site.test")}/public`);
  await awaitState(page, "permission-denied");
});

test("an https page in Safari says why it can't connect", async (t) => {
  const world = await openWorld(t);
  const page = await world.open("");
  // Chromium plays Safari's part: its vendor, and no answer.
  const safari = `Object.defineProperty(navigator, "vendor", { value: "Apple Computer, Inc." }); fetch = () => Promise.reject()`;
  const body = `${bundled}<script>${safari}; tab = tabmux.connect({ port: ${world.hubPort} })</script>`;
  await page.route("https://localhost/", (route) => route.fulfill({ body, contentType: "text/html" }));
  await page.goto("https://localhost/");
  await awaitState(page, "safari-https");
});

test("a discarded tab keeps its identity, though it never said that it was leaving", async (t) => {
  const { world, page, client } = await setUp(t);
  // Playwright can't follow a real discard, so this leaves what one does: the storage of a live page, and the flag.
  const storage = await page.evaluate(() => JSON.stringify(sessionStorage));
  world.serve(
    "/",
    `<script>Object.assign(sessionStorage, ${storage}); Object.defineProperty(document, "wasDiscarded", { value: true })</script>${html(world)}`,
  );
  await page.reload();
  assert.equal(await clientOf(page), client);
});

test("a page that is being prerendered opens no socket until it is shown", async (t) => {
  const world = await openWorld(t);
  await world.agent();
  // Chromium does not prerender under Playwright, so this sets its flag and sends its event.
  const prerendering = `Object.defineProperty(document, "prerendering", { value: true })`;
  const counting = `sockets = 0; WebSocket = class extends WebSocket { n = ++sockets }`;
  const page = await world.open(`<script>${prerendering}; ${counting}</script>${html(world)}`);
  assert.equal(await page.evaluate(() => globalThis.sockets), 0);
  await page.evaluate(() => document.dispatchEvent(new Event("prerenderingchange")));
  await awaitState(page, "connected");
});

test("the console says why a tool was repaired or withheld", async (t) => {
  const { agent, page } = await setUp(t);
  await page.evaluate(() => {
    const execute = () => "ran";
    globalThis.tab.setTools([
      { name: "a b", execute },
      { name: "list", inputSchema: { type: "array" }, execute },
      { name: "inert" },
    ]);
  });
  await agent.awaitTool("a_b");
  assert.equal(await agent.call("a_b"), "ran");
  for (const part of ['"a b" is repaired', '"list" is withheld: its inputSchema', '"inert" is withheld']) {
    await eventually(`the console has ${part}`, () => page.logged.some((line) => line.includes(part)));
  }
});

test("a tab watches sessions, claims one, reads its files, and keeps the claim until it is taken", async (t) => {
  serveFromNoProject(t);
  const { world, agent, page } = await setUp(t, { shared: false });
  const other = await world.agent({ project: "other" });
  fs.writeFileSync(path.join(world.root, "project/plan.md"), "# Plan");
  fs.writeFileSync(path.join(world.root, "project/a.svg"), "<svg/>");
  await awaitState(page, "standby");
  const id = await page.evaluate(async () => {
    const sessions = await new Promise((resolve) => globalThis.tab.watchSessions(resolve));
    const { id } = sessions.find(({ cwd, host }) => cwd.endsWith("project") && host.kind);
    return globalThis.tab.claim(id).then(() => id);
  });
  assert.match((await page.evaluate(() => globalThis.tab.readImage("a.svg"))).message, /called one of its tools/);
  await agent.result("picture");
  const files = await page.evaluate(() =>
    Promise.all([globalThis.tab.locate({ name: "plan.md", firstLine: "# Plan" }), globalThis.tab.readImage("a.svg")]),
  );
  assert.deepEqual([files[0].path, files[1].data], [path.join(world.root, "project/plan.md"), btoa("<svg/>")]);

  await page.reload();
  await world.killBroker();
  assert.equal(JSON.parse(await agent.call("echo")).session, id);
  assert.deepEqual((await other.status()).tools, []);

  const rival = await world.open(html(world, { shared: false }));
  await awaitState(rival, "standby");
  await assert.rejects(
    rival.evaluate(() => globalThis.tab.claim("00000000")),
    /not connected/,
  );
  await rival.evaluate((id) => globalThis.tab.claim(id), id);
  await awaitState(page, "standby");
  await rival.evaluate(() => globalThis.tab.close());
  await page.evaluate(() => globalThis.tab.share());
  await other.awaitTool("echo");
  assert.equal((await agent.status()).clients.length, 1);
});
