// Watching sessions' own tabs on the status page, and taking one over.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import WebSocket from "ws";
import { postComment } from "./comments.mjs";
import { AS_A_PERSON, BIN, eventually, picture } from "./harness.mjs";
import { click, fill, openPage, openSites } from "./sites.mjs";
import { button, openStatus, row } from "./status.mjs";

const WITH_PERSON = { browser: true };
const RUN_CHILD = "child_process.spawnSync(process.argv[1], { stdio: 'inherit' })";
const SECRET = "plum-4711";
/** Its controls are bands of 100 px from the top, so that a test can aim at them in a picture. */
const banded = (html) =>
  `<style>body, form { margin: 0 } input, button, a, select { display: block; box-sizing: border-box; width: 100%; height: 100px }</style>${html}`;
const PAINT = `<title>Paint</title><body style="background: #f00"><button onclick="document.body.style.background = '#00f'">Paint</button><input aria-label="Name">`;

/** Waits until the middle of a picture is red, green, blue or white. */
const awaitColour = (image, colour) =>
  eventually(`the picture is ${colour}`, async () => {
    const pixel = await image.evaluate((image) => {
      const canvas = new OffscreenCanvas(9, 9).getContext("2d");
      if (image.naturalWidth) canvas.drawImage(image, 0, 0, 9, 9);
      return [...canvas.getImageData(4, 4, 1, 1).data];
    });
    return ["red", "green", "blue"].every((each, at) => pixel[at] > 200 === [each, "white"].includes(colour));
  });

const cardOf = (status, name) => row(status, "project", `~${path.sep}${name}`);

async function takeOver(status) {
  await status.locator(".tile").click();
  await button(status, "Take over").click();
  await button(status, "Hand back").waitFor();
  await status.locator("#picture[src]").waitFor();
}

async function clickBand(status, band) {
  const image = status.locator("#picture");
  const scale = await image.evaluate((image) => image.height / image.naturalHeight);
  await image.click({ position: { x: 50, y: (band * 100 + 50) * scale } });
}

const awaitAddress = (status, part) =>
  status.waitForFunction((part) => document.getElementById("address").value.includes(part), part);
const awaitHandBack = (agent) =>
  eventually("the agent has its tab", async () => {
    const { content } = await agent.result("page_text");
    return !content[0].text.includes("taken over") && content[0].text;
  });

/** Counts the pictures that reach a page. */
function countPictures(page) {
  page.pictures = 0;
  page.on("websocket", (socket) =>
    socket.on("framereceived", ({ payload }) => (page.pictures += payload.startsWith('{"picture"'))),
  );
}

test("each card shows its own session's tab live, with its last step but nothing that was filled in", async (t) => {
  const world = await openSites(t, WITH_PERSON);
  const [one, two] = [await world.tree("one", PAINT), await world.tree("two", PAINT.replace("#f00", "#0f0"))];
  const [first, second] = [await one.agent(), await two.agent()];
  const [, reference] = (await first.open({ dark: true })).match(/Paint"? (@\w+)/);
  await second.open();

  const status = await openStatus(world);
  const [cardOne, cardTwo] = ["one", "two"].map((name) => cardOf(status, name));
  await awaitColour(cardOne.locator("img"), "red");
  await awaitColour(cardTwo.locator("img"), "green");
  await first.act(click(reference));
  await awaitColour(cardOne.locator("img"), "blue");
  await cardOne.getByText("Last step: click Paint").waitFor();
  await first.act(fill("Name", SECRET));
  await cardOne.getByText("Last step: fill Name", { exact: true }).waitFor();

  await first.error("page_text", { client: "x" });
  assert.match(await world.tabmux("log"), /page_text.*failed/);

  await status.close();
  assert.equal(await first.evaluate("matchMedia('(prefers-color-scheme: dark)').matches"), "true");
});

test("a glance at the cards tells who is working, who is stuck and who is done, and what the person has asked", async (t) => {
  const world = await openSites(t, { ...WITH_PERSON, flags: [AS_A_PERSON], config: "allow_dev_servers = true" });
  const trees = {};
  for (const name of ["checkout", "dark-mode", "pricing", "sign-in"]) {
    const tree = await world.tree(name, fs.readFileSync(path.join(import.meta.dirname, "store.html"), "utf8"));
    // The hook below is this process's, and so must be only one session's agent's.
    const under = name === "pricing" ? [] : [process.execPath, "-e", RUN_CHILD];
    trees[name] = { ...tree, session: await tree.agent({ name: name === "sign-in" ? "codex" : "claude-code", under }) };
    await trees[name].session.open({ url: `/#${name}`, dark: name === "dark-mode", width: 1000, height: 625 });
  }
  const { checkout, pricing } = trees;
  await checkout.session.act(fill("Postcode", "EH1 2NG"), click("Express"));
  await trees["dark-mode"].session.result("page_screenshot");
  for (let n = 0; n < 2; n++) await trees["sign-in"].session.failToAct(click("Continue"));
  await pricing.session.act(click("Yearly"));
  const hook = spawn(path.join(BIN, "tabmux-shim"), ["--wake"], {
    env: { ...world.env, CLAUDE_CODE_ENTRYPOINT: "cli" },
  });
  world.onEnd(() => hook.kill());
  checkout.write(
    "mine.html",
    `<title>Checkout</title>${world.script.replace("<script", "<script data-inspect")}<h1>Total</h1>`,
  );
  const mine = await world.context.newPage();
  await mine.goto(`${checkout.origin}/mine.html`);
  await postComment(mine, "h1", "The total leaves out <VAT>");

  const status = await openStatus(world);
  const card = (name) => cardOf(status, name);
  await card("pricing").getByText("done just now").waitFor();
  await card("sign-in").getByText("last 2 calls failed").waitFor();
  await card("sign-in").getByText('Nothing matches "Continue"').waitFor();
  await card("checkout").getByText("The total leaves out <VAT>").waitFor();
  await checkout.session.act(click("Express"));
  await card("checkout").getByText("working").waitFor();
  assert.equal(await status.locator(".comment").count(), 1);
  for (const image of await status.locator(".tile img").all()) await image.and(status.locator("[src]")).waitFor();
  await picture(status, "status-agents");

  await pricing.session.call("page_text");
  await card("pricing").getByText("working").waitFor();
  await button(status, "Dismiss comment 1").click();
  await status.locator(".comment").waitFor({ state: "detached" });
  assert.doesNotMatch(await checkout.session.call("page_comments"), /VAT/);
});

test("pictures are made only of a tab that is in sight, and a page that draws none holds up no call", async (t) => {
  const { world, agent } = await openPage(
    t,
    `${PAINT}<script>setInterval(() => (document.body.firstChild.textContent = Date.now()), 20)</script>`,
    WITH_PERSON,
  );
  const status = await openStatus(world, countPictures);
  await eventually("pictures keep coming", () => status.pictures > 2);
  /** How many pictures come while the agent takes many steps, each of which is shown to a page that does look. */
  const duringSteps = async (page) => {
    const looker = await openStatus(world, countPictures);
    await eventually("the other page has a picture", () => looker.pictures > 0);
    const before = page.pictures;
    await eventually("it has several", async () => (await agent.act(click("css=button"))) && looker.pictures > 4);
    await looker.close();
    return page.pictures - before;
  };

  await status.setViewportSize({ width: 390, height: 300 });
  await status.locator("#calls").evaluate((calls) => calls.scrollIntoView());
  assert.equal(await duringSteps(status), 0);

  const before = status.pictures;
  await status.evaluate(() => {
    HTMLImageElement.prototype.decode = () => new Promise(() => {});
    document.querySelector(".tile").scrollIntoView();
  });
  await eventually("it has the picture that it never draws", () => status.pictures > before);
  assert.equal(await duringSteps(status), 0);
});

test("a socket that has not proved the key gets no picture", async (t) => {
  const { world } = await openPage(t, PAINT);
  const [{ id }] = (await world.status()).providers;
  const host = `127.0.0.1:${world.hubPort}`;
  const socket = new WebSocket(`ws://${host}/status/tabs`, { origin: `http://${host}` });
  const heard = [];
  socket.on("open", () => socket.send(JSON.stringify({ hello: "n", expires: Math.floor(Date.now() / 1000) + 60 })));
  socket.on("message", (data) => {
    heard.push(Object.keys(JSON.parse(data)));
    for (const message of [{ proof: "guess" }, { watch: { [id]: "large" } }]) socket.send(JSON.stringify(message));
  });
  await new Promise((resolve) => socket.on("close", resolve));
  assert.deepEqual(heard, [["nonce", "proof"]]);
});

test("the person logs in at a provider, while the agent is told to wait and learns nothing that was typed", async (t) => {
  const world = await openSites(t, WITH_PERSON);
  const tree = await world.tree("one", banded(`<a href="${world.origin}/sign-in">Sign in</a>`));
  const signIn = `event.preventDefault(); if (code.value === "${SECRET}é!") location = "${tree.origin}/login?as=kim"`;
  world.serve("/sign-in", banded(`<body style="background: #0f0"><form onsubmit='${signIn}'><input id="code"></form>`));
  const agent = await tree.agent();
  await agent.open();
  const status = await openStatus(world);
  await takeOver(status);
  assert.match(await status.title(), /you have a tab/);
  for (const [tool, args] of [["page_text"], ["page_screenshot"], ["page_open"], ["page_eval", { script: "1" }]])
    assert.match(await agent.error(tool, args), /^Nothing was run. The person has taken over this tab.*Wait/);

  await clickBand(status, 0);
  await awaitAddress(status, "/sign-in");
  await awaitColour(status.locator("#picture"), "green");
  await clickBand(status, 0);
  await status.keyboard.type(`${SECRET}x`);
  await status.keyboard.press("Escape");
  await status.keyboard.press("Backspace");
  await status.keyboard.insertText("é");
  await status.keyboard.type("!\n");
  await awaitAddress(status, "/me");
  await awaitColour(status.locator("#picture"), "white");
  await status.keyboard.press("Alt+Shift+H");

  assert.match(await awaitHandBack(agent), /user=kim/);
  assert.match(await agent.failToAct({ action: "back" }), /no earlier page[^]*handed it back/);
  assert.match(await world.tabmux("log"), /page_eval.*failed/);
  await world.tabmux("stop");
  const files = fs.readdirSync(path.join(world.root, "state"), { recursive: true, withFileTypes: true });
  const texts = files.filter((it) => it.isFile()).map((it) => fs.readFileSync(path.join(it.parentPath, it.name)));
  assert(texts.some((text) => text.includes("kim")) && !texts.some((text) => text.includes(SECRET)));
});

test("closing the page hands the tab back, with nothing left of what was typed", async (t) => {
  const typing = `console.log(this.value); document.title = this.value; fetch("/api/invalid", { method: "POST", body: this.value })`;
  const { world, tree, agent } = await openPage(
    t,
    banded(`<input aria-label="Code" oninput='${typing}'>`),
    WITH_PERSON,
  );
  await agent.open({ url: "/#part" });
  const status = await openStatus(world);
  await takeOver(status);
  await clickBand(status, 0);
  await status.keyboard.type(SECRET);
  await eventually(
    "the page has every key",
    () => tree.requests().filter((it) => it === "/api/invalid").length === SECRET.length,
  );
  await status.close();

  const seen = [await awaitHandBack(agent)];
  assert.match(seen[0], /#part[^]*Code/);
  for (const tool of ["page_console", "page_network", "client_status"]) seen.push(await agent.call(tool));
  seen.push(await agent.evaluate("document.querySelector('input').value"));
  assert.doesNotMatch(seen.join(), /plum/);
});

test("a login in a window of its own, kept only in the page's memory, outlasts the handing back", async (t) => {
  const app = `<button onclick="open('/window.html', '', 'width=500,height=500')">Sign in</button>
    <script>onmessage = ({ data }) => { console.log(data); document.body.append("Signed in") }</script>`;
  const { world, tree, agent } = await openPage(t, banded(app), WITH_PERSON);
  const finish = `opener.postMessage(prompt('Who?')); window.close()`;
  tree.write("window.html", banded(`<body style="background: #00f"><button onclick="${finish}">Go</button>`));
  const status = await openStatus(world);
  await takeOver(status);
  await clickBand(status, 0);
  await awaitAddress(status, "/window.html");
  await awaitColour(status.locator("#picture"), "blue");
  await clickBand(status, 0);
  await status.getByText("Who?").waitFor();
  await status.keyboard.type(`${SECRET}\n`);
  await button(status, "Close this window").waitFor({ state: "hidden" });
  await button(status, "Hand back").click();

  assert.match(await awaitHandBack(agent), /Signed in/);
  assert.doesNotMatch(await agent.call("page_console"), /plum/);
});

test("a page that remembers what was typed is loaded anew once its login has gone through, unless the person keeps it", async (t) => {
  const logIn = `event.preventDefault(); typed = code.value; fetch('/api/slow').then(() => { localStorage.logins += 'I'; this.outerHTML = '<p>Welcome' })`;
  const { world, agent } = await openPage(t, banded(`<form onsubmit="${logIn}"><input id="code"></form>`), WITH_PERSON);
  await agent.evaluate("localStorage.logins = ''");
  const status = await openStatus(world);
  const logInAnd = async (handBack) => {
    await takeOver(status);
    await clickBand(status, 0);
    await status.keyboard.type(`${SECRET}\n`);
    await button(status, handBack).click();
    await awaitHandBack(agent);
    await button(status, "Close").click();
    return agent.evaluate("`${localStorage.logins} ${window.typed}`");
  };
  assert.equal(await logInAnd("Hand back"), "I undefined");
  assert.equal(await logInAnd("Hand back as it is"), `II ${SECRET}`);
});

test("the agent is not left at an address that the person typed, who is told why one does not load", async (t) => {
  const { world, agent } = await openPage(t, PAINT, WITH_PERSON);
  const sibling = await world.tree("two", PAINT);
  const status = await openStatus(world);
  await takeOver(status);
  const go = async (address) => {
    await status.getByLabel("The tab's address").fill(address);
    await status.keyboard.press("Enter");
  };
  await go("not an address");
  await status.getByText("That is no web address").waitFor();
  await go(`/link/${SECRET}`);
  await status.getByText("Handing back loads the page anew").waitFor();
  await button(status, "Hand back").click();
  assert.doesNotMatch((await awaitHandBack(agent)) + (await agent.call("client_status")), /plum/);

  await button(status, "Take over").click();
  await button(status, "Hand back").waitFor();
  await go(sibling.origin);
  await status.getByText("is another worktree's server").waitFor();
});

test("a running call is given up, one page has a tab at a time, and the end of a broker or a session ends that", async (t) => {
  const { world, tree, agent } = await openPage(t, PAINT, WITH_PERSON);
  const [status, other] = [await openStatus(world), await openStatus(world)];
  const running = agent.error("page_eval", { script: "fetch('/api/never')" });
  await eventually("it runs", () => tree.requests().includes("/api/never"));
  await takeOver(status);
  assert.match(await running, /^Outcome unknown.*taken over/);
  await other.locator(".tile").click();
  await other.getByText("in another status page").waitFor();
  assert(await button(other, "Take over").isDisabled());

  await status.getByLabel("The tab's address").fill("/login?as=link");
  await status.keyboard.press("Enter");
  await awaitAddress(status, "/me");
  assert.doesNotMatch(await agent.call("client_status"), /\/me"/);
  assert.match(await world.tabmux("log"), /page_eval.*unknown/);
  await world.killBroker();
  await status.getByText("the tab went back to its agent").waitFor();
  assert.match(await awaitHandBack(agent), /user=link/);
  await button(status, "Take over").click();
  await button(status, "Hand back").waitFor();

  agent.shim.stdin.end();
  await status.getByText("Its page has crashed or was closed").first().waitFor();
  assert.equal(await status.title(), "tabmux");
});

test("an app's tool may finish before the person has the tab, and handing back confirms nothing for them", async (t) => {
  const save = `{ name: "save", description: "Saves.", execute: () => fetch("/api/slow").then(() => "saved") }`;
  const remove = `for (const n of [1, 2]) document.body.append(confirm('Delete?') ? 'Deleted ' : 'Kept ')`;
  const app = banded(
    `<button onclick="${remove}">Delete</button><script>document.modelContext.registerTool(${save})</script>`,
  );
  const { world, tree, agent } = await openPage(t, app, WITH_PERSON);
  const status = await openStatus(world);
  await status.locator(".tile").click();
  await status.locator("#picture[src]").waitFor();
  const saving = agent.call("save");
  await eventually("it runs", () => tree.requests().includes("/api/slow"));
  await button(status, "Take over").click();
  assert.match(await saving, /saved/);

  await button(status, "Hand back").waitFor();
  await clickBand(status, 0);
  await status.getByText("Delete?").waitFor();
  await picture(status, "status-stage");
  await button(status, "Hand back").click();
  assert.match(await awaitHandBack(agent), /Kept Kept/);
});
