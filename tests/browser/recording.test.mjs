// What page_console and page_network record, against real servers. The modules are served as they are, with no broker.

/* global tools, slow, reader, markNow, problemsSince, openRecording, eraseRecording */
import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import path from "node:path";
import { after, test } from "node:test";
import react from "@vitejs/plugin-react";
import { createServer } from "vite";
import { ROOT, eventually, launch } from "./harness.mjs";

const context = await launch("", [], []);
after(() => context.browser().close());

const START = `<!doctype html><link rel="icon" href="data:,"><script type="module">
  import * as recording from "/script/recording/tools.js";
  import { eraseRecording, openRecording } from "/script/recording/recorder.js";
  Object.assign(window, recording, { eraseRecording, openRecording, tools: recording.startRecording() });
</script>`;
const JSON_TYPE = { "content-type": "application/json" };
const cursorOf = (answer) => answer.match(/since: "([^"]+)"$/)[1];

function serveScript({ url }, response, next) {
  if (!url.startsWith("/script/")) return next();
  response.writeHead(200, { "content-type": "text/javascript" }).end(fs.readFileSync(path.join(ROOT, "web", url)));
}

async function visit(t, origin) {
  const page = await context.newPage();
  t.after(() => page.close());
  await page.goto(origin);
  const call = (name, args = {}) =>
    page.evaluate(([name, args]) => tools.find((tool) => tool.name === name).execute(args), [name, args]);
  /** The lines inside the fence, without times or the origin. */
  const read = async (...args) => {
    const content = (await call(...args)).match(/^<(untrusted-\w+)>\n(.*)\n<\/\1>$/ms)?.[2] ?? "";
    return content
      .replaceAll(origin, "")
      .replace(/\b\d+\.\ds |, \d+ ms/g, "")
      .split("\n")
      .filter(Boolean);
  };
  return { page, call, read, origin };
}

async function openSite(t, routes = {}, headers = {}) {
  const asked = [];
  const server = http.createServer((request, response) =>
    serveScript(request, response, () => {
      const route = routes[request.url.split("?")[0]];
      asked.push(request.url);
      if (route) route(response, request);
      else if (request.url === "/") response.writeHead(200, { "content-type": "text/html", ...headers }).end(START);
      else response.writeHead(404).end();
    }),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return { asked, ...(await visit(t, `http://127.0.0.1:${server.address().port}`)) };
}

const API = {
  "/ok": (response) =>
    response.writeHead(200, { ...JSON_TYPE, "x-total": "7" }).end(`{"access_token":"abc","name":"Ann"}`),
  "/echo": (response, request) => request.pipe(response.writeHead(200)),
  "/bad": (response) => response.writeHead(422, JSON_TYPE).end(`{"detail":"limit is over 100","input":"hunter22"}`),
  "/big": (response) => response.writeHead(500).end("語\n".repeat(1e5)),
};

test("a failed request has its query and the start of both bodies, without secrets", async (t) => {
  const { page, read } = await openSite(t, API);
  const received = await page.evaluate(async () => {
    const sent = { method: "POST", body: `{"password":"hunter22","n":1}` };
    await fetch("/ok?page=2");
    const answer = await (await fetch(new Request("/bad?limit=1000&api_key=abc", sent))).text();
    const form = new FormData();
    form.append("Passwort", "hunter22");
    form.append("photo", new File(["abc"], "a.png"));
    await new Promise((onloadend) => {
      const request = Object.assign(new XMLHttpRequest(), { onloadend });
      request.open("put", "/bad");
      request.send(form);
    });
    return [answer, await (await fetch(new Request("/echo", sent))).text()];
  });
  assert.deepEqual(received, [`{"detail":"limit is over 100","input":"hunter22"}`, `{"password":"hunter22","n":1}`]);
  const answered = `  answered: {"detail":"limit is over 100","input":"(hidden)"}`;
  assert.deepEqual(await read("page_network"), [
    "#1 GET /ok?page=2: status 200",
    "#2 POST /bad?limit=1000&api_key=(hidden): status 422",
    `  sent: {"password":"(hidden)","n":1}`,
    answered,
    "#3 PUT /bad: status 422",
    `  sent: FormData {"Passwort": "(hidden)", "photo": "(File a.png, 3 bytes)"}`,
    answered,
    "#4 POST /echo: status 200",
  ]);
});

test("id gives one request's headers and bodies, within the bound", async (t) => {
  const { page, call, read } = await openSite(t, API);
  await page.evaluate(async () => {
    await fetch("/ok", { headers: { Authorization: "Basic YTpi", "X-Trace": "t1" } });
    await fetch("/big", { method: "POST", body: "語".repeat(1e5) });
  });
  const one = (await read("page_network", { id: 1 })).join("\n");
  assert.match(
    one,
    /authorization: \(hidden\)\n {2}x-trace: t1\n.*x-total: 7\nResponse body:\n {2}\{"access_token":"\(hidden\)","name":"Ann"\}$/s,
  );
  const big = await call("page_network", { id: 2 });
  assert(Buffer.byteLength(big) < 9000 && /Request body:\n {2}語{500}.*Response body:\n {2}語/s.test(big));
  await assert.rejects(call("page_network", { id: 9 }), /No request with that id/);
  await assert.rejects(call("page_network", { since: cursorOf(await call("page_console")) }), /since must be/);
});

test("a cursor gives a pending request again once it ends, and polling pushes no failure out", async (t) => {
  const held = Promise.withResolvers();
  const { page, call, read } = await openSite(t, { ...API, "/slow": held.resolve });
  await page.evaluate(() => void (window.slow = fetch("/slow")));
  assert.deepEqual(await read("page_network"), ["#1 GET /slow: pending"]);
  const since = cursorOf(await call("page_network"));
  assert.deepEqual(await read("page_network", { since }), []);
  (await held.promise).writeHead(503).end();
  await page.evaluate(() => slow.then(() => Promise.all(Array.from({ length: 120 }, () => fetch("/echo")))));
  assert.equal((await read("page_network", { since }))[0], "#1 GET /slow: status 503");
  assert.match(await call("page_network", { since }), /no longer kept/);
});

test("a stream reaches the page piece by piece, and ends when the page cancels it", async (t) => {
  let open;
  const stream = (status, type) => (response) =>
    (open = response.writeHead(status, { "content-type": type })).write("data: one\n\n");
  const routes = {
    "/events": stream(200, "text/event-stream"),
    "/json": stream(200, "application/json"),
    "/failed": stream(500, "text/plain"),
  };
  const { page, read } = await openSite(t, routes);
  const next = () => page.evaluate(async () => new TextDecoder().decode((await reader.read()).value));
  for (const url of Object.keys(routes)) {
    await page.evaluate(async (url) => void (window.reader = (await fetch(url)).body.getReader()), url);
    assert.equal(await next(), "data: one\n\n");
    open.write("two");
    assert.equal(await next(), "two");
    await Promise.all([once(open, "close"), page.evaluate(() => reader.cancel())]);
  }
  assert.equal(
    await page.evaluate(() => new Promise((got) => (new EventSource("/events").onmessage = ({ data }) => got(data)))),
    "one",
  );
  const lines = await read("page_network");
  assert.match(lines[3], /^ {2}answered: data: one/);
  assert.equal(lines[4], "#4 EventSource /events: open");
  assert.equal((await read("page_network", { id: 1 })).at(-1), "  (streamed, not kept)");
});

test("what a policy blocks, and connections that fail, are errors", async (t) => {
  const { page, read, origin } = await openSite(
    t,
    {},
    { "content-security-policy": "img-src data:; script-src-attr 'none'" },
  );
  const isNative = await page.evaluate(async () => {
    const blocked = () =>
      new Promise((resolve) => addEventListener("securitypolicyviolation", resolve, { once: true }));
    document.body.innerHTML = `<img src="/a.png">`;
    await blocked();
    document.body.innerHTML = `<p onclick="1">`;
    document.body.firstChild.click();
    await blocked();
    class Chat extends WebSocket {}
    const chat = new Chat("/chat?token=abc");
    await new Promise((resolve) => (chat.onclose = resolve));
    const events = new EventSource("/events");
    await new Promise((resolve) => (events.onerror = resolve));
    return chat instanceof Chat && events.constructor === EventSource && WebSocket.OPEN === 1;
  });
  assert(isNative);
  const lines = await read("page_console");
  for (const line of [
    "Content Security Policy (img-src) blocked /a.png",
    "Content Security Policy (script-src-attr) blocked inline code",
    `Request failed: WebSocket ${origin.replace("http", "ws")}/chat?token=(hidden): could not connect`,
    "Request failed: EventSource /events: could not connect",
  ])
    assert(lines.includes(`error: ${line}`), `${line} in\n${lines.join("\n")}`);
});

test("logged values keep what is needed to debug, and lose their secrets", async (t) => {
  const { page, read } = await openSite(t, API);
  await page.evaluate(async () => {
    console.log(Object.assign(new Error("no"), { stack: "", config: { url: "/a" }, code: "E_LIMIT", status: 422 }));
    console.log(await fetch("/ok"), new CloseEvent("close", { code: 1006 }));
    console.log(
      { authorization: "x y", user: { pin: 1234, id: 7 } },
      new Headers({ "x-api-key": "k" }),
      "password",
      "open sesame",
    );
  });
  assert.deepEqual(await read("page_console"), [
    `info: Error: no {code: "E_LIMIT", status: 422, config: {url: "/a"}}`,
    `info: Response {type: "basic", status: 200, statusText: "OK", url: "/ok"} CloseEvent {type: "close", code: 1006, isTrusted: (getter)}`,
    `info: {authorization: (hidden), user: {pin: (hidden), id: 7}} Headers {"x-api-key" => (hidden)} password (hidden)`,
  ]);
});

test("problemsSince gives the errors after a mark, a repeated one too, with a failed request's answer", async (t) => {
  const { page, origin } = await openSite(t, API);
  const problems = await page.evaluate(async () => {
    console.error("again");
    const mark = markNow();
    console.error("again");
    console.warn("mild");
    await fetch("/bad");
    return problemsSince(mark);
  });
  assert.deepEqual(problems, [
    "error: again",
    `error: Request failed: GET ${origin}/bad: status 422\n  answered: {"detail":"limit is over 100","input":"hunter22"}`,
  ]);
});

test("a stopped recording forgets its requests, and keeps none until it starts again", async (t) => {
  const { page, read } = await openSite(t, API);
  await page.evaluate(async () => {
    await fetch("/bad?before");
    eraseRecording();
    await fetch("/bad?between");
    openRecording(performance.now());
    await fetch("/ok");
  });
  assert.deepEqual([await read("page_network"), await read("page_console")], [["#1 GET /ok: status 200"], []]);
});

test("an external map is fetched only for a reader, and only for a script that the page loaded", async (t) => {
  const map = {
    sources: ["webpack://shop/./src/cart.ts", "webpack://shop/./node_modules/lib/a.js"],
    mappings: "AAuBE;ACAA",
  };
  const { page, read, asked, origin } = await openSite(t, {
    "/app.js": (response) =>
      response.end("function add() { throw new Error('full') }\nadd()\n//# sourceMappingURL=app.js.map"),
    "/app.js.map": (response) => response.end(JSON.stringify(map)),
  });
  await page.addScriptTag({ url: "/app.js" });
  await page.evaluate((origin) => console.log(`at ${origin}/other.js:1:1`), origin);
  assert.deepEqual(asked, ["/", "/app.js"]);
  assert.deepEqual(await read("page_console"), [
    "error: Uncaught Error: full",
    "  at add (src/cart.ts:24:3)",
    "info: at /other.js:1:1",
  ]);
  assert.deepEqual([asked.includes("/other.js"), await read("page_network")], [false, []]);
});

test("a throw in a Vite and React app is placed in its source, and not by the map of a later edit", async (t) => {
  const root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "tabmux-")));
  const source = `type Props = { name: string };${"\n".repeat(22)}export default function Customers({ name }: Props) {
  return <button onClick={function save() { [1].forEach(() => { throw new Error(name); }); }}>Save</button>;\n}`;
  const files = {
    "index.html": `${START.replace(/<script.*/s, "")}<div id="root"></div><script type="module" src="/src/main.tsx"></script>`,
    "src/main.tsx": `import { createRoot } from "react-dom/client"; import Customers from "./Customers";
      createRoot(document.getElementById("root")).render(<Customers name="no customer" />);`,
    "src/Customers.tsx": source,
  };
  for (const folder of ["src", "node_modules"]) fs.mkdirSync(path.join(root, folder));
  for (const name of ["react", "react-dom"])
    fs.symlinkSync(path.join(ROOT, "node_modules", name), path.join(root, "node_modules", name));
  for (const [name, text] of Object.entries(files)) fs.writeFileSync(path.join(root, name), text);
  const recorder = {
    name: "recorder",
    configureServer: ({ middlewares }) => void middlewares.use(serveScript),
    transformIndexHtml: { order: "post", handler: (html) => html + START.match(/<script.*/s)[0] },
  };
  const vite = await createServer({
    root,
    logLevel: "silent",
    plugins: [react(), recorder],
    server: { host: "127.0.0.1", port: 0, watch: null },
  });
  t.after(() => vite.close().then(() => fs.rmSync(root, { recursive: true })));
  await vite.listen();
  const { page, read } = await visit(t, `http://127.0.0.1:${vite.httpServer.address().port}`);
  const thrown = [
    "error: Uncaught Error: no customer",
    "  at src/Customers.tsx:24:71",
    "  at save (src/Customers.tsx:24:49)",
  ];
  await page.click("button");
  assert.deepEqual(await read("page_console", { level: "error" }), thrown);

  // After a reload the browser has the script from its cache.
  await page.reload();
  await page.click("button");
  fs.writeFileSync(path.join(root, "src/Customers.tsx"), `console.log("edited");\n\n${source}`);
  vite.watcher.emit("change", path.join(root, "src/Customers.tsx"));
  await eventually("the edit has run", async () =>
    (await page.consoleMessages()).some((message) => message.text() === "edited"),
  );
  assert.match(
    (await read("page_console", { level: "error" }))[1],
    /^ {2}at \/src\/Customers.tsx:\d+:\d+, as served before an edit$/,
  );
  await page.click("button");
  assert.equal((await read("page_console", { level: "error" })).at(-2), "  at src/Customers.tsx:26:71");
});
