// The server that a real agent takes for its model. Each request waits there until the test answers it.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { on, once } from "node:events";
import http from "node:http";
import os from "node:os";
import path from "node:path";
import { json } from "node:stream/consumers";
import { openTerminal } from "./terminal.mjs";

/** Where `tests/install-agents` puts them. */
export const AGENTS_BIN = path.join(
  process.env.XDG_CACHE_HOME ?? path.join(os.homedir(), ".cache"),
  "tabmux-agents/node_modules/.bin",
);
const PATIENCE = 90_000;

/** Runs a program without a terminal, and gives the same means to wait for it and end it. */
function openPiped(program, args, options) {
  const child = spawn(program, args, { ...options, stdio: ["ignore", "pipe", "pipe"] });
  let printed = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (printed += chunk));
  const closed = once(child, "close");
  return {
    explained: (waiting) => Promise.race([waiting, closed.then(() => assert.fail(`${program} left: ${printed}`))]),
    async close() {
      child.kill();
      await closed;
    },
  };
}

/**
 * Listens for requests to `pathname`. `reply(request, call)` answers one with a call, or without one ends the turn.
 * A request that is not `isTurn` is housekeeping, such as naming the session, and is answered at once.
 */
export async function openModel({ pathname, isTurn, reply }) {
  let asked = 0;
  let answered = 0;
  let turn, agent;
  const server = http.createServer(async (request, response) => {
    if (request.method !== "POST" || new URL(request.url, "http://model").pathname !== pathname)
      return response.writeHead(404).end();
    const emit = (type, fields) => response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`);
    const body = await json(request);
    const answer = (call) => {
      response.writeHead(200, { "content-type": "text/event-stream" });
      reply({ body, emit }, call);
      response.end();
    };
    if (!isTurn(body)) return answer();
    asked += 1;
    server.emit("turn", { body, answer });
  });
  const turns = on(server, "turn");
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    async start(name, args, { interactive, ...options }) {
      agent = await (interactive ? openTerminal : openPiped)(path.join(AGENTS_BIN, name), args, options);
      return agent;
    },
    /** The body of the next request. */
    async next() {
      const late = once(AbortSignal.timeout(PATIENCE), "abort").then(() => assert.fail("the model was not asked"));
      [turn] = (await agent.explained(Promise.race([turns.next(), late]))).value;
      return turn.body;
    },
    answer(call) {
      answered += 1;
      turn.answer(call);
    },
    isIdle: () => asked === answered,
    async close() {
      if (!server.listening) return;
      await agent?.close();
      server.close().closeAllConnections();
    },
  };
}

/** The text of a message's or a result's blocks. One without text is given by its type. */
export const textOf = (content) =>
  [content]
    .flat()
    .map((block) => block.text ?? block.type ?? block)
    .join("\n");
