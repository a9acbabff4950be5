// Real Claude Code in two worktrees, whose Vite servers are behind one real portless proxy, with one approval.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { VITE, cardsOf, createBoards, freePort } from "./board.mjs";
import { assertOffline, startClaude } from "./claude.mjs";
import { BIN, ROOT, run } from "./harness.mjs";

const PORTLESS = path.join(ROOT, "node_modules/.bin/portless");

/** Runs each worktree's server as `portless run vite`, and gives it its `url`. The first one starts the proxy, in its folder. */
async function serveByPortless(world, trees) {
  // Its proxy listens on every interface.
  assertOffline("portless");
  const port = await freePort();
  const env = {
    PORTLESS_STATE_DIR: path.join(world.root, "portless"),
    PORTLESS_PORT: String(port),
    PORTLESS_HTTPS: "0",
    PORTLESS_SYNC_HOSTS: "0",
  };
  world.onEnd(() =>
    run(process.execPath, [PORTLESS, "proxy", "stop"], { cwd: world.root, env: { ...world.env, ...env } }),
  );
  for (const tree of trees) {
    const printed = await tree.runServer([PORTLESS, "run", VITE], { env });
    [tree.url] = printed.match(new RegExp(`http://[\\w.]+\\.localhost:${port}`)) ?? assert.fail(printed);
  }
}

test(
  "real Claude Code in two worktrees behind portless edits its own tab, through a reload and a broker kill",
  { skip: !process.env.REAL_AGENT },
  async (t) => {
    const {
      world,
      trees: [main, beside],
    } = await createBoards(t);
    const trees = [main, beside];
    await serveByPortless(world, trees);
    assert.notEqual(main.url, beside.url);
    for (const tree of trees) {
      tree.claude = startClaude({
        cwd: tree.path,
        home: path.join(world.root, `claude-home-${tree.branch}`),
        servers: { tabmux: { command: path.join(BIN, "tabmux-shim"), env: { TABMUX_HOME: world.root } } },
        allowedTools: ["mcp__tabmux"],
      });
      world.onEnd(tree.claude.stop);
      await tree.claude.call("mcp__tabmux__client_status");
    }
    for (const tree of trees) tree.page = await tree.openTab(tree.url);

    const titles = [];
    async function assertEditsLand(when) {
      titles.push(when);
      const add = ({ claude, branch }) =>
        claude.call("mcp__tabmux__call_client_tool", { name: "add_card", arguments: { title: `${branch}, ${when}` } });
      assert.deepEqual(await Promise.all(trees.map(add)), ["Added by main 1", "Added by beside 1"]);
      for (const { page, branch } of trees)
        assert.deepEqual(
          await cardsOf(page),
          titles.map((title) => `${branch}, ${title}`),
        );
    }

    await assertEditsLand("at first");
    for (const tree of trees) {
      // Nothing accepts a change to the entry module, so Vite reloads the page.
      const reloaded = tree.page.waitForEvent("load");
      fs.appendFileSync(path.join(tree.path, "src/main.jsx"), "\n// Changed.\n");
      await reloaded;
    }
    await assertEditsLand("after a reload");
    await world.killBroker();
    await assertEditsLand("after a broker kill");
    for (const { claude, branch } of trees) {
      assert.match(
        await claude.call("mcp__tabmux__read_client_tool", { name: "page_text" }),
        new RegExp(`Board of ${branch}`),
      );
    }
  },
);
