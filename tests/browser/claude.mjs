// Real Claude Code, whose model is the test: it picks each tool call, built-in ones included, and sees its result.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { EventEmitter, on, once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import path from "node:path";
import { json } from "node:stream/consumers";

const CLAUDE = path.join(
  process.env.XDG_CACHE_HOME ?? path.join(os.homedir(), ".cache"),
  "tabmux-agents/node_modules/.bin/claude",
);
const QUIET = {
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  DISABLE_TELEMETRY: "1",
  DISABLE_ERROR_REPORTING: "1",
  DISABLE_AUTOUPDATER: "1",
};

export const isOffline = () =>
  Object.values(os.networkInterfaces())
    .flat()
    .every(({ internal }) => internal);

export function assertOffline(program) {
  assert(isOffline(), `${program} runs only where loopback is the only network`);
}

/** Streams a Messages reply that makes `call`, or without one ends the turn. */
function reply({ body, response }, call) {
  const emit = (type, fields) => response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`);
  const usage = { input_tokens: 0, output_tokens: 0 };
  response.writeHead(200, { "content-type": "text/event-stream" });
  emit("message_start", {
    message: {
      type: "message",
      id: `msg_${crypto.randomUUID()}`,
      role: "assistant",
      model: body.model,
      content: [],
      usage,
    },
  });
  emit("content_block_start", {
    index: 0,
    content_block: call ? { type: "tool_use", ...call, input: {} } : { type: "text", text: "" },
  });
  emit("content_block_delta", {
    index: 0,
    delta: call
      ? { type: "input_json_delta", partial_json: JSON.stringify(call.input) }
      : { type: "text_delta", text: "Done." },
  });
  emit("content_block_stop", { index: 0 });
  emit("message_delta", { delta: { stop_reason: call ? "tool_use" : "end_turn" }, usage });
  emit("message_stop");
  response.end();
}

/** Starts Claude Code in `cwd`, with `servers` as its MCP servers. The caller must `stop` it. */
export function startClaude({ cwd, home, servers, allowedTools }) {
  assertOffline("Claude Code");
  const model = new EventEmitter();
  const turns = on(model, "turn", { signal: AbortSignal.timeout(180_000) });
  const server = http.createServer(async (request, response) => {
    if (new URL(request.url, "http://model").pathname !== "/v1/messages") return response.writeHead(404).end();
    const turn = { body: await json(request), response };
    // A request without tools is housekeeping, such as naming the session.
    if (turn.body.tools?.length) model.emit("turn", turn);
    else reply(turn);
  });
  let child, closed, turn;
  let printed = "";

  async function nextTurn() {
    const next = await Promise.race([turns.next(), closed]);
    assert(next.value, `Claude Code left early: ${printed}`);
    return next.value[0];
  }

  const started = once(server.listen(0, "127.0.0.1"), "listening").then(async () => {
    fs.mkdirSync(home);
    const api = { ANTHROPIC_BASE_URL: `http://127.0.0.1:${server.address().port}`, ANTHROPIC_API_KEY: "dummy" };
    const args = [
      "-p",
      "Go",
      "--strict-mcp-config",
      "--mcp-config",
      JSON.stringify({ mcpServers: servers }),
      "--allowedTools",
      ...allowedTools,
    ];
    child = spawn(CLAUDE, args, {
      cwd,
      env: { PATH: process.env.PATH, HOME: home, ...api, ...QUIET },
      stdio: ["ignore", "pipe", "pipe"],
    });
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (printed += chunk));
    closed = once(child, "close");
    turn = await nextTurn();
  });

  return {
    /** The text of a call that succeeds, as the model sees it. */
    async call(name, input = {}) {
      await started;
      const id = `toolu_${crypto.randomUUID()}`;
      reply(turn, { id, name, input });
      turn = await nextTurn();
      const result = turn.body.messages.flatMap(({ content }) => content).find((block) => block.tool_use_id === id);
      const text = [result.content]
        .flat()
        .map((block) => block.text ?? block.type ?? block)
        .join("\n");
      assert(!result.is_error, text);
      return text;
    },
    async stop() {
      child?.kill();
      await closed;
      server.closeAllConnections();
      server.close();
    },
  };
}
