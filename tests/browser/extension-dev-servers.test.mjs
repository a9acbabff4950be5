// "Connect my dev servers", and whose a dev server's page is when it comes through the extension.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { awaitReply, postComment } from "./comments.mjs";
import { AS_A_PERSON, eventually, serveFromNoProject } from "./harness.mjs";
import { SHOP, awaitStanding, choose, openShop, press } from "./shop.mjs";

const LOOPBACK = ["http", "https"].flatMap((scheme) =>
  ["*.localhost", "127.0.0.1", "[::1]"].map((host) => `${scheme}://${host}/*`),
);

function serve(pages) {
  const server = globalThis.http.createServer(({ url }, response) => {
    const policy = url === "/own" ? {} : { "content-security-policy": "default-src 'none'" };
    response.writeHead(pages[url] ? 200 : 500, { "content-type": "text/html", ...policy });
    response.end(pages[url] ?? "<h1>TypeError in views.py</h1>");
  });
  server.listen(0, "127.0.0.1", () => console.log(String(server.address().port)));
}

/** A session in a project, and that project's server, which knows nothing of tabmux except at /own. */
async function openProject(world, name) {
  const agent = await world.agent({ project: name });
  const pages = {
    "/": `<h1>Home of ${name}</h1>`,
    "/own": `${world.script.replace("<script", "<script data-inspect data-name=shop")}<h1>With a tag</h1>`,
  };
  const source = `(${serve})(${JSON.stringify(pages)})`;
  const server = spawn(process.execPath, ["-e", source], { cwd: path.join(world.root, name) });
  world.onEnd(() => server.kill());
  return { agent, port: parseInt(await once(server.stdout, "data")) };
}

/** Presses the button on any site, and gives that popup. */
async function connectDevServers(world) {
  const popup = await world.popupOf(await world.visit(SHOP));
  for (const pattern of LOOPBACK) await world.manage("addHostPermission", pattern);
  await press(popup, "Connect my dev servers");
  await popup.getByRole("button", { name: "Disconnect my dev servers" }).waitFor();
  return popup;
}

const configOf = (world) => fs.readFileSync(path.join(world.root, "config.toml"), "utf8");
const awaitTabs = (world, count) =>
  eventually(`${count} tabs are connected`, async () => (await world.tabs()).length === count);
const awaitReadable = (agent) => eventually("it has a tab", async () => (await agent.status()).clients.length > 0);

test("one button gives each project its own pages, on any port and on error pages, until it is pressed again", async (t) => {
  const world = await openShop(t);
  const [one, two] = [await openProject(world, "one"), await openProject(world, "two")];
  const stranger = await world.agent({ project: "stranger" });
  const first = await world.visit(`http://127.0.0.1:${one.port}/`);
  const popup = await connectDevServers(world);
  await world.visit(`http://two.localhost:${two.port}/`);
  await awaitTabs(world, 2);
  assert.match(configOf(world), /allow_dev_servers = true/);
  assert.match(await one.agent.call("page_text"), /Home of one/);
  assert.match(await two.agent.call("page_text"), /Home of two/);
  assert.equal((await one.agent.status()).clients.length, 1);
  assert.deepEqual((await stranger.status()).clients, []);
  assert.match(await world.tabmux("doctor").catch(({ stdout }) => stdout), /ok +extension .* 2 tabs connected/);

  await first.goto(`http://127.0.0.1:${one.port}/broken`);
  assert.match(await one.agent.call("page_text"), /TypeError in views.py/);

  await press(popup, "Disconnect my dev servers");
  await awaitTabs(world, 0);
  await eventually("the config is as it was", () => /allow_dev_servers = false/.test(configOf(world)));
  await first.reload();
  assert.equal(await first.evaluate(() => "modelContext" in document), false);
});

test("the button waits for a broker, and a later deny of dev servers holds", async (t) => {
  const world = await openShop(t);
  const popup = await connectDevServers(world);
  await popup.getByText("once tabmux is running").waitFor();
  const { agent, port } = await openProject(world, "one");
  const page = await world.visit(`http://localhost:${port}/`);
  await awaitReadable(agent);

  await world.tabmux("deny", "--dev-servers");
  await page.reload();
  await awaitStanding(await world.popupOf(page), "denied");
  assert.deepEqual(await world.tabs(), []);
  assert.match(configOf(world), /allow_dev_servers = false/);
});

test("the button connects no page that no project serves, and leaves alone a config that it did not change", async (t) => {
  serveFromNoProject(t);
  const world = await openShop(t, { config: "allow_dev_servers = true" });
  const agent = await world.agent();
  const button = await connectDevServers(world);
  const page = await world.open(
    `<script>addEventListener("tabmux:hello", ({ detail }) => (window.isOver = detail.includes("isOver")))</script>Router`,
  );
  await page.waitForFunction(() => globalThis.isOver);
  const { providers, waitingOrigins } = await world.status();
  assert.deepEqual([providers, waitingOrigins], [[], []]);

  const popup = await world.popupOf(page);
  await press(popup, "Connect this site");
  await choose(popup, /requests for .*: On/);
  await awaitReadable(agent);
  await press(button, "Disconnect my dev servers");
  await button.getByRole("button", { name: /^Connect my dev servers/ }).waitFor();
  assert.match(await agent.call("page_text"), /Router/);
  assert.match(configOf(world), /allow_dev_servers = true/);
});

test("a page with its own tabmux.js is one tab, and calls follow it to its server's error page and back", async (t) => {
  const world = await openShop(t);
  const { agent, port } = await openProject(world, "one");
  await connectDevServers(world);
  await eventually("dev servers are allowed", () => /allow_dev_servers = true/.test(configOf(world)));
  const page = await world.visit(`http://localhost:${port}/own`);
  await page.evaluate(
    () => new Promise((done) => addEventListener("tabmux:tools", ({ detail }) => /page_text/.test(detail) && done())),
  );
  await awaitReadable(agent);
  assert.match(await agent.call("page_text"), /With a tag/);
  assert.deepEqual(
    (await world.status()).providers.map(({ kind }) => kind),
    ["hub"],
  );
  for (const [route, text] of [
    ["broken", /TypeError/],
    ["own", /With a tag/],
    ["broken", /TypeError/],
  ]) {
    await page.goto(`http://localhost:${port}/${route}`);
    await eventually(`/${route} is connected`, async () => (await world.tabs())[0]?.url.endsWith(route));
    assert.match(await agent.call("page_text"), text);
  }
});

test("a dev server that is connected singly is its project's alone, unless its origin is allowed", async (t) => {
  const world = await openShop(t);
  const { agent, port } = await openProject(world, "one");
  const stranger = await world.agent({ project: "stranger" });
  const { popup } = await world.connect(`http://localhost:${port}`);
  await choose(popup, /requests for .*: On/);
  await awaitReadable(agent);
  assert.deepEqual((await stranger.status()).clients, []);
  await world.tabmux("allow", `http://localhost:${port}`);
  await awaitReadable(stranger);
});

test("nothing that a site logs while it is denied reaches an agent later", async (t) => {
  const world = await openShop(t);
  const agent = await world.agent();
  const { page, popup } = await world.connect(SHOP);
  await choose(popup, /requests for .*: On/);
  await agent.awaitTool("page_console");
  await world.tabmux("deny", SHOP);
  await awaitStanding(popup, "denied");
  await page.evaluate(() => console.log("while denied"));
  await world.tabmux("allow", SHOP);
  await eventually("it is back", async () => (await world.tabs())[0]?.tools.includes("page_console"));
  await page.evaluate(() => console.log("once allowed"));
  const lines = await agent.call("page_console");
  assert.match(lines, /once allowed/);
  assert.doesNotMatch(lines, /while denied/);
});

test("a dev server's page takes comments through the extension, under any policy, until it is disconnected", async (t) => {
  const world = await openShop(t, { flags: [AS_A_PERSON] });
  const { agent, port } = await openProject(world, "one");
  const popup = await connectDevServers(world);
  const page = await world.visit(`http://one.localhost:${port}/`);
  await postComment(page, "h1", "Too large");
  assert.match(await agent.call("page_comments", {}), /Too large[^]*Home of one/);
  await agent.call("page_reply", { id: 1, text: "It is smaller now." });
  await awaitReply(page, "It is smaller now.");
  await press(popup, "Disconnect my dev servers");
  await page.locator("tabmux-comments").waitFor({ state: "detached" });
});
