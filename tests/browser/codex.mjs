// Real Codex, whose model is the test.

import fs from "node:fs";
import path from "node:path";
import { assertOffline } from "./claude.mjs";
import { run } from "./harness.mjs";
import { AGENTS_BIN, openModel, textOf } from "./model.mjs";

/** Streams a Responses reply that makes `call`, or without one ends the turn. */
function reply({ emit }, call) {
  const item = call
    ? { type: "function_call", namespace: "mcp__tabmux", ...call }
    : { type: "message", role: "assistant", content: [{ type: "output_text", text: "Done." }] };
  emit("response.output_item.done", { item });
  emit("response.completed", { response: { id: `response_${crypto.randomUUID()}` } });
}

function writeSettings(home, settings) {
  fs.mkdirSync(path.join(home, ".codex"), { recursive: true });
  fs.writeFileSync(
    path.join(home, ".codex/config.toml"),
    Object.entries(settings)
      .map(([key, value]) => `${key} = ${JSON.stringify(value)}\n`)
      .join(""),
  );
}

/** In a terminal, sessions live in a daemon that outlasts Codex. The command that stops it leaves its updater. */
async function stopDaemon(env) {
  await run(path.join(AGENTS_BIN, "codex"), ["app-server", "daemon", "stop"], { env });
  for (const file of fs.globSync(".codex/app-server-daemon/*updater.pid", { cwd: env.HOME }))
    process.kill(JSON.parse(fs.readFileSync(path.join(env.HOME, file))).pid, "SIGKILL");
}

/**
 * Starts Codex in `cwd` with `shim` as its server. Its approval settings are the default ones, unless it `approves` all
 * of that server's tools. The caller must `stop` it.
 * It is in a turn from the start, unless it is `interactive`: then it waits in a terminal for a `prompt`.
 */
export async function startCodex({ home, cwd = home, shim, tabmuxHome, approves = false, interactive = false }) {
  assertOffline("Codex");
  const isTurn = ({ tools }) => tools?.some(({ name }) => name === "mcp__tabmux");
  const model = await openModel({ pathname: "/v1/responses", isTurn, reply });
  writeSettings(home, {
    model: "test",
    model_provider: "test",
    check_for_update_on_startup: false,
    "analytics.enabled": false,
    "features.plugins": false,
    "features.daemon_updates": false,
    "model_providers.test.name": "test",
    "model_providers.test.base_url": `${model.url}/v1`,
    "mcp_servers.tabmux.command": shim,
    "mcp_servers.tabmux.env.TABMUX_HOME": tabmuxHome,
    "mcp_servers.tabmux.required": true,
    ...(approves && { "mcp_servers.tabmux.default_tools_approval_mode": "approve" }),
    ...(interactive && { [`projects.${JSON.stringify(cwd)}.trust_level`]: "trusted" }),
  });
  const env = { PATH: process.env.PATH, HOME: home };
  const args = interactive ? [] : ["exec", "Go", "--skip-git-repo-check"];
  const terminal = await model.start("codex", args, { cwd, env, interactive });

  async function stop() {
    await model.close();
    if (interactive) await stopDaemon(env);
  }

  /** Waits for a turn to start, and gives what the model is told since it last spoke. */
  async function awaitTurn() {
    const { input } = await model.next();
    const news = input.slice(input.findLastIndex(({ role }) => role === "assistant") + 1);
    return textOf(news.flatMap(({ content }) => content ?? []));
  }

  try {
    await (interactive ? terminal.awaitText("test default") : model.next());
  } catch (error) {
    await stop();
    throw error;
  }
  return {
    awaitTurn,
    /** The text of a call to one of tabmux's tools, as the model sees it. Codex does not mark an error. */
    async call(name, args = {}) {
      const id = `call_${crypto.randomUUID()}`;
      model.answer({ call_id: id, name, arguments: JSON.stringify(args) });
      const { input } = await model.next();
      return textOf(input.find((item) => item.type === "function_call_output" && item.call_id === id).output);
    },
    async prompt(text) {
      await terminal.type(text);
      return awaitTurn();
    },
    endTurn: () => model.answer(),
    isIdle: model.isIdle,
    screen: terminal.screen,
    stop,
  };
}
