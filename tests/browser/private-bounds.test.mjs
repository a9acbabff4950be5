// Where a session's own tab may go, whose it is, and what the person's settings stop.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { BIN, run, serveFromNoProject } from "./harness.mjs";
import { click, openPage, openSites } from "./sites.mjs";

const TOOLS = ["page_open", "page_act", "page_screenshot", "page_eval", "page_console", "page_network", "page_text"];
const listed = async (agent) => (await agent.request("tools/list")).result.tools;
const pageTools = async (agent) => (await listed(agent)).filter(({ name }) => TOOLS.includes(name));

test("a session with a project lists the tools from its start, in under 8 kB, and others are told why not", async (t) => {
  const world = await openSites(t);
  const tree = await world.tree("one", "<p>One");
  const agent = await tree.agent();
  assert.deepEqual(
    (await pageTools(agent)).map(({ name }) => name),
    TOOLS,
  );
  assert(JSON.stringify(await listed(agent)).length < 8000);
  assert.match(await agent.error("page_text", {}), /call page_open/);
  assert.match(await agent.error("page_act", { steps: [click("A")] }), /not open. Call page_open/);

  const fixed = await tree.agent({ flags: ["--fixed-tools"] });
  assert.deepEqual(await pageTools(fixed), []);
  assert.match(await fixed.open(), /One/);
  assert.deepEqual(
    (await fixed.status()).clients.map(({ own }) => own),
    [true],
  );
  const only = await tree.agent({ flags: ["--only", "rawgrid"] });
  assert.deepEqual(await pageTools(only), []);
  assert.match(await only.error("page_open", {}), /--only/);
  assert.match(await (await world.agent({ project: "." })).error("page_open", {}), /no project/);
});

test("it finds its project's server: one that is starting, one with a dev certificate, or several", async (t) => {
  const world = await openSites(t);
  const tree = await world.tree("one", "<p>Secure", { serves: false });
  const request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=dev -keyout dev.pem -out dev.pem";
  execFileSync("openssl", request.split(" "), { cwd: tree.folder, stdio: "pipe" });
  const agent = await tree.agent();
  const [opened, first] = await Promise.all([agent.open(), tree.serve()]);
  assert.match(opened, new RegExp(`URL: https://localhost:[^]*Secure`));
  fs.rmSync(path.join(tree.folder, "dev.pem"));
  const second = await tree.serve();
  const refusal = await (await tree.agent()).error("page_open", {});
  assert(refusal.includes(first) && refusal.includes(second), refusal);
});

test("no route leads to another worktree's server, a file, or a page of the browser's or tabmux's", async (t) => {
  const { world, agent, tree } = await openPage(t, "<p>Mine");
  const other = await world.tree("other", "<p>Theirs");
  const hub = `http://127.0.0.1:${world.hubPort}/`;
  assert.match(await agent.error("page_open", { url: other.origin }), /another worktree/);
  for (const url of ["file:///etc/hostname", "chrome://version", "data:text/html,x", `view-source:${tree.origin}`, hub])
    assert.match(await agent.error("page_open", { url }), /Only http and https|not served from this project/, url);

  const port = new URL(other.origin).port;
  for (const host of ["localhost", "127.0.0.1", "a.localhost", "[::ffff:127.0.0.1]", "0.0.0.0", "localhost."]) {
    const fetched = await agent.evaluate(
      `fetch("http://${host}:${port}/", { mode: "no-cors" }).then(() => "sent", () => "stopped")`,
    );
    assert.equal(fetched, "stopped", host);
  }
  const viaSocket = (url) =>
    `new Promise((end) => Object.assign(new WebSocket("${url}"), { onopen: () => end("open"), onerror: () => end("stopped") }))`;
  assert.equal(await agent.evaluate(viaSocket(`ws://localhost:${port}/`)), "stopped");
  assert.equal(await agent.evaluate(viaSocket(hub.replace("http", "ws"))), "stopped");
  assert.equal(await agent.evaluate(viaSocket(tree.origin.replace("http", "ws"))), "open");
  const inWorker = `new Promise((end) => new Worker(URL.createObjectURL(new Blob([\`fetch("${other.origin}", { mode: "no-cors" }).then(() => "sent", () => "stopped").then(postMessage)\`]))).onmessage = ({ data }) => end(data))`;
  assert.equal(await agent.evaluate(inWorker), "stopped");
  for (const url of [other.origin, `/away?to=${other.origin}`, "file:///etc/hostname", "chrome://version", hub]) {
    await agent.open({ url: "/" });
    await agent.result("page_eval", { script: `location.href = ${JSON.stringify(url)}` });
    const [{ text }] = (await agent.result("page_text", {})).content;
    assert.match(text, /Mine|did not load|outside this project|navigated away/, url);
  }
  assert.deepEqual(other.requests(), [""]);
});

test("where the app goes by itself, the agent is told and can do nothing, until that origin is allowed", async (t) => {
  serveFromNoProject(t);
  const world = await openSites(t);
  world.serve("/sign-in", "<p>Provider's secret <button>Grant</button><script>alert('A secret code')</script>");
  const tree = await world.tree("one", `<a href="/away?to=${world.origin}/sign-in?state=abc123">Log in</a>`);
  const agent = await tree.agent();
  await agent.open();
  const told = await agent.act(click("Log in"));
  assert(told.includes(`${world.origin}/sign-in"`) && !/secret|abc123/.test(told), told);
  for (const [tool, args] of [
    ["page_text", {}],
    ["page_console", {}],
    ["page_screenshot", {}],
    ["page_eval", { script: "1" }],
    ["page_act", { steps: [click("Grant")] }],
    ["page_act", { steps: [{ action: "press", text: "Tab" }] }],
  ])
    assert.match(await agent.error(tool, args), /outside this project/, tool);
  assert.match(await agent.act({ action: "back" }), /Log in/);
  await world.tabmux("allow", world.origin);
  assert.match(await agent.open({ url: `${world.origin}/sign-in` }), /Provider's secret/);
  await world.tabmux("deny", world.origin);
  assert.match(await agent.error("page_text", {}), /outside this project/);
});

test("opening, acting and evaluating are changes, which a pause, --read-only and the rules stop", async (t) => {
  const { world, tree, agent } = await openPage(t, "<button onclick='this.textContent++'>0</button>");
  const changes = [
    ["page_open", {}],
    ["page_act", { steps: [click("0")] }],
    ["page_eval", { script: "document.body.remove()" }],
  ];
  await world.tabmux("pause");
  for (const change of changes) assert.match(await agent.error(...change), /paused/);
  assert.equal((await agent.result("page_screenshot", {})).content[0].type, "image");
  await world.tabmux("resume");
  assert.match(await (await tree.agent({ flags: ["--read-only"] })).error("page_open", {}), /read only/);

  await world.tabmux("allow", tree.origin, "--changes", "deny");
  const before = tree.requests();
  for (const change of changes) assert.match(await agent.error(...change), /do not allow/);
  assert.match(await (await tree.agent()).error("page_open", {}), /do not allow/);
  assert.deepEqual(tree.requests(), before);
  assert.match(await agent.call("page_text", {}), /"0"/);

  await world.tabmux("allow", tree.origin, "--changes", "ask");
  const asking = await tree.agent({ capabilities: { elicitation: {} } });
  const questions = [];
  asking.on("question", ({ id, params }) =>
    asking.send({ id, result: { action: questions.push(params.message) === 1 ? "accept" : "decline", content: {} } }),
  );
  assert.match(await asking.open(), /"0"/);
  assert.match(await asking.failToAct(click("0")), /approval/);
  assert.equal(questions.length, 2);
});

test("the app's tools work there once, its page is no second tab, and the person's tab stays in reach", async (t) => {
  const world = await openSites(t, { browser: true, config: "allow_dev_servers = true" });
  const tree = await world.tree(
    "one",
    `${world.script}<p id=count>0</p><script>tabmux.connect({ name: "counter", inspect: true, tools: [{ name: "add", description: "Adds one.", execute: () => ++count.textContent }] })</script>`,
  );
  const [agent, mate] = [await tree.agent(), await tree.agent()];
  await agent.open();
  assert.equal(await agent.call("add", {}), "1");
  assert.deepEqual((await mate.status()).clients, []);
  const [{ id: own }] = (await agent.status()).clients;
  assert.match(await mate.error("page_text", {}, own), /is not open/);

  const page = await world.context.newPage();
  await page.goto(tree.origin);
  await mate.awaitTool("add");
  const { clients } = await agent.status();
  assert.equal(clients.length, 2);
  const persons = clients.find(({ id }) => id !== own).id;
  assert.deepEqual(
    (await listed(agent)).filter(({ name }) => /add|page_text/.test(name)).map(({ name }) => name),
    ["page_text", "add"],
  );
  assert.equal(await agent.call("add", {}, persons), "1");
  assert.equal(await agent.call("add", {}), "2");
  assert.equal(await mate.call("add", {}), "2");
  assert.match(await agent.error("page_eval", { script: "1" }, persons), /does not have this tool/);

  // The list that a session has from its start must say what the script's own tools do.
  const ofScript = JSON.parse(await agent.call("list_client_tools", { client: persons })).filter(({ name }) =>
    TOOLS.includes(name),
  );
  assert.deepEqual(ofScript, JSON.parse(await agent.call("list_client_tools", { client: own })).slice(4, 7));
});

test("tabmux call has one tab for each project, from one command to the next", async (t) => {
  const world = await openSites(t);
  const trees = [await world.tree("one", "<p>One"), await world.tree("two", "<p>Two")];
  const call = async ({ folder }, tool, args = {}) =>
    (await run(path.join(BIN, "tabmux"), ["call", tool, JSON.stringify(args)], { env: world.env, cwd: folder })).stdout;
  for (const tree of trees) await call(tree, "page_open");
  await call(trees[0], "page_eval", { script: "document.body.append('and more')" });
  assert.match(await call(trees[0], "page_text"), /One\s*and more/);
  assert.match(await call(trees[1], "page_text"), /Two\n/);
  const { stderr } = await run(path.join(BIN, "tabmux"), ["call", "page_screenshot"], {
    env: world.env,
    cwd: trees[0].folder,
  });
  assert.equal(fs.readFileSync(stderr.match(/is in (.*)/)[1], "latin1").slice(1, 4), "PNG");
});
