// Which tab keeps an id, and that a tab serves only whom the person last chose.

import assert from "node:assert/strict";
import test from "node:test";
import { openEditorWorld } from "./editor.mjs";
import { eventually } from "./harness.mjs";

async function setUp(t) {
  const world = await openEditorWorld(t);
  const [agent, other] = [await world.agent(), await world.agent({ project: "other" })];
  const tab = await world.openTab("original");
  const { client } = await tab.state();
  return { world, agent, other, tab, client, mine: await agent.sessionId(), theirs: await other.sessionId() };
}

/** "all", "none" or the session that it has claimed. */
const served = ({ status, claim }) => (status === "connected" ? (claim ?? "all") : "none");

test("a duplicate made on a page without the script does not take the original's id", async (t) => {
  const { agent, tab, client } = await setUp(t);
  await tab.follow("/plain");
  const duplicate = await tab.duplicate("duplicate");
  assert.notEqual((await duplicate.follow("/c")).client, client);
  assert.equal((await tab.back()).client, client);
  assert.equal(await agent.call("edit", {}, client), "original");
});

test("a one-tag page with no tools passes the id on, and its duplicate does not get it", async (t) => {
  const { world, agent, tab, client } = await setUp(t);
  world.servePage("/empty", world.script.replace("></", ' data-name="editor"></'));
  await tab.follow("/empty");
  const duplicate = await tab.duplicate("duplicate");
  assert.notEqual((await duplicate.follow("/c")).client, client);
  assert.equal((await tab.follow("/b")).client, client);
  assert.equal(await agent.call("edit", {}, client), "original");
});

test("a record without a time is taken after a reload, and not after a link", async (t) => {
  const { tab, client } = await setUp(t);
  const dropTheTime = `addEventListener("pagehide", () => {
    const { tab, claim } = JSON.parse(sessionStorage["tabmux:editor"]);
    sessionStorage["tabmux:editor"] = JSON.stringify({ tab, claim, live: false });
  })`;
  await tab.evaluate(dropTheTime);
  assert.equal((await tab.reload()).client, client);
  await tab.evaluate(dropTheTime);
  assert.notEqual((await tab.follow("/b")).client, client);
});

test("a tab keeps its id though the broker has not seen the last page's socket close", async (t) => {
  const { world, agent } = await setUp(t);
  // The socket belongs to the opener, and so outlives the page.
  world.servePage(
    "/lingering",
    `<script>if (opener) WebSocket = opener.Lingering</script>${world.script}
    <script>tab = tabmux.connect({ tools: [{ name: "peek", execute: () => location.search }] })</script>`,
  );
  const page = await world.open("<script>Lingering = class extends WebSocket { close() {} }</script>", "/opener");
  const [popup] = await Promise.all([page.waitForEvent("popup"), page.evaluate(() => void open("/lingering?first"))]);
  const clientOf = async () => (await popup.waitForFunction(() => globalThis.tab?.state.client)).jsonValue();
  const client = await clientOf();
  await popup.goto(`${world.origin}/lingering?second`);
  assert.equal(await clientOf(), client);
  assert.equal(await agent.call("peek", {}, client), "?second");
});

test("release() and share() hold across a reload", async (t) => {
  const { world, tab } = await setUp(t);
  await tab.release();
  assert.equal(served(await tab.reload()), "none");

  world.servePage("/private", `${world.script}<script>tab = tabmux.connect({ shared: false })</script>`);
  const page = await world.openTab("private", "/private");
  await page.share();
  assert.equal(served(await page.reload()), "all");
});

test("a tab that has lost a takeover serves no session after a reload", async (t) => {
  const { world, tab, mine } = await setUp(t);
  await tab.claim(mine);
  await (await world.openTab("rival")).claim(mine);
  await tab.until(`tab.state.status === "standby"`);
  assert.equal(served(await tab.reload()), "none");
});

test("a claim that was taken while the tab was away does not come back with it", async (t) => {
  const { world, agent, tab, mine } = await setUp(t);
  await tab.claim(mine);
  await tab.follow("/plain");
  const rival = await world.openTab("rival");
  await rival.claim(mine);
  await rival.share();
  assert.equal(served(await tab.back()), "none");
  assert.equal(await agent.call("edit"), "rival");
});

test("the duplicate of a claiming tab serves no session", async (t) => {
  const { agent, other, tab, mine } = await setUp(t);
  await tab.claim(mine);
  const duplicate = await tab.duplicate("duplicate");
  assert.equal(served(await duplicate.state()), "none");
  assert.equal(served(await duplicate.reload()), "none");
  assert.deepEqual([await agent.call("edit"), (await other.status()).clients], ["original", []]);
});

test("Back and Forward keep the latest choice", async (t) => {
  const { tab, mine, theirs } = await setUp(t);
  await tab.claim(mine);
  await tab.follow("/b");
  await tab.claim(theirs);
  assert.equal(served(await tab.back()), theirs);
  assert(await tab.evaluate("restored"), "it came from the back-forward cache");
  await tab.release();
  assert.equal(served(await tab.forward()), "none");
});

test("a failed claim() keeps the claim that was held, and leaves a shared tab on standby", async (t) => {
  const { agent, tab, mine } = await setUp(t);
  await tab.claim(mine);
  await assert.rejects(tab.claim("00000000"), /not connected/);
  assert.equal(served(await tab.state()), mine);
  assert.equal(await agent.call("edit"), "original");
  assert.equal(served(await tab.reload()), mine);

  await tab.share();
  await assert.rejects(tab.claim("00000000"), /not connected/);
  assert.equal(served(await tab.state()), "none");
  assert.equal(served(await tab.reload()), "none");
});

test("of choices made in one go, the last holds", async (t) => {
  const { tab, mine } = await setUp(t);
  await tab.evaluate(`Promise.all([tab.claim("${mine}"), tab.release()])`);
  assert.equal(served(await tab.state()), "none");
  await tab.evaluate(`Promise.allSettled([tab.claim("${mine}"), tab.claim("00000000")])`);
  assert.equal(served(await tab.reload()), mine);
});

test("a frame that has claimed a session serves no other after a reload", async (t) => {
  const { world, mine } = await setUp(t);
  world.servePage("/framed", `<iframe src="/a" onload="tab = this.contentWindow.tab"></iframe>`);
  const tab = await world.openTab("framed", "/framed");
  await tab.claim(mine);
  assert.equal(served(await tab.reload()), "none");
});

test("two bundled copies of the script in one page both keep their ids", async (t) => {
  const { world } = await setUp(t);
  const script = await (await fetch(`http://127.0.0.1:${world.hubPort}/tabmux.js`)).text();
  const bundle = (name) =>
    `<script>((module) => {${script}; ${name} = module.exports.connect({ name: "${name}" }) })({})</script>`;
  world.servePage("/bundles", bundle("first") + bundle("second"));
  const tab = await world.openTab("bundles", "/bundles");
  const clients = () =>
    tab.until("first.state.client && second.state.client && [first.state.client, second.state.client]");
  const before = await clients();
  await tab.reload();
  assert.deepEqual(await clients(), before);
});

for (const [browser, prelude] of [
  ["with", ""],
  ["without", "<script>navigation = undefined</script>"],
]) {
  test(`a tab's url follows pushState, ${browser} the Navigation API`, async (t) => {
    const world = await openEditorWorld(t);
    const agent = await world.agent();
    world.servePage("/app", `${prelude}${world.script}<script>tab = tabmux.connect()</script>`);
    const tab = await world.openTab("app", "/app");
    await tab.evaluate(`history.pushState(null, "", "/app/7")`);
    await eventually(
      "agents see the address",
      async () => (await agent.status()).clients[0].url === `${world.origin}/app/7`,
    );
  });
}
