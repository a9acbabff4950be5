// Real agents, with REAL_AGENT=1.

import assert from "node:assert/strict";
import path from "node:path";
import test from "node:test";
import { startAgent } from "./agents.mjs";
import { startCodex } from "./codex.mjs";
import { BIN, awaitState, openWorld } from "./harness.mjs";

/** The document outlasts a reload. The first `read`, and an `append` with `hold`, wait for the test. */
function editor() {
  const held = () => new Promise((resolve) => (globalThis.release = resolve));
  const append = async ({ line, hold }) => {
    sessionStorage.text = `${sessionStorage.text ?? ""}[${line}]`;
    if (hold) await held();
    return `${document.title} is now ${sessionStorage.text}`;
  };
  const read = () => (performance.getEntriesByType("navigation")[0].type === "reload" ? sessionStorage.text : held());
  const inputSchema = { type: "object", properties: { line: { type: "string" }, hold: { type: "boolean" } } };
  const tools = [
    { name: "append", description: "Appends a line.", inputSchema, execute: append },
    { name: "read", description: "Reads the document.", annotations: { readOnlyHint: true }, execute: read },
  ];
  globalThis.tab = globalThis.tabmux.connect({ name: "editor", tools });
}

test(
  "real Claude Code edits the right one of two tabs, through a reload and a broker kill",
  { skip: !process.env.REAL_AGENT },
  async (t) => {
    const world = await openWorld(t);
    await world.agent();
    const open = (title) =>
      world.open(`<title>${title}</title>${world.script}<script>(${editor})()</script>`, `/${title}`);
    const [wrong, right] = [await open("Budget"), await open("Thesis")];
    await Promise.all([awaitState(wrong, "connected"), awaitState(right, "connected")]);
    const client = await right.evaluate(() => globalThis.tab.state.client);

    const claude = await startAgent(world, "claude");
    const guess = await claude.result("append", { line: "a guess" });
    assert(guess.isError && guess.text.includes(client), guess.text);
    assert.equal(
      await claude.call("call_client_tool", { name: "append", arguments: { line: "one" }, client }),
      "Thesis is now [one]",
    );

    const awaitHeldCall = () => right.waitForFunction(() => globalThis.release, null, { timeout: 60_000 });
    const reading = claude.call("read");
    await awaitHeldCall();
    await right.reload();
    assert.equal(await reading, "[one]");

    const appending = claude.call("append", { line: "two", hold: true });
    await awaitHeldCall();
    await right.evaluate(() =>
      globalThis.tab.addEventListener("state", () => globalThis.tab.state.client && globalThis.release()),
    );
    await world.killBroker();
    assert.equal(await appending, "Thesis is now [one][two]");
    assert.equal(await claude.call("append", { line: "three" }), "Thesis is now [one][two][three]");
    const texts = await Promise.all([right, wrong].map((page) => page.evaluate(() => sessionStorage.text)));
    assert.deepEqual(texts, ["[one][two][three]", undefined]);
  },
);

/** Has `read` answer at once. */
const openNotes = async (world) => {
  const page = await world.open(
    `<title>Notes</title>${world.script}<script>sessionStorage.text = "[old]"; (${editor})()</script>`,
  );
  await page.reload();
  await awaitState(page, "connected");
  return page;
};

test(
  "real Codex, with its default settings, reads a tab that opened late and can't change it that way",
  { skip: !process.env.REAL_AGENT },
  async (t) => {
    const world = await openWorld(t);
    const codex = await startCodex({
      home: path.join(world.root, "codex"),
      shim: path.join(BIN, "tabmux-shim"),
      tabmuxHome: world.root,
    });
    world.onEnd(codex.stop);
    const page = await openNotes(world);
    const append = { name: "append", arguments: { line: "new" } };
    assert.doesNotMatch(await codex.call("call_client_tool", { name: "read" }), /\[old\]/);
    assert.match(await codex.call("read_client_tool", { name: "read" }), /\[old\]/);
    assert.match(await codex.call("read_client_tool", append), /Nothing was run/);
    assert.equal(await page.evaluate(() => sessionStorage.text), "[old]");
  },
);

test(
  "real agents take the question, and with nobody to answer it nothing runs",
  { skip: !process.env.REAL_AGENT },
  async (t) => {
    const world = await openWorld(t, { config: "[[rules]]\naction = 'ask'" });
    await world.agent();
    await openNotes(world);
    for (const kind of ["claude", "codex"]) {
      const agent = await startAgent(world, kind);
      const args = { line: "new" };
      const refusal = kind === "claude" ? (await agent.result("append", args)).text : await agent.call("append", args);
      assert.match(refusal, /Nothing was run: the person.*approval, and it was not given/s);
      assert.match(await agent.call("read"), /\[old\]$/);
    }
  },
);

for (const kind of ["claude", "codex"]) {
  test(
    `real ${kind} in a terminal keeps its session from turn to turn`,
    { skip: !process.env.REAL_AGENT },
    async (t) => {
      const world = await openWorld(t, { browser: false });
      const agent = await startAgent(world, kind, { interactive: true });
      const ids = [];
      for (const words of ["Look at the tabs", "Look once more"]) {
        assert(agent.isIdle());
        assert((await agent.prompt(words)).includes(words));
        ids.push((await agent.call("client_status")).match(/"id": ?"(\w+)"/)[1]);
        agent.endTurn();
      }
      assert.equal(ids[0], ids[1]);
    },
  );
}
