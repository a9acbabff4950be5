// Small dev servers in the worktrees of one repository, whose tabs a test moves about as a person would.

import { spawn } from "node:child_process";
import { once } from "node:events";
import path from "node:path";
import { freePort } from "./board.mjs";
import { BrowserTab, noteShowing } from "./editor.mjs";
import { openWorld, run } from "./harness.mjs";

/** The page's text is the label that the test gave the tab, and `edit` answers with it. */
function board(name) {
  Object.defineProperty(globalThis, "label", {
    get: () => document.body.textContent,
    set(text) {
      document.body.textContent = text;
    },
  });
  const edit = { name: "edit", inputSchema: { type: "object" }, execute: () => globalThis.label };
  globalThis.tab = globalThis.tabmux.connect({ name, inspect: true, tools: name === "board" ? [edit] : [] });
}

function serve(port, pages) {
  const respond = ({ url }, response) => response.setHeader("content-type", "text/html").end(pages[url]);
  globalThis.http.createServer(respond).listen(port, "127.0.0.1", () => console.log("listening"));
}

const PLAIN = `<link rel="icon" href="data:,"><script>(${noteShowing})()</script><body>`;
const pageOf = (world, name) => `${PLAIN}${world.script}<script>(${board})("${name}")</script>`;

/** It serves the app "board" at /, and a page without the script at /plain. */
class DevServer {
  isRunning = false;

  constructor(world, folder, port) {
    Object.assign(this, { world, folder, port });
  }

  async start() {
    const pages = { "/": pageOf(this.world, "board"), "/plain": PLAIN };
    const source = `(${serve})(${this.port}, ${JSON.stringify(pages)})`;
    this.process = spawn(process.execPath, ["-e", source], {
      cwd: path.join(this.world.root, this.folder),
      stdio: ["ignore", "pipe", "inherit"],
    });
    await once(this.process.stdout, "data");
    this.isRunning = true;
  }

  async stop() {
    if (this.isRunning && this.process.kill()) await once(this.process, "close");
    this.isRunning = false;
  }

  openTab = (label) => BrowserTab.open(this.world, `http://127.0.0.1:${this.port}/`, label);
}

/** Gives the world, and a running server with an `agent` for each folder. The first folder is the main worktree. */
export async function openDevServers(t, folders, config = "") {
  const world = await openWorld(t, { config });
  const git = (...args) =>
    run("git", ["-c", "user.name=Test", "-c", "user.email=test@example.com", ...args], {
      cwd: world.root,
      env: world.env,
    });
  await git("init", folders[0]);
  await git("-C", folders[0], "commit", "--allow-empty", "--message", "Begin");
  for (const folder of folders.slice(1)) await git("-C", folders[0], "worktree", "add", `../${folder}`);
  await world.tabmux("allow", "--dev-servers");

  world.serve("/", pageOf(world, "news"));
  /** Opens a site that is allowed by name, is of no session's project, and has `page_text` too. */
  world.openNews = (label) => BrowserTab.open(world, world.origin, label);

  const servers = [];
  for (const folder of folders) {
    const server = new DevServer(world, folder, await freePort());
    world.onEnd(() => server.stop());
    await server.start();
    servers.push(Object.assign(server, { agent: await world.agent({ project: folder }) }));
  }
  return { world, servers };
}
