// Pages that find their session by md builder's rule come back to their own, whatever happens to the broker.

import assert from "node:assert/strict";
import test from "node:test";
import { eventually, openWorld } from "./harness.mjs";
import { skipsWithout } from "./system.mjs";

/**
 * It scans every 4 s and at once when its socket closes. It takes the free session that it remembers, or else the only
 * free one that has called a tool. `joined` has each session that it has registered with.
 */
function builder(firstPort, label) {
  const tools = [
    { name: "reply", description: "Replies.", inputSchema: { type: "object" } },
    {
      name: "wait_for_activity",
      description: "Waits.",
      inputSchema: { type: "object" },
      annotations: { readOnlyHint: true },
    },
  ];
  let socket, remembered, scanning;
  globalThis.joined = new Set();

  async function look(port) {
    await fetch(`http://127.0.0.1:${port}/hello`, { mode: "no-cors" });
    return { port, ...(await (await fetch(`http://127.0.0.1:${port}/hello`)).json()) };
  }

  function connect({ port }) {
    socket = new WebSocket(`ws://127.0.0.1:${port}/`);
    const send = (message) => socket.send(JSON.stringify(message));
    socket.onclose = () => {
      socket = globalThis.holds = globalThis.release = undefined;
      globalThis.scan();
    };
    socket.onmessage = ({ data }) => {
      const { type, id, tool, session, isTaken } = JSON.parse(data);
      const answer = () => send({ type: "result", id, ok: true, value: label });
      if (type === "hello") {
        globalThis.joined.add((remembered = session.id));
        send({ type: "register", client: { name: "md builder" }, tools });
      }
      if (type === "session") globalThis.holds = isTaken;
      if (type === "replaced") socket.close();
      if (type === "call" && tool === "reply") answer();
      else if (type === "call") globalThis.release = answer;
    };
  }

  async function scanOnce() {
    const found = await Promise.allSettled(Array.from({ length: 10 }, (_, n) => look(firstPort + n)));
    const free = found.map(({ value }) => value).filter((hello) => hello?.session && !hello.isTaken);
    const active = free.filter(({ session }) => session.lastAgentCallAt);
    const wanted = free.find(({ session }) => session.id === remembered) ?? (active.length === 1 && active[0]);
    if (wanted) connect(wanted);
  }

  globalThis.scan = () => socket || (scanning ??= scanOnce().finally(() => (scanning = undefined)));
  setInterval(globalThis.scan, 4000);
}

/** Brings a page's next scan forward, as any of them may be the first whose 4 s are over. */
const scan = ({ page }) => page.evaluate(async () => void (await globalThis.scan()));

async function setUp(t) {
  const world = await openWorld(t);
  const pairs = [];

  async function assertNoneStrayed() {
    const joined = await Promise.all(pairs.map(({ page }) => page.evaluate(() => [...globalThis.joined])));
    for (const [at, { label, id }] of pairs.entries())
      assert.deepEqual(
        joined[at].filter((other) => other !== id),
        [],
        `${label} joined no other session`,
      );
  }

  /** Waits until the page holds its session, while the other pages always scan before it. */
  async function awaitJoined(pair) {
    await eventually(`${pair.label} holds its session`, async () => {
      for (const each of [...pairs.filter((other) => other !== pair), pair]) await scan(each);
      await assertNoneStrayed();
      return pair.page.evaluate(() => globalThis.holds);
    });
  }

  async function assertRepliesLand(some) {
    for (const { agent, label } of some) assert.equal(await agent.call("reply"), label);
    await assertNoneStrayed();
  }

  for (const label of ["one", "two", "three"]) {
    const agent = await world.agent({ project: label });
    const id = await agent.sessionId();
    pairs.push({
      label,
      agent,
      id,
      page: await world.open(`<script>(${builder})(${world.hubPort + 1}, "${label}")</script>`, `/${label}`),
    });
    await awaitJoined(pairs.at(-1));
  }
  await assertRepliesLand(pairs);
  return { world, pairs, awaitJoined, assertRepliesLand };
}

const awaitCutOff = (pairs) =>
  Promise.all(pairs.map(({ page }) => eventually("it is cut off", () => page.evaluate(() => !globalThis.holds))));

test("three pages whose sessions wait in them keep those sessions through broker kills", async (t) => {
  const { world, pairs, awaitJoined, assertRepliesLand } = await setUp(t);
  const awaitWaiting = ({ page }) => eventually("the call waits", () => page.evaluate(() => !!globalThis.release));
  for (let round = 0; round < 4; round++) {
    const waits = pairs.map(({ agent }) => agent.result("wait_for_activity"));
    for (const { page } of pairs)
      await awaitWaiting({ page }).then(() => page.evaluate(() => (globalThis.holds = globalThis.release = undefined)));
    await world.killBroker();
    for (const pair of pairs) await awaitJoined(pair);
    for (const { page } of pairs)
      await awaitWaiting({ page }).then(() => page.evaluate(() => (globalThis.release = globalThis.release())));
    assert.deepEqual(
      (await Promise.all(waits)).map(({ content }) => content[0].text),
      ["one", "two", "three"],
    );
  }
  await assertRepliesLand(pairs);
});

test("no page joins another session when the sessions come back one by one after a broker kill", async (t) => {
  if (skipsWithout(t, "signals")) return;
  const { world, pairs, awaitJoined, assertRepliesLand } = await setUp(t);
  const resume = ({ agent }) => agent.shim.kill("SIGCONT");
  world.onEnd(() => pairs.forEach(resume));
  for (const { agent } of pairs) agent.shim.kill("SIGSTOP");
  await world.killBroker();
  await awaitCutOff(pairs);
  for (const pair of pairs) {
    resume(pair);
    await awaitJoined(pair);
  }
  await assertRepliesLand(pairs);
});

for (const [count, how] of [
  [3, "come back one by one"],
  [2, "come back, but for one that stays resting"],
]) {
  test(`no page joins another session when, after a stop, the sessions ${how}`, async (t) => {
    const { world, pairs, awaitJoined, assertRepliesLand } = await setUp(t);
    await world.tabmux("stop");
    await awaitCutOff(pairs);
    const woken = pairs.slice(0, count);
    for (const pair of woken) {
      const replying = pair.agent.result("reply");
      await awaitJoined(pair);
      assert.equal((await replying).content[0].text, pair.label);
    }
    for (const pair of pairs) await scan(pair);
    await assertRepliesLand(woken);
  });
}
