// page_text on real MUI, Radix and Bootstrap, against Chromium's own accessibility tree, and on dev servers' errors.

import assert from "node:assert/strict";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import test from "node:test";
import { build, createServer } from "vite";
import { openModules } from "./modules.mjs";

const FIXTURES = path.join(import.meta.dirname, "components");
const BLOCKS = "(That blocks the rest of the page, which follows.)";
const CONTROLS =
  /^(button|link|checkbox|radio|switch|tab|option|menuitem|textbox|searchbox|combobox|slider|spinbutton|progressbar)$/;
const STATES = [
  "checked",
  "unchecked",
  "mixed",
  "expanded",
  "collapsed",
  "selected",
  "pressed",
  "disabled",
  "required",
  "invalid",
];

const site = await openModules();
const { page } = site;
test.after(site.close);
const input = path.join(FIXTURES, "app.jsx");
const bundle = await build({
  configFile: false,
  logLevel: "silent",
  build: { write: false, minify: false, rollupOptions: { input } },
});
site.files.set("/app.js", bundle.output[0].code);
site.files.set("/app", `<!doctype html><main></main><script type="module" src="/app.js"></script>`);

/** The lines of what can be used, once nothing moves. */
async function usableLines(awaited) {
  await page.waitForSelector(awaited);
  await page.evaluate(() => new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn))));
  await page.evaluate(() => Promise.allSettled(document.getAnimations().map(({ finished }) => finished)));
  const lines = (await site.lines()).map((line) => line.replace(" focused]", "]"));
  return lines.slice(0, lines.indexOf(BLOCKS) + 1 || undefined);
}

function controlsIn(lines) {
  const brackets = lines.join("\n").matchAll(/\[(\w+)(?: "([^"]*)")?([^\]]*)\]/g);
  const controls = [...brackets].filter(([, role]) => CONTROLS.test(role));
  return controls.map(([, role, name = "", rest]) =>
    [role, name, ...STATES.filter((state) => rest.split(" ").includes(state))].join(" "),
  );
}

async function chromiumsControls() {
  const session = await page.context().newCDPSession(page);
  const { nodes } = await session.send("Accessibility.getFullAXTree");
  await session.detach();
  // A closed select's options are written within the select.
  const inSelects = nodes.filter(({ role }) => role?.value === "MenuListPopup").flatMap(({ childIds }) => childIds);
  const controls = nodes.filter(
    ({ ignored, role, nodeId }) => !ignored && CONTROLS.test(role.value) && !inSelects.includes(nodeId),
  );
  return controls.map(({ role, name, properties, childIds }) => {
    const isSelect = nodes.some(({ nodeId, role }) => childIds.includes(nodeId) && role?.value === "MenuListPopup");
    const words = properties.map(({ name, value: { value } }) => {
      const opposite = { checked: "unchecked", expanded: !isSelect && "collapsed" }[name];
      return value === "mixed" ? value : String(value) === "false" ? opposite : name;
    });
    return [
      role.value,
      name.value.replace(/\s+/g, " ").trim(),
      ...STATES.filter((state) => words.includes(state)),
    ].join(" ");
  });
}

/** Chromium applies `text-transform` to names. Ours keep the case of the source, where an agent will look for them. */
async function assertAsChromium(lines) {
  const inOneCase = (controls) => controls.map((control) => control.toLowerCase()).sort();
  assert.deepEqual(inOneCase(controlsIn(lines)), inOneCase(await chromiumsControls()));
}

test("MUI's controls, dialog and menu read as Chromium has them, each label once", async () => {
  await site.visit(`${site.origin}/app?mui`);
  const form = await usableLines("text=Edit");
  await assertAsChromium(form);
  assert.doesNotMatch(form.join("\n"), /Payment failed|clickable|Email[^]*Email/);
  await page.click("text=Edit");
  const dialog = await usableLines("text=Cancel");
  await assertAsChromium(dialog);
  assert.deepEqual(dialog, [
    `[dialog "Edit customer"]`,
    "  ## Edit customer",
    `  [textbox "Name" value="Ann"]`,
    `  [combobox "Tier" value="Gold" collapsed]`,
    `  [button "Cancel"] [button "Save" disabled]`,
    BLOCKS,
  ]);
  await page.click("text=Gold");
  const menu = await usableLines("text=Tin");
  await assertAsChromium(menu);
  assert.deepEqual(menu, [`[listbox "Tier"]`, `  [option "Gold" selected]`, `  [option "Tin"]`, BLOCKS]);
});

test("Radix's controls, menu and dialog read as Chromium has them", async () => {
  await site.visit(`${site.origin}/app?radix`);
  await assertAsChromium(await usableLines("text=Edit"));
  await page.click("text=More");
  assert.deepEqual(await usableLines("text=Copy"), [
    `[menu "More"]`,
    `  [menuitem "Copy"]`,
    `  [menuitem "Paste" disabled]`,
    BLOCKS,
  ]);
  await page.keyboard.press("Escape");
  await page.click("text=Edit");
  const dialog = await usableLines("text=Close");
  await assertAsChromium(dialog);
  assert.deepEqual(dialog, [`[dialog "Profile"]`, "  ## Profile", `  [button "Close"]`, BLOCKS]);
});

test("Bootstrap's controls, dropdown and modal read as Chromium has them", async () => {
  await site.show(fs.readFileSync(path.join(FIXTURES, "bootstrap.html"), "utf8"));
  const form = await usableLines("text=Edit");
  await assertAsChromium(form);
  assert.doesNotMatch(form.join("\n"), /Saved|Payment failed|Menu|Profile/);
  await page.click("text=More");
  await assertAsChromium(await usableLines("text=Copy"));
  await page.keyboard.press("Escape");
  await page.click("text=Edit");
  assert.deepEqual(await usableLines("text=Sure?"), [
    `[dialog "Profile"]`,
    `  ##### Profile`,
    `  [button "Close"]`,
    "  Sure?",
    BLOCKS,
  ]);
});

test("Vite's error overlay comes before the old page", async (t) => {
  const root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "tabmux-")));
  fs.writeFileSync(
    path.join(root, "index.html"),
    `<!doctype html><h1>Healthy</h1><script type="module" src="/main.js"></script>`,
  );
  fs.writeFileSync(path.join(root, "main.js"), `import "./missing.js";`);
  const server = await createServer({
    root,
    configFile: false,
    logLevel: "silent",
    server: { host: "127.0.0.1", port: 0 },
  });
  t.after(() => server.close().then(() => fs.rmSync(root, { recursive: true })));
  await site.visit((await server.listen()).resolvedUrls.local[0]);
  const overlay = await usableLines("vite-error-overlay .message");
  assert.match(overlay[0], /Failed to resolve import "\.\/missing\.js"/);
  assert.deepEqual((await site.lines()).slice(-2), [BLOCKS, "# Healthy"]);
});
