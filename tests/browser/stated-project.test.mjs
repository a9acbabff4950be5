// The page's side of projects: stating its folder, and being told that it needs an approval.

import assert from "node:assert/strict";
import test from "node:test";
import { awaitState, eventually, openWorld } from "./harness.mjs";

const POLYFILL = `<script src="/node_modules/@mcp-b/webmcp-polyfill/dist/index.iife.js"></script>`;
const REGISTER = `<script>document.modelContext.registerTool({ name: "ask", description: "Asks.", execute: async () => "" })</script>`;
const FOLDER = "/srv/my app/é&#";

/** Plays the hub's socket. `answer` gives its reply to a `register`. */
async function mockHub(world, answer) {
  const hub = { sockets: [], messages: [] };
  await world.context.routeWebSocket(/127\.0\.0\.1/, (socket) => {
    hub.sockets.push(socket);
    socket.onMessage((text) => {
      hub.messages.push(text);
      const { type, id } = JSON.parse(text);
      if (type === "register") socket.send(JSON.stringify({ id, ...answer() }));
    });
    socket.send(JSON.stringify({ type: "hello" }));
  });
  return hub;
}

const REGISTERED = { type: "registered", client: "c", claim: null, problems: [] };
const messageOf = (page) => page.evaluate("tab.state.message");

test("a stated project goes in the socket's address and nowhere else", async (t) => {
  const world = await openWorld(t);
  await world.agent();
  const hub = await mockHub(world, () => REGISTERED);
  const options = JSON.stringify({ name: "app", project: FOLDER });
  const pages = [
    `${world.script}<script>tabmux.connect(${options})</script>`,
    `${POLYFILL}${world.script.replace("<script", `<script data-name="app"`)}${REGISTER}<script>tabmux.connectWebMcp(${options})</script>`,
    `${POLYFILL}${world.script.replace("<script", `<script data-project="${FOLDER}"`)}${REGISTER}`,
  ];
  const address = `ws://127.0.0.1:${world.hubPort}/?project=${encodeURIComponent(FOLDER)}`;
  for (const html of pages) {
    hub.sockets.length = hub.messages.length = 0;
    const page = await world.open(html);
    await eventually(
      "it has registered",
      () =>
        hub.messages.length > 0 && hub.sockets.some((socket) => socket.url().replace(/loaded=\d+&/, "") === address),
    );
    assert.doesNotMatch(hub.messages.join(), /srv/);
    await page.close();
  }
});

test("only a page on loopback is offered the approval of dev servers", async (t) => {
  const world = await openWorld(t, { approved: false, flags: ["--host-resolver-rules=MAP *.test 127.0.0.1"] });
  await world.agent();
  const page = await world.open(`${world.script}<script>tab = tabmux.connect()</script>`);
  for (const host of ["localhost", "app.localhost", "127.0.0.1", "localhost.test"]) {
    const origin = world.origin.replace("localhost", host);
    await page.goto(origin);
    await awaitState(page, "not-approved");
    const message = await messageOf(page);
    assert(message.endsWith(`tabmux allow ${origin}`));
    assert.equal(message.includes("tabmux allow --dev-servers"), host !== "localhost.test");
  }
});

test("a page that is refused for having no project says how to approve it, and connects once it is", async (t) => {
  const world = await openWorld(t);
  await world.agent();
  let answer = { type: "refused", reason: "no_project" };
  const hub = await mockHub(world, () => answer);
  const page = await world.open(
    `${world.script}<script>tab = tabmux.connect(); claim = tab.claim("s").catch(String)</script>`,
  );
  await awaitState(page, "not-approved");
  assert.match(await messageOf(page), new RegExp(`--dev-servers.*tabmux allow ${world.origin}$`));
  assert.match(await page.evaluate("claim"), /not approved/);
  await page.evaluate("tab.share()");
  answer = REGISTERED;
  await hub.sockets[0].close();
  await awaitState(page, "connected");
});
