// Three worktrees, dev servers, tabs and sessions, with no flags and one approval. No call names a client.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { appSource, awaitApp, cardsOf, openBoards } from "./board.mjs";
import { startClaude } from "./claude.mjs";
import { BIN, PAGE_TOOLS } from "./harness.mjs";

const BUILT_IN = ["client_status", "list_client_tools", "call_client_tool", "read_client_tool"];

const projectOf = ({ path, branch }) => ({ path, branch });

async function addCard({ agent }, title) {
  const { result, error } = await agent.request("tools/call", { name: "add_card", arguments: { title } });
  assert(result, error?.message);
  return { text: result.content[0].text, isError: Boolean(result.isError) };
}

/** Gives each worktree its `agent`, and the `page` and `version` that its calls should reach. */
async function setUp(t) {
  const { world, trees } = await openBoards(t);
  for (const tree of trees) tree.agent = await world.agent({ project: tree.folder });
  for (const tree of trees) Object.assign(tree, { page: await tree.openTab(), version: 1 });

  const cards = new Map();
  async function assertCards() {
    for (const page of world.context.pages()) assert.deepEqual(await cardsOf(page), cards.get(page) ?? [], page.url());
  }

  /** The sessions add a card each, all at once, and every tab then has its own session's cards and no other. */
  async function assertEditsLand(when, editors = trees) {
    const titleOf = ({ branch }) => `${branch}, ${when}`;
    const answers = await Promise.all(editors.map((tree) => addCard(tree, titleOf(tree))));
    assert.deepEqual(
      answers,
      editors.map(({ branch, version }) => ({ text: `Added by ${branch} ${version}`, isError: false })),
    );
    for (const tree of editors) cards.set(tree.page, [...(cards.get(tree.page) ?? []), titleOf(tree)]);
    await assertCards();
  }

  /** The session is refused within 5 s, and no tab changes. Gives the address that it is told to open. */
  async function assertRefused(tree) {
    const began = performance.now();
    const { text, isError } = await addCard(tree, "a stray");
    const took = performance.now() - began;
    assert(isError && took < 5000, `after ${took} ms: ${text}`);
    await assertCards();
    const address = text.match(/http:\/\/[^\s/]+:\d+/)?.[0];
    assert.equal(address, tree.address, text);
    return address;
  }

  async function assertOwnTools() {
    for (const { agent, branch } of trees) {
      const { tools } = (await agent.request("tools/list")).result;
      const names = tools.map(({ name }) => name).filter((name) => !BUILT_IN.includes(name));
      assert.deepEqual(names.sort(), ["add_card", `only_on_${branch}`, ...PAGE_TOOLS]);
    }
  }

  await assertEditsLand("at first");
  return { world, trees, assertEditsLand, assertRefused, assertOwnTools };
}

async function swapPorts(one, other) {
  const ports = [other.port, one.port];
  await Promise.all([one.stopServer(), other.stopServer()]);
  await Promise.all([one.startServer(ports[0]), other.startServer(ports[1])]);
}

/** Cancels the reload that Vite asks for when its server is back. `asked` resolves when it has. */
async function holdReload(page) {
  await page.evaluate(() => {
    globalThis.navigation.onnavigate = (event) => {
      event.preventDefault();
      globalThis.wasAsked = true;
    };
  });
  return {
    asked: () => page.waitForFunction(() => globalThis.wasAsked),
    async reload() {
      await page.evaluate(() => (globalThis.navigation.onnavigate = null));
      await page.reload();
    },
  };
}

test("each session has its own worktree's tab and tools, through hot reloads and a broker kill", async (t) => {
  const { world, trees, assertEditsLand, assertOwnTools } = await setUp(t);
  await assertOwnTools();
  const { sessions, providers } = await world.status();
  const byBranch = (one, other) => one.branch.localeCompare(other.branch);
  for (const listed of [sessions, providers])
    assert.deepEqual(listed.map(({ project }) => project).sort(byBranch), trees.map(projectOf).sort(byBranch));
  for (const tree of trees) {
    const { session, clients } = await tree.agent.status();
    const id = await tree.page.evaluate(() => globalThis.tab.state.client);
    assert.deepEqual(
      [session.project, clients.find((client) => client.id === id)?.project],
      [projectOf(tree), projectOf(tree)],
    );
    assert.match(await tree.agent.call("page_text"), new RegExp(`Board of ${tree.branch}[^]*${tree.branch}, at first`));
  }

  const loadOf = ({ page }) => page.evaluate(() => performance.timeOrigin);
  const loads = await Promise.all(trees.map(loadOf));
  for (const tree of trees) {
    fs.writeFileSync(path.join(tree.path, "src/App.jsx"), appSource(tree.branch, ++tree.version));
    await awaitApp(tree.page, `${tree.branch} ${tree.version}`);
    await assertEditsLand(`after a hot reload of ${tree.branch}`);
  }
  assert.deepEqual(await Promise.all(trees.map(loadOf)), loads);

  for (const tree of trees) {
    // Nothing accepts a change to the entry module, so Vite reloads the page.
    const reloaded = tree.page.waitForEvent("load");
    fs.appendFileSync(path.join(tree.path, "src/main.jsx"), "\n// Changed.\n");
    await reloaded;
    await assertEditsLand(`after a full reload of ${tree.branch}`);
  }

  await world.killBroker();
  await assertEditsLand("after a broker kill");
  await assertOwnTools();
});

test("when two servers swap ports, a page keeps its worktree until it reloads", async (t) => {
  const { world, trees, assertEditsLand, assertRefused, assertOwnTools } = await setUp(t);
  const [main, beside, x] = trees;
  const [first, second] = [main.page, x.page];
  const holds = [await holdReload(first), await holdReload(second)];
  await swapPorts(main, x);
  await Promise.all(holds.map(({ asked }) => asked()));
  await assertEditsLand("before the reloads");
  await world.killBroker();
  await assertEditsLand("before the reloads, under a new broker");
  await assertOwnTools();

  // Both pages now run x, so main has none, although one is at its server's address.
  await holds[0].reload();
  await awaitApp(first, "x 1");
  await assertRefused(main);
  await assertEditsLand("between the reloads", [beside, x]);

  await holds[1].reload();
  await awaitApp(second, "main 1");
  [main.page, x.page] = [second, first];
  await assertEditsLand("after the reloads");
  await assertOwnTools();

  // This time Vite reloads the pages by itself.
  await swapPorts(main, beside);
  [main.page, beside.page] = [beside.page, main.page];
  await Promise.all([awaitApp(main.page, "main 1"), awaitApp(beside.page, "beside 1")]);
  await assertEditsLand("after a second swap");
  await assertOwnTools();
});

test("a session whose tab is closed is told the address, and works in the tab that is opened there", async (t) => {
  const { trees, assertEditsLand, assertRefused, assertOwnTools } = await setUp(t);
  for (const tree of trees) {
    await tree.page.close();
    const address = await assertRefused(tree);
    await assertEditsLand(
      `while ${tree.branch} has no tab`,
      trees.filter((other) => other !== tree),
    );
    tree.page = await tree.openTab(address);
    await assertEditsLand(`once ${tree.branch} has a new tab`);
  }
  await assertOwnTools();
});

test(
  "real Claude Code enters a worktree, and its next call reads that tab's console",
  { skip: !process.env.REAL_AGENT },
  async (t) => {
    const { world, trees } = await openBoards(t);
    const [main, beside, x] = trees;
    // Another session keeps a broker up, so that the tabs are connected before Claude Code starts.
    await world.agent({ project: beside.folder });
    for (const tree of trees) {
      tree.page = await tree.openTab();
      await tree.page.getByRole("button", { name: "Save" }).click();
    }
    const claude = startClaude({
      cwd: main.path,
      home: path.join(world.root, "claude-home"),
      servers: { tabmux: { command: path.join(BIN, "tabmux-shim"), env: { TABMUX_HOME: world.root } } },
      allowedTools: ["mcp__tabmux", "EnterWorktree", "ExitWorktree"],
    });
    world.onEnd(claude.stop);
    const call = (tool, input) => claude.call(`mcp__tabmux__${tool}`, input);
    assert.equal(await call("add_card", { title: "before" }), "Added by main 1");

    await claude.call("EnterWorktree", { path: x.path });
    const logged = await call("page_console", { level: "error" });
    assert.deepEqual(logged.match(/Saving failed on \w+/g), ["Saving failed on x"], logged);
    assert.equal(await call("add_card", { title: "inside" }), "Added by x 1");

    await claude.call("ExitWorktree", { action: "keep" });
    assert.equal(await call("add_card", { title: "after" }), "Added by main 1");
    assert.deepEqual(await Promise.all(trees.map(({ page }) => cardsOf(page))), [["before", "after"], [], ["inside"]]);
  },
);
