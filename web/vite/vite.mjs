// tabmux/vite: adds tabmux.js to every page of Vite's dev server, and nothing to a build.

import fs from "node:fs";
import path from "node:path";
import { addToPage } from "./responses.mjs";

/** Browsers' developer tools pass over node_modules, so a console message keeps the page's own line. */
const ADDRESS = "node_modules/.tabmux/tabmux.js";
const RECORDS = "node_modules/.tabmux";
const LOOPBACK = /^(([\w-]+\.)*localhost|127(\.\d+){3}|\[::1\])(:\d+)?$/;
const MAX_HOSTS = 64;
/** A framework that hydrates the whole document must find only what it rendered. The script still reads the tag later. */
const REMOVE_TAG = `\n(globalThis[Symbol.for("tabmux.tag")] = document.currentScript)?.remove();\n`;
const NOT_ADDED =
  "tabmux: a page is open that did not load the script, so agents can't see it. Either its HTML does not pass " +
  'through Vite\'s server, or its Content-Security-Policy blocks the script. See "A server-rendered app" in ' +
  "node_modules/tabmux/README.md, or use the extension (`tabmux extension`).";

/**
 * @typedef {object} Options
 * @property {string} [name] The app's name. By default, the one in the nearest package.json.
 * @property {number} [port] The hub's port, if the config has moved it.
 * @property {boolean} [inspect] With false, the page does not offer page_text, page_console and page_network.
 */

/**
 * A folder and those above it, the nearest first, that have a package.json.
 * @param {string} folder
 * @returns {string[]}
 */
function packagesAround(folder) {
  const parent = path.dirname(folder);
  const above = parent === folder ? [] : packagesAround(parent);
  return fs.existsSync(path.join(folder, "package.json")) ? [folder, ...above] : above;
}

/**
 * Unlike the folder's name and the port, it is the same in every worktree.
 * @param {string} root
 * @returns {string}
 */
function packageName(root) {
  for (const folder of packagesAround(root)) {
    // Editors on Windows may write a byte order mark, which trim() drops.
    const { name } = JSON.parse(fs.readFileSync(path.join(folder, "package.json"), "utf8").trim());
    if (name) return name;
  }
  return "app";
}

/**
 * Records on disk each host on which this process serves `root`. By that, the broker believes the folder that a page
 * states from behind a proxy. A page can't set the Host header, so it can't have its own host recorded elsewhere.
 * @param {string} root
 * @param {import("vite").Logger} logger
 */
function hostRecords(root, logger) {
  const folder = path.join(packagesAround(root)[0] ?? root, RECORDS);
  const record = JSON.stringify({ pid: process.pid, root });
  /** The least recently used first. @type {Set<string>} */
  const files = new Set();
  /** @param {string} file */
  const remove = (file) => {
    files.delete(file);
    // Worktrees may share node_modules, and another's server may have the host by now.
    if (fs.existsSync(file) && fs.readFileSync(file, "utf8") === record) fs.rmSync(file);
  };
  return {
    /** @param {string} host */
    add(host) {
      if (!LOOPBACK.test(host)) return;
      const file = path.join(folder, host.replaceAll(":", "_"));
      try {
        fs.mkdirSync(folder, { recursive: true });
        fs.writeFileSync(path.join(folder, ".gitignore"), "*\n");
        // The broker must never read half of one.
        fs.writeFileSync(`${file}.${process.pid}`, record);
        fs.renameSync(`${file}.${process.pid}`, file);
        files.delete(file);
        if (files.add(file).size > MAX_HOSTS) remove([...files][0]);
      } catch (error) {
        logger.warnOnce(`tabmux: behind a proxy, this app's origin must be allowed by name. ${error}`);
      }
    },
    clear: () => files.forEach(remove),
  };
}

/** @param {Record<string, string>} attrs */
function scriptTag(attrs) {
  const escape = (/** @type {string} */ text) => text.replace(/[^ -~]|["&<>]/gu, (sign) => `&#${sign.codePointAt(0)};`);
  const written = Object.entries(attrs).map(([name, value]) => `${name}="${escape(value)}"`);
  return `<script ${written.join(" ")}></script>`;
}

/**
 * Offers the page to the coding agents that work in this project.
 * @param {Options} [options]
 * @returns {import("vite").Plugin}
 */
export default function tabmux({ name, port, inspect = true } = {}) {
  /** @type {Record<string, string>} */
  let attrs;
  return {
    name: "tabmux",
    apply: "serve",
    configureServer: {
      // A framework's own middleware must come after ours, which edits its answers.
      order: "pre",
      handler({ config, middlewares, httpServer, ws }) {
        const records = hostRecords(config.root, config.logger);
        httpServer?.once("close", records.clear);
        const script = fs.readFileSync(new URL("./tabmux.js", import.meta.url), "utf8") + REMOVE_TAG;
        attrs = {
          src: path.posix.join(config.base, ADDRESS),
          "data-name": name ?? packageName(config.root),
          ...(port ? { "data-port": String(port) } : {}),
          "data-project": config.root,
          "data-inspect": String(inspect),
        };
        const tag = scriptTag(attrs);
        let wasLoaded = false;
        // Vite's client is a module, so it connects only after the script has run.
        ws.on("connection", () => wasLoaded || config.logger.warnOnce(NOT_ADDED));
        middlewares.use((request, response, next) => {
          // Some frameworks have taken the base off by now.
          if (!request.url?.endsWith(`/${ADDRESS}`)) {
            addToPage(request, response, tag, ADDRESS);
            return next();
          }
          wasLoaded = true;
          records.add(String(request.headers.host ?? request.headers[":authority"]));
          response.writeHead(200, { "content-type": "text/javascript; charset=utf-8", "cache-control": "no-cache" });
          response.end(script);
        });
      },
    },
    // Where this hook is called, Vite gives the tag the page's nonce, and the page need not pass the middleware.
    transformIndexHtml: {
      // What is prepended last comes first, and a classic script runs before any module.
      order: "post",
      handler: () => [{ tag: "script", attrs, injectTo: "head-prepend" }],
    },
  };
}
