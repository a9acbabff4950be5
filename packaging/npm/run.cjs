#!/usr/bin/env node
// The `tabmux` command of the npm package. Agents never run this: `tabmux setup` gives them the native shim.

const { spawn } = require("node:child_process");

const native = `@tabmux/${process.platform}-${process.arch}`;
let program;
try {
  program = require.resolve(`${native}/bin/tabmux${process.platform === "win32" ? ".exe" : ""}`);
} catch {
  const remedy =
    native in require("./package.json").optionalDependencies
      ? "Install it too; npm leaves it out with --omit=optional."
      : "There is none for this system, so build tabmux with cargo.";
  console.error(`tabmux: its programs are in the package ${native}, which is not installed. ${remedy}`);
  process.exit(1);
}

const child = spawn(program, process.argv.slice(2), { stdio: "inherit" });
/** @type {NodeJS.Signals[]} */
const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"];
// On Windows the console tells the child itself, and kill() would give it no time to clean up.
for (const signal of SIGNALS) process.on(signal, () => process.platform === "win32" || child.kill(signal));
child.on("error", (error) => {
  console.error(`tabmux: can't run ${program}: ${error.message}`);
  process.exit(1);
});
child.on("exit", (code, signal) =>
  process.exit(code ?? 128 + require("node:os").constants.signals[signal ?? "SIGKILL"]),
);
