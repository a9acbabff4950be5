// tabmux/vite, from the assembled package, in a real Vite and React app.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import test from "node:test";
import { pathToFileURL } from "node:url";
import { build, createLogger, createServer } from "vite";
import { assemblePackage } from "../../packaging/npm/assemble.mjs";
import { BIN, ROOT, awaitState, eventually, openWorld } from "./harness.mjs";

const INSPECT = ["page_console", "page_network", "page_text"];
const MAIN = `
  import { StrictMode } from "react";
  import { createRoot } from "react-dom/client";
  import App from "./App.jsx";
  console.log("the script ran first:", typeof globalThis.tabmux);
  createRoot(document.getElementById("root")).render(<StrictMode><App /></StrictMode>);`;

const plainApp = `export default function App() { return <h1>Board</h1>; }`;

const recipe = fs.readFileSync(path.join(ROOT, "docs/pages.md"), "utf8").match(/```jsx\n(.*?)```/s)[1];

/** The version is a dependency, or StrictMode would keep the effect from running again after a save. */
const connectingApp = (version, { head = "", options = "", body = "" } = {}) => `${head}
  import { useEffect } from "react";
  export default function App() {
    ${body}
    useEffect(() => {
      if (!import.meta.env.DEV) return;
      const tools = [{ name: "ask", annotations: { readOnlyHint: true }, execute: () => globalThis.held?.() ?? "version ${version}" }];
      const tab = (globalThis.tab = tabmux.connect({ ${options} tools }));
      globalThis.version = ${version};
      return () => tab.close();
    }, [${version}]);
    return <h1>Version ${version}</h1>;
  }`;

function writeApp(world, app, options = {}) {
  const root = path.join(world.root, "project");
  assemblePackage(path.join(BIN, "tabmux"), path.join(root, "node_modules/tabmux"));
  for (const name of ["vite", "react", "react-dom", "@vitejs"]) {
    fs.symlinkSync(path.join(ROOT, "node_modules", name), path.join(root, "node_modules", name));
  }
  const files = {
    "package.json": `{ "name": "board", "type": "module" }`,
    "vite.config.js": `import react from "@vitejs/plugin-react"; import tabmux from "tabmux/vite";
      export default { plugins: [react(), tabmux(${JSON.stringify({ port: world.hubPort, ...options })})] };`,
    "index.html": `<!doctype html><html><head><title>Board</title></head>
      <body><div id="root"></div><script type="module" src="/main.jsx"></script></body></html>`,
    "main.jsx": MAIN,
    "App.jsx": app,
  };
  for (const [name, text] of Object.entries(files)) fs.writeFileSync(path.join(root, name), text);
  return root;
}

/** No broker runs until the test asks for an agent. */
async function openApp(t, app, { options, base = "/" } = {}) {
  const world = await openWorld(t);
  const root = writeApp(world, app, options);
  const server = { host: "127.0.0.1", port: world.hubPort + 12, strictPort: true, watch: null };
  const vite = await (await createServer({ root, base, logLevel: "silent", server })).listen();
  world.onEnd(() => vite.close());
  const origin = `http://127.0.0.1:${server.port}`;
  await world.tabmux("allow", origin);
  const page = await world.context.newPage();
  const sockets = [];
  page.on("websocket", (socket) => socket.url().includes(`:${world.hubPort}/?`) && sockets.push(socket.url()));
  await Promise.all([
    page.waitForEvent("console", (message) => message.text() === "[vite] connected."),
    page.goto(origin + base),
  ]);
  await page.waitForSelector("h1");
  const save = (text) => {
    fs.writeFileSync(path.join(root, "App.jsx"), text);
    vite.watcher.emit("change", path.join(root, "App.jsx"));
  };
  return { world, root, page, sockets, save, agent: await world.agent() };
}

async function seenBy(agent) {
  const { clients, tools } = await agent.status();
  return { names: clients.map(({ app }) => app), ids: clients.map(({ id }) => id), tools: tools.toSorted() };
}

test("the plugin alone makes an app readable, under a base path and with no broker at load", async (t) => {
  const { world, agent, root, sockets } = await openApp(t, plainApp, { base: "/app/" });
  await agent.awaitTool("page_text");
  const { names, tools } = await seenBy(agent);
  assert.deepEqual([names, tools], [["board"], INSPECT]);
  assert.match(await agent.call("page_text"), /^# Board$/m);
  assert.match(await agent.call("page_console"), /the script ran first: object/);
  assert.doesNotMatch(await agent.call("page_console"), /tabmux|hello/);
  assert.equal(
    sockets.at(-1).replace(/loaded=\d+&/, ""),
    `ws://127.0.0.1:${world.hubPort}/?project=${encodeURIComponent(root)}`,
  );
});

for (const [way, variant] of [
  ["the global", {}],
  ["an import, by the same name", { head: `import tabmux from "tabmux";`, options: `name: "board",` }],
]) {
  test(`an effect that connects through ${way} joins the plugin's tab, through StrictMode and saves`, async (t) => {
    const { agent, page, save } = await openApp(t, connectingApp(0, variant));
    await awaitState(page, "connected");
    const first = await seenBy(agent);
    assert.deepEqual([first.names, first.tools], [["board"], ["ask", ...INSPECT]]);
    for (const version of [1, 2]) {
      save(connectingApp(version, variant));
      await page.waitForFunction((version) => globalThis.version === version, version);
      assert.equal(await agent.call("ask"), `version ${version}`);
      assert.deepEqual(await seenBy(agent), first);
    }

    await page.evaluate("void (held = () => new Promise(() => (isHeld = true)))");
    const read = agent.call("ask");
    await page.waitForFunction("globalThis.isHeld");
    await page.reload();
    assert.equal(await read, "version 2");
    assert.deepEqual(await seenBy(agent), first);
  });
}

test("the React recipe works as it stands, with the latest state and the latest code", async (t) => {
  const { agent, page, save } = await openApp(t, recipe);
  await agent.awaitTool("add_card");
  const first = await seenBy(agent);
  assert.equal(await agent.call("add_card", { title: "Tea" }), "Added card 1.");
  save(recipe.replace("Added", "Made").replace("<h1>Board", "<h1>Saved"));
  await page.waitForSelector("text=Saved");
  await eventually("the effect has run", async () =>
    /^Made card [2-9]/.test(await agent.call("add_card", { title: "Milk" })),
  );
  assert.match(await agent.call("page_text"), /^- Tea\n- Milk$/m);
  assert.deepEqual([await seenBy(agent), first.ids.length], [first, 1]);
});

test("an app that crashes keeps its tab, whose console says why", async (t) => {
  const { agent, page, save } = await openApp(t, connectingApp(0), { base: "/app/" });
  await awaitState(page, "connected");
  const first = await seenBy(agent);
  await page.evaluate(() => addEventListener("error", (event) => event.preventDefault()));
  save(connectingApp(1, { body: `throw new Error("no cards");` }));
  await awaitState(page, "closed");
  assert.match(
    await agent.call("page_console", { level: "error" }),
    /Uncaught Error: no cards\n {2}at App \(App\.jsx:4:11\)\n(?! {2}at )/,
  );
  await eventually("the app's tool is withdrawn", async () => !(await seenBy(agent)).tools.includes("ask"));
  assert.deepEqual(await seenBy(agent), { ...first, tools: INSPECT });
  save(connectingApp(2));
  await agent.awaitTool("ask");
  assert.deepEqual(await seenBy(agent), first);
});

test("a connection of another name is a second app, with the plugin's port and project", async (t) => {
  const { agent, sockets } = await openApp(t, connectingApp(0, { options: `name: "admin",` }));
  await eventually("both have connected", async () => (await seenBy(agent)).names.length === 2);
  const { names, tools } = await seenBy(agent);
  assert.deepEqual(
    [names.toSorted(), tools],
    [
      ["admin", "board"],
      ["ask", ...INSPECT],
    ],
  );
  assert.equal(new Set(sockets).size, 1);
});

test("the plugin takes a name, and leaves the inspect tools out if told to", async (t) => {
  const { agent, page } = await openApp(t, connectingApp(0), { options: { name: `"A" & b`, inspect: false } });
  await awaitState(page, "connected");
  const { names, tools } = await seenBy(agent);
  assert.deepEqual([names, tools], [[`"A" & b`], ["ask"]]);
});

test("a production build is the same with the plugin as without it, and has no trace of tabmux", async (t) => {
  const world = await openWorld(t);
  const root = writeApp(world, recipe);
  fs.writeFileSync(path.join(root, "main.jsx"), MAIN.replace(/console\.log.*/, ""));
  // An earlier dev server in this process has set it.
  const { NODE_ENV = "development" } = process.env;
  process.env.NODE_ENV = "production";
  t.after(() => (process.env.NODE_ENV = NODE_ENV));
  const built = async () => {
    const { output } = await build({ root, logLevel: "silent" });
    return output.map(({ fileName }) => [fileName, fs.readFileSync(path.join(root, "dist", fileName), "utf8")]);
  };
  const withPlugin = await built();
  assert.match(withPlugin.join(), /Board/);
  assert(!/tabmux|add_card/i.test(withPlugin.join()));
  fs.writeFileSync(
    path.join(root, "vite.config.js"),
    `import react from "@vitejs/plugin-react"; export default { plugins: [react()] };`,
  );
  assert.deepEqual(await built(), withPlugin);
});

test("with no option the tag names no port, so the page uses the default one", async (t) => {
  const world = await openWorld(t);
  const root = writeApp(world, plainApp);
  // React's plugin has Vite bundle React, which goes on after the server has closed.
  fs.writeFileSync(
    path.join(root, "vite.config.js"),
    `import tabmux from "tabmux/vite"; export default { plugins: [tabmux()] };`,
  );
  const optimizeDeps = { noDiscovery: true };
  const vite = await createServer({
    root,
    optimizeDeps,
    logLevel: "silent",
    server: { middlewareMode: true, ws: false, watch: null },
  });
  world.onEnd(() => vite.close());
  const [tag] = (await vite.transformIndexHtml("/", "<head></head>")).match(/<script [^>]*data-name="board"[^>]*>/);
  assert.doesNotMatch(tag, /data-port|undefined/);
});

/** A Vite server whose pages `answer` writes, as a framework's middleware does. */
async function serveFramework(t, answer) {
  const world = await openWorld(t);
  const root = writeApp(world, plainApp);
  const { default: tabmux } = await import(pathToFileURL(path.join(root, "node_modules/tabmux/vite.mjs")));
  const framework = { name: "framework", configureServer: (vite) => () => void vite.middlewares.use(answer) };
  const warnings = [];
  const vite = await createServer({
    root,
    configFile: false,
    appType: "custom",
    plugins: [framework, tabmux({ port: world.hubPort, name: `"Café" <&>` })],
    optimizeDeps: { noDiscovery: true },
    customLogger: { ...createLogger("silent"), warnOnce: (text) => warnings.push(text) },
    server: { host: "127.0.0.1", port: world.hubPort + 12, strictPort: true, watch: null },
  });
  await vite.listen();
  world.onEnd(() => vite.close());
  return { world, warnings, origin: `http://127.0.0.1:${world.hubPort + 12}` };
}

test("the tag goes after a page's opening however that is written, and other answers stay as they are", async (t) => {
  let answer;
  const { origin } = await serveFramework(t, (request, response) => answer(response, request));
  const ask = async (headers = { "sec-fetch-dest": "document" }) => {
    const [response] = await once(http.get(origin, { headers }), "response");
    const body = Buffer.concat(await response.toArray()).toString();
    return { headers: response.headers, body: body.replace(/<script src="[^"]*tabmux.js"[^>]*><\/script>/, "TAG") };
  };
  for (const expected of [
    `\uFEFF<!-- <head> -->\r\n<!DOCTYPE html><HTML data-a="b>c">\n<head lang=fr>TAG<title>Thé</title>`,
    "<!doctype html>TAG<header>Thé</header>",
    "TAGThé",
  ]) {
    const page = Buffer.from(expected.replace("TAG", ""));
    const headers = { "content-type": "text/html", "content-length": page.length, etag: "1" };
    for (answer of [
      (response) => response.setHeaders(new Map(Object.entries(headers))).end(page.toString()),
      (response) => response.writeHead(500, "Broken", Object.entries(headers).flat()).end(page),
      (response) => {
        response.writeHead(200, headers);
        for (const byte of page) response.write(Uint8Array.of(byte));
        response.end(() => {});
      },
    ]) {
      const { body, headers } = await ask();
      assert.deepEqual([body, headers.etag], [expected, undefined]);
    }
    assert.equal((await ask({ "sec-fetch-dest": "empty", accept: "text/html" })).body, page.toString());
  }
  for (const headers of [
    { "content-type": "text/plain" },
    { "content-type": "text/html", "content-disposition": "attachment" },
  ]) {
    answer = (response) => response.writeHead(200, headers).end("<html>");
    assert.equal((await ask()).body, "<html>");
  }
  answer = (response) => response.writeHead(200, ["set-cookie", "a=1", "set-cookie", "b=2"]).end("plain");
  const { body, headers } = await ask();
  assert.deepEqual([body, headers["set-cookie"]], ["plain", ["a=1", "b=2"]]);
});

test("a framework's page streams, is readable, and holds no tag of ours; so is Vite's error page", async (t) => {
  const { world, origin, warnings } = await serveFramework(t, (request, response, next) => {
    if (request.url === "/broken") return next(new Error("no cards"));
    response.setHeader("content-type", "text/html").write("<!doctype html><head></head><h1>So far</h1>");
  });
  await world.tabmux("allow", origin);
  const [agent, page] = [await world.agent(), await world.context.newPage()];
  await page.goto(origin, { waitUntil: "commit" });
  await page.waitForSelector("h1");
  await agent.awaitTool("page_text");
  assert.deepEqual((await seenBy(agent)).names, [`"Café" <&>`]);
  assert.equal(await page.evaluate("document.scripts.length"), 0);
  await page.goto(`${origin}/broken`);
  await page.waitForSelector("vite-error-overlay");
  assert.match(await agent.call("page_text"), /no cards/);
  assert.deepEqual(warnings, []);
});

test("the terminal says so when another server's page uses Vite without the script", async (t) => {
  const { world, origin, warnings } = await serveFramework(t, (request, response, next) => next());
  await world.open(`<script type="module" src="${origin}/@vite/client"></script>`);
  assert.match(await eventually("it warns", () => warnings[0]), /^tabmux: a page is open that did not load the script/);
});

test("with no broker the console gets one line and no red one, and a later broker is found", async (t) => {
  const { world, origin } = await serveFramework(t, (request, response) => response.end("<!doctype html><h1>Hi</h1>"));
  await world.tabmux("allow", origin);
  const [page, lines] = [await world.context.newPage(), []];
  page.on("console", (message) => lines.push(`${message.type()}: ${message.text()}`));
  let looks = 0;
  page.on("requestfailed", () => looks++);
  await page.goto(origin);
  await eventually("it has kept looking", () => looks > 12 && lines.length > 0);
  const agent = await world.agent();
  await agent.awaitTool("page_text");
  assert.deepEqual(lines, ["info: tabmux: tabmux is not running. It starts with the next agent session."]);
  await eventually("the worker has ended", () => page.workers().length === 0);
});

for (const policy of ["worker-src 'none'", "require-trusted-types-for 'script'", "connect-src 'self' ws:"]) {
  test(`a later broker is found under ${policy}, and page_console shows nothing of the search`, async (t) => {
    const { world, origin } = await serveFramework(t, (request, response) =>
      response.setHeader("content-security-policy", policy).end("<!doctype html><h1>Hi</h1>"),
    );
    await world.tabmux("allow", origin);
    const page = await world.context.newPage();
    await Promise.all([page.waitForEvent("console", (line) => /not running/.test(line.text())), page.goto(origin)]);
    const agent = await world.agent();
    await agent.awaitTool("page_text");
    assert.doesNotMatch(await agent.call("page_console"), /Policy|blob/);
  });
}
