// Serves the modules of web/script straight to one Chromium, for tests that need no broker.

import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { chromium } from "playwright-core";
import { ROOT } from "./harness.mjs";
import { findChromium } from "./system.mjs";

const TYPES = { ".js": "text/javascript", ".css": "text/css" };

/** Gives a page `pageText()`, and the modules that find targets as `reader`. */
export async function loadReader(origin) {
  const load = (name) => import(`${origin}/web/script/${name}.js`);
  const modules = await Promise.all(
    ["inspect/inspect", "reading/targets", "reading/outline", "reading/visible"].map(load),
  );
  globalThis.reader = Object.assign({}, ...modules);
  const tool = globalThis.reader.startInspecting().find(({ name }) => name === "page_text");
  globalThis.pageText = (args) => tool.execute(args, {});
}

export async function openModules() {
  const files = new Map();
  const server = http.createServer((request, response) => {
    const { pathname } = new URL(request.url, "http://site");
    const file = path.join(ROOT, pathname);
    const body =
      files.get(pathname) ??
      (/^\/(web|node_modules)\//.test(pathname) && fs.existsSync(file) ? fs.readFileSync(file) : "");
    response
      .writeHead(200, {
        "content-type": `${TYPES[path.extname(pathname)] ?? "text/html"}; charset=utf-8`,
        "access-control-allow-origin": "*",
      })
      .end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const origin = `http://127.0.0.1:${server.address().port}`;
  const executablePath = findChromium();
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-background-networking"] });
  const page = await browser.newPage();
  const visit = async (url, viewport = { width: 1280, height: 720 }) => {
    await page.setViewportSize(viewport);
    await page.goto(url);
    await page.evaluate(loadReader, origin);
  };
  return {
    origin,
    page,
    files,
    visit,
    show(html, viewport) {
      files.set("/", `<!doctype html><title>App</title><body>${html}`);
      return visit(origin, viewport);
    },
    text: (args) => page.evaluate((args) => globalThis.pageText(args), args),
    /** The outline without the window's size and the references. */
    lines: async () =>
      (await page.evaluate("reader.outlineLines()")).slice(1).map((line) => line.replace(/ @[a-z]{4}\d+/g, "")),
    async close() {
      await browser.close();
      server.close();
    },
  };
}
