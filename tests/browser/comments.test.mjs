// Pointing at an element, and what the right session gets.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { appSource, openBoards } from "./board.mjs";
import { awaitFocus, awaitReply, boxOf, pointAt, postComment } from "./comments.mjs";
import { createApp, frameworksMissing } from "./frameworks.mjs";
import { AS_A_PERSON, eventually, picture } from "./harness.mjs";
import { openSites } from "./sites.mjs";

const BODY = `<title>Shop</title><body style="font: 16px system-ui; color-scheme: light dark; margin: 2rem"><h1>Profile</h1><p id=intro>Your name is shown to others.</p>
  <form onsubmit="return false"><label>Name <input value=Kim></label> <button>Save</button> <button disabled>Delete</button></form>
  <dialog><button>Confirm</button></dialog>
  <script>heard = []; for (const type of ["pointerdown", "mousedown", "click", "keydown", "message"]) addEventListener(type, (event) => event.key !== "Alt" && event.key !== "Shift" && heard.push(type), true)</script>`;
const SAVE = "text=Save";

async function openShop(t, flags = [AS_A_PERSON]) {
  const world = await openSites(t, { flags, browser: true, config: "allow_dev_servers = true" });
  // The hub serves the script.
  await world.agent();
  const html = `<!doctype html><meta name=color-scheme content="light dark"><script src="http://127.0.0.1:${world.hubPort}/tabmux.js" data-inspect></script>${BODY}`;
  world.shop = async (name) => {
    const tree = await world.tree(name, html);
    tree.page = await world.context.newPage();
    await tree.page.goto(`${tree.origin}/`);
    return tree;
  };
  return world;
}
const end = (agent) => agent.shim.stdin.end() && once(agent.shim, "exit");
const standing = (box, text) => box.locator("#standing", { hasText: text }).waitFor();

test("a comment reaches its own worktree's session alone, and the reply appears at the element, through a reload and a kill", async (t) => {
  const world = await openShop(t);
  const [tree, other] = [await world.shop("one"), await world.shop("other")];
  const [agent, stranger, { page }] = [await tree.agent(), await other.agent(), tree];
  await agent.awaitTool("page_text");
  const before = await agent.call("page_text", {});
  const waiting = agent.call("page_comments", { wait_s: 50 });
  const box = await postComment(page, SAVE, "This does nothing");
  const comments = await waiting;
  assert.match(comments, /^Comment 1\nThe person wrote: "This does nothing"\n.*"window":"1280x720".*button \\"Save\\"/);
  await standing(box, "has seen it");
  assert.deepEqual(await page.evaluate(() => globalThis.heard), []);
  const inFence = (text) => text.split(/<\/?untrusted-\w+>/)[1];
  assert.equal(inFence(await agent.call("page_text", {})), inFence(before));
  assert.match(await stranger.call("page_comments", {}), /^No comment/);
  assert.match(await stranger.error("page_reply", { id: 1, text: "Mine" }), /no such comment/);

  await world.killBroker();
  // The next broker must be there to serve the script.
  await stranger.status();
  await page.reload();
  await boxOf(page);
  await world.tabmux("pause");
  await agent.call("page_reply", { id: 1, text: "It now saves. <b>Try it</b>" });
  await awaitReply(page, "It now saves. <b>Try it</b>");
  await picture(page, "comment");
  await world.tabmux("resume");
  assert.match(await agent.call("page_comments", {}), /^No comment/);

  await page.keyboard.press("Alt+Shift+N");
  await awaitFocus(await boxOf(page));
  await page.keyboard.type("And make it blue\n");
  await standing(await boxOf(page), "can't be woken");
  assert.match((await agent.result("client_status", {})).content.at(-1).text, /has left a comment/);
  assert.match(await agent.call("page_comments", {}), /You replied: "It now[^]*wrote: "And make it blue"/);

  await agent.open();
  const { target } = JSON.parse(comments.match(/\{"url.*/)[0]);
  assert.match(await agent.act({ action: "click", target }), /"Save" focused/);
  assert.equal(await agent.evaluate("!!document.querySelector('tabmux-comments')"), "false");
  for (const file of ["broker.log", "calls.json"])
    assert.doesNotMatch(fs.readFileSync(path.join(world.root, "state", file), "utf8"), /does nothing|now saves/);
  const dismiss = (await boxOf(page)).locator("#dismiss");
  // Until the browser has drawn the box, it gives the pointer to the page around it.
  await eventually("the pointer is on Dismiss", () =>
    dismiss.hover().then(() => dismiss.evaluate((button) => button.matches(":hover"))),
  );
  await dismiss.click();
  await eventually("it is dismissed", async () => /^No comment/.test(await agent.call("page_comments", {})));
});

test("a comment waits for a session, returns when that ends unanswered, and goes to the one that the person picks", async (t) => {
  const world = await openShop(t);
  const tree = await world.shop("one");
  const box = await postComment(tree.page, "text=Delete", "Why is this off?");
  await box.locator("#nobody").waitFor();
  const first = await tree.agent();
  assert.match(await first.call("page_comments", { wait_s: 50 }), /Why is this off[^]*Delete/);
  const [second, third] = [await tree.agent(), await tree.agent()];
  await Promise.all([second.status(), third.status()]);
  assert.match(await second.call("page_comments", {}), /^No comment/);
  await end(first);
  await standing(box, "Choose the session");
  await box.selectOption("#session", await third.sessionId());
  await standing(box, "can't be woken");
  assert.match(await second.call("page_comments", {}), /^No comment/);
  assert.match(await third.call("page_comments", {}), /Why is this off/);

  await tree.page.keyboard.press("Escape");
  await second.call("page_text", {});
  await box.waitForFunction(
    (id) => document.querySelector(`[value="${id}"]`).text.includes("active"),
    await second.sessionId(),
  );
  await tree.page.reload();
  await postComment(tree.page, SAVE, "For the one that works here");
  assert.match(await second.call("page_comments", {}), /For the one that works here/);
});

test("what waits for a broker is shown only in its own comment's thread", async (t) => {
  const world = await openShop(t);
  const { page } = await world.shop("one");
  const box = await pointAt(page, SAVE);
  await world.tabmux("stop");
  await standing(box, "is not running");
  await page.keyboard.type("About Save\n");
  await box.locator("#thread li", { hasText: "About Save" }).waitFor();
  await page.keyboard.press("Escape");
  await pointAt(page, "text=Delete");
  await box.locator("#element", { hasText: "Delete" }).waitFor();
  assert.equal(await box.textContent("#thread"), "");
});

test("pointing works by keyboard, on selected text and over a modal dialog", async (t) => {
  const world = await openShop(t);
  const tree = await world.shop("one");
  const [agent, { page }] = [await tree.agent(), tree];
  const box = await boxOf(page);
  const say = async (words) => {
    await awaitFocus(box);
    await page.keyboard.type(`${words}\n`);
    const comments = await agent.call("page_comments", { wait_s: 50 });
    await agent.call("page_reply", { id: comments.match(/\d+/)[0], text: `On ${words}` });
    await awaitReply(page, `On ${words}`);
    await page.keyboard.press("Escape");
    return comments;
  };
  for (const key of ["Alt+Shift+C", "Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  assert.match(await say("keys"), /textbox \\"Name/);

  await page.evaluate(() =>
    getSelection().setBaseAndExtent(globalThis.intro.firstChild, 5, globalThis.intro.firstChild, 9),
  );
  await page.mouse.click(1250, 690);
  assert.match(await say("selection"), /"text":"name","target":"css=#intro"/);

  await page.evaluate(() => (getSelection().empty(), document.querySelector("dialog").showModal()));
  await pointAt(page, "text=Confirm");
  assert.match(await say("modal"), /Confirm/);
  assert(await page.evaluate(() => document.querySelector("dialog").open));
  await page.click("text=Confirm");
  assert.deepEqual(await page.evaluate(() => globalThis.heard), ["pointerdown", "mousedown", "click"]);
});

test("the person keeps typing in the app when a reply comes, and pointing stays inside its modal", async (t) => {
  const world = await openShop(t);
  const tree = await world.shop("one");
  const [agent, { page }] = [await tree.agent(), tree];
  await page.fill("input", "");
  await postComment(page, SAVE, "First");
  await page.keyboard.press("Escape");
  await page.click("input");
  await agent.call("page_reply", { id: 1, text: "Mended." });
  await awaitReply(page, "Mended.");
  await page.keyboard.type("Bo");
  assert.equal(await page.inputValue("input"), "Bo");

  await page.evaluate(() => {
    document.body.insertAdjacentHTML("beforeend", "<div role=dialog aria-modal=true><button>Keep</button></div>");
    document.activeElement.blur();
  });
  for (const key of ["Alt+Shift+C", "Tab", "Enter"]) await page.keyboard.press(key);
  await awaitFocus(await boxOf(page));
  await page.keyboard.type("Second\n");
  assert.match(await agent.call("page_comments", { wait_s: 50 }), /Keep.*"css=div\[role=\\"dialog\\"\] > button"/);
});

test("a Next.js server component gives its own file and line", { skip: frameworksMissing }, async (t) => {
  const world = await openSites(t, { flags: [AS_A_PERSON], browser: true, config: "allow_dev_servers = true" });
  const app = await createApp(world, "next");
  const tag = `<script async src="http://127.0.0.1:${world.hubPort}/tabmux.js" data-inspect />`;
  app.write("app/layout.js", `export default ({ children }) => <html><body>${tag}{children}</body></html>;`);
  app.write("app/page.js", "export default function Home() {\n  return <button>Save</button>;\n}");
  const [agent, page] = [await world.agent({ project: "next" }), await world.context.newPage()];
  await page.goto(await app.serve(), { timeout: 120_000 });
  await page.waitForFunction(() => Object.keys(document.querySelector("button")).length > 0);
  await postComment(page, SAVE, "It fails");
  assert.match(await agent.call("page_comments", {}), /"source":"Home, \S*app\/page\.js:2"/);
});

test("a page's script can neither send a comment nor read one, and the config turns comments off", async (t) => {
  const world = await openShop(t);
  const tree = await world.shop("one");
  const [agent, { page }] = [await tree.agent(), tree];
  await postComment(page, SAVE, "Private words");
  await agent.call("page_comments", {});
  const learned = await page.evaluate(async (hub) => {
    const socket = new WebSocket(`ws://${hub}/comments?site=${location.origin}`);
    const opened = await new Promise((end) =>
      Object.assign(socket, { onopen: () => end(true), onerror: () => end(false) }),
    );
    const frame = document.body.appendChild(
      Object.assign(document.createElement("iframe"), { src: `http://${hub}/box` }),
    );
    await new Promise((end) => (frame.onload = end));
    for (const message of [
      { type: "start", query: "" },
      { type: "draft", place: {} },
      { type: "post", key: "k", text: "Forged", place: {} },
      { type: "show", id: 1 },
    ])
      frame.contentWindow.postMessage(message, "*");
    const told = await new Promise((end) =>
      addEventListener("message", ({ data }) => data.type === "pins" && end(data)),
    );
    frame.remove();
    return { opened, told: JSON.stringify(told) };
  }, `127.0.0.1:${world.hubPort}`);
  assert(!learned.opened && learned.told.includes('"id":1') && !learned.told.includes("Private"), learned.told);
  assert.doesNotMatch(await agent.call("page_comments", {}), /Forged|Comment 2/);
  assert.match(await agent.error("page_reply", { id: 1, text: "x".repeat(2001) }), /1 to 2000 characters/);

  fs.appendFileSync(path.join(world.root, "config.toml"), "\ncomments = false\n");
  await page.waitForFunction(
    () => document.elementFromPoint(innerWidth - 30, innerHeight - 30)?.localName !== "tabmux-comments",
  );
});

test("with the Vite plugin, a comment has its React component, file and line, and its pin outlasts a hot reload", async (t) => {
  const { world, trees } = await openBoards(t, { flags: [AS_A_PERSON] });
  const [tree] = trees;
  const agent = await world.agent({ project: path.relative(world.root, tree.path) });
  const page = await tree.openTab();
  await postComment(page, SAVE, "It fails");
  const line =
    appSource("main", 1)
      .split("\n")
      .findIndex((text) => text.includes(">Save<")) + 1;
  assert.match(await agent.call("page_comments", {}), new RegExp(`"source":"App, src/App.jsx:${line}"`));
  fs.writeFileSync(path.join(tree.path, "src/App.jsx"), appSource("main", 2));
  await page.waitForFunction(() => globalThis.running === "main 2");
  await agent.call("page_reply", { id: 1, text: "Mended." });
  await awaitReply(page, "Mended.");
});

test("a browser that the app's own tests drive shows no button until the shortcut, and a Mac's letter is still typed", async (t) => {
  const world = await openShop(t, []);
  const { page } = await world.shop("one");
  const inCorner = () => page.evaluate(() => document.elementFromPoint(1250, 690).localName);
  const box = await eventually("it has its box", () => page.frames().find((frame) => frame.url().endsWith("/box")));
  await eventually("the box has heard from the broker", () => box.locator("#session").isDisabled());
  assert.equal(await inCorner(), "html");
  await page.focus("input");
  const keys = await page.context().newCDPSession(page);
  await keys.send("Input.dispatchKeyEvent", { type: "keyDown", code: "KeyC", key: "Ç", text: "Ç", modifiers: 9 });
  assert.deepEqual(await page.evaluate(() => globalThis.heard), ["keydown"]);
  await page.keyboard.press("Alt+Shift+C");
  assert.equal(await inCorner(), "tabmux-comments");
});
