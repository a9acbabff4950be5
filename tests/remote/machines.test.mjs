// Other machines, as real as one computer allows. `.ci/checks/remote` runs it, as root and with a user `guest`.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";
import test from "node:test";
import { BIN, awaitState, eventually, openWorld, picture, run } from "../browser/harness.mjs";

const [GUEST, HOME] = [4242, "/run/guest"];
const [TABMUX, SHIM] = ["tabmux", "tabmux-shim"].map((name) => path.join(HOME, name));

/** Runs in the page. `edit` notes its text, and with `hold` it first waits for `finish()`. */
function notes(project) {
  globalThis.edits = [];
  const execute = async ({ text, hold }, { session }) => {
    globalThis.edits.push(text);
    if (hold) await new Promise((resolve) => (globalThis.finish = resolve));
    return `${text} from ${session.machine ?? "here"}`;
  };
  globalThis.tab = globalThis.tabmux.connect({
    name: "notes",
    project,
    tools: [{ name: "edit", inputSchema: { type: "object" }, execute }],
  });
}

/** A world, and a home for the guest whose own broker has no port in common with it. */
async function setUp(t) {
  const world = await openWorld(t);
  world.start = (program, ...args) => {
    const child = spawn(program, args, { env: world.env, stdio: ["ignore", "pipe", "pipe"] });
    child.said = "";
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (child.said += text));
    world.onEnd(() => child.kill() && once(child, "exit"));
    return child;
  };
  fs.mkdirSync(path.join(HOME, ".config/tabmux"), { recursive: true });
  fs.mkdirSync(path.join(HOME, "app"));
  fs.writeFileSync(
    path.join(HOME, ".config/tabmux/config.toml"),
    "hub_port = 11000\nsession_ports = []\nrelay_ports = []\n",
  );
  for (const program of [TABMUX, SHIM]) fs.copyFileSync(path.join(BIN, path.basename(program)), program);
  execFileSync("chown", ["-R", `${GUEST}:${GUEST}`, HOME]);
  world.guest = async (...args) =>
    (await run(TABMUX, args, { uid: GUEST, gid: GUEST, cwd: HOME, env: { HOME } })).stdout;
  t.after(async () => {
    await world.guest("stop");
    fs.rmSync(HOME, { recursive: true });
  });
  return world;
}

/** Starts an sshd on loopback, and gives the command that logs in as the guest. */
async function serveSsh(world) {
  const [host, key] = ["host", "key"].map((name) => path.join(world.root, name));
  for (const file of [host, key]) execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", file]);
  fs.copyFileSync(`${key}.pub`, path.join(HOME, "keys"));
  const options = (...lines) => lines.flatMap((line) => ["-o", line]);
  const config = options(
    "ListenAddress 127.0.0.1:11022",
    `HostKey ${host}`,
    `AuthorizedKeysFile ${HOME}/keys`,
    "PidFile none",
  );
  const sshd = world.start(
    execFileSync("which", ["sshd"], { encoding: "utf8" }).trim(),
    "-De",
    "-f",
    "/dev/null",
    ...config,
  );
  await eventually("sshd listens", () => sshd.said.includes("listening"));
  const known = options("UserKnownHostsFile /dev/null", "StrictHostKeyChecking no", "BatchMode yes");
  return ["ssh", "-F", "/dev/null", "-i", key, "-p", "11022", ...known, "guest@127.0.0.1"];
}

/** A session there edits a tab here, beside a local one, through a killed link and a killed broker. */
async function editThroughFaults(world, enter, shim) {
  // The shell drops its last argument, which is the shim that the harness would start.
  const remote = await world.agent({
    under: ["sh", "-c", `exec ${enter.map((word) => `'${word}'`).join(" ")} ${shim}`],
  });
  const local = await world.agent();
  const page = await world.open(`${world.script}<script>(${notes})("${HOME}/app")</script>`);
  await awaitState(page, "connected");
  const attach = world.start(
    path.join(BIN, "tabmux"),
    "attach",
    "--name",
    "devbox",
    "--allow-origin",
    world.origin,
    "--program",
    TABMUX,
    "--",
    ...enter,
  );
  const isAttached = async () => (await world.status()).sessions.find(({ machine }) => machine === "devbox");
  assert.equal((await eventually("the session has moved over", isAttached)).project.path, `${HOME}/app`);
  assert.equal(await remote.call("edit", { text: "a" }), "a from devbox");
  assert.equal(await local.call("edit", { text: "b" }), "b from here");
  assert.match(await world.guest("status"), /^Attached to /);

  const hold = async (text) => {
    const result = remote.result("edit", { text, hold: true });
    await page.waitForFunction((text) => globalThis.edits.includes(text), text);
    return async () => {
      await page.evaluate(() => globalThis.finish());
      return (await result).content[0].text;
    };
  };
  let finish = await hold("c");
  const children = fs.readFileSync(`/proc/${attach.pid}/task/${attach.pid}/children`, "utf8").trim().split(" ");
  process.kill(Number(children[0]), "SIGKILL");
  await eventually("it is attached again", () => attach.said.match(/Lost the link[^]*Attached/));
  await eventually("the session has moved back", isAttached);
  assert.match(await finish(), /^(c from devbox|Outcome unknown)/);

  finish = await hold("d");
  await world.killBroker();
  assert.equal(await finish(), "d from devbox");
  assert.equal(await remote.call("edit", { text: "e" }), "e from devbox");
  assert.equal(await local.call("edit", { text: "f" }), "f from here");
  assert.deepEqual(await page.evaluate(() => globalThis.edits), [..."abcdef"]);

  const status = await world.context.newPage();
  await status.goto((await world.tabmux("open", "--no-browser")).trim());
  await status
    .locator(".project", { hasText: `devbox:${HOME}/app` })
    .locator(".session", { hasText: "on devbox" })
    .waitFor();
  await picture(status, "status-remote");

  attach.kill();
  await eventually("the session is told", async () => (await remote.status()).notAttached);
}

test("a session of another user behind sshd edits a tab here, through a killed link and a killed broker", async (t) => {
  const world = await setUp(t);
  const ssh = await serveSsh(world);
  await assert.rejects(world.tabmux("attach", "--", ...ssh), /not on the PATH of a non-interactive shell/);
  await assert.rejects(
    world.tabmux("attach", "--program", TABMUX, "--", "ssh", "-tt", ...ssh.slice(1)),
    /must not have -t/,
  );
  await editThroughFaults(world, ssh, `'cd app && exec ${SHIM}'`);
});

test("a machine is attached again, and anew, past an ssh master whose connection has died", async (t) => {
  const world = await setUp(t);
  const direct = await serveSsh(world);
  const sockets = [];
  const network = net.createServer((near) => {
    const far = net.connect(11022, "127.0.0.1");
    near.pipe(far).pipe(near);
    sockets.push(...[near, far].map((socket) => socket.on("error", () => {})));
  });
  await once(network.listen(11023, "127.0.0.1"), "listening");
  world.onEnd(() => (network.close(), sockets.forEach((socket) => socket.destroy())));
  const ssh = ["-S", path.join(world.root, "master"), ...direct.slice(1)].map((it) => (it === "11022" ? "11023" : it));
  world.start("ssh", "-MN", ...ssh);
  await eventually("the master runs", () => fs.existsSync(ssh[1]));
  const attach = (words) => world.start(path.join(BIN, "tabmux"), "attach", "--program", TABMUX, "--", "ssh", ...words);
  const first = attach(ssh);
  await eventually("it is attached", () => first.said.includes("Attached"));
  assert.equal(sockets.length, 2, "it shares the master's connection");

  // As after a sleep, the connections that were open carry nothing, and no one is told.
  for (const socket of sockets) socket.unpipe();
  await eventually("it is attached again", () => first.said.match(/Lost the link[^]*shared connection[^]*Attached/));
  first.kill();
  await eventually("the bridge has left", async () => !JSON.parse(await world.guest("status", "--json")).broker);
  // This -S belongs to the command on the other machine.
  const second = attach(["-o", `ControlPath=${ssh[1]}`, ...ssh.slice(2), "env", "-S"]);
  await eventually("a first try is attached too", () => second.said.includes("Attached"));
});

test("a session in a network namespace edits a tab here through the same faults", async (t) => {
  const world = await setUp(t);
  const container = world.start("unshare", "--net", "sh", "-c", "echo ready; exec sleep infinity");
  await eventually("the namespace exists", () => container.said);
  const enter = [
    "nsenter",
    "--net",
    `--target=${container.pid}`,
    `--setuid=${GUEST}`,
    `--setgid=${GUEST}`,
    `--wd=${HOME}/app`,
  ];
  await editThroughFaults(world, [...enter, "env", "-i", `HOME=${HOME}`], SHIM);
});

test("a page reaches a hub whose port ssh forwards from another", async (t) => {
  const world = await setUp(t);
  const [ssh, agent] = [await serveSsh(world), await world.agent()];
  // The hub admits only this user's connections, so the forward ends in the ssh that runs as this user.
  const forward = world.start("ssh", "-vN", "-R", `11920:127.0.0.1:${world.hubPort}`, ...ssh.slice(1));
  await eventually("the port is forwarded", () => forward.said.includes("remote forward success"));
  const page = await world.open(
    `<script src="http://127.0.0.1:11920/tabmux.js"></script><script>(${notes})()</script>`,
  );
  const [socket] = await Promise.all([page.waitForEvent("websocket"), page.reload()]);
  assert.match(socket.url(), /:11920\//);
  await awaitState(page, "connected");
  assert.equal(await agent.call("edit", { text: "a" }), "a from here");
});

test("doctor finds that a broker in a container that shares the home is out of every page's reach", async (t) => {
  const world = await setUp(t);
  await world.agent({ under: ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$0"'] });
  const ports = async () => {
    const printed = await world.tabmux("doctor", "--json").catch(({ stdout }) => stdout);
    return JSON.parse(printed).findings.find(({ check }) => check === "ports");
  };
  assert.match((await ports()).remedy, /tabmux restart.*tabmux attach/);
  await world.tabmux("restart");
  assert.equal((await ports()).ok, true);
});
