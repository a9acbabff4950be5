// Which worktree a real dev server's page is of, when its port does not say.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { get } from "node:http";
import path from "node:path";
import test from "node:test";
import { freePort, openBoards } from "./board.mjs";
import { ROOT, awaitState, eventually, run } from "./harness.mjs";

const PORTLESS = path.join(ROOT, "node_modules/portless/dist/cli.js");
/** portless listens on every address, which a test must not. */
const ON_LOOPBACK = `
  const { prototype } = require("net").Server, { listen } = prototype;
  prototype.listen = function (port, ...rest) {
    return typeof port === "number" ? listen.call(this, port, "127.0.0.1", rest.findLast((arg) => typeof arg === "function")) : listen.call(this, port, ...rest);
  };`;

const addCard = (agent) => agent.call("add_card", { title: "Milk" });

/** Starts the proxy in `cwd`, and gives a function that routes a name to a port and returns its address. */
async function startPortless(world, cwd) {
  const [port, preload] = [await freePort(), path.join(world.root, "loopback.cjs")];
  fs.writeFileSync(preload, ON_LOOPBACK);
  const env = {
    ...world.env,
    PORTLESS_STATE_DIR: path.join(world.root, "portless"),
    PORTLESS_PORT: port,
    PORTLESS_HTTPS: "0",
    PORTLESS_SYNC_HOSTS: "0",
  };
  const proxy = spawn(
    process.execPath,
    [`--require=${preload}`, PORTLESS, "proxy", "start", "--foreground", "--no-tls", "-p", port],
    { cwd, env, stdio: "ignore" },
  );
  const closed = once(proxy, "close");
  world.onEnd(() => (proxy.kill(), closed));
  await eventually("the proxy runs", () => fs.existsSync(path.join(env.PORTLESS_STATE_DIR, "proxy.pid")));
  return async (name, to) => {
    await run(process.execPath, [PORTLESS, "alias", name, String(to)], { cwd, env });
    const headers = { host: `${name}.localhost:${port}` };
    await eventually(
      "it is routed",
      async () => (await once(get({ host: "127.0.0.1", port, headers }), "response"))[0].resume().statusCode === 200,
    );
    return `http://${headers.host}`;
  };
}

test("behind portless each worktree has its own page, whichever started the proxy, and no other origin can pass for one", async (t) => {
  const { world, trees } = await openBoards(t);
  const [main, beside] = trees;
  const route = await startPortless(world, main.path);
  for (const tree of [main, beside]) {
    await tree.stopServer();
    await tree.startServer(tree.port, { args: ["--host", "127.0.0.1"] });
    tree.agent = await world.agent({ project: tree.folder });
    tree.proxied = await route(tree.branch, tree.port);
  }
  const page = await beside.openTab(beside.proxied);
  await main.openTab(main.proxied);
  for (const { agent, branch } of [beside, main]) assert.equal(await addCard(agent), `Added by ${branch} 1`);
  assert.equal((await run("git", ["status", "--porcelain"], { cwd: beside.path, env: world.env })).stdout, "");

  // The socket's first try fails, so the page must also get past /hello.
  await world.tabmux("stop");
  await page.reload();
  await awaitState(page, "no-broker");
  await beside.agent.status();
  await awaitState(page, "connected");
  assert.equal(await addCard(beside.agent), "Added by beside 1");

  const stranger = await world.open(`<script src="${beside.proxied}/node_modules/.tabmux/tabmux.js"></script>
    <script>tab = tabmux.connect(${JSON.stringify({ port: world.hubPort, project: beside.path })})</script>`);
  await awaitState(stranger, "connected");
  const { providers } = await world.status();
  const { project, doubt } = providers.find(({ origin }) => origin === world.origin);
  assert.equal(project, null);
  assert.match(doubt, /outside the repository/);
});

test("a dev server that is started in another folder serves the worktree that it was pointed at", async (t) => {
  const { world, trees } = await openBoards(t);
  const [main, beside] = trees;
  for (const cwd of [main.path, path.join(world.root, "node_modules")]) {
    await beside.stopServer();
    await beside.startServer(beside.port, { cwd, args: [beside.path] });
    const [first, second] = [
      await world.agent({ project: main.folder }),
      await world.agent({ project: beside.folder }),
    ];
    const page = await beside.openTab();
    assert.equal(await addCard(second), "Added by beside 1");
    assert.deepEqual((await first.status()).clients, []);
    await page.close();
  }
});
