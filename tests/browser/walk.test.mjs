// Random walks over what a person does with tabs, while two sessions edit. WALK_SEED and WALK_STEPS choose another.

import assert from "node:assert/strict";
import test from "node:test";
import { openDevServers } from "./dev-servers.mjs";
import { openEditorWorld } from "./editor.mjs";
import { eventually } from "./harness.mjs";

const SEED = Number(process.env.WALK_SEED ?? 1);
const STEPS = Number(process.env.WALK_STEPS ?? 150);
const MAX_TABS = 3;

/** Picks from a list, by a linear congruential generator. */
function pickerFor(seed) {
  let state = Math.imul(seed, 0x9e3779b1);
  return (list) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return list[Math.floor((state / 2 ** 32) * list.length)];
  };
}

/** What the person has done, and so where an edit may land. It knows nothing of how tabmux decides. */
class Model {
  /** Each has its `history`, its place in it, and its `choice`: "all", "none" or a session. */
  tabs = [];
  /** The tab that each id was first seen in. */
  owners = new Map();
  /** The tabs that each session may take for the one that it works in. */
  worksIn = new Map();

  hasScript = (tab) => tab.history[tab.at] !== "/plain";
  serves = (tab, session) => this.hasScript(tab) && ["all", session].includes(tab.choice);

  choose(tab, choice) {
    // It may go back to the tab that held it, or stay with one that it has named since.
    this.worksIn.get(tab.choice)?.push(tab);
    tab.choice = choice;
    if (choice === "all" || choice === "none") return;
    for (const other of this.tabs) {
      if (other !== tab && other.choice === choice) other.choice = "none";
    }
    this.worksIn.set(choice, [tab]);
  }

  /** Checks what a tab says of itself. */
  observe(tab, state) {
    if (!this.hasScript(tab)) {
      tab.lostTrack = true;
      return;
    }
    const served = state.status === "connected" ? (state.claim ?? "all") : "none";
    // After a page without the script, or a missed pagehide, it can't be told from its duplicate, and may lose its id and claim.
    if (tab.lostTrack) tab.client = undefined;
    if (tab.lostTrack && served === "none" && tab.choice !== "all") this.choose(tab, "none");
    tab.lostTrack = false;
    assert.equal(served, tab.choice, `${tab.label} serves whom the person chose`);
    if (!state.client) return;
    assert.equal(state.client, (tab.client ??= state.client), `${tab.label} keeps its id`);
    if (!this.owners.has(state.client)) this.owners.set(state.client, tab);
    assert.equal(this.owners.get(state.client).label, tab.label, "an id stays with its tab");
  }

  /** Where an edit may land, and whether it must. */
  expect(session, client) {
    const serving = this.tabs.filter((tab) => this.serves(tab, session));
    if (client) {
      const allowed = serving.filter((tab) => tab === this.owners.get(client));
      return { allowed, must: allowed[0]?.client === client };
    }
    const holders = serving.filter((tab) => tab.choice === session);
    if (holders.length > 0) return { allowed: holders, must: true };
    const worked = this.worksIn.get(session);
    if (worked) return { allowed: serving.filter((tab) => worked.includes(tab)), must: false };
    return { allowed: serving.length === 1 ? serving : [], must: false };
  }
}

test(`every edit lands where the model says or is refused, in the walk of seed ${SEED}`, async (t) => {
  const world = await openEditorWorld(t, "reconnect_grace_s = 1\n");
  const agents = [await world.agent(), await world.agent({ project: "other" })];
  const sessions = await Promise.all(agents.map((agent) => agent.sessionId()));
  const [model, pick, trail] = [new Model(), pickerFor(SEED), []];
  const counts = { opened: 0, landed: 0, refused: 0, loads: 0, restored: 0, missedPagehide: 0 };

  async function add(tab, create) {
    const label = `tab ${++counts.opened}`;
    model.tabs.push({ ...tab, label, browser: await create(label) });
  }

  const open = () => add({ history: ["/a"], at: 0, choice: "all" }, (label) => world.openTab(label));

  async function go(tab, steps) {
    tab.at += steps;
    await (steps < 0 ? tab.browser.back() : tab.browser.forward());
    if (await tab.browser.evaluate("restored")) counts.restored++;
  }

  function follow(tab, pathname) {
    tab.history = [...tab.history.slice(0, ++tab.at), pathname];
    return tab.browser.follow(pathname);
  }

  function movesOf(tab) {
    const here = tab.history[tab.at];
    const moves = {
      reload: () => tab.browser.reload(),
      link: () => follow(tab, pick(["/a", "/b", "/c"].filter((pathname) => pathname !== here))),
    };
    if (tab.at > 0) moves.back = () => go(tab, -1);
    if (tab.at < tab.history.length - 1) moves.forward = () => go(tab, 1);
    if (model.tabs.length < MAX_TABS) {
      const choice = tab.choice === "all" ? "all" : "none";
      moves.duplicate = () =>
        add({ history: tab.history, at: tab.at, choice }, (label) => tab.browser.duplicate(label));
      // Chromium keeps a tab out of the back-forward cache while its duplicate is open.
      moves.open = open;
    } else {
      moves.close = () => {
        model.choose(tab, "none");
        model.tabs.splice(model.tabs.indexOf(tab), 1);
        return tab.browser.close();
      };
    }
    if (!model.hasScript(tab)) return moves;
    moves.leave = () => follow(tab, "/plain");
    moves.claim = () => {
      model.choose(tab, pick(sessions));
      return tab.browser.claim(tab.choice);
    };
    moves.share = () => {
      model.choose(tab, "all");
      return tab.browser.share();
    };
    moves.release = () => {
      model.choose(tab, "none");
      return tab.browser.release();
    };
    return moves;
  }

  async function edit(index, client) {
    const session = sessions[index];
    const { allowed, must } = model.expect(session, client);
    const { isError, content } = await agents[index].result("edit", {}, client);
    trail.push(
      `  session ${index} edits ${model.owners.get(client)?.label ?? "without an id"}: ${content[0].text.slice(0, 70)}`,
    );
    counts[isError ? "refused" : "landed"]++;
    if (isError) return assert(!must, "the edit has a tab to land in");
    const tab = allowed.find(({ label }) => label === content[0].text);
    assert(tab, `the edit may land in [${allowed.map(({ label }) => label)}]`);
    model.worksIn.set(session, [tab]);
  }

  try {
    await open();
    for (let step = 0; step < STEPS; step++) {
      const tab = pick(model.tabs);
      const moves = Object.entries(movesOf(tab));
      // Back and Forward are seldom possible, so they get more chances.
      const traversals = moves.filter(([name]) => name === "back" || name === "forward");
      const [name, move] = pick([...moves, ...traversals, ...traversals]);
      trail.push(`${tab.label}: ${name}`);
      await move();
      const hasMoved = ["reload", "link", "back", "forward"].includes(name);
      if (hasMoved && (await tab.browser.evaluate("!restored && missedPagehide"))) {
        tab.lostTrack = true;
        counts.missedPagehide++;
      }
      if (hasMoved) counts.loads++;
      for (const each of model.tabs) {
        // The loser of a takeover hears of it on a socket of its own, which answers in order.
        if (model.hasScript(each)) await each.browser.evaluate("new Promise((resolve) => tab.watchSessions(resolve))");
        model.observe(each, await each.browser.state());
      }
      const index = pick([0, 1]);
      const serving = model.tabs.filter((each) => model.serves(each, sessions[index]));
      // With no tab to land in, an edit would only wait.
      if (serving.length === 0) continue;
      await edit(index, pick([undefined, undefined, pick(serving).client, pick([...model.owners.keys()])]));
    }
  } catch (error) {
    throw new Error(`WALK_SEED=${SEED} failed after:\n${trail.join("\n")}\n${error.message}`, { cause: error });
  }
  t.diagnostic(JSON.stringify(counts));
  assert(
    counts.landed >= STEPS / 5 && counts.restored > 0,
    `WALK_SEED=${SEED} shows too little: ${JSON.stringify(counts)}`,
  );
});

/** What a person has done in one worktree, and so which tab its session's calls may reach. */
class WorktreeModel {
  /** Each has its `place`: "app", "plain" after a link, or "error" after a reload without a server. */
  tabs = [];
  /** The tab that the session last worked in, and whether the agent named it. */
  current;
  isNamed = false;

  get open() {
    return this.tabs.filter(({ place }) => place === "app");
  }

  /** Where a call without a `client` may land, and whether it must. */
  expect() {
    const { open, current, isNamed } = this;
    // A tab that has been on a page without the script may be back under another id.
    if (open.includes(current)) return { allowed: [current], must: !current.hasLeft };
    if (isNamed || open.length > 1) return { allowed: [], must: false };
    return { allowed: open, must: !current };
  }

  land(tab, isNamed) {
    this.isNamed = isNamed || (this.isNamed && tab === this.current);
    this.current = Object.assign(tab, { hasLeft: false });
  }
}

test(`every call reaches its worktree's tab that the model says or is refused, in the walk of seed ${SEED}`, async (t) => {
  const { world, servers } = await openDevServers(t, ["main", "beside"], "reconnect_grace_s = 1\n");
  const [models, pick, trail] = [new Map(servers.map((server) => [server, new WorktreeModel()])), pickerFor(SEED), []];
  const counts = { opened: 0, landed: 0, refused: 0, named: 0, read: 0, stop: 0, back: 0 };
  // It is there first, so that the sessions meet its page_text before their own.
  const news = await world.openNews("the news");
  for (const { agent } of servers) await agent.request("tools/list");

  function movesOf(server, model) {
    const moves = [server.isRunning ? ["stop", () => server.stop()] : ["start", () => server.start()]];
    async function open() {
      const label = `${server.folder} tab ${++counts.opened}`;
      model.tabs.push({ label, place: "app", servedBy: server.process, browser: await server.openTab(label) });
    }
    function reload(tab) {
      tab.servedBy = server.process;
      return tab.browser.reload();
    }
    async function back(tab) {
      await tab.browser.back();
      // A restored page that is older than its server has no project until it is reloaded.
      if (tab.servedBy !== server.process) await reload(tab);
    }
    if (server.isRunning && model.tabs.length < 2) moves.push(["open", open], ["open", open]);
    for (const tab of model.tabs) {
      const { browser, label, place } = tab;
      const go = (name, to, move) =>
        moves.push([name, () => move(Object.assign(tab, { place: to, hasLeft: tab.hasLeft || to !== "app" })), label]);
      if (place === "app")
        moves.push(["close", () => model.tabs.splice(model.tabs.indexOf(tab), 1) && browser.close(), label]);
      if (place === "app" && !server.isRunning) go("reload", "error", () => browser.reloadInVain());
      if (!server.isRunning) continue;
      if (place === "plain") go("back", "app", back);
      else go("reload", "app", reload);
      if (place === "app") go("leave", "plain", () => browser.follow("/plain"));
    }
    return moves;
  }

  /** The broker treats a tab that is back within the grace differently from one that it has forgotten. */
  const outwaitGrace = () =>
    eventually("the grace is over", async () => (await world.status()).providers.every(({ connected }) => connected));

  async function call({ agent, folder }, model, tool, named) {
    const { allowed, must } = named ? { allowed: [named], must: true } : model.expect();
    const { isError, content } = await agent.result(tool, {}, named && (await named.browser.state()).client);
    const label = content[0].text.match(/^(\w+ tab \d+|the news)$/m)?.[0];
    trail.push(
      `  ${folder} calls ${tool} in ${named?.label ?? "no named tab"}: ${isError ? content[0].text.slice(0, 90) : label}`,
    );
    counts[isError ? "refused" : "landed"]++;
    if (isError) return assert(!must, "the call has a tab to land in");
    const tab = allowed.find((tab) => tab.label === label);
    assert(tab, `the call may land in [${allowed.map(({ label }) => label)}]`);
    const isTold = content.slice(1).some(({ text }) => text.includes("another tab"));
    if (!named && model.current && tab !== model.current) assert(isTold, "the answer says that the tab is another");
    else if (!tab.hasLeft) assert(!isTold, "the answer does not say that the tab is another");
    model.land(tab, !!named);
    if (named) counts.named++;
    if (tool === "page_text") counts.read++;
  }

  try {
    for (let step = 0; step < STEPS; step++) {
      const server = pick(servers);
      const model = models.get(server);
      const [name, move, label = server.folder] = pick(movesOf(server, model));
      trail.push(`${label}: ${name}`);
      if (name in counts) counts[name]++;
      await move();
      if (["leave", "reload"].includes(name) && pick([true, false, false])) await outwaitGrace();
      // With no tab to land in, a call would only wait.
      if (model.open.length === 0) continue;
      const named = model.open.length > 1 || model.isNamed ? pick([undefined, undefined, pick(model.open)]) : undefined;
      await call(server, model, named ? "edit" : pick(["edit", "page_text"]), named);
      if (step % 10 === 0)
        assert.match(await server.agent.call("page_text", {}, (await news.state()).client), /the news/);
    }
  } catch (error) {
    throw new Error(`WALK_SEED=${SEED} failed after:\n${trail.join("\n")}\n${error.message}`, { cause: error });
  }
  t.diagnostic(JSON.stringify(counts));
  assert(Object.values(counts).every(Boolean), `WALK_SEED=${SEED} shows too little: ${JSON.stringify(counts)}`);
});
