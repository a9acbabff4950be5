// A tool that ran is never reported as if it had not, and nothing that it returned is lost.

import assert from "node:assert/strict";
import test from "node:test";
import { outcomeOf } from "../../web/script/values/results.js";

globalThis.Element = class {};

const fail = (thrown) => {
  throw thrown;
};

async function outcome(execute) {
  const [json, text] = (await outcomeOf("1", execute)).split("\0");
  return { value: text, ...JSON.parse(json) };
}

async function rewritten(value) {
  const [note, json] = (await outcome(() => value)).value.split("\n");
  assert.match(note, /^The tool ran\./);
  return JSON.parse(json);
}

test("data arrives whole, even with a member named content", async () => {
  for (const data of [
    { count: 7 },
    { id: 7, title: "Empty", content: [] },
    { content: [{ type: "paragraph" }, { type: "text", text: "a" }] },
    { content: [{ type: "text", text: "a", marks: ["bold"] }] },
  ]) {
    assert.deepEqual((await outcome(() => data)).value, data);
  }
});

test("an MCP result with no block shows its structured content", async () => {
  const { result } = await outcome(() => ({ content: [], structuredContent: { n: 1 } }));
  assert.deepEqual(result, { content: [{ type: "text", text: '{"n":1}' }], structuredContent: { n: 1 } });
});

test("what JSON can't hold is rewritten", async () => {
  const exotic = { big: 1n, map: new Map([["a", 1]]), set: new Set([2]), nan: NaN, when: new Date(0) };
  assert.deepEqual(await rewritten(exotic), {
    big: "1",
    map: [["a", 1]],
    set: [2],
    nan: "NaN",
    when: new Date(0).toJSON(),
  });
  const throwing = {
    id: 7,
    get bad() {
      return fail(new Error());
    },
    inner: { n: 1, toJSON: () => fail(1) },
  };
  assert.deepEqual(await rewritten(throwing), { id: 7, bad: "(unreadable)", inner: { n: 1 } });
});

test("a result over 64 MiB gives its start", async () => {
  assert.match((await outcome(() => "x".repeat(65 * 2 ** 20))).value, /^The tool ran, but .*\nxxx/);
});

test("a throw gives its reason", async () => {
  for (const [thrown, error] of [
    [{ code: 404, message: "gone" }, '{"code":404,"message":"gone"}'],
    [new Error("no such note"), "no such note"],
    [undefined, "The tool failed, and gave no reason."],
  ]) {
    assert.deepEqual(await outcome(() => fail(thrown)), {
      type: "result",
      id: "1",
      ok: false,
      error,
      value: undefined,
    });
  }
});
