import js from "@eslint/js";
import globals from "globals";

/** What each folder of web/script may import from outside itself. A folder that is not listed may import nothing. */
const MAY_IMPORT = {
  values: ["inspect/text.js", "util.js", "wire.js"],
  reading: ["values/", "inspect/text.js"],
  recording: ["values/", "inspect/text.js", "own.js", "util.js"],
  inspect: ["reading/", "recording/", "util.js"],
  comments: ["connection/person.js", "reading/", "recording/stacks.js", "inspect/text.js"],
  webmcp: ["util.js"],
  connection: ["inspect/inspect.js", "values/results.js", "own.js", "util.js", "wire.js"],
};

function importRule(files, allowed) {
  const starts = ["./", ...allowed].map((start) => start.replaceAll(".", "\\."));
  const message = "eslint.config.mjs lists what each folder may import.";
  const patterns = [{ regex: `^(?!(${starts.join("|")})(?!\\.\\.))`, message }];
  return { files: [files], rules: { "no-restricted-imports": ["error", { patterns }] } };
}

export default [
  { ignores: ["target/", "fuzz/", "dist/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": ["error", { destructuring: "all" }] } },
  { files: ["web/**/*.js"], languageOptions: { globals: globals.browser } },
  importRule("web/script/**/*.js", []),
  ...Object.entries(MAY_IMPORT).map(([folder, paths]) =>
    importRule(
      `web/script/${folder}/*.js`,
      paths.map((path) => `../${path}`),
    ),
  ),
  {
    files: ["web/extension/*.js", "web/box/in-extension.js", "tests/browser/*.mjs"],
    languageOptions: { globals: { chrome: "readonly" } },
  },
  { files: ["web/vite/*.mjs", "packaging/**/*.{mjs,cjs}"], languageOptions: { globals: globals.node } },
  // Tests hand functions to the browser.
  {
    files: ["tests/{browser,remote,unit}/*.mjs", "benches/**/*.mjs"],
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
  },
];
