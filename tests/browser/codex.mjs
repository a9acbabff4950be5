// Real `codex exec` with its default approval settings, whose model is the test.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import path from "node:path";
import { json, text } from "node:stream/consumers";

const CODEX = path.join(
  process.env.XDG_CACHE_HOME ?? path.join(os.homedir(), ".cache"),
  "tabmux-agents/node_modules/.bin/codex",
);

/**
 * Runs Codex with `shim` as its server, and gives what the model saw of each of `calls`.
 * `onStart` is awaited once Codex has its tool list.
 */
export async function runCodex({ home, shim, tabmuxHome, calls, onStart }) {
  assert(
    Object.values(os.networkInterfaces())
      .flat()
      .every(({ internal }) => internal),
    "Codex runs only where loopback is the only network",
  );
  let seen;
  const model = http.createServer(async (request, response) => {
    if (request.method !== "POST") return response.writeHead(404).end();
    seen = (await json(request)).input
      .filter(({ type }) => type === "function_call_output")
      .map(({ output }) => JSON.stringify(output));
    if (seen.length === 0) await onStart();
    const [name, args] = calls[seen.length] ?? [];
    const item = name
      ? {
          type: "function_call",
          call_id: `call_${seen.length}`,
          namespace: "mcp__tabmux",
          name,
          arguments: JSON.stringify(args),
        }
      : { type: "message", role: "assistant", content: [{ type: "output_text", text: "Done." }] };
    const emit = (type, fields) => response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`);
    response.writeHead(200, { "content-type": "text/event-stream" });
    emit("response.output_item.done", { item });
    emit("response.completed", { response: { id: `response_${seen.length}` } });
    response.end();
  });
  await once(model.listen(0, "127.0.0.1"), "listening");
  const settings = {
    model: "test",
    model_provider: "test",
    check_for_update_on_startup: false,
    "analytics.enabled": false,
    "features.plugins": false,
    "model_providers.test.name": "test",
    "model_providers.test.base_url": `http://127.0.0.1:${model.address().port}/v1`,
    "mcp_servers.tabmux.command": shim,
    "mcp_servers.tabmux.env.TABMUX_HOME": tabmuxHome,
    "mcp_servers.tabmux.required": true,
  };
  fs.mkdirSync(path.join(home, ".codex"), { recursive: true });
  fs.writeFileSync(
    path.join(home, ".codex/config.toml"),
    Object.entries(settings)
      .map(([key, value]) => `${key} = ${JSON.stringify(value)}\n`)
      .join(""),
  );
  const codex = spawn(CODEX, ["exec", "Go", "--skip-git-repo-check"], {
    cwd: home,
    env: { PATH: process.env.PATH, HOME: home },
    stdio: ["ignore", "ignore", "pipe"],
    timeout: 90_000,
  });
  const [printed, [code]] = await Promise.all([text(codex.stderr), once(codex, "close")]);
  model.close().closeAllConnections();
  assert.equal(code, 0, printed);
  return seen;
}
