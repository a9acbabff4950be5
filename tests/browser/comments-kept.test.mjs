// How the broker keeps comments and hands them out. The test is the box here, so no browser runs.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { ROOT, eventually } from "./harness.mjs";
import { openSites } from "./sites.mjs";
import { skipsWithout } from "./system.mjs";

const PLACE = { url: "http://localhost/", window: "1280x720", element: '[button "Save"]', target: "css=#save" };

/** `undefined` if it is refused. */
function openBox(world, site) {
  const hub = `127.0.0.1:${world.hubPort}`;
  const socket = new WebSocket(`ws://${hub}/comments?site=${site}`, { headers: { origin: `http://${hub}` } });
  const box = {
    send: (message) => socket.send(JSON.stringify({ key: randomUUID(), ...message })),
    /** Resolves when the broker has confirmed it. */
    ask: (message) => new Promise((resolve) => ((box.onDone = resolve), box.send(message))),
    awaitState: (what, holds) => eventually(what, () => holds(box.state) && box.state),
  };
  return new Promise((resolve) => {
    socket.onerror = () => resolve(undefined);
    socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      if (message.type === "state") resolve(Object.assign(box, { state: message }));
      else box.onDone?.();
    };
  });
}

async function openTree(t) {
  const world = await openSites(t, { config: "allow_dev_servers = true\nreconnect_grace_s = 600" });
  return { world, tree: await world.tree("one", ""), file: path.join(world.root, "state/comments.json") };
}

test("a comment that waits for the person's choice does not go to the first session that finds a new broker", async (t) => {
  if (skipsWithout(t, "signals")) return;
  const { world, tree, file } = await openTree(t);
  const [quick, slow] = [await tree.agent(), await tree.agent()];
  const box = await openBox(world, tree.origin);
  await box.awaitState("both are offered", ({ sessions }) => sessions.length === 2);
  box.send({ type: "post", text: "Whose is this?", place: PLACE });
  await eventually("it is stored", () => fs.existsSync(file));
  slow.shim.kill("SIGSTOP");
  try {
    await world.killBroker();
    await quick.status();
    const again = await eventually("the box is back", () => openBox(world, tree.origin));
    again.send({ type: "post", text: "Later", place: PLACE });
    const { comments } = await again.awaitState("they are handed out", ({ comments }) => comments[1]?.session);
    assert.equal(comments[0].session, null);
  } finally {
    slow.shim.kill("SIGCONT");
  }
});

test("whatever has been confirmed is in the file already, so a kill can't lose it", async (t) => {
  const { world, tree, file } = await openTree(t);
  const agent = await tree.agent();
  const box = await openBox(world, tree.origin);
  const stored = () => JSON.parse(fs.readFileSync(file, "utf8")).comments;
  for (let id = 1; id <= 20; id++) {
    await box.ask({ type: "post", text: "Bigger", place: PLACE });
    assert.equal(stored()[0].id, id);
    await agent.call("page_comments", {});
    assert.equal(stored()[0].progress, "seen");
    await agent.call("page_reply", { id, text: "Done" });
    assert.equal(stored()[0].messages.length, 2);
    await box.ask({ type: "follow-up", id, text: "More" });
    assert.equal(stored()[0].messages.length, 3);
    await box.ask({ type: "dismiss", id });
    assert.deepEqual(stored(), []);
  }
});

test("comments go on working while their file can't be written, and are stored once it can", async (t) => {
  const { world, tree, file } = await openTree(t);
  const agent = await tree.agent();
  const box = await openBox(world, tree.origin);
  fs.mkdirSync(file);
  await box.ask({ type: "post", text: "Bigger", place: PLACE });
  assert.match(await agent.call("page_comments", {}), /Bigger/);
  await agent.call("page_reply", { id: 1, text: "Done" });
  fs.rmdirSync(file);
  await world.tabmux("stop");
  assert.equal(JSON.parse(fs.readFileSync(file, "utf8")).comments[0].messages.length, 2);
});

test("an agent gets a whole thread, and of one too long the first message, the latest and what is missing", async (t) => {
  const { world, tree } = await openTree(t);
  const agent = await tree.agent();
  const box = await openBox(world, tree.origin);
  const followUp = async (count, text) => {
    const total = (box.state.comments[0]?.messages.length ?? 1) + count;
    for (let n = 0; n < count; n++) box.send({ type: "follow-up", id: 1, text: `${text}${n}` });
    await box.awaitState("all have come", ({ comments }) => comments[0]?.messages.length === total);
    return agent.call("page_comments", {});
  };
  box.send({ type: "post", text: "First", place: PLACE });
  assert.equal((await followUp(8, "More ")).match(/The person wrote/g).length, 9);
  assert.match(await followUp(6, "x".repeat(1990)), /"First"\n\(10 messages are left out here.\)\n[^]*x5"\nWhere/);
});

test("a website that is not allowed gets no socket by framing the box", async (t) => {
  const { world, tree } = await openTree(t);
  await tree.agent();
  assert(await openBox(world, tree.origin));
  assert.equal(await openBox(world, "https://unknown.test"), undefined);
});

test("with comments turned off, a session lists no tool for them", async (t) => {
  const { world, tree } = await openTree(t);
  const agent = await tree.agent();
  const lists = async () => (await agent.request("tools/list")).result.tools.some((it) => it.name === "page_comments");
  await eventually("it is listed", lists);
  fs.appendFileSync(path.join(world.root, "config.toml"), "\ncomments = false\n");
  await eventually("it is gone", async () => !(await lists()));
});

test("the comments that 0.3.0 stored open whole", async (t) => {
  const { world, tree, file } = await openTree(t);
  const fixture = fs.readFileSync(path.join(ROOT, "tests/fixtures/stored/0.3.0/comments.json"), "utf8");
  // This worktree was made at another time.
  const stored = JSON.parse(fixture.replaceAll("/ROOT", world.root), (key, it) => (key === "created" ? undefined : it));
  fs.mkdirSync(path.dirname(file), { recursive: true, mode: 0o700 });
  fs.writeFileSync(file, JSON.stringify(stored));
  await tree.agent();
  const box = await openBox(world, tree.origin);
  const shown = ({ id, place, messages, progress, session }) => ({ id, place, messages, progress, session });
  assert.deepEqual(box.state.comments, stored.comments.map(shown));
  box.send({ type: "post", text: "New", place: PLACE });
  await box.awaitState("it has the next id", ({ comments }) => comments.at(-1).id === stored.last_id + 1);
});
