// Real Claude Code and real Codex, at once, each mend a React and MUI app in a worktree of its own, with no person.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { VITE, freePort } from "./board.mjs";
import { startClaude } from "./claude.mjs";
import { startCodex } from "./codex.mjs";
import { runDevServer } from "./frameworks.mjs";
import { BIN, ROOT } from "./harness.mjs";
import { click, fill, openSites, withOwnTab } from "./sites.mjs";

const SHIM = path.join(BIN, "tabmux-shim");
const select = (target, text) => ({ action: "select", target, text });

const AGENTS = {
  claude(world, cwd, home) {
    const servers = { tabmux: { command: SHIM, env: { TABMUX_HOME: world.root } } };
    const claude = startClaude({ cwd, home, servers, allowedTools: ["mcp__tabmux"] });
    return { ...claude, call: (name, args) => claude.call(`mcp__tabmux__${name}`, args) };
  },
  codex: (world, cwd, home) => startCodex({ cwd, home, shim: SHIM, tabmuxHome: world.root, approves: true }),
};

/** A worktree with the app's dev server, and the agent `user` in it. */
async function startWork(world, user) {
  const { folder } = await world.tree(user, "", { serves: false });
  fs.cpSync(path.join(import.meta.dirname, "customers"), folder, { recursive: true });
  const command = [VITE, "--port", await freePort()];
  await runDevServer(world, command, { cwd: folder, env: { ...world.env, NO_COLOR: "1" }, ready: "Local:" });
  const agent = withOwnTab(await AGENTS[user](world, folder, path.join(world.root, `home-${user}`)));
  world.onEnd(agent.stop);
  const edit = (file, from, to) => {
    const source = path.join(folder, "src", file);
    fs.writeFileSync(source, fs.readFileSync(source, "utf8").replace(from, to));
  };
  return { user, agent, edit };
}

async function logIn({ user, agent }) {
  assert.match(await agent.open(), /\[button "Log in"/);
  const answer = await agent.act(fill("User", user), fill("Password", `${user}-secret`), click("Log in"));
  assert.match(answer, new RegExp(`Logged in as ${user}[^]*\\| Ann Lee \\|`));
}

async function mendSaveButton({ user, agent, edit }) {
  const save = [fill("Company", `${user} Ltd`), click("Save")];
  const dead = await agent.act(click("Account"), click("Settings"), ...save);
  assert.match(dead, /TypeError: .*'trim'.*\n {2}at save \(src\/Settings\.jsx:10:/);
  edit("Settings.jsx", "compnay", "company");
  await agent.open();
  assert.match(await agent.act(...save), /\+ \[alert @\w+\] Settings saved/);
  assert.match(await agent.open(), new RegExp(`"Company" value="${user} Ltd"`));
}

async function mendOverflow({ agent, edit }) {
  assert.match(await agent.open({ url: "/", width: 375 }), /Overflows the window: \[table\.MuiTable-root/);
  edit("Customers.jsx", `overflowX: "visible"`, `overflowX: "auto"`);
  assert.match(await agent.open(), /Window: 375x800\nLogged in[^]*\| Ann Lee \|/);
  assert.match(await agent.call("page_screenshot"), /image/);
}

const enterCustomer = ({ user, agent }) =>
  agent.act(
    click("Add customer"),
    fill("Name", `Bo of ${user}`),
    select("Plan", "Pro"),
    select("City", "Lisbon"),
    fill("Seats", "5"),
    click("Newsletter"),
  );

async function openForm(work) {
  await work.agent.open({ width: 1280 });
  assert.match(await enterCustomer(work), /\[checkbox "Newsletter" checked/);
}

async function mend422(work) {
  const { user, agent, edit } = work;
  const refused = await agent.act(click("Create"));
  assert.match(
    refused,
    /POST .*\/api\/customers: status 422\n {2}sent: .*"seats":"5".*\n {2}answered: .*valid integer/,
  );
  assert.equal((await agent.call("page_network")).match(/status 422/g).length, 1);
  edit("Customers.jsx", "form.seats", "Number(form.seats)");
  await openForm(work);
  assert.match(
    await agent.act(click("Create")),
    new RegExp(`\\| Bo of ${user} \\| \\| Pro \\| Lisbon \\| 5 \\| yes \\|`),
  );
}

async function addField({ user, agent, edit }) {
  await agent.act(click("Add customer"), fill("Name", "Cy"));
  edit(
    "Customers.jsx",
    /"newsletter"\]([^]*)(<TextField name="email")/,
    `"newsletter", "phone"]$1<TextField name="phone" label="Phone" />$2`,
  );
  // The open dialog gains the field by a hot reload.
  const added = await agent.act({ action: "wait", target: "Phone" }, fill("Phone", "555 0100"), click("Create"));
  assert.match(added, /\| Cy \| \| Free \| \| 1 \| \| 555 0100 \|/);
  const page = await agent.open();
  assert.deepEqual(page.match(/(Logged in as|Bo of) \w+/g), [`Logged in as ${user}`, `Bo of ${user}`]);
  assert.doesNotMatch(await agent.call("page_console", { level: "warn" }), /s (warn|error)/);
}

test(
  "real Claude Code and Codex find, mend and check four faults in two worktrees, through a broker kill",
  { skip: !process.env.REAL_AGENT },
  async (t) => {
    const world = await openSites(t);
    // The packages lie above the worktrees, so one link serves both.
    fs.symlinkSync(path.join(ROOT, "node_modules"), path.join(world.root, "node_modules"));
    const works = [await startWork(world, "claude"), await startWork(world, "codex")];
    for (const task of [logIn, mendSaveButton, mendOverflow, openForm]) await Promise.all(works.map(task));
    // Both forms are filled in and not yet sent.
    await world.killBroker();
    for (const task of [mend422, addField]) await Promise.all(works.map(task));
  },
);
