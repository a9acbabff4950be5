// Each runtime passes on how a tool ended. tests/unit/results.test.mjs has the kinds of value.

import assert from "node:assert/strict";
import test from "node:test";
import { eventually, openWorld } from "./harness.mjs";

const POLYFILL = '<script src="/node_modules/@mcp-b/webmcp-polyfill/dist/index.iife.js"></script>';

function offer(isWebMcp) {
  const fail = (thrown) => {
    throw thrown;
  };
  const circular = { id: 7 };
  circular.self = circular;
  const withdrawal = new AbortController();
  const endings = {
    count: () => ({ count: 7 }),
    mcp: () => ({ content: [{ type: "text", text: "no" }], isError: true }),
    picture: () => ({
      success: true,
      content: [{ type: "image", alt: "a", mimeType: "image/png", data: "iVBORw0KGgoAAAANSUhEUg==" }],
    }),
    detailed: () => fail(Object.assign(new Error("Save failed", { cause: "quota" }), { status: 409 })),
    circular: () => circular,
    nothing: () => {},
    leaving: async () => withdrawal.abort() ?? new Promise((resolve) => requestAnimationFrame(() => resolve("left"))),
  };
  const outputSchema = { type: "object", properties: { count: { type: "number" } }, required: ["count"] };
  const tools = Object.entries(endings).map(([name, execute]) => {
    return { name, description: name, outputSchema, annotations: { consequentialHint: true }, execute };
  });
  if (!isWebMcp) globalThis.tabmux.connect({ tools });
  else
    for (const tool of tools)
      document.modelContext.registerTool(tool, tool.name === "leaving" ? { signal: withdrawal.signal } : {});
}

async function setUp(t, runtime, body) {
  const world = await openWorld(t, { flags: runtime === "native WebMCP" ? ["--enable-features=WebMCP"] : [] });
  const agent = await world.agent();
  const page = await world.open(world.script + (runtime === "the polyfill" ? POLYFILL : "") + body);
  return { world, agent, page };
}

for (const runtime of ["connect()", "native WebMCP", "the polyfill"]) {
  test(`however a tool of ${runtime} ends, the agent is told all of it`, async (t) => {
    const { agent } = await setUp(t, runtime, `<script>(${offer})(${runtime !== "connect()"})</script>`);
    await agent.awaitTool("leaving");
    const rewritten = async (name) => {
      const [note, json] = (await agent.call(name)).split("\n");
      assert.match(note, /^The tool ran\./);
      return JSON.parse(json);
    };
    await t.test("data and MCP results arrive whole", async () => {
      assert.equal(await agent.call("count"), '{"count":7}');
      assert.equal(await agent.error("mcp"), "no");
      const [picture, rest] = (await agent.result("picture")).content;
      assert.deepEqual([picture.type, rest.text], ["image", '{"success":true}']);
    });
    await t.test("what JSON can't hold is rewritten", async () => {
      assert.deepEqual(await rewritten("circular"), { id: 7, self: "(circular)" });
    });
    await t.test("nothing gives a sentence, and a throw its reason", async () => {
      assert.equal(await agent.call("nothing"), "The tool ran, and returned nothing.");
      assert.equal(await agent.error("detailed"), 'Save failed\n{"status":409,"cause":"quota"}');
    });
    await t.test("consequentialHint is passed on", async () => {
      const tools = JSON.parse(await agent.call("list_client_tools"));
      assert.equal(tools.find(({ name }) => name === "count").annotations.consequentialHint, true);
    });
    await t.test("a tool that withdraws itself still answers", async () => {
      assert.equal(await agent.call("leaving"), "left");
    });
  });
}

for (const runtime of ["native WebMCP", "the polyfill"]) {
  const form = (attributes) =>
    `<form toolname=send tooldescription=Sends ${attributes}><input name=action><button>Go</button></form>`;

  test(`a form of ${runtime} that navigates says where the page went`, async (t) => {
    const { world, agent, page } = await setUp(t, runtime, form("toolautosubmit action=/sent"));
    await agent.awaitTool("send");
    assert.equal(
      await agent.call("send", { action: "tea" }),
      `The form was submitted, and the page went to ${world.origin}/sent.`,
    );
    await page.waitForURL("**/sent?action=tea");
  });

  test(`a form of ${runtime} that answers gives its answer`, async (t) => {
    const { agent } = await setUp(
      t,
      runtime,
      form(`toolautosubmit onsubmit="event.preventDefault(); event.respondWith(Promise.resolve('saved'))"`),
    );
    await agent.awaitTool("send");
    assert.equal(await agent.call("send", { action: "tea" }), "saved");
  });

  test(`a form of ${runtime} that waits for the person keeps saying so, and refuses a second call`, async (t) => {
    const hurry = "<script>const every = setInterval; setInterval = (run, ms) => every(run, ms / 100)</script>";
    const { agent, page } = await setUp(t, runtime, hurry + form("action=/sent"));
    await agent.awaitTool("send");
    const first = agent.request("tools/call", {
      name: "send",
      arguments: { action: "tea" },
      _meta: { progressToken: 1 },
    });
    const reports = () => agent.notifications.filter(({ params }) => /the person/.test(params?.message));
    await eventually("it has said so twice", () => reports().length > 1);
    assert.match(await agent.error("send", { action: "milk" }), /^Not run: an earlier call/);
    await page.click("button");
    assert.match((await first).result.content[0].text, /^The form was submitted, and the page went to/);
    await page.waitForURL("**/sent?action=tea");
  });
}

for (const runtime of ["native WebMCP", "the polyfill"]) {
  test(`a form of ${runtime} that the page handles without an answer is said to be submitted`, async (t) => {
    const form =
      '<form toolname="save" tooldescription="Saves." toolautosubmit onsubmit="event.preventDefault()"><button>Save</button></form>';
    const { agent } = await setUp(t, runtime, form);
    await agent.awaitTool("save");
    assert.equal(await agent.call("save"), "The form was submitted.");
  });
}
