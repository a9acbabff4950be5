// Either real agent as a session of a world, behind one interface. Tests that use one need REAL_AGENT=1.

import path from "node:path";
import { startClaude } from "./claude.mjs";
import { startCodex } from "./codex.mjs";
import { BIN } from "./harness.mjs";

const SHIM = path.join(BIN, "tabmux-shim");

export const homeOf = (world, kind) => path.join(world.root, `${kind}-home`);

/** Starts "claude" or "codex", which may call all of tabmux's tools by their own names, until the world ends. */
export async function startAgent(world, kind, { cwd = world.root, interactive } = {}) {
  const common = { cwd, home: homeOf(world, kind), interactive };
  if (kind === "codex") {
    const codex = await startCodex({ ...common, shim: SHIM, tabmuxHome: world.root, approves: true });
    world.onEnd(codex.stop);
    return codex;
  }
  const servers = { tabmux: { command: SHIM, env: { TABMUX_HOME: world.root } } };
  const claude = startClaude({ ...common, servers, allowedTools: ["mcp__tabmux"] });
  world.onEnd(claude.stop);
  await claude.started;
  return {
    ...claude,
    call: (name, args) => claude.call(`mcp__tabmux__${name}`, args),
    result: (name, args) => claude.result(`mcp__tabmux__${name}`, args),
  };
}
