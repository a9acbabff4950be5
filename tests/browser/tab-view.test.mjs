// What a tab shows of the broker's view of it: in the extension's popup, and in the tab strip.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import readline from "node:readline";
import test from "node:test";
import { AS_A_PERSON, eventually, openWorld, picture } from "./harness.mjs";
import { BANK, SHOP, awaitStanding, choose, openShop, press } from "./shop.mjs";
import { skipsWithout } from "./system.mjs";

/** The browser then does not tell its pages that a test drives it. */
const rowOf = (popup, section, text) =>
  popup.locator("section", { hasText: section }).getByRole("listitem").filter({ hasText: text });

/** A repository on `branch`, whose dev server serves `html`. */
async function serveProject(world, branch, html) {
  const cwd = path.join(world.root, "project");
  const git = (...args) => execFileSync("git", args, { cwd, env: world.env, stdio: "pipe" });
  fs.mkdirSync(cwd);
  git("init", "-q", "-b", branch);
  fs.writeFileSync(path.join(cwd, "index.html"), html);
  const program = path.join(import.meta.dirname, "site-server.mjs");
  const server = spawn(process.execPath, [program], { cwd, stdio: ["ignore", "pipe", "inherit"] });
  const exit = once(server, "exit");
  const stop = () => (server.kill(), exit);
  world.onEnd(stop);
  const [origin] = await once(readline.createInterface(server.stdout), "line");
  return { origin, git, stop };
}

/** The icon that the browser has in its tab strip for the first tab of an origin. */
async function iconOf(world, origin) {
  const workers = world.context.serviceWorkers();
  const names = await Promise.all(workers.map((it) => it.evaluate(() => chrome.runtime.getManifest().name)));
  const tabs = (await workers[names.indexOf("tabs")]?.evaluate(() => chrome.tabs.query({}))) ?? [];
  return decodeURIComponent(tabs.find(({ url }) => url.startsWith(origin))?.favIconUrl ?? "");
}

const awaitMark = (world, origin, letters, isBusy) =>
  eventually(`the icon says ${letters}, ${isBusy ? "at work" : "idle"}`, async () => {
    const icon = await iconOf(world, origin);
    return icon.includes(`>${letters}</text>`) && icon.includes("#ffc400") === isBusy;
  });

const OWN_ICON = `<link rel="icon" href="data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg' id='own'><circle r='99'/></svg>">`;

async function openDevTab(t, flags) {
  const config = "allow_dev_servers = true";
  const world = await openWorld(t, { approved: false, config, flags, extensions: ["tabs"] });
  const script = `<script>const tab = (globalThis.tab = tabmux.connect({ name: "board", inspect: true }))</script>`;
  const html = `<!doctype html><title>Board</title>${OWN_ICON}${world.script}<h1>Cards</h1>${script}`;
  const project = await serveProject(world, "feature/search", html);
  const agent = await world.agent();
  const visit = async (pathname = "/") => {
    const page = await world.context.newPage();
    await page.goto(project.origin + pathname);
    await page.waitForFunction(() => globalThis.tab.state.status === "connected");
    return page;
  };
  return { world, ...project, agent, visit, page: await visit() };
}

test("a dev tab's icon shows its branch and an agent at work, and its document stays the app's", async (t) => {
  const { world, origin, git, agent, page } = await openDevTab(t, [AS_A_PERSON]);
  await awaitMark(world, origin, "se", false);
  assert.match(await agent.call("page_text"), /^Title: Board$/m);
  await awaitMark(world, origin, "se", true);
  const isAsServed = await page.evaluate(async () => {
    const served = new DOMParser().parseFromString(await (await fetch("/")).text(), "text/html");
    return served.documentElement.isEqualNode(document.documentElement);
  });
  assert.deepEqual([await page.title(), isAsServed], ["Board", true]);

  await page.reload();
  await page.evaluate(() => history.pushState(null, "", "/cards"));
  git("checkout", "-q", "-b", "fix-login");
  await awaitMark(world, origin, "fl", false);
  await page.evaluate(() => globalThis.tab.close());
  await eventually("it has its own icon", async () => (await iconOf(world, origin)).includes("id='own'"));
});

test("a browser that a test drives keeps the app's icon", async (t) => {
  const { world, origin, agent } = await openDevTab(t, []);
  await agent.call("page_text");
  await eventually("it has its own icon", async () => (await iconOf(world, origin)).includes("id='own'"));
  await agent.call("page_text");
  assert.match(await iconOf(world, origin), /id='own'/);
});

test("an agent that must choose between twins is told which the person used last", async (t) => {
  const { world, agent, page: first, visit } = await openDevTab(t, [AS_A_PERSON]);
  const usedLast = async () => (await agent.status()).clients.filter((it) => it.usedLast).map(({ id }) => id);
  assert.deepEqual(await usedLast(), []);
  const second = await visit("/index.html");
  for (const [page, upset] of [[first], [second], [first, world.killBroker]]) {
    const id = await page.evaluate(() => globalThis.tab.state.client);
    await page.click("h1");
    await upset?.();
    await eventually("it is the one", async () => String(await usedLast()) === id);
    assert.match(await agent.error("page_text"), new RegExp(`person used last.*"${id}"[^{]*{[^}]*},"usedLast":true`));
  }
});

test("the extension marks a dev tab, and its popup tells a server that is down", async (t) => {
  const world = await openShop(t, { others: ["tabs"], flags: [AS_A_PERSON] });
  const { origin, stop } = await serveProject(world, "search", "<!doctype html><title>Board</title>");
  const agent = await world.agent();
  const { page, popup } = await world.connect(origin);
  await choose(popup, /requests for .*: On/);
  await popup.getByText("project on search", { exact: true }).waitFor();
  await awaitMark(world, origin, "se", false);
  assert.match(await agent.call("page_text"), /^Title: Board$/m);
  await awaitMark(world, origin, "se", true);
  await picture(popup, "popup-dev");

  const policy = `<meta http-equiv="content-security-policy" content="default-src 'self'">`;
  fs.writeFileSync(
    path.join(world.root, "project/strict.html"),
    `${policy}<link rel="icon" href="/own.png"><title>Strict</title>`,
  );
  fs.copyFileSync(path.join(world.folders[0], "icon-32.png"), path.join(world.root, "project/own.png"));
  const refusal = page.waitForEvent("console", (message) => message.text().includes("data:image/svg+xml"));
  await page.goto(`${origin}/strict.html`);
  await refusal;
  await eventually("it has its own icon", async () => (await iconOf(world, origin)).endsWith("/own.png"));
  assert.doesNotMatch(await agent.call("page_console"), /Content Security Policy/);

  await stop();
  await assert.rejects(page.reload());
  await awaitStanding(popup, "did not load");
  await picture(popup, "popup-down");
});

test("the popup shows what the broker says of each tool and call, also after a navigation", async (t) => {
  if (skipsWithout(t, "signals")) return;
  const world = await openShop(t, { config: `[[rules]]\ntool = "wipe"\naction = "deny"` });
  const agent = await world.agent();
  const { page, popup } = await world.connect(SHOP);
  await page.evaluate(async () => {
    const execute = () => ({ content: [{ type: "text", text: "Declined" }], isError: true });
    for (const name of ["pay", "wipe"]) await document.modelContext.registerTool({ name, description: name, execute });
    await document.modelContext.registerTool({
      name: "odd",
      description: "Odd.",
      inputSchema: { type: "string" },
      execute,
    });
  });
  await rowOf(popup, /\d tools/, "odd")
    .getByText("withheld", { exact: true })
    .waitFor();
  await rowOf(popup, /\d tools/, "wipe")
    .getByText("denied")
    .waitFor();
  await agent.error("pay");
  await agent.error("wipe");
  await world.tabmux("pause");
  await awaitStanding(popup, "paused");
  await rowOf(popup, /\d tools/, "add_to_cart")
    .getByText("paused")
    .waitFor();
  await agent.error("add_to_cart");
  await rowOf(popup, "Latest calls", "changes were paused").waitFor();
  await picture(popup, "popup-paused");
  await world.tabmux("resume");

  await page.goto(`${SHOP}/other`);
  await agent.call("show_cart");
  await rowOf(popup, "Latest calls", "show_cart").getByText("ok").waitFor();
  const verdicts = await rowOf(popup, "Latest calls", "").locator(".badge").allInnerTexts();
  assert.deepEqual(verdicts, ["ok", "failed", "failed", "error"]);

  const { pid } = (await world.status()).broker;
  process.kill(pid, "SIGSTOP");
  try {
    await awaitStanding(popup, "not answering");
    await page.reload();
    await awaitStanding(popup, "not answering");
  } finally {
    process.kill(pid, "SIGCONT");
  }
  await awaitStanding(popup, "connected");
});

test("the popup follows its tab to another site", async (t) => {
  const world = await openShop(t);
  await world.agent();
  await world.connect(BANK, "Read only");
  const { page, popup } = await world.connect(SHOP);
  await page.goto(BANK);
  await popup.getByRole("heading", { name: "bank.example" }).waitFor();
  await popup.getByRole("button", { name: "Read only", pressed: true }).waitFor();
  await awaitStanding(popup, "connected");
  await page.goto("https://login.example");
  await popup.getByText("This tab has gone to another site").waitFor();
  assert.equal(await popup.getByRole("button").count(), 0);
});

test("of seven sessions in one project, the chosen one stays where it is and says that it works here", async (t) => {
  const world = await openShop(t);
  const agents = [];
  for (let n = 0; n < 7; n++) agents.push(await world.agent({ name: "claude-code" }));
  const { page, popup } = await world.connect(SHOP);
  await agents[5].call("show_cart");
  const row = popup.getByRole("button", { name: /works here · called just now/ });
  await row.scrollIntoViewIfNeeded();
  const placeOf = () => row.evaluate((it) => [it.offsetTop, it.closest("ul").scrollTop]);
  await press(popup, /works here/);
  const before = await placeOf();
  await popup.getByRole("button", { name: /works here/, pressed: true }).waitFor();
  assert.deepEqual(await placeOf(), before);
  const session = await agents[5].sessionId();
  await eventually("it claims the session", async () => (await world.tabs())[0].claims === session);

  const again = await world.popupOf(page);
  const isInView = await again.getByRole("button", { name: /works here/ }).evaluate((it) => {
    const [own, list] = [it, it.closest("ul")].map((element) => element.getBoundingClientRect());
    return own.top >= list.top - 1 && own.bottom <= list.bottom + 1;
  });
  assert(isInView);
  await picture(again, "popup-seven");
});
