// What the docs of release 0.2.0 describe, with its real programs and this broker. `.ci/checks/compatibility` runs it.
// `tests/blackbox/stored.rs` has the stored files.
/* global btoa, fetch, process, sessionStorage, setTimeout, WebSocket */

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { BIN, awaitState, eventually, openWorld, run, serveFromNoProject } from "../browser/harness.mjs";
import { SHOP, awaitStanding, cartOf, choose, openShop, press } from "../browser/shop.mjs";

const OLD_BIN = process.env.TABMUX_OLD_BIN;
const versionIn = async (folder) => (await run(path.join(folder, "tabmux"), ["--version"])).stdout.trim().split(" ")[1];
const [OLD, NEW] = [await versionIn(OLD_BIN), await versionIn(BIN)];
assert.notEqual(NEW, OLD, `${BIN} is out of date`);

/** Runs in the page. `edit` answers with the tab's label, and with `hold` it first waits for `finish()`. */
function app({ name, label }) {
  const execute = async ({ hold }) => {
    sessionStorage.runs = Number(sessionStorage.runs ?? 0) + 1;
    if (hold) await new Promise((resolve) => (globalThis.finish = resolve));
    return label;
  };
  const inputSchema = { type: "object", properties: { hold: { type: "boolean" } } };
  const edit = { name: "edit", description: "Edits.", inputSchema, execute };
  const show = {
    name: "show",
    description: "Shows.",
    inputSchema,
    annotations: { readOnlyHint: true },
    execute: () => label,
  };
  globalThis.tab = globalThis.tabmux.connect({
    name,
    tools: name === "bank" ? [{ ...edit, name: "pay" }] : [edit, show],
  });
}

/** Runs in the page. It scans the session ports for one session, in rawgrid's protocol. */
async function builder(firstPort, sessionId) {
  const again = () => setTimeout(builder, 100, firstPort, sessionId);
  const look = async (_, n) => ({
    port: firstPort + n,
    ...(await (await fetch(`http://127.0.0.1:${firstPort + n}/hello`)).json()),
  });
  const found = (await Promise.allSettled(Array.from({ length: 10 }, look))).find(
    ({ value }) => value?.session.id === sessionId,
  );
  if (!found) return again();
  const socket = new WebSocket(`ws://127.0.0.1:${found.value.port}/`);
  const tools = [{ name: "append", description: "Appends.", inputSchema: { type: "object" } }];
  socket.onclose = again;
  socket.onmessage = ({ data }) => {
    const { type, id } = JSON.parse(data);
    if (type === "hello") socket.send(JSON.stringify({ type: "register", client: { name: "md builder" }, tools }));
    if (type === "call") socket.send(JSON.stringify({ type: "result", id, ok: true, value: "appended" }));
  };
}

const clientOf = async (page) =>
  (await awaitState(page, "connected")) && page.evaluate(() => globalThis.tab.state.client);
const runsOf = (page) => page.evaluate(() => Number(sessionStorage.runs ?? 0));
const lines = (text) =>
  text
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

/** Installs the old release in a world, and starts its broker with one session. */
async function installOld(world) {
  const installed = path.join(world.root, "bin");
  const install = (from) => {
    fs.rmSync(installed, { recursive: true, force: true });
    fs.mkdirSync(installed);
    for (const name of ["tabmux", "tabmux-shim"]) fs.copyFileSync(path.join(from, name), path.join(installed, name));
  };
  const version = async () => (await world.status().catch(() => null))?.broker?.version;
  const old = {
    // The shell drops its last argument, which is the shim that the harness would start.
    agent: (flags = "") =>
      world.agent({ under: ["sh", "-c", `exec "$0" ${flags}`, path.join(installed, "tabmux-shim")] }),
    tabmux: async (...args) => (await run(path.join(OLD_BIN, "tabmux"), args, { env: world.env })).stdout,
    open: (name, label = name) =>
      world.open(
        `<script src="/old.js"></script><script>(${app})(${JSON.stringify({ name, label })})</script>`,
        `/${label}`,
      ),
    /** Installs the new programs over the old, and ends the old broker with `end`. */
    async upgrade(end) {
      install(BIN);
      await end();
      await eventually(`the broker is ${NEW}`, async () => (await version()) === NEW);
    },
  };
  install(OLD_BIN);
  const agent = await old.agent();
  assert.equal(await version(), OLD);
  world.serve("/old.js", await (await fetch(`http://127.0.0.1:${world.hubPort}/tabmux.js`)).text());
  return { old, agent };
}

const awaitTabs = (world, count) =>
  eventually(
    `${count} tabs are connected`,
    async () => (await world.status()).providers.filter((tab) => tab.connected).length === count,
  );

test("sessions that are open when the old broker is killed carry on, run nothing twice and guess no tab", async (t) => {
  const world = await openWorld(t);
  const { old, agent } = await installOld(world);
  const [claimed, building, reader] = [await old.agent(), await old.agent(), await old.agent("--read-only")];
  const [page, twin, bank] = [await old.open("notes"), await old.open("notes", "twin"), await old.open("bank")];
  const [client, id] = [await clientOf(page), await agent.sessionId()];
  await Promise.all([twin, bank].map(clientOf));
  await bank.evaluate((id) => globalThis.tab.claim(id), await claimed.sessionId());
  await world.open(`<script>(${builder})(${world.hubPort + 1}, "${await building.sessionId()}")</script>`, "/builder");
  await building.awaitTool("append");
  assert.deepEqual(
    [await agent.call("edit", {}, client), await claimed.call("pay"), await building.call("append")],
    ["notes", "bank", "appended"],
  );

  const underWay = agent.result("edit", { hold: true });
  await page.waitForFunction(() => globalThis.finish);
  await old.upgrade(world.killBroker);
  await awaitTabs(world, 4);
  await page.evaluate(() => globalThis.finish());
  assert.match((await underWay).content[0].text, /^Outcome unknown/);
  assert.equal(await runsOf(page), 2);

  assert.match(await agent.error("show"), /`client`/);
  assert.deepEqual(
    [await agent.call("edit", {}, client), await agent.call("edit"), await agent.sessionId()],
    ["notes", "notes", id],
  );
  assert.deepEqual([await claimed.call("pay"), await building.call("append")], ["bank", "appended"]);
  assert.equal(await reader.call("show", {}, client), "notes");
  assert.match(await reader.error("edit", {}, client), /^Nothing was run.*read only/);
  assert.deepEqual(await Promise.all([page, twin, bank].map(runsOf)), [4, 0, 2]);
});

test("a new shim lets a change finish and replaces the broker, under which the old tabmux.js claims, reads files, reloads and shares", async (t) => {
  serveFromNoProject(t);
  const world = await openWorld(t);
  const { old, agent: earlier } = await installOld(world);
  const page = await old.open("notes");
  const client = await clientOf(page);
  const underWay = earlier.call("edit", { hold: true });
  await page.waitForFunction(() => globalThis.finish);
  const starting = world.agent({ project: "newer" });
  await eventually("the old broker is leaving", () =>
    fs.readFileSync(path.join(world.root, "state/broker.log"), "utf8").includes("leaving"),
  );
  await page.evaluate(() => globalThis.finish());
  const agent = await starting;
  assert.deepEqual(
    [await underWay, await agent.call("edit"), await runsOf(page), (await world.status()).broker.version],
    ["notes", "notes", 2, NEW],
  );

  const { id, cwd } = (await agent.status()).session;
  fs.writeFileSync(path.join(cwd, "plan.md"), "# Plan");
  fs.writeFileSync(path.join(cwd, "a.svg"), "<svg/>");
  const watched = await page.evaluate(() => new Promise((resolve) => globalThis.tab.watchSessions(resolve)));
  assert.equal(watched.find((session) => session.id === id).cwd, cwd);
  await page.evaluate((id) => globalThis.tab.claim(id), id);
  const files = await page.evaluate(() =>
    Promise.all([globalThis.tab.locate({ name: "plan.md", firstLine: "# Plan" }), globalThis.tab.readImage("a.svg")]),
  );
  assert.deepEqual([files[0].path, files[1].data], [path.join(cwd, "plan.md"), btoa("<svg/>")]);

  await page.reload();
  assert.deepEqual([await clientOf(page), await agent.call("edit")], [client, "notes"]);
  assert.deepEqual(
    (await world.status()).providers.map((tab) => [tab.id, tab.claims]),
    [[client, id]],
  );
  await page.evaluate(() => globalThis.tab.share());
  await eventually("it is shared", async () => !(await world.status()).providers[0].claims);
  assert.equal(await earlier.call("edit", {}, client), "notes");
});

/** The paths of a JSON value's keys, each with the type of its value unless that is null. */
function keysOf(value, place = "") {
  if (typeof value !== "object") return [place, `${place}: ${typeof value}`];
  return [
    place,
    ...Object.entries(value ?? {}).flatMap(([key, inner]) =>
      keysOf(inner, Array.isArray(value) ? `${place}[]` : `${place}.${key}`),
    ),
  ];
}

test("the commands and the built-in tools take the same arguments, and their JSON loses no key", async (t) => {
  const world = await openWorld(t);
  const { old, agent } = await installOld(world);
  const client = await clientOf(await old.open("notes"));
  const survey = async ({ tabmux }) => {
    // The doctor fails if it finds a fault, such as that no agent is set up.
    const json = async (...args) => JSON.parse(await tabmux(...args, "--json").catch(({ stdout }) => stdout));
    assert.equal(await agent.call("edit", {}, client), "notes");
    assert.equal(await tabmux("call", "edit", "{}", "--client", client), "notes\n");
    return keysOf({
      call: await json("call", "show"),
      tools: await json("tools", "--client", client),
      status: await json("status"),
      doctor: await json("doctor"),
      extension: await json("extension"),
      log: lines(await tabmux("log", "--json")).slice(-1),
      client_status: await agent.status(),
      list_client_tools: JSON.parse(await agent.call("list_client_tools")),
      "tools/list": (await agent.request("tools/list")).result,
    });
  };
  const before = await survey(old);
  await old.upgrade(() => world.tabmux("restart"));
  await awaitTabs(world, 1);
  const now = await survey(world);
  assert.deepEqual(
    before.filter((key) => !now.includes(key)),
    [],
  );

  const flagsOf = async ({ tabmux }) => {
    const commands = [...(await tabmux("--help")).matchAll(/^ {2}(?!help|tabmux)([a-z]+) /gm)].map(([, name]) => name);
    const flags = async (name) =>
      (await tabmux(name, "--help")).match(/(?<=^ +(-\w, )?)--[a-z-]+/gm).map((flag) => `${name} ${flag}`);
    return (await Promise.all(commands.map(flags))).flat();
  };
  const [oldFlags, newFlags] = [await flagsOf(old), await flagsOf(world)];
  assert(oldFlags.includes("attach --read-only"));
  assert.deepEqual(
    oldFlags.filter((flag) => !newFlags.includes(flag)),
    [],
  );
});

test("the old extension updates itself, and its tab and the site's settings stay", async (t) => {
  const world = await openShop(t);
  const awaitExtension = (version) =>
    eventually(
      `the extension is ${version}`,
      async () => (await world.manage("getExtensionInfo")).version === version.split("-")[0],
    );
  const { old, agent } = await installOld(world);
  await old.tabmux("extension");
  await world.manage("reload");
  await awaitExtension(OLD);
  const page = await world.visit(SHOP);
  const popup = await world.popupOf(page);
  await press(popup, "Connect this site");
  await choose(popup, `Changes for ${SHOP}: Allow`);
  await page.reload();
  await awaitStanding(popup, "connected");
  await popup.close();
  await agent.awaitTool("add_to_cart");
  const [{ id }] = await world.tabs();

  await old.upgrade(() => world.tabmux("restart"));
  await awaitExtension(NEW);
  await awaitTabs(world, 1);
  // A site whose settings were lost would be gone, or would ask.
  assert.equal(await agent.call("add_to_cart", { item: "tea" }, id), "shop.example has [tea]");
  assert.equal(await cartOf(page), "[tea]");
});
