// A page and its same-origin frames that pick up WebMCP tools.

import assert from "node:assert/strict";
import test from "node:test";
import { eventually, openWorld } from "./harness.mjs";

const POLYFILL = `<script src="/node_modules/@mcp-b/webmcp-polyfill/dist/index.iife.js"></script>`;

/** Lists tools as Chrome 160 does: each field is a getter of the prototype, null if absent, and `window` is `source`. */
function actAsChrome160() {
  const prototype = Object.getPrototypeOf(document.modelContext);
  const { getTools, executeTool } = prototype;
  const originals = (globalThis.top.originals ??= new WeakMap());
  class RegisteredTool {}
  for (const field of ["name", "title", "description", "inputSchema", "annotations", "origin", "source"]) {
    Object.defineProperty(RegisteredTool.prototype, field, {
      get() {
        return originals.get(this)[field === "source" ? "window" : field] || null;
      },
    });
  }
  prototype.getTools = async function () {
    return (await getTools.call(this)).map((original) => {
      const tool = new RegisteredTool();
      originals.set(tool, original);
      return tool;
    });
  };
  // A proxy of a native function still reads as native.
  prototype.executeTool = new Proxy(executeTool, {
    apply: (target, context, [tool, ...rest]) => target.call(context, originals.get(tool), ...rest),
  });
}

const RUNTIMES = {
  "native WebMCP": "",
  "Chrome 160's WebMCP": `<script>(${actAsChrome160})()</script>`,
  "the polyfill": POLYFILL,
};

for (const [runtime, prelude] of Object.entries(RUNTIMES)) {
  const isNative = prelude !== POLYFILL;

  async function setUp(t) {
    const world = await openWorld(t, { flags: isNative ? ["--enable-features=WebMCP"] : [] });
    const agent = await world.agent();
    /** The tool answers with its window's path, or never. */
    const tool = (name, annotations) => `<script>document.modelContext.registerTool({
      name: "${name}", description: "Answers.", annotations: ${JSON.stringify(annotations)},
      execute: async ({ hold }) => hold ? new Promise(() => (top.holds = true)) : location.pathname,
    })</script>`;
    const { serve } = world;
    world.serve = (pathname, body) => serve(pathname, prelude + body);
    const awaitOffer = (tabs, tools) =>
      eventually(`${tabs} tabs offer ${tools}`, async () => {
        const status = await agent.status();
        return status.clients.length === tabs && String(status.tools.toSorted()) === String(tools) && status.clients;
      });
    return { world, agent, tool, awaitOffer };
  }

  for (const first of ["page", "frame"]) {
    test(`with ${runtime}, a page and its frame are one tab when the ${first} loads the script first`, async (t) => {
      const { world, agent, tool, awaitOffer } = await setUp(t);
      world.serve("/frame", tool("inner") + world.script);
      const page = await world.open(
        `${tool("outer")}${first === "page" ? world.script : ""}<iframe src="/frame"></iframe>`,
      );
      await agent.awaitTool("inner");
      if (first === "frame") await page.addScriptTag({ url: `http://127.0.0.1:${world.hubPort}/tabmux.js` });
      await eventually(
        "the page offers both",
        async () => (await awaitOffer(1, ["inner", "outer"]))[0].url === `${world.origin}/`,
      );
      assert.deepEqual([await agent.call("inner"), await agent.call("outer")], ["/frame", "/"]);

      const held = agent.error("inner", { hold: true });
      await page.waitForFunction("globalThis.holds");
      await page.evaluate(() => document.querySelector("iframe").remove());
      assert.match(await held, /^Outcome unknown/);
      await awaitOffer(1, ["outer"]);
    });
  }

  test(`with ${runtime}, sibling frames offer each tool once, and one carries on when the other goes`, async (t) => {
    const { world, agent, tool, awaitOffer } = await setUp(t);
    for (const name of ["left", "right"]) world.serve(`/${name}`, tool(name) + world.script);
    const page = await world.open(`<iframe src="/left"></iframe><iframe src="/right"></iframe>`);
    const [{ url }] = await awaitOffer(1, ["left", "right"]);
    assert.deepEqual([await agent.call("left"), await agent.call("right")], ["/left", "/right"]);
    const { pathname } = new URL(url);
    await page.evaluate((src) => document.querySelector(`[src="${src}"]`).remove(), pathname);
    const remaining = pathname === "/left" ? "right" : "left";
    const { id } = await eventually("the other connects", async () =>
      (await agent.status()).clients.find((tab) => tab.url.endsWith(remaining)),
    );
    assert.equal(await agent.call(remaining, {}, id), `/${remaining}`);
  });

  test(`with ${runtime}, a frame with a name of its own offers only its own tools`, async (t) => {
    const { world, agent, tool, awaitOffer } = await setUp(t);
    world.serve("/frame", world.script.replace("></", ' data-name="widget"></') + tool("inner"));
    await world.open(`${tool("outer")}${world.script}<iframe src="/frame"></iframe>`);
    await awaitOffer(2, ["inner", "outer"]);
    assert.deepEqual([await agent.call("inner"), await agent.call("outer")], ["/frame", "/"]);
  });

  test(`with ${runtime}, a frame whose tool has the name of the page's is a tab of its own`, async (t) => {
    const { world, agent, tool, awaitOffer } = await setUp(t);
    world.serve("/frame", tool("edit") + world.script);
    await world.open(`${tool("edit")}${world.script}<iframe src="/frame"></iframe>`);
    for (const { id, url } of await awaitOffer(2, ["edit"]))
      assert.equal(world.origin + (await agent.call("edit", {}, id)), url);
  });

  if (isNative) {
    test(`with ${runtime}, a frame's read stays in the frame when the page adds a tool of its name`, async (t) => {
      const { world, agent, tool, awaitOffer } = await setUp(t);
      world.serve("/bare", tool("look", { readOnlyHint: true }));
      const page = await world.open(`${world.script}<iframe src="/bare"></iframe>`);
      await awaitOffer(1, ["look"]);
      // As in a background tab, the script's timers are late, so it has not yet seen the new list.
      await page.evaluate(() => {
        globalThis.setTimeout = () => 0;
        return document.modelContext.registerTool({
          name: "look",
          description: "Looks.",
          annotations: { readOnlyHint: true },
          execute: () => "the page",
        });
      });
      assert.equal(await agent.call("look"), "/bare");
    });

    test(`with ${runtime}, the tool of a frame without the script is offered once`, async (t) => {
      const { world, agent, tool, awaitOffer } = await setUp(t);
      world.serve("/bare", tool("bare"));
      world.serve("/frame", world.script.replace("></", ' data-name="widget"></') + tool("inner"));
      await world.open(`${world.script}<iframe src="/bare"></iframe><iframe src="/frame"></iframe>`);
      await awaitOffer(2, ["bare", "inner"]);
      assert.equal(await agent.call("bare"), "/bare");
    });
  }
}
