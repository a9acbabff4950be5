// Finding things on the status page, opening it in other ways, and pressing its buttons while the broker fails.

import assert from "node:assert/strict";
import test from "node:test";
import { awaitState, openWorld, picture } from "./harness.mjs";
import { button, isInSight, openStatus, row } from "./status.mjs";
import { skipsWithout } from "./system.mjs";

const notes = (world) =>
  `${world.script}<script>tab = tabmux.connect({ name: "notes", tools: ["add_note", "delete_note"].map((name) => ({ name, execute: () => "done" })) })</script>`;
const crowd = (world) => Promise.all(Array.from({ length: 12 }, (_, n) => world.agent({ project: `other-${n}` })));

test("a filter's words may be spread over a row and its project, and buttons that are not pressed don't count", async (t) => {
  const rules = "denied_origins = ['https://ads.example']\n[[rules]]\ntool = 'delete_*'\naction = 'deny'";
  const world = await openWorld(t, { config: rules });
  const [claude, codex] = [
    await world.agent({ project: "shop", name: "claude-code" }),
    await world.agent({ project: "shop", name: "codex" }),
  ];
  await crowd(world);
  await awaitState(await world.open(notes(world)), "connected");
  await Promise.all([claude.call("add_note"), codex.call("add_note"), claude.error("delete_note")]);
  const status = await openStatus(world);
  await status.getByText("3 ended").waitFor();
  await status.setViewportSize({ width: 1000, height: 800 });
  const find = async (words) => {
    await status.evaluate(() => scrollTo(0, 1e5));
    await status.getByRole("searchbox").fill(words);
    const rows = await status.locator(".session, .tab, .call, .app, .rules li").all();
    for (const found of rows) assert(await isInSight(found), await found.textContent());
    return Promise.all(rows.map((found) => found.evaluate((it) => it.className || "rule")));
  };

  assert.deepEqual(await find(" SHOP  codex"), ["session", "call"]);
  assert.deepEqual(await find("deny"), ["tab", "app", "rule", "call"]);
  assert(await isInSight(status.locator(".tab").getByText("denied")));
  await row(status, "app", "ads.example").waitFor();
  assert.deepEqual(await find("nowhere"), []);
  assert(await isInSight(status.getByText("Nothing matches")));
});

test("a waiting site shows in the header and the title, and links lead below the header however tall that is", async (t) => {
  const world = await openWorld(t);
  const agent = await world.agent({ project: "a-first" });
  await crowd(world);
  await awaitState(await world.open(notes(world)), "connected");
  await agent.call("add_note");
  await world.tabmux("pause");
  const status = await openStatus(world);
  await status.setViewportSize({ width: 390, height: 700 });
  await row(status, "call")
    .getByRole("link", { name: await agent.sessionId() })
    .click();
  assert(await isInSight(row(status, "session", await agent.sessionId())));

  await status.evaluate(() => scrollTo(0, 1e5));
  await (await world.context.newPage()).goto(world.origin.replace("localhost", "127.0.0.1"));
  const waiting = status.getByRole("link", { name: "1 site waiting" });
  await waiting.waitFor();
  assert(await isInSight(waiting));
  assert.match(await status.title(), /^1 site waiting/);
  await waiting.click();
  assert(await isInSight(status.locator("#waiting h2")));
  await picture(status, "status-narrow");
});

test("it opens by localhost, and can be reloaded after its tab was duplicated", async (t) => {
  const world = await openWorld(t);
  const status = await world.context.newPage();
  await status.goto((await world.tabmux("open", "--no-browser")).trim().replace("127.0.0.1", "localhost"), {
    waitUntil: "commit",
  });
  await status.locator("main").waitFor();

  // A duplicate starts with a copy of the tab's storage.
  const storage = await status.evaluate(() => ({ ...sessionStorage }));
  const duplicate = await world.context.newPage();
  await duplicate.goto(`http://127.0.0.1:${world.hubPort}/pages.css`);
  await duplicate.evaluate((storage) => void Object.assign(sessionStorage, storage), storage);
  await duplicate.goto(status.url(), { waitUntil: "commit" });
  await duplicate.locator("main").waitFor();
  for (const page of [status, duplicate]) {
    await page.reload({ waitUntil: "commit" });
    await page.locator("main").waitFor();
  }
});

test("what forbids is applied by the next broker if this one froze, and what allows is said not to be", async (t) => {
  if (skipsWithout(t, "signals")) return;
  const world = await openWorld(t, { approved: false });
  const [status, { pid }] = [await openStatus(world), (await world.status()).broker];
  const other = world.origin.replace("localhost", "127.0.0.1");
  await world.open(notes(world));
  await (await world.context.newPage()).goto(other);
  for (const origin of [world.origin, other]) await button(status, `Deny ${origin}`).waitFor();
  const press = async (name) => {
    await button(status, name).focus();
    await status.keyboard.press("Enter");
  };
  process.kill(pid, "SIGSTOP");
  try {
    await press(`Deny ${world.origin}`);
    await status.getByText(`Not applied yet: Deny ${world.origin}`).waitFor();
    await press("Pause changes");
    await press(`Allow ${other}`);
    await status.getByText(`"Allow ${other}" was not applied`).waitFor();
    await picture(status, "status-frozen");
  } finally {
    process.kill(pid, "SIGKILL");
  }
  await world.agent();
  await status.getByText("Paused. No session").waitFor();
  await row(status, "app", world.origin).getByText("Denied").waitFor();
  assert.equal(await row(status, "app", other).count(), 0);
});
