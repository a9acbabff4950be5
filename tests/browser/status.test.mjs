// The status page. With SCREENSHOTS set to a folder, pictures of it are saved there.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import test from "node:test";
import { BIN, awaitState, eventually, openWorld, picture, run } from "./harness.mjs";
import { button, isInSight, openStatus, row } from "./status.mjs";
import { skipsWithout } from "./system.mjs";

const MARKUP = "<img src=x onerror=alert(1)><b>bold</b>";

function app(name, names) {
  const execute = ({ hold }) => (hold ? new Promise((resolve) => (globalThis.release = resolve)) : "done");
  const tool = (name) => ({
    name,
    inputSchema: { type: name === "export" ? "array" : "object" },
    annotations: { readOnlyHint: name.startsWith("list") },
    execute,
  });
  globalThis.tab = globalThis.tabmux.connect({ name, tools: names.map(tool) });
}

const html = (world, title, ...args) =>
  `<title>${title}</title>${world.script}<script>(${app})(...${JSON.stringify(args)})</script>`;
const config = (world) => fs.readFileSync(path.join(world.root, "config.toml"), "utf8");
const focused = (page) => page.evaluate(() => document.activeElement.ariaLabel);

/** Opens a page that a server in a session's folder serves. */
async function openDevServer(world, project, branch, body) {
  const cwd = path.join(world.root, project);
  await run("git", ["init", "-b", branch], { cwd });
  const serve = `http.createServer((_, to) => to.end(${JSON.stringify(body)})).listen(0, "127.0.0.1", function () { console.log(this.address().port + ""); })`;
  const server = spawn(process.execPath, ["-e", serve], { cwd });
  world.onEnd(() => server.kill());
  const page = await world.context.newPage();
  await page.goto(`http://localhost:${Number(await once(server.stdout, "data"))}`);
  return page;
}

test("it follows sessions, tabs and calls by project, and keeps the focus and an open list meanwhile", async (t) => {
  if (skipsWithout(t, "/bin/sh")) return;
  const world = await openWorld(t, {
    config: "allow_dev_servers = true\n[[rules]]\ntool = 'delete_*'\naction = 'deny'",
  });
  const status = await openStatus(world);
  assert.equal(
    new URL(status.url()).href,
    `http://127.0.0.1:${world.hubPort}/status`,
    "the key has left the address bar",
  );
  await picture(status, "status-empty");
  const [editor, hidden] = ["kitty", "bg-spare"].map((name) => path.join(world.root, name));
  fs.symlinkSync("/bin/sh", editor);
  fs.writeFileSync(hidden, '"$2"; exit');
  const inTerminal = [editor, "-c", '"$0"; exit'];
  const website = await world.agent({ project: "website", name: "claude-code", under: inTerminal });
  const thesis = await world.agent({ project: "thesis", name: "codex-mcp-client", under: inTerminal });
  await world.agent({ project: "api", name: "claude-code", under: ["/bin/sh", hidden, "--bg-spare"] });
  const notes = await openDevServer(
    world,
    "website",
    "dark-mode",
    html(world, "Launch plan", "notes", ["add_note", "list_notes", "delete_note", "export"]),
  );
  await openDevServer(world, "thesis", "main", html(world, "Figure 3", "plots", ["redraw"]));
  await Promise.all([website.awaitTool("add_note"), thesis.awaitTool("redraw")]);
  await Promise.all([website.call("list_notes"), thesis.call("redraw"), website.error("delete_note")]);
  const held = website.call("add_note", { hold: true });

  await row(status, "call", "running").getByText("add_note").waitFor();
  await row(status, "call", "delete_note").getByText("Nothing was changed: a rule denies it").waitFor();
  await row(status, "project", "dark-mode").locator(".session").getByRole("link", { name: "Launch plan" }).waitFor();
  await row(status, "session", "background").waitFor();
  await status.getByText("1 withheld").click();
  await status.getByText("Withheld: its inputSchema has a type").waitFor();
  await picture(status, "status");

  assert.doesNotMatch(await status.locator("body").textContent(), /rawgrid|md builder|cellucid|port \d/i);
  assert.equal(await status.locator(".app:visible").count(), 2, "dev servers and one origin are decided");
  await button(status, `Changes for ${world.origin}: Ask`).focus();
  await notes.evaluate(() => globalThis.release("done"));
  await held;
  await row(status, "call", "running").waitFor({ state: "detached" });
  thesis.shim.stdin.end();
  await row(status, "session", "codex").waitFor({ state: "detached" });
  assert(await status.getByText("Withheld: its inputSchema").isVisible());
  assert.equal(await focused(status), `Changes for ${world.origin}: Ask`);
});

test("the person pauses, cancels a call and sets an origin's rule there", async (t) => {
  const world = await openWorld(t);
  const [agent, status] = [await world.agent(), await openStatus(world)];
  await awaitState(await world.open(html(world, "Notes", "notes", ["add_note", "list_notes"])), "connected");
  const held = agent.error("add_note", { hold: true });
  await button(status, "Cancel add_note").click();
  assert.match(await held, /^Outcome unknown/);

  await button(status, "Pause changes").dblclick();
  await status.getByText("Paused.").waitFor();
  assert.match(await agent.error("add_note"), /paused/);
  assert.equal(await agent.call("list_notes"), "done");
  await button(status, "Resume changes").click();
  await button(status, `Changes for ${world.origin}: Deny`).click();
  await status.getByText("changes are refused").waitFor();
  assert.match(await agent.error("add_note"), /do not allow/);
  await button(status, `Changes for ${world.origin}: Default`).click();
  await status.getByText("changes are refused").waitFor({ state: "detached" });
  assert.equal(await agent.call("add_note"), "done");
});

test("a yes for the rest of a session is shown, and can be withdrawn", async (t) => {
  const world = await openWorld(t, { config: "[[rules]]\naction = 'ask'" });
  const agent = await world.agent({ capabilities: { elicitation: {} } });
  await awaitState(await world.open(html(world, "Board", "board", ["add_card"])), "connected");
  const answerNext = (result) => agent.once("question", ({ id }) => agent.send({ id, result }));
  answerNext({ action: "accept", content: { remember: true } });
  await agent.call("add_card");
  await agent.call("add_card");

  const page = await openStatus(world);
  await button(page, "Withdraw the approval of add_card").click();
  await page.locator(".approval").waitFor({ state: "detached" });
  answerNext({ action: "decline" });
  assert.match(await agent.error("add_card"), /approval/);
});

test("a double click decides one origin, which moves to where that can be undone", async (t) => {
  const world = await openWorld(t, { approved: false });
  const status = await openStatus(world);
  const first = await world.open(html(world, "Notes", "notes", []));
  await (await world.context.newPage()).goto(world.origin.replace("localhost", "127.0.0.1"));
  await status.locator("#waiting li").nth(1).waitFor();
  await status.setViewportSize({ width: 390, height: 700 });
  await picture(status, "status-waiting");
  const allow = status.locator("#waiting").getByRole("button", { name: "Allow http" });
  assert(await isInSight(allow.first()));
  assert.equal(await status.evaluate(() => document.documentElement.scrollWidth), 390);

  const [label, { x, y }] = [await allow.first().getAttribute("aria-label"), await allow.first().boundingBox()];
  // A slow second click, which comes just as the next row has taken the place of the first.
  const landsOn = status.evaluate(
    ([x, y, label]) =>
      new Promise((resolve) => {
        const look = () =>
          document.querySelector(`[aria-label="${label}"]`) || resolve(document.elementFromPoint(x, y).localName);
        new MutationObserver(look).observe(document.body, { childList: true, subtree: true });
      }),
    [x + 5, y + 5, label],
  );
  await allow.first().dblclick();
  assert.notEqual(await landsOn, "button");
  assert.equal((await world.status()).waitingOrigins.length, 1);

  await button(status, `Access for ${label.split(" ")[1]}: Deny`).click();
  await row(status, "app", "Denied").waitFor();
  assert(config(world).includes(`denied_origins = ["${label.split(" ")[1]}"]`));
  await status.locator("#waiting").getByRole("button", { name: "Deny" }).click();
  await button(status, `Access for ${world.origin}: Allow`).click();
  await first.reload();
  await awaitState(first, "connected");
});

test("with a hundred sessions and twin tabs it can be filtered, and an origin approved, by keyboard alone", async (t) => {
  const world = await openWorld(t, { approved: false });
  const agents = await Promise.all(Array.from({ length: 100 }, (_, n) => world.agent({ project: `project-${n}` })));
  const twin = () => world.open(html(world, "Notes", "notes", ["add_note"]));
  const [other, page, status] = [await twin(), await twin(), await openStatus(world)];
  await button(status, `Allow ${world.origin}`).waitFor();
  assert.equal(await row(status, "session").count(), 100);
  await status.keyboard.type("/project-42");
  assert.equal(await row(status, "session").count(), 1);
  for (let n = 0; n < 3; n++) await status.keyboard.press("Tab");
  assert.equal(await focused(status), `Allow ${world.origin}`);
  await status.keyboard.press("Enter");
  await Promise.all([awaitState(other, "connected"), awaitState(page, "connected")]);

  const client = await page.evaluate(() => globalThis.tab.state.client);
  await agents[7].call("add_note", {}, client);
  await status.getByRole("searchbox").fill(client);
  await row(status, "session", await agents[7].sessionId()).waitFor();
  await row(status, "call", "add_note").waitFor();
  assert.deepEqual([await row(status, "session").count(), await row(status, "tab").count()], [1, 1]);
  await status.getByRole("searchbox").fill("");
  for (let n = 0; n < 120; n++) await agents[7].call("add_note");
  await status.getByText("122 ended").waitFor();
  await picture(status, "status-100");
});

test("one click lets a dev server in", async (t) => {
  const world = await openWorld(t, { approved: false });
  const [agent, status] = [await world.agent({ project: "board" }), await openStatus(world)];
  const page = await openDevServer(world, "board", "dark-mode", html(world, "Board", "board", ["add_card"]));
  await button(status, "Allow dev servers").click();
  await awaitState(page, "connected");
  await status.locator("#waiting").waitFor({ state: "hidden" });
  assert.equal(await agent.call("add_card"), "done");
});

test("it carries on after a restart with true times, and says in sight when the broker is frozen or stopped", async (t) => {
  if (skipsWithout(t, "signals")) return;
  const world = await openWorld(t);
  const [agent, status] = [await world.agent(), await openStatus(world)];
  const page = await world.open(html(world, "Notes", "notes", ["add_note"]));
  await awaitState(page, "connected");
  await agent.call("add_note");
  const times = async () =>
    (await world.status()).sessions.map(({ startedAt, lastAgentCallAt }) => [startedAt, lastAgentCallAt]);
  const [before, call] = [await times(), await row(status, "call", "ok").locator(".details").last().innerText()];
  await world.tabmux("restart");
  const { pid } = (await world.status()).broker;
  await status.getByText(`pid ${pid}`).waitFor();
  await row(status, "tab", "connected").waitFor();
  assert.deepEqual([await times(), await row(status, "call").locator(".details").last().innerText()], [before, call]);

  await status.setViewportSize({ width: 390, height: 400 });
  await status.mouse.wheel(0, 5000);
  await status.waitForFunction(() => scrollY > 100);
  process.kill(pid, "SIGSTOP");
  try {
    await status.getByText("The broker does not answer").waitFor();
    assert(await isInSight(status.getByText("Not live")));
    await picture(status, "status-stale");
  } finally {
    process.kill(pid, "SIGCONT");
  }
  await status.getByText("Not live").waitFor({ state: "detached" });

  const held = agent.call("add_note", { hold: true });
  await page.waitForFunction(() => globalThis.release);
  const began = async () =>
    (await row(status, "call", "running").locator(".details").last().innerText()).split(" · ")[0];
  const truth = await began();
  await world.killBroker();
  await status.getByText(`pid ${pid}`).waitFor({ state: "detached" });
  assert([truth, "began before the broker was replaced"].includes(await began()));
  await page.evaluate(() => globalThis.release("done"));
  await held;

  await world.tabmux("stop");
  await status.getByText("The broker is not running").waitFor();
  await row(await openStatus(world), "session", "resting").waitFor();
  await status.getByText("Not live").waitFor({ state: "detached" });
});

test("deleting status.key ends an open page, its key and its tickets, with no restart", async (t) => {
  const world = await openWorld(t);
  const status = await openStatus(world);
  const redeem = async (page) => {
    const ticket = await page.evaluate(() => sessionStorage.getItem("ticket"));
    return (await fetch(`${page.url()}?${ticket}`, { redirect: "manual" })).status;
  };
  assert.equal(await redeem(await openStatus(world)), 303);
  fs.rmSync(path.join(world.root, "state/status.key"));
  assert.equal(await redeem(status), 200);
  await status.getByText("does not have this page's key").waitFor();
  await openStatus(world);
});

test("another program on the port gets neither the key nor a proof of it, and is not believed", async (t) => {
  const world = await openWorld(t);
  const address = (await world.tabmux("open", "--no-browser")).trim();
  const [status, sent] = [await world.context.newPage(), []];
  await status.goto(address);
  await status.locator("main").waitFor();
  await world.tabmux("stop");
  status.on("websocket", (socket) => socket.on("framesent", ({ payload }) => sent.push(payload)));
  const frame = (message) =>
    Buffer.from([0x81, JSON.stringify(message).length, ...Buffer.from(JSON.stringify(message))]);
  const squatter = http.createServer(
    (request, response) => sent.push(request.url, ...request.rawHeaders) && response.end(),
  );
  squatter.on("upgrade", async (request, socket) => {
    sent.push(request.url, ...request.rawHeaders);
    const accept = await crypto.subtle.digest(
      "SHA-1",
      Buffer.from(`${request.headers["sec-websocket-key"]}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`),
    );
    socket
      .on("error", () => {})
      .write(
        `HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: upgrade\r\nSec-WebSocket-Accept: ${Buffer.from(accept).toString("base64")}\r\n\r\n`,
      );
    socket.once("data", () =>
      socket.end(Buffer.concat([frame({ nonce: "n", proof: "p" }), frame({ error: "believed" })])),
    );
  });
  t.after(() => squatter.close());
  squatter.listen(world.hubPort, "127.0.0.1");
  await status.getByText("does not have this page's key").waitFor();
  assert.match(sent.join(), /"hello"/);
  assert.doesNotMatch(sent.join(), new RegExp(`proof|${address.split(".").at(-1)}`));
  assert(!(await status.content()).includes("believed"));
});

test("markup in a title, a name or a folder stays text", async (t) => {
  const world = await openWorld(t);
  const agent = await world.agent({ project: MARKUP.replace("/", ""), name: MARKUP });
  await awaitState(await world.open(html(world, MARKUP, MARKUP, [MARKUP])), "connected");
  await agent.call(MARKUP);
  const status = await openStatus(world);
  for (const kind of ["session", "tab", "call"]) await row(status, kind, MARKUP).waitFor();
  assert.equal(await status.locator("main img, main b").count(), 0);
});

test("without its key it shows nothing, and no other origin can frame it or open its socket", async (t) => {
  const world = await openWorld(t);
  await world.agent({ project: "private-project" });
  const [address, key] = (await world.tabmux("open", "--no-browser")).trim().split("#");
  const wrong = {
    "": "needs a key",
    "#guess": "needs a key",
    [`#9${key}`]: "does not have this page's key",
    [`#1.${key.split(".")[1]}`]: "has expired",
  };
  for (const [fragment, why] of Object.entries(wrong)) {
    const page = await world.context.newPage();
    await page.goto(address + fragment);
    await page.getByText(why).waitFor();
    assert(!(await page.content()).includes("private-project"));
  }
  const page = await world.open(`<iframe src="${address}#${key}"></iframe>`);
  assert(page.logged.some((line) => line.includes("frame-ancestors")));
  const opens = (url) =>
    new Promise((resolve) =>
      Object.assign(new WebSocket(url), { onopen: () => resolve(true), onerror: () => resolve(false) }),
    );
  assert.equal(await page.evaluate(opens, `${address.replace("http", "ws")}/live`), false);
});

test("the browser's command line gets a ticket that works once, and the page shows a broken config until it is mended", async (t) => {
  if (skipsWithout(t, "$BROWSER")) return;
  const world = await openWorld(t);
  const [browser, opened, file] = ["browser", "opened", "config.toml"].map((name) => path.join(world.root, name));
  fs.writeFileSync(browser, `#!/bin/sh\necho "$1" > "${opened}"\n`, { mode: 0o755 });
  const { stdout } = await run(path.join(BIN, "tabmux"), ["open"], { env: { ...world.env, BROWSER: browser } });
  const address = await eventually(
    "the browser is run",
    () => fs.existsSync(opened) && fs.readFileSync(opened, "utf8").trim(),
  );
  assert(!address.includes(stdout.trim().split("#")[1]));
  const [first, second] = [await world.context.newPage(), await world.context.newPage()];
  await first.goto(address);
  await first.locator("main").waitFor();
  await first.reload({ waitUntil: "commit" });
  await second.goto(address);
  await second.getByText("This page needs a key").waitFor();

  const good = config(world);
  fs.writeFileSync(file, `hub_prot = 1\n${good}`);
  await first.getByText("line 1: hub_prot").waitFor();
  fs.writeFileSync(file, good);
  await first.getByText("The config is broken").waitFor({ state: "hidden" });
});
