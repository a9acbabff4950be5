// A tab of the extension never serves more sessions than the person last chose.

import assert from "node:assert/strict";
import test from "node:test";
import { eventually } from "./harness.mjs";
import { BANK, SHOP, SHOP_PAGE, awaitStanding, cartOf, choose, openShop, press, writeNextBuild } from "./shop.mjs";

/** Gives the shop's tab to the session `chosen`. */
async function setUp(t) {
  const world = await openShop(t, { others: ["tabs"] });
  world.files.set("/", `${SHOP_PAGE}<a href="/more" target="_blank">More</a>`);
  const [chosen, other] = [await world.agent({ project: "chosen" }), await world.agent({ project: "other" })];
  const { page, popup } = await world.connect(SHOP);
  await choose(popup, /^chosen test-agent/);
  await eventually("it claims", async () => (await world.tabs())[0]?.claims);
  return { world, chosen, other, page, popup };
}

/** Runs one of the browser's own commands, and gives the page that it opens. */
async function openBy(world, command, argument) {
  const isHelper = (worker) => worker.evaluate(() => !!globalThis.chrome.sessions).catch(() => false);
  const workers = world.context.serviceWorkers();
  const worker = workers[(await Promise.all(workers.map(isHelper))).indexOf(true)];
  return (await Promise.all([world.context.waitForEvent("page"), worker.evaluate(command, argument)]))[0];
}

/** Gives the tab's popup, and what that says once the tab has reached the broker. */
async function standingOf(world, page) {
  await page.waitForURL(/example/);
  const popup = await world.popupOf(page);
  return {
    popup,
    standing: await popup
      .getByRole("status")
      .getByText(/^(connected|serves no session)$/)
      .innerText(),
  };
}

const WAYS = {
  "is duplicated": ({ world, popup }) => openBy(world, (tabId) => globalThis.chrome.tabs.duplicate(tabId), popup.tabId),
  async "is closed and reopened"({ world, page }) {
    await page.close();
    return openBy(world, () => globalThis.chrome.sessions.restore());
  },
  async "opens a link in a new tab"({ world, page }) {
    return (await Promise.all([world.context.waitForEvent("page"), page.getByText("More").click()]))[0];
  },
  async "is opened again in a restarted browser"({ world }) {
    await world.restartBrowser();
    return world.visit(SHOP);
  },
  async "outlasts a reload of the extension"({ world, page }) {
    await world.manage("reload", { failQuietly: true });
    return page;
  },
  async "outlasts switching the extension off and on"({ world, page }) {
    await world.setEnabled(false);
    await world.setEnabled(true);
    return page;
  },
  async "loses its site's grant and gets it back"({ world, page, popup }) {
    await world.manage("removeHostPermission", world.patternOf(SHOP));
    await awaitStanding(popup, "not connected");
    await world.manage("addHostPermission", world.patternOf(SHOP));
    await popup.evaluate(
      (origin) => globalThis.chrome.permissions.request({ origins: [origin] }),
      world.patternOf(SHOP),
    );
    return page;
  },
};

for (const [way, act] of Object.entries(WAYS)) {
  test(`no other session gets a tab that was given to one and ${way}`, async (t) => {
    const scene = await setUp(t);
    const { world, chosen, other } = scene;
    const page = await act(scene);
    const { popup, standing } = await standingOf(world, page);
    assert.deepEqual([standing, (await other.status()).clients], ["serves no session", []]);

    await choose(popup, /^chosen test-agent/);
    await awaitStanding(popup, "connected");
    await chosen.call("add_to_cart", { item: "tea" });
    assert.equal(await cartOf(page), "[tea]");
  });
}

test("only the person shares a site's new tabs again, and other sites' and open tabs stay as they were", async (t) => {
  const { world, popup } = await setUp(t);
  await (await world.connect(BANK)).page.close();
  assert.equal((await standingOf(world, await world.visit(BANK))).standing, "connected");

  const waiting = await standingOf(world, await world.visit(SHOP));
  await choose(popup, /^New tabs .*: Every session/);
  const shared = await world.visit(SHOP);
  assert.equal((await standingOf(world, shared)).standing, "connected");
  await awaitStanding(waiting.popup, "serves no session");

  await choose(waiting.popup, /^other test-agent/);
  await shared.reload();
  assert.equal((await standingOf(world, shared)).standing, "connected");
  assert.equal((await standingOf(world, await world.visit(SHOP))).standing, "serves no session");

  await press(popup, "Disconnect this site");
  await press(popup, "Connect this site");
  await awaitStanding(popup, "connected");
});

test("the settings that 0.2.0 stored hold after the upgrade, and so does a tab that it gave to one session", async (t) => {
  const { world, other, popup } = await setUp(t);
  // An open popup would put the upgrade off.
  for (const page of Object.values(await world.connect(BANK))) await page.close();
  const sites = { [SHOP]: { changes: "deny", inspects: true }, [BANK]: { changes: "allow", inspects: false } };
  await popup.evaluate((sites) => globalThis.chrome.storage.local.set({ sites }), sites);
  await popup.close();
  writeNextBuild(world);
  await world.stopWorker();
  await eventually("the new code runs", async () => (await world.tabs())[0]?.title === "Upgraded");

  const shop = await standingOf(world, await world.visit(SHOP));
  assert.equal(shop.standing, "serves no session");
  for (const name of [/^Changes .*: Read only/, /console .*: On/])
    await shop.popup.getByRole("button", { name, pressed: true }).waitFor();
  await world.visit(BANK);
  await other.awaitTool("add_to_cart");
  assert.equal(await other.call("add_to_cart", { item: "tea" }), "bank.example has [tea]");
});
