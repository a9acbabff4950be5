// The real extension, and https sites under public names with a strict policy, which know nothing of tabmux.

import { once } from "node:events";
import fs from "node:fs";
import https from "node:https";
import path from "node:path";
import { eventually, openWorld, run } from "./harness.mjs";

export const SHOP = "https://shop.example";
export const BANK = "https://bank.example";

/** The cart outlasts a reload. A call with `hold` waits for the test. */
function shop() {
  const cart = () => sessionStorage.cart ?? "";
  const wait = (hold, { signal } = {}) => hold && new Promise((release) => (globalThis.held = { release, signal }));
  const add = async ({ item, hold }, options) => {
    sessionStorage.cart = `${cart()}[${item}]`;
    await wait(hold, options);
    return `${location.hostname} has ${cart()}`;
  };
  const show = async ({ hold }, options) => {
    await wait(hold, options);
    return { cart: cart() };
  };
  const inputSchema = { type: "object", properties: { item: { type: "string" }, hold: { type: "boolean" } } };
  console.log("The shop is open");
  document.modelContext?.registerTool({ name: "add_to_cart", description: "Adds an item.", inputSchema, execute: add });
  document.modelContext?.registerTool({
    name: "show_cart",
    description: "Shows the cart.",
    inputSchema,
    annotations: { readOnlyHint: true },
    execute: show,
  });
}

export const SHOP_PAGE = '<!doctype html><title>Shop</title><script src="/shop.js"></script><h1>Fine teas</h1>';
export const cartOf = (page) => page.evaluate(() => sessionStorage.cart);
export const awaitHeld = (page) => eventually("a call is held", () => page.evaluate(() => !!globalThis.held));
export const press = (popup, name) => popup.getByRole("button", { name }).click();
export const awaitStanding = (popup, word) => popup.getByRole("status").getByText(word, { exact: true }).waitFor();

export async function choose(popup, name) {
  await press(popup, name);
  await popup.getByRole("button", { name, pressed: true }).waitFor();
}

/** Rewrites the extension's folder as an upgrade would. The new code gives each tab the title "Upgraded". */
export function writeNextBuild(world) {
  const fileOf = (name) => path.join(world.folders[0], name);
  const { build } = JSON.parse(fs.readFileSync(fileOf("pairing.json")));
  for (const name of ["worker.js", "relay.js", "pairing.json"]) {
    const text = fs.readFileSync(fileOf(name), "utf8").replaceAll(build, "next");
    fs.writeFileSync(fileOf(name), text.replace("title: document.title", "title: 'Upgraded'"));
  }
}

async function serveSites(t, files) {
  const args = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=example -keyout - -out -";
  const { stdout: pem } = await run("openssl", args.split(" "));
  const server = https.createServer({ key: pem, cert: pem }, ({ url }, response) => {
    const type = url.endsWith(".js") ? "text/javascript" : "text/html; charset=utf-8";
    response.writeHead(200, { "content-type": type, "content-security-policy": "default-src 'self'" });
    response.end(files.get(url) ?? SHOP_PAGE);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return server.address().port;
}

export async function openShop(t, { isNative = false, others = [], flags: more = [], ...options } = {}) {
  const files = new Map([["/shop.js", `(${shop})()`]]);
  const hosts = `--host-resolver-rules=MAP *.example 127.0.0.1:${await serveSites(t, files)}`;
  const flags = [
    hosts,
    ...more,
    "--no-proxy-server",
    "--ignore-certificate-errors",
    ...(isNative ? ["--enable-features=WebMCP"] : []),
  ];
  const world = await openWorld(t, { approved: false, flags, extensions: ["tabmux", ...others], ...options });
  let settings = await visit("chrome://extensions");
  const manage = (action, ...values) =>
    settings.evaluate(([action, values]) => globalThis.chrome.developerPrivate[action](...values), [action, values]);
  await manage("updateProfileConfiguration", { inDeveloperMode: true });
  const { id } = await eventually("it is loaded", async () =>
    (await manage("getExtensionsInfo")).find(({ name }) => name === "tabmux"),
  );
  const patternOf = (url) => `${new URL(url).protocol}//${new URL(url).hostname}:${new URL(url).port || 443}/*`;

  /** The popup of the tab in front, as a page of its own, and the tab's number as its `tabId`. */
  async function popupOf(page) {
    // No test can answer the browser's own question, and this answers it beforehand.
    await manage("addHostPermission", id, patternOf(page.url()));
    const popup = await world.context.newPage();
    await popup.setViewportSize({ width: 360, height: 300 });
    await popup.goto(`chrome-extension://${id}/popup.html`);
    await page.bringToFront();
    const [tab] = await popup.evaluate(() => globalThis.chrome.tabs.query({ active: true }));
    // A click on the icon would show it the tab's address, without any grant.
    await popup.addInitScript((tab) => (globalThis.chrome.tabs.get = async () => tab), { ...tab, url: page.url() });
    await popup.goto(`chrome-extension://${id}/popup.html?tab=${tab.id}`);
    await popup.bringToFront();
    return Object.assign(popup, { tabId: tab.id });
  }

  async function visit(url) {
    const page = await world.context.newPage();
    await page.goto(url);
    return page;
  }

  /** Opens a site and connects it, as a person would. */
  async function connect(url, changes = "Allow") {
    const page = await visit(url);
    const popup = await popupOf(page);
    await press(popup, "Connect this site");
    await choose(popup, `Changes for ${new URL(url).origin}: ${changes}`);
    await page.reload();
    return { page, popup };
  }

  const { restartBrowser } = world;
  return Object.assign(world, {
    async restartBrowser() {
      await restartBrowser();
      settings = await visit("chrome://extensions");
    },
    setEnabled: (isOn) =>
      settings.evaluate(([id, isOn]) => globalThis.chrome.management.setEnabled(id, isOn), [id, isOn]),
    files,
    visit,
    popupOf,
    connect,
    manage: (action, ...values) => manage(action, id, ...values),
    patternOf,
    tabs: async () => (await world.status()).providers.filter(({ connected }) => connected),
    async stopWorker() {
      const session = await world.context.newCDPSession(settings);
      await session.send("ServiceWorker.enable");
      const stopped = new Promise((resolve) => {
        session.on(
          "ServiceWorker.workerVersionUpdated",
          ({ versions }) => versions.some(({ runningStatus }) => runningStatus === "stopped") && resolve(),
        );
      });
      await Promise.all([stopped, session.send("ServiceWorker.stopAllWorkers")]);
      await session.detach();
    },
  });
}
