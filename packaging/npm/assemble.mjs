// Puts the npm package's files in a folder, taking the script from a given tabmux program.
// It builds nothing and leaves out the types, which `packaging/build npm` adds. In a test:
//
//   import { assemblePackage } from "../../packaging/npm/assemble.mjs";
//   assemblePackage(path.join(BIN, "tabmux"), path.join(app, "node_modules/tabmux"));
//
// The app's vite.config.mjs can then `import tabmux from "tabmux/vite"` and use `tabmux({ port: world.hubPort })`.
// From a shell: node packaging/npm/assemble.mjs PROGRAM FOLDER

import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";

const ROOT = path.resolve(import.meta.dirname, "../..");

export function assemblePackage(program, folder) {
  const output = (argument) => execFileSync(program, [argument], { encoding: "utf8" });
  const source = (file) => fs.readFileSync(path.join(ROOT, file), "utf8");
  const [, version] = output("--version").split(/\s/);
  const files = {
    "package.json": source("packaging/npm/package.json").replaceAll("@VERSION@", version),
    "README.md": source("docs/pages.md"),
    "run.cjs": source("packaging/npm/run.cjs"),
    "tabmux.js": output("script"),
    "vite.mjs": source("web/vite/vite.mjs"),
    "responses.mjs": source("web/vite/responses.mjs"),
  };
  fs.mkdirSync(folder, { recursive: true });
  for (const [name, text] of Object.entries(files)) fs.writeFileSync(path.join(folder, name), text);
}

if (process.argv[1] && fs.realpathSync(process.argv[1]) === import.meta.filename) {
  assemblePackage(process.argv[2], process.argv[3]);
}
