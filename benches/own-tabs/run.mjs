// Measures sessions' own tabs beside the floor and the peers: `node benches/own-tabs/run.mjs [SUBJECT...]`.
// `SESSIONS=1,5` sets the counts, and `TABMUX_BIN` the folder of the binaries.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import { setTimeout as pause } from "node:timers/promises";
import { BIN, SUBJECTS } from "./subjects.mjs";

// With loopback alone, no peer or browser can reach out, whatever its defaults are.
if (Object.keys(os.networkInterfaces()).some((name) => name !== "lo")) {
  const isolated = ["--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", ...process.argv];
  const { status, error } = spawnSync("unshare", isolated, { stdio: "inherit" });
  assert.ifError(error);
  process.exit(status ?? 1);
}
process.env.TABMUX_BIN = BIN;
const { openSites, browserProcesses } = await import("../../tests/browser/sites.mjs");

const PAGE = `<!doctype html><title>Settings</title><h1>Settings</h1>
<p><label>Name <input value="Kim"></label> <label><input type="checkbox"> Send news</label>
<p><button id="save" onclick="result.textContent = 'Saved ' + ++saves + ' times'">Save</button>
<p id="result">Not saved</p><script>let saves = 0</script>`;
const [CLICKS, SCREENSHOTS] = [11, 7];
/** An agent's calls don't come back to back, and so don't fall in step with the page's frames. */
const between = () => pause(40 + 17 * Math.random());

/** @typedef {{name: string, count: number, memory: number, open?: number, click?: number, screenshot?: number}} Row */

/** The PSS in MiB of the processes that have this home, and of their descendants. @param {string} home */
function memoryOf(home) {
  const read = (/** @type {string} */ pid, /** @type {string} */ file) => {
    try {
      return fs.readFileSync(`/proc/${pid}/${file}`, "utf8");
    } catch {
      return "";
    }
  };
  // Chromium overwrites its environment with its title, which names its profile.
  const isOurs = (/** @type {string | undefined} */ pid) =>
    !!pid &&
    ((read(pid, "environ") + read(pid, "cmdline")).includes(home) ||
      isOurs(read(pid, "status").match(/^PPid:\s+(\d+)/m)?.[1]));
  const pids = fs.readdirSync("/proc").filter((name) => /^\d+$/.test(name) && isOurs(name));
  return pids.reduce((sum, pid) => sum + Number(read(pid, "smaps_rollup").match(/^Pss:\s+(\d+)/m)?.[1] ?? 0), 0) / 1024;
}

/** @param {() => Promise<string>} call @param {RegExp} expected */
async function time(call, expected) {
  await between();
  const began = performance.now();
  const answer = await call();
  const took = performance.now() - began;
  assert.match(answer, expected);
  return took;
}

const median = (/** @type {number[]} */ times) => times.toSorted((a, b) => a - b)[times.length >> 1];

/** Adds sessions, each in a worktree with a dev server, and gives a row at each count. @returns {AsyncGenerator<Row>} */
async function* measure(/** @type {string} */ name) {
  let end;
  const world = await openSites({ after: (hook) => (end = hook) });
  const sessions = [];
  try {
    for (const count of process.env.SESSIONS?.split(",").map(Number) ?? SUBJECTS[name].counts) {
      const [opens, clicks, screenshots] = [[], [], []];
      while (sessions.length < count) {
        const tree = await world.tree(`tree${sessions.length}`, PAGE, { serves: name !== "unused" });
        const session = await SUBJECTS[name].start({ cwd: tree.folder, env: { ...world.env, TMPDIR: world.root } });
        sessions.push(Object.assign(session, { saves: 0 }));
        if (tree.origin) opens.push(await time(() => session.open(`${tree.origin}/`), /Not saved/));
      }
      // What a browser does just after a page has opened would otherwise fall on the clicks.
      await pause(1000);
      const memory = memoryOf(world.root);
      if (name === "unused") {
        assert.deepEqual(browserProcesses(world), { hosts: [], browser: [], renderers: [] });
        yield { name, count, memory };
        continue;
      }
      for (let n = 0; n < CLICKS; n++) {
        const session = sessions[n % count];
        clicks.push(await time(session.click, new RegExp(`Saved ${++session.saves} times`)));
      }
      for (let n = 0; n < SCREENSHOTS; n++) screenshots.push(await time(sessions[n % count].screenshot, /^iVBOR/));
      yield { name, count, memory, open: median(opens), click: median(clicks), screenshot: median(screenshots) };
    }
  } finally {
    await Promise.allSettled(sessions.map((session) => session.close()));
    await end();
  }
}

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SUBJECTS);
assert(
  names.every((name) => Object.hasOwn(SUBJECTS, name)),
  `The subjects are: ${Object.keys(SUBJECTS).join(", ")}`,
);
const printRow = (/** @type {unknown[]} */ ...cells) => console.log(`| ${cells.join(" | ")} |`);
const figure = (/** @type {number | undefined} */ value, /** @type {string} */ unit) =>
  value ? `${value.toLocaleString("en", { maximumFractionDigits: value < 20 ? 1 : 0 })} ${unit}` : "";
const LABELS = { unused: "tabmux, with no tab opened", tabmux: "**tabmux**", floor: "Floor" };

/** @type {Row[]} */
const rows = [];
console.log(
  "| | Sessions | Memory | Opening a page | A click and its result | A screenshot |\n|---|---|---|---|---|---|",
);
for (const name of names) {
  if (!fs.existsSync(SUBJECTS[name].needs ?? ".")) {
    console.error(`${name} is not installed, and is left out.`);
    continue;
  }
  for await (const row of measure(name)) {
    rows.push(row);
    const times = [row.open, row.click, row.screenshot].map((ms) => figure(ms, "ms"));
    printRow(LABELS[name] ?? `\`${name}\``, row.count, figure(row.memory, "MiB"), ...times);
  }
}

const isFloor = (/** @type {Row} */ row) => row.name === "floor";
const isPeer = (/** @type {Row} */ row) => SUBJECTS[row.name].isPeer;
console.log("\n| Goal, with 10 sessions | Ratio | Met |\n|---|---|---|");
for (const [goal, key, isBase, most] of [
  ["Memory is 1.15 times the floor's", "memory", isFloor, 1.15],
  ["Opening a page takes a quarter of the best peer's time", "open", isPeer, 0.25],
  ["A click takes a quarter of the best peer's time", "click", isPeer, 0.25],
]) {
  const [ours, bases] = [(row) => row.name === "tabmux", isBase].map((test) =>
    rows.filter((row) => row.count === 10 && test(row)).map((row) => row[key]),
  );
  const ratio = median(ours) / Math.min(...bases);
  if (ratio > 0) printRow(goal, ratio.toFixed(2), ratio <= most ? "yes" : "**no**");
}
