// What an agent is told while the person is looking at a tab that does not serve it.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { awaitState, eventually } from "./harness.mjs";
import { openSites } from "./sites.mjs";

// No answer here may wait for the grace, which is longer than the tests' patience.
const config = "reconnect_grace_s = 600\n";
const pageWith = (world) =>
  `${world.script}<script>tab = tabmux.connect({ name: "app", tools: [{ name: "add", description: "Adds.", execute: () => "added" }] })</script>`;

test("an agent is told that its project's page waits for approval, was given away, or went to a page without the script", async (t) => {
  const world = await openSites(t, { browser: true, config });
  const [tree, other] = [await world.tree("one", pageWith(world)), await world.tree("other", "")];
  const [agent, mate, stranger] = [await tree.agent(), await tree.agent(), await other.agent()];
  const page = await world.context.newPage();
  await page.goto(`${tree.origin}/`);
  await awaitState(page, "not-approved");
  assert.match(await agent.error("add", {}), /waiting for approval.*allow --dev-servers/);
  assert.doesNotMatch(await stranger.error("page_text", {}), /approval/);

  await world.tabmux("allow", "--dev-servers");
  await agent.awaitTool("add");
  assert.equal(await agent.call("add", {}), "added");
  await page.evaluate((id) => globalThis.tab.claim(id), await mate.sessionId());
  const given = await agent.error("add", {});
  assert.match(given, /given it to another session/);
  assert.doesNotMatch(given, /to open its server/);
  assert.match((await agent.status()).howToConnect, /given it to another session/);
  assert.doesNotMatch(await stranger.error("page_text", {}), /another session/);

  await page.goto(`${tree.origin}/missing`);
  assert.match(await mate.error("add", {}), new RegExp(`without tabmux's script.*last at "${tree.origin}/"`));
});

test("a site's route with no tools does not keep the last route's", async (t) => {
  const world = await openSites(t, { browser: true, approved: true, config });
  const agent = await world.agent();
  const page = await world.open(pageWith(world));
  await agent.awaitTool("add");
  assert.equal(await agent.call("add", {}), "added");
  world.serve("/plain", "<p>No tools");
  await page.goto(`${world.origin}/plain`);
  assert.match(await agent.error("add", {}), /gone to a page without/);
  await eventually("its tools are unlisted", async () => !(await agent.status()).tools.includes("add"));
  await page.goto(`${world.origin}/`);
  await agent.awaitTool("add");
});

test("the address that is suggested for a linked worktree has cookies of its own, and the right scheme", async (t) => {
  const world = await openSites(t, { config: `${config}allow_dev_servers = true` });
  const tree = await world.tree("Search_2", "", { serves: false });
  const request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=dev -keyout dev.pem -out dev.pem";
  execFileSync("openssl", request.split(" "), { cwd: tree.folder, stdio: "pipe" });
  const agent = await tree.agent();
  const secure = new URL(await tree.serve()).port;
  fs.rmSync(path.join(tree.folder, "dev.pem"));
  const plain = new URL(await tree.serve()).port;
  const refusal = await agent.error("page_text", {});
  for (const address of [`https://search-2.localhost:${secure}/`, `http://search-2.localhost:${plain}/`])
    assert(refusal.includes(address), refusal);
});

test("a database in the project is no dev server, and each server is probed only once", async (t) => {
  const world = await openSites(t);
  const tree = await world.tree("one", "<p>The app");
  const hangUp = `net.createServer((it) => it.on("data", () => { console.log("probed"); it.destroy() })).listen(0, "127.0.0.1", () => console.log("up"))`;
  const database = spawn(process.execPath, ["-e", hangUp], { cwd: tree.folder });
  world.onEnd(() => database.kill());
  await once(database.stdout, "data");
  let said = "";
  database.stdout.on("data", (data) => (said += data));
  const agent = await tree.agent();
  await eventually("it is found out", async () => (await agent.status()).devServers.length === 1);
  await eventually("its probes are heard of", () => said.includes("probed\nprobed\n"));
  const before = said;
  assert.match((await agent.status()).devServers.join(), new RegExp(`:${new URL(tree.origin).port}/$`));
  database.kill();
  await once(database, "close");
  assert.equal(said, before);
});
