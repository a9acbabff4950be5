// What differs between Linux, macOS and Windows for these tests.

import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { chromium } from "playwright-core";

export const IS_WINDOWS = process.platform === "win32";

/** Whether this system has each thing that some tests need. */
const HAS = {
  signals: !IS_WINDOWS,
  "/bin/sh": !IS_WINDOWS,
  ps: !IS_WINDOWS,
  "/proc": process.platform === "linux",
  // Elsewhere a link opens in the default browser, whatever this variable says.
  $BROWSER: process.platform === "linux",
};

/**
 * Skips a test on a system that lacks what it needs, and says whether it did.
 * @param {import("node:test").TestContext} t
 * @param {(keyof typeof HAS)[]} needs
 */
export function skipsWithout(t, ...needs) {
  const missing = needs.filter((need) => !HAS[need]);
  if (missing.length > 0) t.skip(`this system has no ${missing.join(" or ")}`);
  return missing.length > 0;
}

/**
 * The browser that plays the person's. Chrome itself won't do, as it ignores `--load-extension`.
 * @returns {string}
 */
export function findChromium() {
  const onPath = (process.env.PATH ?? "").split(path.delimiter).map((folder) => path.join(folder, "chromium"));
  const found = process.env.CHROMIUM ?? [chromium.executablePath(), ...onPath].find((file) => fs.existsSync(file));
  if (found) return found;
  throw new Error("There is no Chromium. Run `npx playwright-core install --no-shell chromium`, or set CHROMIUM.");
}

/**
 * Makes a folder the user's home, and gives the variables that say so.
 * @param {string} folder
 * @returns {Record<string, string>}
 */
export function makeHome(folder) {
  if (!IS_WINDOWS) return { HOME: folder };
  // Chrome refuses to be driven if it can't find these. Node itself passes on what else Windows needs.
  for (const name of ["Local", "Roaming"]) fs.mkdirSync(path.join(folder, "AppData", name), { recursive: true });
  return { HOME: folder, USERPROFILE: folder };
}

/**
 * The running processes. It needs `ps`.
 * @param {{ withEnvironment?: boolean }} options Whether each line ends with the process's variables.
 * @returns {{ pid: number, line: string }[]}
 */
export function processes({ withEnvironment = false } = {}) {
  const more = withEnvironment ? [process.platform === "darwin" ? "-E" : "e"] : [];
  const listed = execFileSync("ps", ["-A", "-ww", "-o", "pid=,command=", ...more], { maxBuffer: Infinity });
  return [...String(listed).matchAll(/^ *(\d+) (.*)$/gm)].map(([, pid, line]) => ({ pid: Number(pid), line }));
}
