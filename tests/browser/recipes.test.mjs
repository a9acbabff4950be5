// The recipes of docs/pages.md, in each framework's starting app. Only the hub's port is added to them.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { assemblePackage } from "../../packaging/npm/assemble.mjs";
import { createApp, frameworksMissing as skip } from "./frameworks.mjs";
import { BIN, ROOT, eventually, openWorld } from "./harness.mjs";

const DOCS = fs.readFileSync(path.join(ROOT, "docs/pages.md"), "utf8");
const THROW = `throw new Error("no cards");`;

/** The code block whose first line is a comment that names `file`. */
const recipe = (file) => DOCS.match(new RegExp(`\`\`\`\\w+\n((?://|#) ${file}.*?)\`\`\``, "s"))[1];
const read = (app, file) => fs.readFileSync(path.join(app.folder, file), "utf8");
const installPackage = (app) => assemblePackage(path.join(BIN, "tabmux"), path.join(app.folder, "node_modules/tabmux"));

/** Opens the app before any broker runs, and then its page /broken. */
async function assertReadable(world, app, { home, broken }) {
  await world.tabmux("allow", "--dev-servers");
  const origin = await app.serve();
  const [page, redLines] = [await world.context.newPage(), []];
  page.on("console", (line) => {
    const isOurs = `${line.text()} ${line.location().url}`.includes(`:${world.hubPort}`);
    if (line.type() === "error" && (isOurs || /hydrat/i.test(line.text()))) redLines.push(line.text());
  });
  page.setDefaultTimeout(120_000);
  await Promise.all([page.waitForEvent("console", (line) => /not running/.test(line.text())), page.goto(origin)]);
  const agent = await world.agent({ project: path.basename(app.folder) });
  const shows = (text) =>
    eventually(`the agent reads ${text}`, async () => text.test((await agent.result("page_text")).content[0].text));
  await shows(home);
  assert.deepEqual(redLines, []);
  // The harness fails a test whose page throws, and Next.js throws the server's error again there.
  await page.addInitScript(() => addEventListener("error", (event) => event.preventDefault()));
  assert.equal((await page.goto(`${origin}/broken`)).status(), 500);
  await shows(broken);
  await page.close();
}

/** Builds the app without its broken page, and looks through what would be deployed. */
async function assertCleanBuild(app, { remove, output, has }) {
  fs.rmSync(path.join(app.folder, remove), { recursive: true });
  await app.run("npm", "run", "build");
  const built = output
    .flatMap((folder) => fs.readdirSync(path.join(app.folder, folder), { recursive: true, withFileTypes: true }))
    .filter((entry) => /\.(m?js|html)$/.test(entry.name) && entry.isFile())
    .map((entry) => fs.readFileSync(path.join(entry.parentPath, entry.name), "utf8"))
    // The world's own folder has the name in it.
    .map((text) => text.replaceAll(path.basename(path.dirname(app.folder)), ""));
  assert(built.some((text) => has.test(text)));
  assert(!built.some((text) => /tabmux/i.test(text)));
}

test("SvelteKit: the plugin makes the app and its error page readable, and is not in a build", { skip }, async (t) => {
  const world = await openWorld(t);
  const app = await createApp(world, "sveltekit");
  installPackage(app);
  const config = read(app, "vite.config.js").replace(/\](\s*\}\);\s*)$/, `, tabmux({ port: ${world.hubPort} })]$1`);
  app.write("vite.config.js", `import tabmux from "tabmux/vite";\n${config}`);
  app.write("src/routes/broken/+page.server.js", `export function load() { ${THROW} }`);
  app.write("src/routes/broken/+page.svelte", "");
  await assertReadable(world, app, { home: /# Welcome to SvelteKit/, broken: /# 500/ });
  await assertCleanBuild(app, { remove: "src/routes/broken", output: [".svelte-kit/output"], has: /Welcome to/ });
});

test("Astro: the plugin makes the app and its error page readable, and is not in a build", { skip }, async (t) => {
  const world = await openWorld(t);
  const app = await createApp(world, "astro");
  installPackage(app);
  app.write("astro.config.mjs", recipe("astro.config.mjs").replace("tabmux()", `tabmux({ port: ${world.hubPort} })`));
  app.write("src/pages/broken.astro", `---\n${THROW}\n---`);
  // Astro sends its overlay 200 ms after the page, whether or not the page listens by then.
  await assertReadable(world, app, { home: /# Astro/, broken: /Title: Error/ });
  await assertCleanBuild(app, { remove: "src/pages/broken.astro", output: ["dist"], has: /<h1>Astro/ });
});

test("Next.js: one file makes the app and its error page readable, and is not in a build", { skip }, async (t) => {
  const world = await openWorld(t);
  const app = await createApp(world, "next");
  installPackage(app);
  const file = "instrumentation-client.js";
  app.write(file, recipe(file).replace("inspect:", `port: ${world.hubPort}, inspect:`));
  // The starting layout downloads its fonts, without which a build fails.
  app.write("app/layout.js", `export default ({ children }) => <html lang="en"><body>{children}</body></html>;`);
  app.write("app/broken/page.js", `export default function Broken() { ${THROW} }`);
  await assertReadable(world, app, { home: /get started/i, broken: /no cards/ });
  await assertCleanBuild(app, { remove: "app/broken", output: [".next/static", ".next/server"], has: /get started/i });
});

test("Django: a middleware makes the app and its error page readable, and only with DEBUG", { skip }, async (t) => {
  const world = await openWorld(t);
  world.env.PATH = `${BIN}:${world.env.PATH}`;
  const app = await createApp(world, "django");
  const append = (file, text) => app.write(file, `${read(app, file)}\n${text}\n`);
  app.write("mysite/tabmux.py", recipe("mysite/tabmux.py").replace("data-inspect", `$& data-port="${world.hubPort}"`));
  append("mysite/settings.py", recipe("mysite/settings.py"));
  append(
    "mysite/urls.py",
    `from django.views.generic import RedirectView
urlpatterns += [path("", RedirectView.as_view(url="/admin/")), path("broken", lambda request: 1 / 0)]`,
  );
  await assertReadable(world, app, { home: /Django administration/, broken: /ZeroDivisionError/ });

  append("mysite/settings.py", `DEBUG = False\nALLOWED_HOSTS = ["localhost"]`);
  const origin = await app.serve();
  const html = await (await fetch(origin)).text();
  assert.match(html, /Django administration/);
  assert.doesNotMatch(html, /tabmux/);
  assert.equal((await fetch(`${origin}/tabmux.js`)).status, 404);
});
