// How long a session's own tab, its browser and its cookies last.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { eventually } from "./harness.mjs";
import { browserProcesses, click, openPage, openSites } from "./sites.mjs";
import { IS_WINDOWS, skipsWithout } from "./system.mjs";

const COUNTER = `<button onclick="fetch('/api/slow').then(() => out.textContent++)">Add</button><p id=out>0</p>`;
const inState = (world, name) => path.join(world.root, "state/browser", name);
/** Windows has no `ps`, but there a profile can be removed only once its browser has ended. */
const awaitEnd = (world) =>
  eventually("no process or profile is left", () => {
    const { hosts, browser } = IS_WINDOWS ? { hosts: [], browser: [] } : browserProcesses(world);
    return hosts.length + browser.length === 0 && !fs.existsSync(inState(world, "profile"));
  });
const awaitRequest = (tree, pathname) =>
  eventually(`${pathname} is asked for`, () => tree.requests().includes(pathname));

test("each worktree has its own cookies and storage, which outlast the browser and go with the worktree", async (t) => {
  const world = await openSites(t);
  const [one, two] = [await world.tree("one", "<p>One"), await world.tree("two", "<p>Two")];
  const [first, second] = [await one.agent(), await two.agent()];
  await first.open({ url: "/login?as=kim" });
  await second.open({ url: "/login?as=lee" });
  const inDatabase = (act) => `new Promise((end) => Object.assign(indexedDB.open("app", 3), {
    onupgradeneeded: ({ target }) => target.result.createObjectStore("auth", { keyPath: "id" }).createIndex("byAge", "at"),
    onsuccess: ({ target }) => target.result.transaction("auth", "readwrite").objectStore("auth").${act}.onsuccess = ({ target }) => end(target.result ?? "none") }))`;
  await first.evaluate(`localStorage.theme = "dark"; ${inDatabase("put({ id: 1, user: 'kim', at: new Date(5) })")}`);
  assert.match(await (await one.agent()).open({ url: "/me" }), /user=kim/);

  await world.tabmux("stop");
  await awaitEnd(world);
  assert.match(await first.open({ url: "/me" }), /user=kim/);
  assert.match(await second.open({ url: "/me" }), /user=lee/);
  assert.equal(await first.evaluate("localStorage.theme"), "dark");
  assert.match(await first.evaluate(inDatabase("index('byAge').get(new Date(5))")), /"user":"kim"/);
  const files = () => fs.readdirSync(inState(world, "sites")).map((name) => inState(world, `sites/${name}`));
  const openToOthers = files().map((file) => !IS_WINDOWS && (fs.statSync(file).mode & 0o77) !== 0);
  assert.deepEqual(openToOthers, [false, false]);

  await world.tabmux("browser", "clear", one.folder);
  assert.match(await first.open({ url: "/me" }), /Cookie: none/);
  assert.equal(await first.evaluate("localStorage.length"), "0");
  assert.match(await second.open(), /user=lee/);
  await two.stop();
  world.git("worktree", "remove", "--force", two.folder);
  await world.tabmux("stop");
  assert(files().every((file) => !fs.readFileSync(file, "utf8").includes("lee")));
});

test("a tab outlives a killed and a replaced broker, and a step that was running then runs once", async (t) => {
  const { world, tree, agent } = await openPage(t, COUNTER);
  const acting = agent.act(click("Add"));
  await awaitRequest(tree, "/api/slow");
  await world.killBroker();
  assert.match(await acting, /\+ 1/);
  await world.tabmux("restart");
  assert.match(await agent.act(click("Add")), /\+ 2/);
  assert.equal(tree.requests().filter((it) => it === "/api/slow").length, 2);
});

test("an endless loop or a crash ends one call, and touches no other session", async (t) => {
  if (skipsWithout(t, "ps")) return;
  const { world, tree, agent } = await openPage(t, `${COUNTER}<button onclick="for (;;);">Spin</button>`);
  const [crashing] = browserProcesses(world).renderers;
  const mate = await tree.agent();
  await mate.open();
  const spinning = agent.failToAct(click("Spin"));
  assert.match(await mate.act(click("Add")), /\+ 1/);
  assert.match(await spinning, /endless loop/);
  assert.match(await agent.error("page_eval", { script: "for (;;);" }), /endless loop/);
  process.kill(crashing, "SIGKILL");
  assert.match(await agent.error("page_text", {}), /crashed/);
  assert.match(await agent.open(), /Spin/);
  assert.match(await mate.act(click("Add")), /\+ 2/);
});

test("a tab closes with its session, and the browser ends when idle or when its host is killed", async (t) => {
  if (skipsWithout(t, "ps")) return;
  const world = await openSites(t);
  const tree = await world.tree("one", COUNTER);
  const [agent, mate] = [await tree.agent(), await tree.agent()];
  await agent.status();
  assert(!fs.existsSync(inState(world, "")));
  await Promise.all([agent.open(), mate.open()]);
  const { hosts } = browserProcesses(world);
  assert.equal(hosts.length, 1);

  mate.shim.stdin.end();
  await once(mate.shim, "exit");
  await eventually("its tab has closed", () => browserProcesses(world).renderers.length === 1);
  const acting = agent.failToAct(click("Add"));
  await awaitRequest(tree, "/api/slow");
  process.kill(hosts[0], "SIGKILL");
  assert.match(await acting, /^Outcome unknown/);
  await awaitEnd(world);
  assert.match(await agent.error("page_text", {}), /Call page_open/);

  fs.appendFileSync(path.join(world.root, "config.toml"), "\nbrowser_idle_s = 0.5\n");
  await agent.open();
  await awaitEnd(world);
  assert.match(await agent.open(), /Add/);
});

test("the browser opens no port", async (t) => {
  if (skipsWithout(t, "/proc")) return;
  const { browser } = browserProcesses((await openPage(t, COUNTER)).world);
  const listening = ["tcp", "tcp6"]
    .flatMap((table) => fs.readFileSync(`/proc/net/${table}`, "utf8").split("\n"))
    .map((line) => line.trim().split(/\s+/))
    .filter((row) => row[3] === "0A")
    .map((row) => `socket:[${row[9]}]`);
  const main = browser.find((pid) => !fs.readFileSync(`/proc/${pid}/cmdline`, "utf8").includes("--type="));
  const held = fs
    .globSync(`/proc/${main}/fd/*`)
    .filter((fd) => fs.existsSync(fd))
    .map((fd) => fs.readlinkSync(fd));
  assert(listening.length > 0 && !held.some((file) => listening.includes(file)));
});

test("without a browser, the agent and doctor say what is wrong", async (t) => {
  const world = await openSites(t, { config: 'browser = "no-such-browser"' });
  const agent = await (await world.tree("one", "<p>One")).agent();
  assert.match(await agent.error("page_open", {}), /no-such-browser, is no program/);
  const { stdout } = await world.tabmux("doctor").catch((failure) => failure);
  assert.match(stdout, /FAULT +browser .*no-such-browser/);
});
