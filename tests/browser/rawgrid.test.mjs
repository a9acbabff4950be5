// A page that finds its session as rawgrid's does, among fifty.
// With REAL_AGENT=1, Claude Code and Codex make the calls too.

import assert from "node:assert/strict";
import test from "node:test";
import { startAgent } from "./agents.mjs";
import { eventually, openWorld } from "./harness.mjs";

function builder(firstPort) {
  const tools = [
    {
      name: "append",
      description: "Appends a line.",
      inputSchema: { type: "object", properties: { line: { type: "string" } } },
    },
  ];
  const look = async (port) => {
    await fetch(`http://127.0.0.1:${port}/hello`, { mode: "no-cors" });
    return { port, ...(await (await fetch(`http://127.0.0.1:${port}/hello`)).json()) };
  };
  const scan = async () => {
    const found = await Promise.allSettled(Array.from({ length: 10 }, (_, n) => look(firstPort + n)));
    const wanted = found.map(({ value }) => value).filter((hello) => hello?.session.lastAgentCallAt && !hello.isTaken);
    document.title = "scanned";
    if (wanted.length !== 1) return setTimeout(scan, 4000);
    const socket = new WebSocket(`ws://127.0.0.1:${wanted[0].port}/`);
    socket.onclose = () => setTimeout(scan, 4000);
    socket.onmessage = ({ data }) => {
      const { type, id, args, session } = JSON.parse(data);
      if (type === "hello") socket.send(JSON.stringify({ type: "register", client: { name: "md builder" }, tools }));
      if (type === "hello") document.title = session.agent.name;
      if (type !== "call") return;
      document.body.append(`[${args.line}]`);
      socket.send(
        JSON.stringify({ type: "result", id, ok: true, value: `The document is now ${document.body.innerText}` }),
      );
    };
  };
  scan();
}

async function setUp(t) {
  const world = await openWorld(t);
  await Promise.all(Array.from({ length: 49 }, () => world.agent()));
  const page = await world.open(`<body><script>(${builder})(${world.hubPort + 1})</script>`);
  await page.waitForFunction(() => document.title === "scanned");
  return { world, page };
}

test("the fiftieth session's first call brings the page to it", async (t) => {
  const { world } = await setUp(t);
  assert.equal(await (await world.agent()).call("append", { line: "one" }), "The document is now [one]");
});

for (const [kind, name] of [
  ["claude", "claude-code"],
  ["codex", "codex-mcp-client"],
]) {
  test(
    `real ${name} calls the page while 49 other sessions are connected`,
    { skip: !process.env.REAL_AGENT },
    async (t) => {
      const { world, page } = await setUp(t);
      const agent = await startAgent(world, kind);
      const first = await agent.call("call_client_tool", { name: "append", arguments: { line: "one" } });
      assert.match(first, /The document is now \[one\]/);
      assert.deepEqual([await page.locator("body").innerText(), await page.title()], ["[one]", name]);
      if (kind === "codex") return;
      // Claude Code lists again when it is told to, and so can call the tool by its own name.
      await eventually(
        "Claude Code has the tool",
        async () => !(await agent.result("append", { line: "two" })).isError,
      );
      assert.equal(await page.locator("body").innerText(), "[one][two]");
    },
  );
}
