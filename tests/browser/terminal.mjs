// Runs an agent as a person does, in a terminal. That is a tmux server of the test's own.

import fs from "node:fs";
import path from "node:path";
import { eventually, run } from "./harness.mjs";

/** A zombie has ended, though nobody may be there to reap it. */
const isRunning = (pid) =>
  fs.promises.readFile(`/proc/${pid}/stat`, "utf8").then(
    (stat) => !/\) Z /.test(stat),
    () => false,
  );

export async function openTerminal(program, args, { cwd, env }) {
  const socket = path.join(env.HOME, "tmux");
  const tmux = async (...words) =>
    (await run("tmux", ["-u", "-f", "/dev/null", "-S", socket, ...words], { cwd, env })).stdout;
  // The screen stays when the program has gone, and shows why.
  const keep = ["set-option", "-g", "remain-on-exit", "on", ";"];
  const size = ["-x", "160", "-y", "50"];
  const pid = Number(await tmux(...keep, "new-session", "-dPF", "#{pane_pid}", ...size, "env", program, ...args));
  const screen = () => tmux("capture-pane", "-p");
  const explained = (waiting) =>
    waiting.catch(async (cause) => {
      throw new Error(`${cause.message}. The terminal shows:\n${await screen()}`, { cause });
    });
  const awaitText = (text) =>
    explained(eventually(`the terminal shows ${text}`, async () => (await screen()).includes(text)));
  return {
    screen,
    awaitText,
    /** Adds the screen to the error of a wait that fails. */
    explained,
    /** Enter is pressed apart, as it would otherwise count as part of a paste. */
    async type(text) {
      await tmux("send-keys", "-l", `\x1b[200~${text}\x1b[201~`);
      await awaitText(text);
      await tmux("send-keys", "Enter");
    },
    async close() {
      await tmux("kill-server");
      await eventually(`${program} has ended`, async () => !(await isRunning(pid)));
    },
  };
}
