// Real shims, a real broker, a site on loopback and Chromium, all of one test's own.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import path from "node:path";
import readline from "node:readline";
import { setTimeout as pause } from "node:timers/promises";
import { promisify } from "node:util";
import { chromium } from "playwright-core";
import { findChromium, makeHome } from "./system.mjs";

export const ROOT = path.resolve(import.meta.dirname, "../..");
export const BIN = process.env.TABMUX_BIN ?? path.join(ROOT, "target/debug");
export const run = promisify(execFile);
/** With this flag, a page can't tell that a test drives the browser. */
export const AS_A_PERSON = "--disable-blink-features=AutomationControlled";
const PATIENCE = 60_000;

/** What every session with a project lists, sorted. */
export const PAGE_TOOLS = ["act", "comments", "console", "eval", "network", "open", "reply", "screenshot", "text"].map(
  (it) => `page_${it}`,
);

/** Waits for a state that no event announces. */
export async function eventually(what, look) {
  for (const began = Date.now(); Date.now() - began < PATIENCE; await pause(25)) {
    const found = await look();
    if (found) return found;
  }
  assert.fail(`gave up waiting until ${what}`);
}

async function listen(port, handler) {
  const server = http.createServer(handler).listen(port, "127.0.0.1");
  await once(server, "listening");
  return server;
}

/** Thirteen free ports in a row, below the range that outgoing ports come from. */
async function freeBlock() {
  const first = 12_000 + 16 * Math.floor(Math.random() * 400);
  const tried = await Promise.allSettled(Array.from({ length: 13 }, (_, n) => listen(first + n)));
  await Promise.all(tried.map(({ value }) => value && once(value.close(), "close")));
  return tried.every(({ value }) => value) ? first : freeBlock();
}

class Agent extends EventEmitter {
  lastId = 0;
  notifications = [];

  constructor(shim) {
    super();
    this.shim = shim;
    readline.createInterface(shim.stdout).on("line", (line) => {
      const message = JSON.parse(line);
      if (message.method === "elicitation/create")
        assert(this.emit("question", message), `a question that nobody waits for: ${line}`);
      else if (message.method) this.notifications.push(message);
      else assert(this.emit(`answer ${message.id}`, message), `an answer that nobody waits for: ${line}`);
    });
  }

  send(message) {
    this.shim.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  }

  async request(method, params) {
    const id = ++this.lastId;
    this.send({ id, method, params });
    return (await once(this, `answer ${id}`, { signal: AbortSignal.timeout(PATIENCE) }))[0];
  }

  async result(name, args, client) {
    return (
      await this.request("tools/call", { name: "call_client_tool", arguments: { name, arguments: args, client } })
    ).result;
  }

  /** The text of a call that succeeds. */
  async call(...call) {
    const { content, isError } = await this.result(...call);
    assert(!isError, content[0].text);
    return content[0].text;
  }

  /** The text of a call that fails. */
  async error(...call) {
    const { content, isError } = await this.result(...call);
    assert(isError, content[0].text);
    return content[0].text;
  }

  async status() {
    return JSON.parse(await this.call("client_status"));
  }

  async sessionId() {
    return (await this.status()).session.id;
  }

  awaitTool(name) {
    return eventually(`${name} is offered`, async () => (await this.status()).tools.includes(name));
  }
}

/** An extension that does nothing, and lets a test use the browser's own commands on tabs. */
function writeExtension(folder) {
  const manifest = {
    manifest_version: 3,
    name: "tabs",
    version: "1",
    permissions: ["sessions", "tabs"],
    background: { service_worker: "worker.js" },
  };
  fs.mkdirSync(folder);
  fs.writeFileSync(path.join(folder, "manifest.json"), JSON.stringify(manifest));
  fs.writeFileSync(path.join(folder, "worker.js"), "");
  return folder;
}

const UNUSED_FEATURES = [
  // These are half of what a start costs.
  "WebUIOmniboxPopup,WebUIOmniboxAimPopup,PreloadTopChromeWebUI,SpareRendererForSitePerProcess",
  // The list replaces Playwright's, which keeps these from reaching out,
  "AimEnabled,LensOverlay,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PreconnectToSearch",
  // and these from getting in its way.
  "AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,HttpsFirstBalancedModeAutoEnable,HttpsUpgrades,PaintHolding",
  // On a Mac each start would leave a copy of the app, and on Windows connections would now and then fail.
  "MacAppCodeSignClone,TcpPortRandomizationWin",
];

export async function launch(root, flags, extensions) {
  const quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"];
  const options = {
    executablePath: findChromium(),
    args: [...quiet, "--disable-gpu", `--disable-features=${UNUSED_FEATURES}`, ...flags],
    ignoreDefaultArgs: ["--disable-back-forward-cache"],
  };
  if (extensions.length === 0) return (await chromium.launch(options)).newContext();
  options.args.push(`--load-extension=${extensions}`);
  options.ignoreDefaultArgs.push("--disable-extensions");
  return chromium.launchPersistentContext(path.join(root, "profile"), options);
}

/** Pages are served by this process, and so are of no project while it is in the root folder. */
export function serveFromNoProject(t) {
  const before = process.cwd();
  process.chdir("/");
  t.after(() => process.chdir(before));
}

export async function openWorld(t, { approved = true, flags = [], config = "", extensions = [], browser = true } = {}) {
  // Only the native call spells out a short name of Windows, as the broker does.
  const root = fs.realpathSync.native(fs.mkdtempSync(path.join(os.tmpdir(), "tabmux-")));
  const [hubPort, pages, shims, stops] = [await freeBlock(), new Map(), [], []];
  const site = await listen(0, (request, response) => {
    const { pathname } = new URL(request.url, "http://site");
    const file = pathname.startsWith("/node_modules/") && fs.readFileSync(path.join(ROOT, pathname));
    const { body = file || "", headers } = pages.get(pathname) ?? {};
    response.writeHead(200, {
      "content-type": pathname.endsWith(".js") ? "text/javascript" : "text/html; charset=utf-8",
      ...headers,
    });
    response.end(body);
  });
  const origin = `http://localhost:${site.address().port}`;
  const ports = `hub_port = ${hubPort}\nsession_ports = [${hubPort + 1}, ${hubPort + 10}]\nrelay_ports = [${hubPort + 11}, ${hubPort + 11}]`;
  fs.writeFileSync(
    path.join(root, "config.toml"),
    `${ports}\nallowed_origins = ${JSON.stringify(approved ? [origin] : [])}\n${config}`,
  );
  const env = { PATH: process.env.PATH, ...makeHome(root), TABMUX_HOME: root };
  const tabmux = async (...args) => (await run(path.join(BIN, "tabmux"), args, { env })).stdout;
  const folderOf = async (name) =>
    name === "tabmux" ? JSON.parse(await tabmux("extension", "--json")).path : writeExtension(path.join(root, name));
  const folders = await Promise.all(extensions.map(folderOf));
  const errors = [];
  const startBrowser = async () =>
    (await launch(root, flags, folders)).on("weberror", (error) => errors.push(error.error()));

  const world = {
    root,
    env,
    origin,
    hubPort,
    /** The person's browser. */
    context: browser && (await startBrowser()),
    script: `<script src="http://127.0.0.1:${hubPort}/tabmux.js"></script>`,
    serve: (pathname, body, headers) => pages.set(pathname, { body, headers }),
    folders,
    tabmux,
    status: async () => JSON.parse(await world.tabmux("status", "--json")),
    async agent({ project = "project", name = "test-agent", under = [], capabilities = {}, flags = [] } = {}) {
      const cwd = path.join(root, project);
      fs.mkdirSync(cwd, { recursive: true });
      const [program, ...args] = [...under, path.join(BIN, "tabmux-shim"), ...flags];
      shims.push(spawn(program, args, { env, cwd, stdio: ["pipe", "pipe", "inherit"] }));
      const agent = new Agent(shims.at(-1));
      await agent.request("initialize", {
        protocolVersion: "2025-11-25",
        capabilities,
        clientInfo: { name, version: "1" },
      });
      return agent;
    },
    /** Opens `html` at `pathname`. What the page logs is gathered in its `logged`. */
    async open(html, pathname = "/", headers) {
      world.serve(pathname, html, headers);
      const page = Object.assign(await world.context.newPage(), { logged: [] });
      page.on("console", (message) => page.logged.push(message.text()));
      await page.goto(origin + pathname);
      return page;
    },
    /** A browser with extensions keeps its profile. */
    async restartBrowser() {
      await world.context.close();
      world.context = await startBrowser();
    },
    killBroker: async () => process.kill((await world.status()).broker.pid, "SIGKILL"),
    /** Ends something that uses the world's folder or broker. A test's own hook would run after those have gone. */
    onEnd: (stop) => stops.push(stop),
  };
  t.after(async () => {
    if (browser) await world.context.browser().close();
    await Promise.all(stops.map((stop) => stop()));
    await Promise.all(
      shims.filter((shim) => shim.exitCode === null).map((shim) => shim.stdin.end() && once(shim, "exit")),
    );
    await world.tabmux("stop");
    site.close();
    // Windows removes no folder that a process is in, even one that is just ending.
    await fs.promises.rm(root, { recursive: true, maxRetries: 10 });
    assert.deepEqual(errors, []);
  });
  return world;
}

export const awaitState = (page, status) =>
  page.waitForFunction((status) => globalThis.tab?.state.status === status, status);

/** With SCREENSHOTS set to a folder, saves pictures of a page there. */
export async function picture(page, name) {
  for (const colorScheme of process.env.SCREENSHOTS ? ["dark", "light"] : []) {
    await page.emulateMedia({ colorScheme, reducedMotion: "reduce" });
    await page.evaluate(() => Promise.all(document.getAnimations().map(({ finished }) => finished)));
    await page.screenshot({ path: path.join(process.env.SCREENSHOTS, `${name}-${colorScheme}.png`), fullPage: true });
  }
}
