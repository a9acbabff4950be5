// What losing a session does to a running call.

import assert from "node:assert/strict";
import test from "node:test";
import { openWorld } from "./harness.mjs";

for (const how of ["release", "takeover", "denial"]) {
  test(`a running change ends as unknown on a ${how}`, async (t) => {
    const world = await openWorld(t);
    const agent = await world.agent();
    const tool = '{ name: "hold", execute: (_, call) => new Promise(() => (globalThis.signal = call.signal)) }';
    const html = `${world.script}<script>tab = tabmux.connect({ shared: false, tools: [${tool}] })</script>`;
    const claim = `tab.claim("${await agent.sessionId()}")`;
    const page = await world.open(html);
    await page.evaluate(claim);
    const call = agent.error("hold");
    await page.waitForFunction(() => globalThis.signal);
    if (how === "release") await page.evaluate("tab.release()");
    if (how === "takeover") await (await world.open(html)).evaluate(claim);
    if (how === "denial") await world.tabmux("deny", world.origin);
    assert.match(await call, /^Outcome unknown/);
    if (how === "takeover") await page.waitForFunction(() => globalThis.signal.aborted);
    if (how === "denial") await page.waitForFunction(() => globalThis.tab.state.message.includes("denied"));
  });
}
