// Sites that bring a WebMCP polyfill of their own.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { ROOT, eventually, openWorld } from "./harness.mjs";
import { SHOP, openShop } from "./shop.mjs";

const polyfill = (name) => fs.readFileSync(path.join(ROOT, "node_modules", name, "dist/index.iife.js"), "utf8");
const [CURRENT, OLD] = [polyfill("@mcp-b/webmcp-polyfill"), polyfill("webmcp-polyfill-2")];
const FORM = '<form toolname="search" tooldescription="Searches."><input name="q"></form>';
const register = (where, name) =>
  `${where}.modelContext.registerTool({ name: "${name}", description: "Greets.", inputSchema: { type: "object" },
    annotations: { readOnlyHint: true }, execute: ({ to }) => ({ content: [{ type: "text", text: "Hello " + to }] }) });`;

const SITES = {
  "bundles polyfill 5.1.0 and uses navigator.modelContext": {
    scripts: [`${CURRENT};${register("navigator", "greet")}`],
    tools: ["greet", "search"],
  },
  "loads polyfill 5.1.0 by a tag of any name": {
    scripts: [CURRENT, register("document", "greet")],
    tools: ["greet", "search"],
  },
  "starts polyfill 5.1.0 after its first tool": {
    scripts: [`if (document.modelContext) ${register("document", "early")}`, CURRENT, register("navigator", "greet")],
    tools: ["early", "greet"],
  },
  "has no polyfill, and tests for a secure context": {
    scripts: [
      `if (isSecureContext && (navigator.modelContext ?? document.modelContext)) ${register("document", "greet")}`,
    ],
    tools: ["greet"],
  },
  "is on polyfill 2.2.0": { scripts: [OLD, register("navigator", "greet")], tools: ["greet"] },
};

for (const [what, { scripts, tools }] of Object.entries(SITES)) {
  test(`a connected site that ${what} has its tools after a reload`, async (t) => {
    const world = await openShop(t);
    const agent = await world.agent();
    for (const [at, script] of scripts.entries()) world.files.set(`/${at}.js`, script);
    const tags = scripts.map((_, at) => `<script src="/${at}.js"></script>`).join("");
    world.files.set("/reloaded", `<title>Reloaded</title>${tags}${FORM}`);
    const { page } = await world.connect(SHOP);
    await page.goto(`${SHOP}/reloaded`);
    await eventually(`it offers ${tools}`, async () => {
      const [tab] = await world.tabs();
      return tab?.title === "Reloaded" && `${tab.tools.toSorted()}` === `${tools}`;
    });
    assert.equal(await agent.call("greet", { to: "Ada" }), "Hello Ada");
  });
}

test("a tag offers the tools of polyfill 2.2.0, with their hints, as they come and go", async (t) => {
  const world = await openWorld(t);
  const agent = await world.agent({ flags: ["--read-only"] });
  const page = await world.open(`${world.script}<script>${OLD};${register("navigator", "greet")}</script>`);
  await agent.awaitTool("greet");
  assert.equal(await agent.call("greet", { to: "Ada" }), "Hello Ada");
  await page.evaluate(`navigator.modelContext.unregisterTool("greet");${register("navigator", "wave")}`);
  await eventually("its list follows", async () => `${(await world.status()).providers[0].tools}` === "wave");
});
