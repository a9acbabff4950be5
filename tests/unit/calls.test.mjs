// A tab runs each change at most once, and can say what became of it.

import assert from "node:assert/strict";
import test from "node:test";
import { callsFor } from "../../web/script/connection/calls.js";
import { settle } from "./window.mjs";

function setUp(tool) {
  const [sent, runs] = [[], []];
  const execute = (_, call) => runs.push(call);
  const calls = callsFor(
    () => ({ execute, ...tool }),
    (text) => sent.push(JSON.parse(text)),
  );
  return { calls, sent, runs };
}

test("a change waits for start, runs once, and its result answers a recall", async () => {
  const { calls, sent, runs } = setUp();
  calls.report("1", { tool: "write", mayStart: true });
  assert.deepEqual([sent, runs], [[{ type: "ack", id: "1", started: false }], []]);
  await Promise.all([calls.start("1"), calls.start("1")]);
  calls.report("1", { tool: "write" });
  await calls.start("1");
  calls.report("1");
  assert.deepEqual([runs.length, sent.slice(1)], [1, Array(3).fill({ type: "result", id: "1", ok: true, value: 1 })]);
});

test("a read starts at once, and is not remembered", async () => {
  const { calls, sent } = setUp({ annotations: { readOnlyHint: true } });
  calls.report("1", { tool: "read", mayStart: true });
  await settle();
  calls.report("1");
  assert.deepEqual(
    sent.map(({ type }) => type),
    ["ack", "result", "lost"],
  );
});

test("a cancelled call is aborted, and says no more", async () => {
  const { calls, sent, runs } = setUp();
  calls.report("1", { tool: "write" });
  const running = calls.start("1");
  calls.cancel("1");
  runs[0].progress(1);
  await running;
  assert.deepEqual([runs[0].signal.aborted, sent.length], [true, 1]);
});

test("the last 4,096 results are remembered", async () => {
  const { calls, sent } = setUp();
  for (let id = 0; id <= 4096; id++) {
    calls.report(`${id}`, { tool: "write" });
    await calls.start(`${id}`);
  }
  calls.report("0");
  calls.report("1");
  assert.deepEqual(
    sent.slice(-2).map(({ type }) => type),
    ["lost", "result"],
  );
});
