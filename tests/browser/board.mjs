// A Vite and React app in three worktrees of a git repository, each with a dev server.

import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";
import { assemblePackage } from "../../packaging/npm/assemble.mjs";
import { BIN, ROOT, awaitState, openWorld, run } from "./harness.mjs";
import { IS_WINDOWS } from "./system.mjs";

/** On Windows, what npm puts in `.bin` is no script of Node's. */
export const VITE = path.join(ROOT, "node_modules", IS_WINDOWS ? "vite/bin/vite.js" : ".bin/vite");
const FOLDERS = { main: "board", beside: "board-beside", x: "board/.claude/worktrees/x" };

/** Each branch has a tool that the others lack. The cards belong to the tab, and outlast a reload. */
export const appSource = (branch, version) => `
import { useEffect, useState } from "react";

const VERSION = ${version};
const stored = () => JSON.parse(sessionStorage.cards ?? "[]");

export default function App() {
  const [cards, setCards] = useState(stored);
  useEffect(() => {
    const addCard = ({ title }) => {
      sessionStorage.cards = JSON.stringify([...stored(), title]);
      setCards(stored());
      return "Added by ${branch} " + VERSION;
    };
    const inputSchema = { type: "object", properties: { title: { type: "string" } }, required: ["title"] };
    const tools = [
      { name: "add_card", description: "Adds a card.", inputSchema, execute: addCard },
      { name: "only_on_${branch}", description: "Tells the branches apart.", execute: () => "${branch}" },
    ];
    const tab = (window.tab = window.tabmux.connect({ tools }));
    window.running = "${branch} " + VERSION;
    return () => tab.close();
    // Under StrictMode, a hot reload runs an effect again only if a dependency has changed.
  }, [VERSION]);
  return (
    <main>
      <h1>Board of ${branch}</h1>
      <ul>{cards.map((card, index) => <li key={index}>{card}</li>)}</ul>
      <button onClick={() => console.error("Saving failed on ${branch}")}>Save</button>
    </main>
  );
}
`;

const filesOf = (hubPort) => ({
  ".gitignore": "node_modules\n.claude\n",
  "package.json": JSON.stringify({ name: "board", private: true, type: "module" }),
  "index.html": `<!doctype html><title>Board</title><link rel="icon" href="data:,"><div id="root"></div><script type="module" src="/src/main.jsx"></script>`,
  "vite.config.js": `
    import react from "@vitejs/plugin-react";
    import tabmux from "tabmux/vite";
    export default { plugins: [react(), tabmux({ port: ${hubPort} })] };`,
  "src/main.jsx": `
    import { StrictMode } from "react";
    import { createRoot } from "react-dom/client";
    import App from "./App.jsx";
    createRoot(document.getElementById("root")).render(<StrictMode><App /></StrictMode>);`,
  "src/App.jsx": appSource("main", 1),
});

/** The packages lie above the worktrees, so one copy serves them all. */
function installPackages(root) {
  assemblePackage(path.join(BIN, "tabmux"), path.join(root, "node_modules/tabmux"));
  for (const name of ["vite", "react", "react-dom", "@vitejs"]) {
    fs.symlinkSync(path.join(ROOT, "node_modules", name), path.join(root, "node_modules", name));
  }
}

async function createRepository({ root, env, hubPort }) {
  const main = path.join(root, FOLDERS.main);
  fs.mkdirSync(path.join(main, "src"), { recursive: true });
  for (const [name, text] of Object.entries(filesOf(hubPort))) fs.writeFileSync(path.join(main, name), text);
  fs.writeFileSync(path.join(root, ".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n");
  const git = (cwd, ...args) => run("git", args, { cwd, env: { ...env, GIT_CONFIG_NOSYSTEM: "1" } });
  await git(main, "init", "--initial-branch", "main");
  await git(main, "add", ".");
  await git(main, "commit", "--message", "Add the board");
  for (const branch of ["beside", "x"]) {
    const folder = path.join(root, FOLDERS[branch]);
    await git(main, "worktree", "add", "-b", branch, folder);
    fs.writeFileSync(path.join(folder, "src/App.jsx"), appSource(branch, 1));
    await git(folder, "commit", "--all", "--message", "Change the board");
  }
}

/** Above the harness's ports and below those of outgoing connections, so it stays free while its server restarts. */
export async function freePort() {
  const port = 19_000 + Math.floor(Math.random() * 1000);
  const probe = net.createServer().listen(port, "127.0.0.1");
  const isFree = await once(probe, "listening").then(
    () => true,
    () => false,
  );
  if (!isFree) return freePort();
  await once(probe.close(), "close");
  return port;
}

class Worktree {
  constructor(world, branch) {
    this.world = world;
    this.branch = branch;
    this.folder = FOLDERS[branch];
    this.path = path.join(world.root, this.folder);
  }

  get address() {
    return `http://localhost:${this.port}`;
  }

  startServer(port, { cwd, args = [] } = {}) {
    this.port = port;
    return this.runServer([VITE, "--port", port, "--strictPort", ...args], { cwd });
  }

  /** Runs a Node program that starts Vite, and gives what was printed until that listened. */
  async runServer(args, { cwd = this.path, env }) {
    this.server = spawn(process.execPath, args, { cwd, env: { ...this.world.env, NO_COLOR: "1", ...env } });
    this.serverClosed = once(this.server, "close");
    let printed = "";
    await new Promise((resolve, reject) => {
      for (const stream of [this.server.stdout, this.server.stderr]) {
        stream.on("data", (chunk) => (printed += chunk).includes("Local:") && resolve());
      }
      this.serverClosed.then(() => reject(new Error(`Vite left early: ${printed}`)));
    });
    return printed;
  }

  async stopServer() {
    this.server?.kill();
    await this.serverClosed;
  }

  async openTab(address = this.address) {
    const page = await this.world.context.newPage();
    await page.goto(address);
    await awaitApp(page, `${this.branch} 1`);
    return page;
  }
}

/** Waits until the page runs that branch and version of the app, and is connected. */
export async function awaitApp(page, running) {
  await page.waitForFunction((running) => globalThis.running === running, running, { timeout: 60_000 });
  await awaitState(page, "connected");
}

/** Gives the world and the worktrees, whose servers are not yet started. */
export async function createBoards(t, options) {
  const world = await openWorld(t, { approved: false, ...options });
  installPackages(world.root);
  await createRepository(world);
  await world.tabmux("allow", "--dev-servers");
  const trees = Object.keys(FOLDERS).map((branch) => new Worktree(world, branch));
  for (const tree of trees) world.onEnd(() => tree.stopServer());
  return { world, trees };
}

/** Gives the world and the worktrees, whose servers run. */
export async function openBoards(t, options) {
  const boards = await createBoards(t, options);
  for (const tree of boards.trees) await tree.startServer(await freePort());
  return boards;
}

export const cardsOf = (page) => page.evaluate(() => JSON.parse(sessionStorage.cards ?? "[]"));
