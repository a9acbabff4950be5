// Real Claude Code, whose model is the test: it picks each tool call, built-in ones included, and sees its result.

import assert from "node:assert/strict";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { openModel, textOf } from "./model.mjs";

const KEY = "dummy";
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
function reply({ body, emit }, call) {
  const usage = { input_tokens: 0, output_tokens: 0 };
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
}

/** Records the answers to the questions of a first run. */
function skipDialogs(home, cwd) {
  const file = path.join(home, ".claude.json");
  const answers = {
    hasCompletedOnboarding: true,
    customApiKeyResponses: { approved: [KEY], rejected: [] },
    projects: { [cwd]: { hasTrustDialogAccepted: true } },
  };
  const before = fs.existsSync(file) ? JSON.parse(fs.readFileSync(file)) : {};
  fs.writeFileSync(file, JSON.stringify({ ...before, ...answers }));
}

/**
 * Starts Claude Code in `cwd`, with `servers` as its MCP servers, or else those that `home` has. The caller must `stop` it.
 * It is in a turn from the start, unless it is `interactive`: then it waits in a terminal for a `prompt`.
 */
export function startClaude({ cwd, home, servers, allowedTools, interactive = false }) {
  assertOffline("Claude Code");
  let model, terminal;
  const started = (async () => {
    model = await openModel({ pathname: "/v1/messages", isTurn: ({ tools }) => tools?.length, reply });
    fs.mkdirSync(home, { recursive: true });
    if (interactive) skipDialogs(home, cwd);
    const args = [
      ...(interactive ? [] : ["-p", "Go"]),
      ...(servers ? ["--strict-mcp-config", "--mcp-config", JSON.stringify({ mcpServers: servers })] : []),
      ...["--allowedTools", ...allowedTools],
    ];
    const env = {
      PATH: process.env.PATH,
      HOME: home,
      CLAUDE_CODE_TMPDIR: home,
      ANTHROPIC_BASE_URL: model.url,
      ANTHROPIC_API_KEY: KEY,
      ...QUIET,
    };
    terminal = await model.start("claude", args, { cwd, env, interactive });
    await (interactive ? terminal.awaitText("❯") : model.next());
  })();

  /** Waits for a turn to start, and gives what the model is told since it last spoke. */
  async function awaitTurn() {
    await started;
    const { messages } = await model.next();
    const news = messages.slice(messages.findLastIndex(({ role }) => role === "assistant") + 1);
    return textOf(news.flatMap(({ content }) => content));
  }

  async function result(name, input = {}) {
    await started;
    const id = `toolu_${crypto.randomUUID()}`;
    model.answer({ id, name, input });
    const { messages } = await model.next();
    const block = messages.flatMap(({ content }) => content).find((block) => block.tool_use_id === id);
    return { text: textOf(block.content), isError: Boolean(block.is_error) };
  }

  return {
    started,
    awaitTurn,
    result,
    /** The text of a call that succeeds, as the model sees it. */
    async call(name, input) {
      const { text, isError } = await result(name, input);
      assert(!isError, text);
      return text;
    },
    async prompt(text) {
      await started;
      await terminal.type(text);
      return awaitTurn();
    },
    endTurn: () => model.answer(),
    isIdle: () => model.isIdle(),
    screen: () => terminal.screen(),
    stop: () => Promise.allSettled([started]).then(() => model.close()),
  };
}
