// Each framework's starting app, as its own program writes it, with its dev server. tests/frameworks has the packages.

import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { freePort } from "./board.mjs";
import { isOffline } from "./claude.mjs";
import { ROOT, run } from "./harness.mjs";

const PACKAGES = path.join(ROOT, "tests/frameworks/node_modules");
const ENV = { NO_COLOR: "1", DO_NOT_TRACK: "1", NEXT_TELEMETRY_DISABLED: "1", ASTRO_TELEMETRY_DISABLED: "1" };
const PYTHON = { PYTHONPATH: path.join(PACKAGES, ".python"), PYTHONUNBUFFERED: "1" };
export const DJANGO_ADMIN = { user: "admin", password: "correct-horse-7" };

/** A test's `skip`. The apps ask for fonts and for news of updates, so they run only where that goes nowhere. */
export const frameworksMissing =
  (!fs.existsSync(PYTHON.PYTHONPATH) && "run tests/frameworks/install first") ||
  (!isOffline() && "it runs only where loopback is the only network");

/** Bundlers refuse a link that leaves the project, so each app gets a copy, of hard links where it can. */
const copyPackages = (app) =>
  app.run("cp", fs.statSync(app.folder).dev === fs.statSync(PACKAGES).dev ? "-al" : "-a", PACKAGES, ".");

/** `create` fills the app's empty folder. `serve` is the dev server's command, which prints `ready` once it listens. */
const FRAMEWORKS = {
  next: {
    async create(app) {
      const choices = ["--yes", "--js", "--app", "--no-tailwind", "--skip-install", "--disable-git"];
      await app.run(path.join(PACKAGES, ".bin/create-next-app"), ".", ...choices);
      await copyPackages(app);
    },
    serve: (port) => ["npm", "run", "dev", "--", "--port", port],
    ready: "Ready in",
  },
  sveltekit: {
    async create(app) {
      const choices = ["--template", "minimal", "--no-types", "--no-add-ons", "--no-install"];
      await app.run(path.join(PACKAGES, ".bin/sv"), "create", ".", ...choices);
      await copyPackages(app);
      // Its build takes the top-level `cookie`, which is Astro's version here and would be its own in a real app.
      await app.run("rm", "-r", "node_modules/cookie");
      await app.run("mv", "node_modules/@sveltejs/kit/node_modules/cookie", "node_modules/");
    },
    serve: (port) => ["npm", "run", "dev", "--", "--port", port],
    ready: "Local:",
  },
  astro: {
    // Its own program downloads the starting app, so this is its manual set-up.
    // Its build takes the top-level `cookie`, which package.json therefore pins to Astro's version and not SvelteKit's.
    async create(app) {
      const scripts = { dev: "astro dev", build: "astro build" };
      app.write("package.json", JSON.stringify({ name: "astro-app", type: "module", scripts }));
      app.write("src/pages/index.astro", "<html><head><title>Astro</title></head><body><h1>Astro</h1></body></html>");
      await copyPackages(app);
    },
    serve: (port) => ["npm", "run", "dev", "--", "--port", port],
    ready: "Local",
  },
  django: {
    env: { ...PYTHON, DJANGO_SUPERUSER_PASSWORD: DJANGO_ADMIN.password },
    async create(app) {
      await app.run("python3", "-m", "django", "startproject", "mysite", ".");
      await app.run("python3", "manage.py", "migrate");
      const who = ["--username", DJANGO_ADMIN.user, "--email", "admin@example.com"];
      await app.run("python3", "manage.py", "createsuperuser", "--no-input", ...who);
    },
    serve: (port) => ["python3", "manage.py", "runserver", port],
    ready: "Quit the server",
  },
};

/** Runs a dev server until the world ends, and resolves once it has printed `ready`. */
export async function runDevServer(world, [program, ...args], { cwd, env, ready }) {
  // A process group of its own lets its workers be ended with it.
  const server = spawn(program, args, { cwd, env, detached: true, stdio: ["ignore", "pipe", "pipe"] });
  const closed = once(server, "close");
  world.onEnd(() => (server.exitCode === null && process.kill(-server.pid, "SIGKILL"), closed));
  let printed = "";
  await new Promise((resolve, reject) => {
    for (const stream of [server.stdout, server.stderr])
      stream.on("data", (chunk) => (printed += chunk).includes(ready) && resolve());
    closed.then(() => reject(new Error(`${program} left early: ${printed}`)), reject);
  });
}

/** Writes that framework's app as a repository, in the world's folder `name`. `app.serve()` starts its dev server. */
export async function createApp(world, name) {
  const { create, serve, ready, env: own } = FRAMEWORKS[name];
  const options = { cwd: path.join(world.root, name), env: { ...world.env, ...ENV, ...own } };
  const app = {
    folder: options.cwd,
    run: async (program, ...args) => (await run(program, args, options)).stdout,
    write(file, text) {
      fs.mkdirSync(path.dirname(path.join(app.folder, file)), { recursive: true });
      fs.writeFileSync(path.join(app.folder, file), text);
    },
    async serve() {
      const port = await freePort();
      await runDevServer(world, serve(String(port)), { ...options, ready });
      return `http://localhost:${port}`;
    },
  };
  fs.mkdirSync(app.folder);
  await create(app);
  await app.run("git", "init");
  return app;
}
