// Real agents, with REAL_AGENT set to a program that runs one on a script.

import assert from "node:assert/strict";
import path from "node:path";
import test from "node:test";
import { runCodex } from "./codex.mjs";
import { BIN, awaitState, openWorld, run } from "./harness.mjs";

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

    const steps = [
      { tool: "append", args: { line: "a guess" } },
      { tool: "call_client_tool", args: { name: "append", arguments: { line: "one" }, client } },
      { tool: "read" },
      { tool: "append", args: { line: "two", hold: true } },
      { tool: "append", args: { line: "three" } },
    ];
    const env = { ...process.env, TABMUX_HOME: world.root };
    const claude = run(process.env.REAL_AGENT, ["claude", JSON.stringify(steps), path.join(BIN, "tabmux-shim")], {
      env,
      cwd: world.root,
    });
    const awaitHeldCall = () => right.waitForFunction(() => globalThis.release, null, { timeout: 60_000 });
    await awaitHeldCall();
    await right.reload();
    await awaitHeldCall();
    await right.evaluate(() =>
      globalThis.tab.addEventListener("state", () => globalThis.tab.state.client && globalThis.release()),
    );
    await world.killBroker();

    const { stdout } = await claude;
    const [guess, ...rest] = JSON.parse(stdout);
    assert(guess.is_error && JSON.stringify(guess.content).includes(client), stdout);
    assert.deepEqual(
      rest.map(({ content }) => content[0].text),
      ["Thesis is now [one]", "[one]", "Thesis is now [one][two]", "Thesis is now [one][two][three]"],
    );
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
    let page;
    const append = { name: "append", arguments: { line: "new" } };
    const [viaCall, viaRead, change] = await runCodex({
      home: path.join(world.root, "codex"),
      shim: path.join(BIN, "tabmux-shim"),
      tabmuxHome: world.root,
      calls: [
        ["call_client_tool", { name: "read" }],
        ["read_client_tool", { name: "read" }],
        ["read_client_tool", append],
      ],
      onStart: async () => (page = await openNotes(world)),
    });
    assert.doesNotMatch(viaCall, /\[old\]/);
    assert.match(viaRead, /\[old\]/);
    assert.match(change, /Nothing was run/);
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
    const steps = JSON.stringify([{ tool: "append", args: { line: "new" } }, { tool: "read" }]);
    for (const agent of ["claude", "codex"]) {
      const { stdout } = await run(process.env.REAL_AGENT, [agent, steps, path.join(BIN, "tabmux-shim")], {
        env: { ...process.env, TABMUX_HOME: world.root },
        cwd: world.root,
      });
      assert.match(stdout, /Nothing was run: the person.*approval, and it was not given.*\[old\]"/s);
    }
  },
);
