// One name is one tab, and the latest connect() holds it.

import assert from "node:assert/strict";
import test from "node:test";
import { PageTabs } from "../../web/script/connection/page.js";
import { firstCopy } from "../../web/script/first-copy.js";
import { main } from "../../web/script/main.js";
import { fakeHub, openWindow, settle } from "./window.mjs";

const toolsOf = (answer, ...names) => names.map((name) => ({ name, execute: () => answer }));

function setUp(t) {
  const [logged, hub] = [openWindow(t), fakeHub()];
  const page = new PageTabs(hub.linkTo);
  page.follow();
  // A tab's record outlasts the test, so each has a name of its own.
  const connect = async (tools, options) => {
    const tab = page.connect({ name: t.name, tools, ...options });
    await settle();
    return tab;
  };
  const after = async (ms) => {
    t.mock.timers.tick(ms);
    await settle();
  };
  const offerFromTag = async (tools) => {
    page.tabFor(page.settingsFrom({ name: t.name })).setTagTools(tools);
    await settle();
  };
  return { logged, hub, page, connect, after, offerFromTag };
}

for (const [kind, names] of [
  ["the same", ["ask"]],
  ["more", ["ask", "more"]],
  ["other", ["other"]],
  ["no", []],
]) {
  test(`a second connect() with ${kind} tools takes the tab, and closes the first`, async (t) => {
    const { hub, connect } = setUp(t);
    const first = await connect(toolsOf("first", "ask"));
    const { client } = first.state;
    const heard = [];
    first.addEventListener("state", () => heard.push(first.state.status));
    const second = await connect(toolsOf("second", ...names));
    assert.deepEqual([heard, second.state.status, second.state.client], [["closed"], "connected", client]);
    assert.deepEqual([hub.offered(), hub.sockets.length], [[names], 1]);
    for (const name of names) assert.equal(await hub.call(name), "second");
  });
}

test("replacing an open connection is logged once, and following a closed one never", async (t) => {
  const { logged, hub, connect } = setUp(t);
  (await connect([])).close();
  await connect([]);
  assert.deepEqual(logged, []);
  for (let n = 0; n < 30; n++) await connect(toolsOf(`version ${n}`, "ask"));
  assert.equal(logged.length, 1);
  assert.match(logged[0], /^tabmux: connect\(\) was called again for "replacing.*give each its own name/);
  assert.deepEqual([await hub.call("ask"), hub.sockets.length], ["version 29", 2]);
});

test("two names are two tabs", async (t) => {
  const { logged, hub, connect } = setUp(t);
  const [left, right] = [
    await connect(toolsOf("", "a"), { name: "left" }),
    await connect(toolsOf("", "a"), { name: "right" }),
  ];
  assert.notEqual(left.state.client, right.state.client);
  assert.deepEqual([hub.offered(), logged], [[["a"], ["a"]], []]);
});

for (const how of ["closed", "replaced"]) {
  test(`a claim outlasts a handle that is ${how}, which can't touch the new one`, async (t) => {
    const { hub, connect } = setUp(t);
    const old = await connect(toolsOf("old", "ask"));
    await old.claim("mine");
    if (how === "closed") old.close();
    const tab = await connect(toolsOf("new", "ask"));
    old.share();
    old.release();
    old.setTools([]);
    old.close();
    await assert.rejects(old.claim("theirs"), /Disconnected/);
    await assert.rejects(old.readImage("a.png"), /claimed a session/);
    assert.deepEqual([await hub.call("ask"), tab.state.claim, old.state.status], ["new", "mine", "closed"]);
  });
}

test("a later connect() does not undo release()", async (t) => {
  const { hub, connect } = setUp(t);
  (await connect([])).release();
  assert.deepEqual([(await connect([])).state.status, hub.offered()], ["standby", []]);
});

test("a running call and a claim end 2 s after a close() that nothing follows", async (t) => {
  const { hub, connect, after } = setUp(t);
  let signal;
  const tab = await connect([{ name: "hold", execute: (_, call) => new Promise(() => (signal = call.signal)) }]);
  await tab.claim("mine");
  await hub.call("hold");
  tab.close();
  await after(1999);
  assert.deepEqual([signal.aborted, hub.sockets[0].closedWith], [false, 4002]);
  await after(1);
  assert.deepEqual([signal.aborted, (await connect([])).state.status], [true, "standby"]);
});

for (const [option, value] of [
  ["port", 5000],
  ["project", "/srv/app"],
]) {
  test(`a connect() with another ${option} moves the tab to a new socket`, async (t) => {
    const { hub, connect } = setUp(t);
    const { client } = (await connect([])).state;
    const tab = await connect(toolsOf("", "ask"), { [option]: value });
    assert.deepEqual([hub.offered(), hub.sockets[1][option], tab.state.client], [[["ask"]], value, client]);
  });
}

test("a tag's tools join the tab of their name, whichever comes first, and stay after close()", async (t) => {
  const { logged, hub, connect, after, offerFromTag } = setUp(t);
  await offerFromTag([]);
  assert.deepEqual(hub.sockets, []);
  await offerFromTag(toolsOf("tag", "both"));
  const tab = await connect(toolsOf("own", "own", "both"));
  await offerFromTag(toolsOf("tag", "both", "late"));
  assert.deepEqual([hub.offered(), await hub.call("both"), logged], [[["own", "both", "late"]], "own", []]);
  tab.close();
  await after(500);
  assert.deepEqual([hub.offered(), await hub.call("both", "again")], [[["both", "late"]], "tag"]);
});

test("after close(), a tag's tools serve no more sessions than the page chose", async (t) => {
  const { hub, connect, after, offerFromTag } = setUp(t);
  await offerFromTag(toolsOf("tag", "ask"));
  (await connect([], { shared: false })).close();
  await after(500);
  assert.deepEqual([hub.offered(), hub.sockets.length], [[], 2]);
});

test("claim() rejects at once without an id, and the tab serves as before", async (t) => {
  const tab = await setUp(t).connect([]);
  for (const id of [null, "", 7, { id: "a" }]) await assert.rejects(tab.claim(id), /needs a session's id/);
  assert.equal(tab.state.status, "connected");
});

test("a later copy of the script, bundled or a tag, goes through the first copy's link", async (t) => {
  openWindow(t);
  const hub = fakeHub();
  const sockets = t.mock.method(globalThis, "WebSocket");
  const first = firstCopy(hub.linkTo);
  const offers = t.mock.method(first, "offerWebMcp", () => {});
  main(true).connect({ name: "bundled", tools: toolsOf("", "a") });
  document.currentScript = { dataset: { name: "tag" } };
  main(false).connect({ name: "tag", tools: toolsOf("", "b") });
  await settle();
  assert.deepEqual([hub.offered(), sockets.mock.callCount()], [[["a"], ["b"]], 0]);
  assert.equal(offers.mock.calls[0].arguments[0].name, "tag");
});
