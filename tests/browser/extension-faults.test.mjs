// The hub's promises, through the extension.

import assert from "node:assert/strict";
import test from "node:test";
import { eventually } from "./harness.mjs";
import { BANK, SHOP, SHOP_PAGE, awaitHeld, awaitStanding, cartOf, choose, openShop, writeNextBuild } from "./shop.mjs";

async function setUp(t, options) {
  const world = await openShop(t, options);
  const agent = await world.agent();
  const { page, popup } = await world.connect(SHOP);
  await awaitStanding(popup, "connected");
  await agent.awaitTool("add_to_cart");
  return { world, agent, page, popup };
}

const release = (page) => page.evaluate(() => (globalThis.held.release(), delete globalThis.held));

test("a change runs once and is answered, through a stopped worker and a killed broker", async (t) => {
  const { world, agent, page, popup } = await setUp(t);
  await popup.close();
  const [{ id }] = await world.tabs();
  let cart = "";
  for (const upset of [world.stopWorker, world.killBroker, () => world.killBroker().then(world.stopWorker)]) {
    const adding = agent.call("add_to_cart", { item: "tea", hold: true });
    await awaitHeld(page);
    await upset();
    await release(page);
    assert.equal(await adding, `shop.example has ${(cart += "[tea]")}`);
  }
  assert.deepEqual(
    (await world.tabs()).map(({ id }) => id),
    [id],
  );
});

test("a tab that has to start the worker is offered", async (t) => {
  const { world, page, popup } = await setUp(t);
  await Promise.all([page.close(), popup.close()]);
  for (let round = 0; round < 3; round++) {
    await eventually("none is offered", async () => (await world.tabs()).length === 0);
    await world.stopWorker();
    const next = await world.visit(SHOP);
    await eventually("it is offered", async () => (await world.tabs())[0]?.tools.length === 2);
    await next.close();
  }
});

test("a reload cuts a change off and repeats a read, in the same one of two tabs", async (t) => {
  const { world, agent, page } = await setUp(t);
  const [{ id }] = await world.tabs();
  const twin = await world.visit(SHOP);
  await eventually("both are offered", async () => (await world.tabs()).length === 2);
  assert.match(await agent.error("add_to_cart", { item: "a guess" }), /Several tabs/);

  const adding = agent.error("add_to_cart", { item: "tea", hold: true }, id);
  await awaitHeld(page);
  await page.reload();
  assert.match(await adding, /Outcome unknown/);
  const showing = agent.call("show_cart", { hold: true });
  await awaitHeld(page);
  await page.reload();
  await awaitHeld(page);
  await release(page);
  assert.equal(await showing, '{"cart":"[tea]"}');
  assert.equal(await cartOf(twin), undefined);
});

test("a discarded tab is the same tab when it is back", async (t) => {
  const { world, agent, popup } = await setUp(t);
  const [{ id }] = await world.tabs();
  await agent.call("add_to_cart", { item: "tea" });
  const tab = await popup.evaluate((tabId) => globalThis.chrome.tabs.discard(tabId), popup.tabId);
  await eventually("it is away", async () => (await world.tabs()).length === 0);
  const adding = agent.call("add_to_cart", { item: "cake" });
  await popup.evaluate((tabId) => globalThis.chrome.tabs.reload(tabId), tab.id);
  assert.equal(await adding, "shop.example has [tea][cake]");
  assert.equal((await world.tabs())[0].id, id);
});

test("no call follows a tab to another origin, though that is connected too", async (t) => {
  const { world, agent, page, popup } = await setUp(t, { config: "reconnect_grace_s = 2" });
  await choose(popup, /^project test-agent/);
  await (await world.connect(BANK)).page.close();
  const showing = agent.error("show_cart", { hold: true });
  await awaitHeld(page);
  await page.goto(BANK);
  const [bank] = await eventually(
    "the bank is offered",
    async () => (await world.tabs())[0]?.origin === BANK && world.tabs(),
  );
  assert.equal(bank.claims, null);
  await Promise.all([showing, agent.error("add_to_cart", { item: "tea" })]);
  assert.deepEqual(await page.evaluate(() => [sessionStorage.cart, globalThis.held]), [undefined, undefined]);

  await page.goBack({ waitUntil: "commit" });
  await eventually("the shop is back", async () => (await world.tabs())[0]?.origin === SHOP);
  assert.equal(await agent.call("add_to_cart", { item: "tea" }), "shop.example has [tea]");
});

test("a form that waits for the person tells the agent so", async (t) => {
  const { world, agent, page } = await setUp(t, { isNative: true });
  world.files.set(
    "/",
    `${SHOP_PAGE}<form toolname="order" tooldescription="Orders."><input name="item"><button>Order</button></form>`,
  );
  await page.reload();
  await agent.awaitTool("order");
  agent.send({
    id: "order",
    method: "tools/call",
    params: { name: "order", arguments: { item: "tea" }, _meta: { progressToken: "form" } },
  });
  await eventually("progress comes", () => agent.notifications.some(({ params }) => params?.progressToken === "form"));
  assert.equal(await page.inputValue("input"), "tea");
  agent.send({ method: "notifications/cancelled", params: { requestId: "order" } });
});

test("an upgrade's files are taken up, and the tab stays what it was", async (t) => {
  const { world, agent, page, popup } = await setUp(t);
  await choose(popup, /^project test-agent/);
  const before = await eventually("it claims", async () => (await world.tabs())[0].claims && world.tabs());
  await popup.close();
  const adding = agent.call("add_to_cart", { item: "tea", hold: true });
  await awaitHeld(page);
  writeNextBuild(world);
  await world.stopWorker();
  assert.equal(await agent.call("show_cart"), '{"cart":"[tea]"}');
  await release(page);
  assert.equal(await adding, "shop.example has [tea]");
  await eventually("the new code runs", async () => (await world.tabs())[0]?.title === "Upgraded");

  // A broker writes its own files when it starts.
  await world.tabmux("restart");
  await eventually("the broker's code runs", async () => (await world.tabs())[0]?.title === "Shop");
  assert.deepEqual(await world.tabs(), before);
  assert.equal(await agent.call("add_to_cart", { item: "cake" }), "shop.example has [tea][cake]");
  assert.equal(await cartOf(page), "[tea][cake]");
});
