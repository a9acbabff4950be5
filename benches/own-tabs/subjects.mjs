// Each way of giving a session a page of its own, behind one interface.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import fs from "node:fs";
import path from "node:path";

/**
 * @typedef {object} Session
 * @property {(url: string) => Promise<string>} open Gives the page's text.
 * @property {() => Promise<string>} click Clicks Save, and gives text that shows the effect.
 * @property {() => Promise<string>} screenshot Gives the picture in base64.
 * @property {() => Promise<unknown>} close
 * @typedef {{cwd: string, env: Record<string, string>}} Place
 * @typedef {{counts: number[], isPeer?: boolean, needs?: string, start(place: Place): Promise<Session>}} Subject
 */

const ROOT = path.resolve(import.meta.dirname, "../..");
const CHROMIUM = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
export const BIN = process.env.TABMUX_BIN ?? path.join(ROOT, "target/release");
const installed = (/** @type {string} */ file) => path.join(ROOT, "node_modules", file);

/** MCP and the browser's protocol differ only in what ends a message, and in `extra`. */
class Link extends EventEmitter {
  lastId = 0;

  /** @param {import("node:stream").Writable} to @param {import("node:stream").Readable} from @param {string} end */
  constructor(to, from, end) {
    super();
    this.send = (/** @type {object} */ message) => to.write(JSON.stringify(message) + end);
    let rest = "";
    from.setEncoding("utf8").on("data", (chunk) => {
      const whole = (rest + chunk).split(end);
      rest = whole.pop();
      for (const message of whole.map((text) => JSON.parse(text))) this.emit(message.method ?? message.id, message);
    });
  }

  /** @param {string | number} event A method, or a request's id. */
  next = async (event) => (await once(this, event, { signal: AbortSignal.timeout(60_000) }))[0];

  /** @param {string} method @param {object} params @param {object} [extra] */
  async request(method, params, extra) {
    this.send({ id: ++this.lastId, method, params, ...extra });
    const { result, error } = await this.next(this.lastId);
    assert(!error, error?.message);
    return result;
  }
}

/** Starts an MCP server as an agent does. @param {string[]} command @param {Place} place */
async function startServer([program, ...args], place) {
  const child = spawn(program, args, { ...place, stdio: ["pipe", "pipe", "ignore"] });
  const [link, exit, version] = [new Link(child.stdin, child.stdout, "\n"), once(child, "exit"), { jsonrpc: "2.0" }];
  const clientInfo = { name: "benchmark", version: "1" };
  await link.request("initialize", { protocolVersion: "2025-11-25", capabilities: {}, clientInfo }, version);
  link.send({ method: "notifications/initialized", ...version });
  await link.request("tools/list", {}, version);
  /** @param {string} name @param {object} args @returns {Promise<string>} The picture, or else the text. */
  const call = async (name, args = {}) => {
    const { content, isError } = await link.request("tools/call", { name, arguments: args }, version);
    const text = content.map((block) => block.text).join("\n");
    assert(!isError, text);
    return content.find((block) => block.type === "image")?.data ?? text;
  };
  return { call, close: () => (child.stdin.end(), exit) };
}

/** @param {Place} place @returns {Promise<Session>} */
async function startTabmux(place) {
  const { call, close } = await startServer([path.join(BIN, "tabmux-shim")], place);
  return {
    open: (url) => call("page_open", { url }),
    click: () => call("page_act", { steps: [{ action: "click", target: "Save" }] }),
    screenshot: () => call("page_screenshot"),
    close,
  };
}

/** The floor's one browser, while it has a session. @type {{link: Link, exit: Promise<unknown>} | undefined} */
let bare;

/** @param {Place} place */
function startChromium({ env }) {
  const flags = [
    ...["--headless", "--remote-debugging-pipe", "--no-startup-window", "--no-sandbox", "--disable-gpu"],
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,PreloadTopChromeWebUI,SpareRendererForSitePerProcess",
    `--user-data-dir=${path.join(env.HOME, "floor")}`,
  ];
  const child = spawn(CHROMIUM, flags, { env, stdio: ["ignore", "ignore", "ignore", "pipe", "pipe"] });
  return { link: new Link(child.stdio[3], child.stdio[4], "\0"), exit: once(child, "exit") };
}

/** @param {Place} place @returns {Promise<Session>} */
async function startFloor(place) {
  let sessionId, point;
  const send = (/** @type {string} */ method, params = {}) => bare.link.request(method, params, { sessionId });
  const evaluate = async (/** @type {string} */ expression) =>
    (await send("Runtime.evaluate", { expression, awaitPromise: true, returnByValue: true })).result.value;
  const read = () => evaluate("new Promise(requestAnimationFrame).then(() => document.body.innerText)");
  return {
    async open(url) {
      bare ??= startChromium(place);
      const context = await send("Target.createBrowserContext");
      const target = await send("Target.createTarget", { url: "about:blank", ...context });
      ({ sessionId } = await send("Target.attachToTarget", { ...target, flatten: true }));
      const size = { width: 1280, height: 800, deviceScaleFactor: 1, mobile: false };
      await Promise.all([send("Page.enable"), send("Emulation.setDeviceMetricsOverride", size)]);
      await Promise.all([bare.link.next("Page.domContentEventFired"), send("Page.navigate", { url })]);
      point = await evaluate("(({ x, y }) => ({ x: x + 5, y: y + 5 }))(save.getBoundingClientRect())");
      return read();
    },
    async click() {
      const mouse = (type) => send("Input.dispatchMouseEvent", { type, ...point, button: "left", clickCount: 1 });
      await Promise.all(["mousePressed", "mouseReleased"].map(mouse));
      return read();
    },
    screenshot: async () => (await send("Page.captureScreenshot", { optimizeForSpeed: true })).data,
    async close() {
      const browser = bare;
      bare = undefined;
      browser?.link.send({ id: 0, method: "Browser.close" });
      await browser?.exit;
    },
  };
}

const PLAYWRIGHT = installed("@playwright/mcp/cli.js");
const DEVTOOLS = installed("chrome-devtools-mcp/out/Default/gen/src/bin/chrome-devtools-mcp.js");
const AGENT_BROWSER = installed(`agent-browser/bin/agent-browser-linux-${process.arch}`);

/** @param {Place} place @returns {Promise<Session>} */
async function startPlaywright(place) {
  const flags = ["--headless", "--isolated", "--no-sandbox", "--executable-path", CHROMIUM];
  const { call, close } = await startServer([process.execPath, PLAYWRIGHT, ...flags], place);
  let target;
  return {
    async open(url) {
      await call("browser_navigate", { url });
      const text = await call("browser_snapshot");
      [, target] = text.match(/button "Save".*\[ref=(\w+)/);
      return text;
    },
    click: async () => (await call("browser_click", { target }), call("browser_snapshot")),
    screenshot: () => call("browser_take_screenshot", { scale: "css" }),
    close,
  };
}

/** @param {Place} place @returns {Promise<Session>} */
async function startDevtools({ cwd, env }) {
  const flags = ["--headless", "--isolated", "--chrome-arg=--no-sandbox", "--executable-path", CHROMIUM];
  const { call, close } = await startServer(
    [process.execPath, DEVTOOLS, ...flags, "--no-usage-statistics", "--no-performance-crux"],
    { cwd, env: { ...env, CHROME_DEVTOOLS_MCP_NO_UPDATE_CHECKS: "1" } },
  );
  let uid;
  return {
    async open(url) {
      await call("navigate_page", { pageId: 1, url });
      const text = await call("take_snapshot", { pageId: 1 });
      [, uid] = text.match(/uid=(\w+) button "Save"/);
      return text;
    },
    click: () => call("click", { pageId: 1, uid, includeSnapshot: true }),
    screenshot: () => call("take_screenshot", { pageId: 1 }),
    close,
  };
}

/** @param {Place} place @returns {Promise<Session>} */
async function startAgentBrowser({ cwd, env }) {
  // Its install script, which is skipped, would do this.
  fs.chmodSync(AGENT_BROWSER, 0o755);
  const own = { AGENT_BROWSER_SESSION: path.basename(cwd), AGENT_BROWSER_EXECUTABLE_PATH: CHROMIUM };
  const { call, close } = await startServer([AGENT_BROWSER, "mcp"], { cwd, env: { ...env, ...own } });
  const read = () => call("agent_browser_snapshot", { interactive: false });
  return {
    open: async (url) => (await call("agent_browser_open", { url }), read()),
    click: async () => (await call("agent_browser_click", { selector: "#save" }), read()),
    screenshot: () => call("agent_browser_screenshot"),
    // Its browser would outlast the server.
    close: () => call("agent_browser_close").finally(close),
  };
}

/** @type {Record<string, Subject>} */
export const SUBJECTS = {
  unused: { counts: [1, 10, 30], start: startTabmux },
  tabmux: { counts: [1, 10, 30], start: startTabmux },
  floor: { counts: [1, 10, 30], start: startFloor },
  "@playwright/mcp": { counts: [10], isPeer: true, needs: PLAYWRIGHT, start: startPlaywright },
  "chrome-devtools-mcp": { counts: [10], isPeer: true, needs: DEVTOOLS, start: startDevtools },
  "agent-browser": { counts: [10], isPeer: true, needs: AGENT_BROWSER, start: startAgentBrowser },
};
