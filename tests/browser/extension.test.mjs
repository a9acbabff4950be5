// Using the extension: connecting a site, and the popup's choices.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { startAgent } from "./agents.mjs";
import { ROOT, awaitState, eventually, picture, serveFromNoProject } from "./harness.mjs";
import { SHOP, SHOP_PAGE, awaitHeld, awaitStanding, cartOf, choose, openShop, press } from "./shop.mjs";

const badgeOf = (popup) => popup.evaluate((tabId) => globalThis.chrome.action.getBadgeText({ tabId }), popup.tabId);
const awaitBadge = (popup, text) => eventually(`the icon says "${text}"`, async () => (await badgeOf(popup)) === text);
const awaitTools = (agent, names) =>
  eventually(`just ${names} are offered`, async () => String((await agent.status()).tools.sort()) === String(names));

for (const isNative of [true, false]) {
  const runtime = isNative ? "native WebMCP" : "the extension's WebMCP";

  test(`with ${runtime}, a site's tools reach sessions from when it is connected until it is disconnected`, async (t) => {
    const world = await openShop(t, { isNative });
    const agent = await world.agent({ capabilities: { elicitation: {} } });
    const { permissions, host_permissions, content_scripts } = JSON.parse(
      fs.readFileSync(path.join(world.folders[0], "manifest.json")),
    );
    assert.deepEqual(
      [permissions, host_permissions, content_scripts],
      [["activeTab", "scripting", "storage"], undefined, undefined],
    );
    const page = await world.visit(SHOP);
    const popup = await world.popupOf(page);
    await awaitStanding(popup, "not connected");
    assert.equal(await page.evaluate(() => "modelContext" in document), isNative);
    await picture(popup, "popup-new");

    await press(popup, "Connect this site");
    if (!isNative) await press(popup, "Reload this tab");
    await awaitStanding(popup, "connected");
    await awaitTools(agent, ["add_to_cart", "show_cart"]);
    const [{ kind, origin, title }] = await world.tabs();
    assert.deepEqual([kind, origin, title], ["extension", SHOP, "Shop"]);
    assert.equal(await agent.call("show_cart"), '{"cart":""}');
    await awaitBadge(popup, "on");

    const adding = agent.call("add_to_cart", { item: "tea", hold: true });
    const [question] = await once(agent, "question");
    assert.equal(await cartOf(page), undefined);
    agent.send({ id: question.id, result: { action: "accept", content: {} } });
    await awaitHeld(page);
    await awaitBadge(popup, "run");
    await page.evaluate(() => globalThis.held.release());
    assert.equal(await adding, "shop.example has [tea]");
    await awaitBadge(popup, "on");

    await choose(popup, "Read only");
    await eventually("it is read-only", async () =>
      JSON.parse(await world.tabmux("tools", "--json")).some(({ rule }) => rule === "deny"),
    );
    assert.match(await agent.error("add_to_cart", { item: "cake" }), /Nothing was run/);
    assert.equal(await agent.call("show_cart"), '{"cart":"[tea]"}');

    const second = await world.visit(`${SHOP}/other`);
    await eventually("both tabs are offered", async () => (await world.tabs()).length === 2);
    await press(popup, "Disconnect this site");
    await awaitTools(agent, []);
    await awaitBadge(popup, "");
    assert.deepEqual(await popup.evaluate(async () => (await globalThis.chrome.permissions.getAll()).origins), []);
    await second.reload();
    assert.equal(await second.evaluate(() => "modelContext" in document), isNative);
  });

  test(`${runtime} registers, refuses, runs, cancels and withdraws tools`, async (t) => {
    const world = await openShop(t, { isNative });
    const agent = await world.agent();
    const { page } = await world.connect(SHOP);
    const seen = await page.evaluate(async () => {
      const context = document.modelContext;
      const offer = (tool, options) =>
        context.registerTool({ description: "A tool.", execute: () => "", ...tool }, options);
      const failureOf = (promise) =>
        promise.then(
          () => "accepted",
          ({ name }) => name,
        );
      globalThis.withdrawal = new AbortController();
      const changed = new Promise((resolve) => context.addEventListener("toolchange", ({ type }) => resolve(type)));
      await offer({ name: "echo", execute: ({ value }) => value }, globalThis.withdrawal);
      await offer({ name: "fail", execute: () => Promise.reject(new Error("out of stock")) });
      const echo = (await context.getTools()).find(({ name }) => name === "echo");
      const bad = [
        offer({ name: "echo" }),
        offer({ name: "" }),
        offer({ name: "a", description: "" }),
        offer({ name: "b", execute: undefined }),
      ];
      const refusals = await Promise.all(
        [...bad, offer({ name: "c" }, { signal: AbortSignal.abort() })].map(failureOf),
      );
      return [
        await changed,
        await context.executeTool(echo, { value: { a: 1 } }),
        await context.executeTool(echo, { value: "text" }),
        ...refusals,
      ];
    });
    assert.deepEqual(seen, [
      "toolchange",
      '{"a":1}',
      "text",
      "InvalidStateError",
      "InvalidStateError",
      "InvalidStateError",
      "TypeError",
      "AbortError",
    ]);
    await awaitTools(agent, ["add_to_cart", "echo", "fail", "show_cart"]);

    for (const value of ['a "b"\n\0😀', "x".repeat(900_000)]) assert.equal(await agent.call("echo", { value }), value);
    assert.equal(await agent.call("echo", { value: { content: [{ type: "text", text: "a result" }] } }), "a result");
    assert.match(await agent.error("fail"), /out of stock/);
    for (const name of ["add_to_cart", "show_cart"]) {
      agent.send({ id: name, method: "tools/call", params: { name, arguments: { item: "tea", hold: true } } });
      await awaitHeld(page);
      agent.send({ method: "notifications/cancelled", params: { requestId: name } });
      await eventually("it is aborted", () =>
        page.evaluate(() => globalThis.held.signal.aborted && delete globalThis.held),
      );
    }
    await page.evaluate(() => globalThis.withdrawal.abort());
    await awaitTools(agent, ["add_to_cart", "fail", "show_cart"]);
  });
}

test("a site's own polyfill is the one that holds its tools", async (t) => {
  const world = await openShop(t);
  const agent = await world.agent();
  world.files.set(
    "/webmcp-polyfill.js",
    fs.readFileSync(path.join(ROOT, "node_modules/@mcp-b/webmcp-polyfill/dist/index.iife.js")),
  );
  world.files.set(
    "/",
    `<script src="/webmcp-polyfill.js"></script>${SHOP_PAGE}<form toolname="search" tooldescription="Searches."><input name="q"></form>`,
  );
  const { page } = await world.connect(SHOP);
  // Only the site's polyfill knows forms, and navigator.modelContext.
  assert(await page.evaluate(() => document.modelContext === navigator.modelContext));
  await awaitTools(agent, ["add_to_cart", "search", "show_cart"]);
  assert.equal(await agent.call("add_to_cart", { item: "tea" }), "shop.example has [tea]");
});

test("the person gives a tab to one session, which lasts through a reload, a stopped worker and a new broker", async (t) => {
  const world = await openShop(t);
  const [checkout, search] = [
    await world.agent({ project: "checkout", name: "claude-code" }),
    await world.agent({ project: "search", name: "codex" }),
  ];
  const { page, popup } = await world.connect(SHOP);
  await choose(popup, /^checkout claude-code/);
  const session = await checkout.sessionId();
  for (const upset of [() => {}, () => page.reload(), () => world.stopWorker(), () => world.killBroker()]) {
    await upset();
    await checkout.status();
    await eventually("it claims the session", async () => (await world.tabs())[0]?.claims === session);
    assert.match(await checkout.call("add_to_cart", { item: "tea" }), /has/);
    assert.deepEqual((await search.status()).clients, []);
  }
  assert.equal(await cartOf(page), "[tea]".repeat(4));
  await checkout.call("show_cart");
  await popup.getByText("ok").nth(1).waitFor();
  await picture(popup, "popup");

  await choose(popup, "All sessions");
  await search.awaitTool("show_cart");
});

test("a site's text and console are read only while its switch is on", async (t) => {
  const world = await openShop(t);
  const agent = await world.agent();
  const { page, popup } = await world.connect(SHOP);
  await awaitTools(agent, ["add_to_cart", "show_cart"]);
  await choose(popup, /requests for .*: On/);
  await awaitTools(agent, ["add_to_cart", "page_console", "page_network", "page_text", "show_cart"]);
  const [{ id }] = (await agent.status()).clients;
  assert.match(await agent.call("page_text"), new RegExp(`^From tab ${id} at [^]*Fine teas`));
  assert.match(await agent.call("page_console"), /^Recording began/m);
  await page.reload();
  assert.match(await agent.call("page_console"), /^(?!.*Recording began).*The shop is open/s);
  await choose(popup, /requests for .*: Off/);
  await awaitTools(agent, ["add_to_cart", "show_cart"]);
});

test("nothing from while the switch was off, or the site disconnected, reaches an agent later", async (t) => {
  serveFromNoProject(t);
  const world = await openShop(t);
  const agent = await world.agent();
  world.serve("/", "<title>Notes</title>");
  const { page, popup } = await world.connect(world.origin);
  await page.route("**/missing-*", (route) => route.fulfill({ status: 404 }));
  const act = (word) =>
    page.evaluate(
      (word) =>
        fetch(`/missing-${word}`)
          .then((answer) => answer.text())
          .then(() => console.log(word)),
      word,
    );
  const readAfterSwitchingOn = async () => {
    await choose(popup, /requests for .*: On/);
    await awaitTools(agent, ["page_console", "page_network", "page_text"]);
    await act("shared");
    const [{ id: client }] = (await agent.status()).clients;
    const lines = await agent.call("page_console", {}, client);
    assert.match(lines, /^Recording began.*missing-shared: status 404.*info: shared/ms);
    assert.doesNotMatch(lines, /private/);
  };
  await act("private-at-first");
  await readAfterSwitchingOn();

  await choose(popup, /requests for .*: Off/);
  await awaitTools(agent, []);
  await act("private-while-off");
  await readAfterSwitchingOn();

  await press(popup, "Disconnect this site");
  await awaitTools(agent, []);
  await act("private-while-disconnected");
  await press(popup, "Connect this site");
  await readAfterSwitchingOn();
});

test("a page with webmcp-local-relay's embed is offered once, and by the extension while its site is connected", async (t) => {
  const world = await openShop(t);
  await world.tabmux("allow", world.origin);
  const agent = await world.agent();
  world.serve(
    "/",
    `<title>Embedded</title><body>
    <script src="/node_modules/@mcp-b/webmcp-polyfill/dist/index.iife.js"></script>
    <script>navigator.modelContext.registerTool({ name: "save", description: "Saves.", execute: async () => ({ content: [{ type: "text", text: "saved" }] }) })</script>
    <script src="/node_modules/@mcp-b/webmcp-local-relay/dist/browser/embed.js" data-relay-port="${world.hubPort + 11}"></script>`,
  );
  const awaitKinds = (kinds) =>
    eventually(`it is offered by ${kinds}`, async () => String((await world.tabs()).map(({ kind }) => kind)) === kinds);
  const page = await world.visit(world.origin);
  await awaitKinds("relay");
  const popup = await world.popupOf(page);
  await press(popup, "Connect this site");
  await choose(popup, "Read only");
  await awaitKinds("extension");

  await page.reload();
  await eventually("the embed has stopped", async () => page.frames().length === 1);
  await awaitKinds("extension");
  assert.match(await agent.error("save"), /Nothing was run/);
  await press(popup, "Disconnect this site");
  await awaitKinds("relay");
});

test("a page's own connection wins once it is approved", async (t) => {
  serveFromNoProject(t);
  const world = await openShop(t);
  const agent = await world.agent();
  world.serve("/shop.js", world.files.get("/shop.js"));
  world.serve("/", world.script + SHOP_PAGE);
  const { page, popup } = await world.connect(world.origin);
  const awaitKinds = (kinds) =>
    eventually(`it is offered by ${kinds}`, async () => String((await world.tabs()).map(({ kind }) => kind)) === kinds);
  await awaitKinds("extension");
  const adding = agent.call("add_to_cart", { item: "tea", hold: true });
  await awaitHeld(page);
  await page.evaluate(() => (globalThis.tab = globalThis.tabmux.connect({ name: "late", tools: [] })) && null);
  await awaitState(page, "not-approved");
  await page.evaluate(() => (globalThis.tab.close(), globalThis.held.release()));
  assert.equal(await adding, "localhost has [tea]");

  await world.tabmux("allow", world.origin);
  await page.evaluate(() => dispatchEvent(new Event("focus")));
  await awaitStanding(popup, "own connection");
  await awaitKinds("hub");

  await page.reload();
  await awaitStanding(popup, "own connection");
  await awaitKinds("hub");
  assert.equal((await agent.status()).clients.filter(({ connected }) => connected).length, 1);
});

test("each dev server's tab has its project, and so gets its own session's calls", async (t) => {
  const world = await openShop(t);
  const html = `<script>${world.files.get("/shop.js")}</script>`;
  const source = `const server = http.createServer((_, response) => response.setHeader("content-type", "text/html").end(${JSON.stringify(html)}));
    server.listen(0, "127.0.0.1", () => console.log(String(server.address().port)));`;
  const projects = [{ name: "one" }, { name: "two" }];
  for (const project of projects) {
    project.agent = await world.agent({ project: project.name });
    const server = spawn(process.execPath, ["-e", source], { cwd: path.join(world.root, project.name) });
    world.onEnd(() => server.kill());
    project.page = (await world.connect(`http://127.0.0.1:${parseInt(await once(server.stdout, "data"))}`)).page;
  }
  await eventually("both are offered", async () => (await world.tabs()).length === 2);
  assert.deepEqual((await world.tabs()).map(({ project }) => path.basename(project.path)).sort(), ["one", "two"]);
  for (const { name, agent, page } of projects) {
    await agent.call("add_to_cart", { item: name });
    assert.equal(await cartOf(page), `[${name}]`);
  }
});

test("real Claude Code calls a site's tool", { skip: !process.env.REAL_AGENT }, async (t) => {
  const world = await openShop(t, { isNative: true });
  const agent = await world.agent();
  const { page } = await world.connect(SHOP);
  await agent.awaitTool("add_to_cart");
  const claude = await startAgent(world, "claude");
  assert.equal(await claude.call("add_to_cart", { item: "tea" }), "shop.example has [tea]");
  assert.equal(await cartOf(page), "[tea]");
});
