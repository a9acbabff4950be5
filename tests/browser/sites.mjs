// Worktrees with a dev server each, for sessions to open in their own tabs.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import readline from "node:readline";
import { openWorld } from "./harness.mjs";
import { processes } from "./system.mjs";

const SERVER = path.join(import.meta.dirname, "site-server.mjs");

/** Gives `agent` a method for each use of its own tab. */
export const withOwnTab = (agent) =>
  Object.assign(agent, {
    open: (args = {}) => agent.call("page_open", args),
    act: (...steps) => agent.call("page_act", { steps }),
    failToAct: (...steps) => agent.error("page_act", { steps }),
    evaluate: (script) => agent.call("page_eval", { script }),
  });

/** A world with a repository. `world.tree(name)` adds a worktree to it. */
export async function openSites(t, options) {
  const world = await openWorld(t, { browser: false, approved: false, ...options });
  const main = path.join(world.root, "repository");
  const git = (...args) =>
    execFileSync("git", ["-c", "user.name=t", "-c", "user.email=t@example.com", ...args], {
      cwd: main,
      env: world.env,
      stdio: "pipe",
    });
  fs.mkdirSync(main);
  git("init", "-q");
  git("commit", "-q", "--allow-empty", "-m", "First");
  world.git = git;
  world.tree = async (name, html, { serves = true } = {}) => {
    const folder = path.join(world.root, name);
    git("worktree", "add", "-q", folder, "-B", name);
    const tree = {
      folder,
      write: (file, text) => fs.writeFileSync(path.join(folder, file), text),
      requests: () => fs.readFileSync(path.join(folder, "requests.log"), "utf8").split("\n"),
      async serve() {
        const server = spawn(process.execPath, [SERVER], { cwd: folder, stdio: ["ignore", "pipe", "inherit"] });
        const exit = once(server, "exit");
        tree.stop = () => (server.kill(), exit);
        world.onEnd(tree.stop);
        [tree.origin] = await once(readline.createInterface(server.stdout), "line");
        return tree.origin;
      },
      agent: async (options) => withOwnTab(await world.agent({ project: name, ...options })),
    };
    tree.write("index.html", html);
    tree.write("requests.log", "");
    if (serves) await tree.serve();
    return tree;
  };
  return world;
}

/** One worktree whose page is `html`, and a session that has opened it. */
export async function openPage(t, html, options) {
  const world = await openSites(t, options);
  const tree = await world.tree("one", html);
  const agent = await tree.agent();
  return { world, tree, agent, opened: await agent.open() };
}

export const click = (target) => ({ action: "click", target });
export const fill = (target, text) => ({ action: "fill", target, text });

/** The pids of the world's browser and of its host. It needs `ps`. */
export function browserProcesses(world) {
  const having = (all, ...words) => all.filter(({ line }) => words.every((word) => line.includes(word)));
  const pids = (all) => all.map(({ pid }) => pid);
  const browser = having(processes(), `${world.root}/state/browser/`);
  return {
    hosts: pids(having(processes({ withEnvironment: true }), "browser serve", world.root)),
    browser: pids(browser),
    renderers: pids(having(browser, "--type=renderer")),
  };
}
