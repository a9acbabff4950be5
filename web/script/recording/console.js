// Records what a page logs, what it throws without catching, and what its content security policy blocks.

/** @import { Level, Note } from "./journal.js" */
import { followOwnViolations, isOwnLine, probedUrls } from "../own.js";
import { preview } from "../values/preview.js";
import { OWN_FRAGMENT } from "./stacks.js";
import { shownAddress } from "./traffic.js";

/** @type {Record<string, Level>} */
const CONSOLE_METHODS = {
  debug: "debug",
  log: "info",
  info: "info",
  dir: "info",
  table: "info",
  trace: "info",
  warn: "warn",
  error: "error",
  assert: "error",
};

/** @param {Note} note */
export function recordConsole(note) {
  // Looking at a proxy runs the page's code, which may log.
  let isBusy = false;
  /**
   * @param {string} method
   * @param {unknown[]} values
   */
  const record = (method, values) => {
    if (isBusy || isOwnLine() || (method === "assert" && values[0])) return;
    isBusy = true;
    try {
      if (method === "assert") note("error", preview(["Assertion failed:", ...values.slice(1)]));
      else if (values.length > 0) note(CONSOLE_METHODS[method], preview(values));
    } finally {
      isBusy = false;
    }
  };
  for (const method of Object.keys(CONSOLE_METHODS)) {
    const recording = new Proxy(Reflect.get(console, method), {
      apply(original, receiver, values) {
        record(method, values);
        return Reflect.apply(original, receiver, values);
      },
    });
    Reflect.set(console, method, recording);
  }
}

/** @param {Note} note */
export function recordUncaught(note) {
  addEventListener("error", (event) => {
    if (!(event instanceof ErrorEvent)) return;
    const { error, message, filename, lineno, colno } = event;
    const text = preview([error ?? message]);
    // A syntax error has no call stack, and nor has a thrown string.
    const place = filename && !/:\d+:\d+\)?$/m.test(text) ? `\nat ${filename}:${lineno}:${colno}` : "";
    note("error", `Uncaught ${text}${place}`);
  });
  addEventListener("unhandledrejection", ({ reason }) => note("error", `Unhandled rejection: ${preview([reason])}`));
}

/** @param {Note} note */
export function recordViolations(note) {
  const ofOwnIcon = new WeakSet();
  followOwnViolations((event) => ofOwnIcon.add(event));
  /** @param {SecurityPolicyViolationEvent} event */
  const onViolation = (event) => {
    const { blockedURI, effectiveDirective, disposition, sourceFile, lineNumber, columnNumber } = event;
    const isOurs = probedUrls.has(blockedURI) || probedUrls.has(blockedURI + OWN_FRAGMENT);
    if ((isOurs && effectiveDirective === "connect-src") || ofOwnIcon.has(event)) return;
    if (isOurs && /^(worker-src|require-trusted)/.test(effectiveDirective) && probedUrls.delete(blockedURI)) return;
    const [level, verb] = disposition === "report" ? ["warn", "would block"] : ["error", "blocked"];
    const what = blockedURI === "inline" ? "inline code" : shownAddress(blockedURI);
    const place =
      sourceFile?.includes(":") && lineNumber ? `\nat ${sourceFile}:${lineNumber}:${columnNumber || 1}` : "";
    note(/** @type {Level} */ (level), `Content Security Policy (${effectiveDirective}) ${verb} ${what}${place}`);
  };
  addEventListener("securitypolicyviolation", onViolation, true);
}
