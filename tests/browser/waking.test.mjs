// Real Claude Code and real Codex, each idle in a terminal in a worktree of its own, and woken by comments.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { homeOf, startAgent } from "./agents.mjs";
import { startClaude } from "./claude.mjs";
import { awaitReply, postComment } from "./comments.mjs";
import { AS_A_PERSON, BIN, eventually, openWorld, run } from "./harness.mjs";
import { AGENTS_BIN } from "./model.mjs";
import { openSites } from "./sites.mjs";

const WAKE = /The person has left a comment for you/;

/** Gives Claude Code its hook as a person does. */
function setUpClaude(world) {
  const HOME = homeOf(world, "claude");
  fs.mkdirSync(HOME);
  const env = { ...world.env, HOME, PATH: `${AGENTS_BIN}:${world.env.PATH}` };
  return run(path.join(BIN, "tabmux"), ["setup", "claude-code"], { env });
}

/** A worktree with the idle agent `kind` in it, and a tab of its app. */
async function startWork(world, kind) {
  const script = `<script src="http://127.0.0.1:${world.hubPort}/tabmux.js" data-inspect></script>`;
  const html = `<!doctype html><title>Shop</title>${script}<p><button id=save>Save</button><p><button id=undo>Undo</button>`;
  const { folder, origin } = await world.tree(kind, html);
  const agent = await startAgent(world, kind, { cwd: folder, interactive: true });
  if (kind === "codex") {
    // Only a call tells which thread the session is.
    await agent.prompt("Look at the tabs");
    await agent.call("client_status");
    agent.endTurn();
  }
  const page = await world.context.newPage();
  await page.goto(`${origin}/`);
  return { kind, agent, page };
}

/** Posts a comment, and has the agent that it wakes answer it. `meanwhile` comes between its reading and its reply. */
async function assertAnswered({ kind, agent, page }, other, selector, meanwhile) {
  const words = `Mend ${selector} for ${kind}`;
  assert(agent.isIdle());
  await page.bringToFront();
  await postComment(page, selector, words);
  const told = await agent.awaitTurn();
  assert.match(told, WAKE);
  assert(!told.includes(words), told);

  const comments = await agent.call("page_comments");
  assert.deepEqual(comments.match(/Mend #\w+ for \w+/g), [words]);
  await meanwhile?.();
  const text = `${kind} has mended ${selector}`;
  await agent.call("page_reply", { id: Number(comments.match(/Comment (\d+)/)[1]), text });
  agent.endTurn();
  await awaitReply(page, text);
  assert(other.agent.isIdle(), `${other.kind} was woken too`);
  await page.reload();
}

test(
  "a comment wakes its own worktree's idle agent alone, whose reply appears at the element, through broker kills",
  { skip: !process.env.REAL_AGENT },
  async (t) => {
    const world = await openSites(t, { flags: [AS_A_PERSON], browser: true, config: "allow_dev_servers = true" });
    await setUpClaude(world);
    const [claude, codex] = [await startWork(world, "claude"), await startWork(world, "codex")];

    // Claude Code has had no turn yet.
    await assertAnswered(claude, codex, "#save");
    await assertAnswered(codex, claude, "#save", world.killBroker);

    // That kill came while Claude Code's hook waited.
    await assertAnswered(claude, codex, "#undo", world.killBroker);
    await assertAnswered(codex, claude, "#undo");
    assert(claude.agent.isIdle() && codex.agent.isIdle());
  },
);

/** The pids of the world's waiting hooks. */
function hooksOf(world) {
  const isHook = (pid) => {
    try {
      const [line, variables] = ["cmdline", "environ"].map((file) => fs.readFileSync(`/proc/${pid}/${file}`, "utf8"));
      return line.endsWith("\0--wake\0") && variables.includes(world.root);
    } catch {
      return false;
    }
  };
  return fs.readdirSync("/proc").filter(isHook);
}

test(
  "Claude Code keeps one hook from turn to turn, leaves none behind, and with -p waits for none",
  { skip: !process.env.REAL_AGENT },
  async (t) => {
    const world = await openWorld(t, { flags: [AS_A_PERSON], browser: false });
    await setUpClaude(world);
    const claude = await startAgent(world, "claude", { interactive: true });
    let hook;
    const awaitNewHook = async () =>
      (hook = await eventually("a new hook waits alone", () => {
        const [only, ...more] = hooksOf(world);
        return more.length === 0 && only !== hook && only;
      }));
    await awaitNewHook();
    for (const words of ["One turn", "And another"]) {
      await claude.prompt(words);
      claude.endTurn();
      await awaitNewHook();
    }
    await claude.stop();
    await eventually("the hook has ended", () => hooksOf(world).length === 0);

    const unattended = startClaude({ cwd: world.root, home: homeOf(world, "claude"), allowedTools: ["mcp__tabmux"] });
    world.onEnd(unattended.stop);
    await unattended.call("mcp__tabmux__client_status");
    unattended.endTurn();
    await eventually("it has ended by itself", async () => (await world.status()).sessions.length === 0);
  },
);
