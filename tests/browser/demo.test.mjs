// The demo's page. With SCREENSHOTS set to a folder, a picture of it is saved there.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { BIN, eventually, openWorld, picture, run } from "./harness.mjs";
import { skipsWithout } from "./system.mjs";

const ADVICE = /\n {2}tabmux setup\n$/;

const BOARDS = [
  "Shorten the landing page\ndone",
  "Paginate the results\ndone\nHighlight the matches\nto do",
  "Round the tax\ndone",
];

/** Resolves once the first card is on the page. `printed` resolves when the demo has ended well. */
async function startDemo(t, copies = 1) {
  const world = await openWorld(t);
  const [browser, opened] = ["browser", "opened"].map((name) => path.join(world.root, name));
  fs.writeFileSync(browser, `#!/bin/sh\necho "$1" > "${opened}"\n`, { mode: 0o755 });
  const env = { ...world.env, BROWSER: browser };
  const printed = run(path.join(BIN, "tabmux"), ["demo"], { env }).then(({ stdout }) => stdout);
  const pages = await Promise.all(Array.from({ length: copies }, () => world.context.newPage()));
  const read = () => fs.existsSync(opened) && fs.readFileSync(opened, "utf8").trim();
  const address = await eventually("it opens a page", read);
  await Promise.all(pages.map((page) => page.goto(address)));
  await pages[0].waitForSelector(".card");
  return { world, page: pages[0], pages, printed };
}

test("a page that is opened twice at the start, and again later, shows it all each time", async (t) => {
  if (skipsWithout(t, "$BROWSER")) return;
  const { world, page, pages, printed } = await startDemo(t, 2);
  await page.waitForSelector(".who-2 .card");
  const late = await world.context.newPage();
  await late.goto(page.url());
  assert.equal((await printed).match(/set_card ->/g).length, 7);
  for (const copy of [...pages, late]) {
    await copy.getByText("The demo is over.").waitFor();
    assert.deepEqual(await copy.locator("#boards ul").allInnerTexts(), BOARDS);
  }
});

test("each session changes its own worktree's board, through a reload and beside a duplicate", async (t) => {
  if (skipsWithout(t, "$BROWSER")) return;
  const { page, printed } = await startDemo(t);
  await page.waitForSelector(".who-2 .card");
  await page.reload();
  await page.getByText("Highlight the matches").first().waitFor();
  // A window that a page opens gets a copy of its sessionStorage, as a duplicate does.
  await page.evaluate(() => void open(location.href));
  assert.match(await printed, /show_next_step -> Shown/);
  assert.match(await printed, ADVICE);
  assert((await printed).includes(page.url()));
  await page.getByText("The demo is over.").waitFor();
  assert.deepEqual(await page.locator("#boards ul").allInnerTexts(), BOARDS);
  await picture(page, "demo");

  await page.evaluate(() => (document.documentElement.style.fontSize = document.body.style.fontSize = "48px"));
  await page.setViewportSize({ width: 4000, height: 1000 });
  const [project, tool] = await Promise.all(
    ["b", "code"].map((part) => page.locator("#feed li", { hasText: "checkout" }).locator(part).first().boundingBox()),
  );
  assert(tool.x - (project.x + project.width) > 10);
});

test("a session opens a tab of its own and clicks in it, and no browser or file is left", async (t) => {
  if (skipsWithout(t, "$BROWSER")) return;
  const world = await openWorld(t, { browser: false });
  const scratch = path.join(world.root, "tmp");
  fs.mkdirSync(scratch);
  const { stdout } = await run(path.join(BIN, "tabmux"), ["demo"], {
    env: { ...world.env, TMPDIR: scratch, BROWSER: "false" },
  });
  assert.match(stdout, /page_open .*\n[^]* {5}\[button "Add tea" @\w+\]\n {3}page_act /);
  assert.match(stdout, /\n {5}- The cart is empty\.\n {5}\+ The cart has 1 tea\.\n/);
  await assert.rejects(run("pgrep", ["-f", scratch]), { code: 1 });
  assert.deepEqual(fs.readdirSync(scratch), []);
});

const skip = (process.platform !== "linux" || process.getuid() !== 0) && "it needs root on Linux";
test("without a browser, it says what to install and goes on", { skip }, async (t) => {
  const world = await openWorld(t, { browser: false });
  // Only this command's own mounts change.
  const hide = `for folder in /opt /usr/bin; do mount -t tmpfs none $folder; done; PATH= exec "$0" demo`;
  const { stdout } = await run("unshare", ["--mount", "sh", "-ec", hide, path.join(BIN, "tabmux")], { env: world.env });
  assert.match(stdout, /This is left out\. .*install Chrome, Edge, Brave or Chromium.*\n\n6\. /);
  assert.match(stdout, ADVICE);
});

test("closing the page ends the show kindly", async (t) => {
  if (skipsWithout(t, "$BROWSER")) return;
  const { page, printed } = await startDemo(t);
  await page.close();
  assert.match(await printed, /The page was closed.*so the show ends here/);
  assert.match(await printed, ADVICE);
});
