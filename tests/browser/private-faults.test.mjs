// A session's own tab when calls are cancelled or refused, at its limits, and with what was stored for it.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { ROOT, eventually, serveFromNoProject } from "./harness.mjs";
import { browserProcesses, click, openPage, openSites } from "./sites.mjs";
import { skipsWithout } from "./system.mjs";

const sites = (world) => path.join(world.root, "state/browser/sites");

/** Has the world's browser started by a shell script, in which `$browser` is the one that is installed. */
async function wrapBrowser(world, script) {
  const { stdout } = await world.tabmux("doctor", "--json").then(
    (stdout) => ({ stdout }),
    (failure) => failure,
  );
  const { detail } = JSON.parse(stdout).findings.find(({ check }) => check === "browser");
  const [file, config] = ["wrapper", "config.toml"].map((name) => path.join(world.root, name));
  fs.writeFileSync(file, `#!/bin/sh\ncd '${world.root}'\nbrowser='${detail}'\n${script}\n`, { mode: 0o700 });
  fs.writeFileSync(config, `browser = "${file}"\n${fs.readFileSync(config, "utf8")}`);
}

test("page_open goes by the rules for where it leads, and not for where the tab is or was refused", async (t) => {
  serveFromNoProject(t);
  const world = await openSites(t);
  world.serve("/live", "<p>Production <button>Delete</button>");
  await world.tabmux("allow", world.origin, "--changes", "deny");
  const tree = await world.tree("one", `<a href="${world.origin}/live">Live</a>`);
  const agent = await tree.agent();
  assert.match(await agent.error("page_open", { url: `${world.origin}/live` }), /do not allow/);
  assert.match(await agent.open(), /Live/);
  await agent.act(click("Live"));
  assert.match(await agent.failToAct(click("Delete")), /do not allow/);
  assert.match(await agent.error("page_open", {}), /do not allow/);
  assert.match(await agent.open({ url: tree.origin }), /Live/);
});

test("a page_open that brings no page leaves the tab usable where it was", async (t) => {
  const { tree, agent } = await openPage(t, "<p>One");
  await agent.open({ url: `${await tree.serve()}/export` });
  assert.match(await agent.call("page_text", {}), /One/);
});

test("a page_open that is cancelled while the browser starts does not spoil the next", async (t) => {
  if (skipsWithout(t, "/bin/sh")) return;
  const world = await openSites(t);
  await wrapBrowser(world, 'touch started; until [ -e go ]; do sleep 0.05; done; exec "$browser" "$@"');
  const agent = await (await world.tree("one", "<p>One")).agent();
  agent.send({ id: "first", method: "tools/call", params: { name: "page_open", arguments: {} } });
  await eventually("the browser starts", () => fs.existsSync(path.join(world.root, "started")));
  agent.send({ method: "notifications/cancelled", params: { requestId: "first" } });
  const second = agent.open();
  // A refusal that comes from the host shows that it has taken the calls before it.
  await agent.error("page_open", { width: 1 });
  await agent.error("page_open", { width: 1 });
  fs.writeFileSync(path.join(world.root, "go"), "");
  assert.match(await second, /One/);
});

test("the 51st tab is refused at once, and a browser that never answers does not hold up a stop", async (t) => {
  if (skipsWithout(t, "/bin/sh", "ps")) return;
  const world = await openSites(t);
  await wrapBrowser(world, "exec cat <&3 >/dev/null");
  const tree = await world.tree("one", "<p>One");
  const agents = await Promise.all(Array.from({ length: 51 }, () => tree.agent()));
  const refusals = agents.map((agent) => agent.error("page_open", { url: tree.origin }));
  assert.match(await Promise.race(refusals), /limit of 50 tabs/);
  await world.tabmux("stop");
  assert.equal((await Promise.all(refusals)).filter((it) => /limit of 50/.test(it)).length, 1);
  await eventually("the host has ended", () => browserProcesses(world).hosts.length === 0);
});

test("the browser makes no request of its own", async (t) => {
  if (skipsWithout(t, "/bin/sh")) return;
  const world = await openSites(t);
  await wrapBrowser(world, 'exec "$browser" --log-net-log=net.json "$@"');
  const tree = await world.tree(
    "one",
    "<form action=/me><input aria-label=Mail type=email><input aria-label=Word type=password><button>Go</button></form>",
  );
  const agent = await tree.agent();
  await agent.open();
  const fill = (target, text) => ({ action: "fill", target, text });
  await agent.act(fill("Mail", "kim@example.com"), fill("Word", "a secret"), click("Go"));
  await world.tabmux("stop");

  const { constants, events } = JSON.parse(fs.readFileSync(path.join(world.root, "net.json"), "utf8"));
  const having = (type, key) => events.filter((it) => it.type === constants.logEventTypes[type] && it.params?.[key]);
  const reached = new Set(having("TCP_CONNECT_ATTEMPT", "address").map(({ params }) => params.address));
  assert.match([...reached].join(), /^127\.0\.0\.1:\d+$/, "its proxy alone");
  assert.deepEqual(having("UDP_BYTES_SENT", "byte_count"), []);
  const proxied = having("PROXY_RESOLUTION_SERVICE_RESOLVED_PROXY_LIST", "proxy_info")
    .filter(({ params }) => /socks/i.test(params.proxy_info))
    .map(({ source }) => source.id);
  const asked = having("HTTP_STREAM_JOB_CONTROLLER", "url").filter(({ source }) => proxied.includes(source.id));
  assert.deepEqual([...new Set(asked.map(({ params }) => new URL(params.url).origin))], [tree.origin]);
});

test("stored cookies and storage are back however the tab gets to their origin, and only once", async (t) => {
  const { world, tree, agent } = await openPage(t, "<p>One");
  await agent.open({ url: "/login?as=nobody" });
  await world.tabmux("stop");
  const [file] = fs.globSync(path.join(sites(world), "*.json"));
  const fixture = fs.readFileSync(path.join(ROOT, "tests/fixtures/stored/0.3.0/site.json"), "utf8");
  const { project } = JSON.parse(fs.readFileSync(file, "utf8"));
  const app = tree.origin;
  fs.writeFileSync(file, JSON.stringify({ ...JSON.parse(fixture.replaceAll("http://localhost:1", app)), project }));

  await agent.open({ url: `${await tree.serve()}/away?to=${app}/me` });
  assert.match(await agent.call("page_text", {}), /user=kim/);
  assert.equal(await agent.evaluate("localStorage.theme"), "dark");
  const row = `new Promise((end) => indexedDB.open("app").onsuccess = ({ target }) =>
    target.result.transaction("auth").objectStore("auth").index("byAge").get(new Date(5)).onsuccess = ({ target }) => end(target.result.user))`;
  assert.equal(await agent.evaluate(row), "kim");
  await agent.evaluate("localStorage.theme = 'light'");
  await agent.open();
  assert.equal(await agent.evaluate("localStorage.theme"), "light");
});

test("a login is kept even if the page's storage can't be read, and clearing leaves no copy of it", async (t) => {
  const { world, tree, agent } = await openPage(
    t,
    "<script>indexedDB.databases = () => new Promise(() => {}); document.cookie = 'user=kim'</script>",
  );
  await world.tabmux("stop");
  assert.match(await agent.open({ url: "/me" }), /user=kim/);

  await world.tabmux("stop");
  fs.appendFileSync(fs.globSync(path.join(sites(world), "*.json"))[0], "damage");
  assert.match(await agent.open({ url: "/me" }), /Cookie: none/);
  await world.tabmux("browser", "clear", tree.folder);
  assert.deepEqual(fs.readdirSync(sites(world)), []);
});

test("a session that moves to another worktree leaves its tab and its login behind", async (t) => {
  if (skipsWithout(t, "/bin/sh", "ps", "signals")) return;
  const world = await openSites(t);
  const [one, two] = [await world.tree("one", "<p>One"), await world.tree("two", "<p>Two")];
  const moving = 'exec 3<&0; "$0" <&3 & trap "cd ../two; touch moved" USR1; wait; wait';
  const agent = await one.agent({ under: ["/bin/sh", "-c", moving] });
  await agent.open({ url: "/login?as=kim" });
  agent.shim.kill("SIGUSR1");
  await eventually("it has moved", () => fs.existsSync(path.join(two.folder, "moved")));
  assert.match(await agent.error("page_eval", { script: "1" }), /not open. Call page_open/);
  await eventually("its tab has closed", () => browserProcesses(world).renderers.length === 0);
  assert.match(await agent.error("page_open", { url: one.origin }), /another worktree/);
  assert.match(await agent.open({ url: "/me" }), new RegExp(`${two.origin}[^]*Cookie: none`));
});
