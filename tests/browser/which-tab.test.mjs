// Which of several tabs a call reaches when it names none.

import assert from "node:assert/strict";
import test from "node:test";
import { openDevServers } from "./dev-servers.mjs";
import { PAGE_TOOLS, eventually } from "./harness.mjs";

async function setUp(t) {
  const {
    world,
    servers: [server],
  } = await openDevServers(t, ["main"], "reconnect_grace_s = 1\n");
  return { world, server, agent: server.agent };
}

const idOf = async (tab) => (await tab.state()).client;

const CHOICES = {
  "the agent named": async (agent, tab) => agent.call("edit", {}, await idOf(tab)),
  "the person gave": async (agent, tab) => tab.claim(await agent.sessionId()),
};

/** Each takes both tabs away, and brings only `y` back. */
const ABSENCES = {
  async "the dev server is stopped and its twin reloads first"(server, x, y) {
    await server.stop();
    for (const tab of [x, y]) await tab.reloadInVain();
    await server.start();
    await y.reload();
  },
  async "both leave by a link and its twin goes Back"({ world }, x, y) {
    for (const tab of [x, y]) await tab.follow("/plain");
    await eventually("the grace is over", async () => (await world.status()).providers.length === 0);
    await y.back();
  },
};

for (const [who, choose] of Object.entries(CHOICES)) {
  for (const [when, takeAway] of Object.entries(ABSENCES)) {
    test(`a tab that ${who} has no successor when ${when}`, async (t) => {
      const { server, agent } = await setUp(t);
      const [x, y] = [await server.openTab("X"), await server.openTab("Y")];
      await choose(agent, x);
      assert.equal(await agent.call("edit"), "X");

      await takeAway(server, x, y);
      const id = await idOf(y);
      for (const attempt of ["first", "second"]) {
        const { isError, content } = await agent.result("edit");
        assert(
          isError && content[0].text.includes(id),
          `the ${attempt} edit is refused with ${id}: ${content[0].text}`,
        );
      }
      assert.equal(await agent.call("edit", {}, id), "Y");
      assert.equal(await agent.call("edit"), "Y");
    });
  }
}

test("where nobody chose, a call runs in the tab that follows the only one, and says once that it is another", async (t) => {
  const { server, agent } = await setUp(t);
  const textsOfEdit = async () => (await agent.result("edit")).content.map(({ text }) => text);
  const first = await server.openTab("first");
  assert.deepEqual(await textsOfEdit(), ["first"]);
  await first.reload();
  assert.deepEqual(await textsOfEdit(), ["first"]);

  await first.close();
  await server.openTab("second");
  const [answer, note = ""] = await textsOfEdit();
  assert.equal(answer, "second");
  assert.match(note, /another tab/);
  assert.deepEqual(await textsOfEdit(), ["second"]);
});

test("page_text and page_console mean the own project's tab, though another site had them first", async (t) => {
  const { world, server, agent } = await setUp(t);
  const listed = async () =>
    (await agent.request("tools/list")).result.tools.map(({ name }) => name).filter((name) => name.includes("page_"));
  const callPlainly = async (name) =>
    (await agent.request("tools/call", { name, arguments: {} })).result.content[0].text;
  const news = await world.openNews("The news");
  assert.deepEqual((await listed()).sort(), PAGE_TOOLS);
  assert.match(await callPlainly("page_text"), /The news/);

  const own = await server.openTab("The board");
  for (const tab of [news, own]) await tab.evaluate("console.error(`${label} failed`)");
  for (const when of ["at first", "after the other site was named"]) {
    assert.match(await callPlainly("page_text"), /The board/, when);
    assert.match(await callPlainly("page_console"), /The board failed/, when);
    assert.deepEqual((await listed()).sort(), PAGE_TOOLS, when);
    assert.match(await agent.call("page_text", {}, await idOf(news)), /The news/, when);
  }
});
