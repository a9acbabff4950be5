// Finds out that no broker is running, without the red line that a page's own failed request leaves in the console.

import { probedUrls } from "../own.js";
import { isOnLoopback } from "../util.js";

/** Chromium does not log a worker's failed fetch. */
const PROBE_WORKER = `
addEventListener("securitypolicyviolation", () => postMessage("unusable"));
onmessage = ({ data: url, ports: [reply] }) =>
  fetch(url, { mode: "no-cors", cache: "no-store" }).then(() => reply.postMessage(false), () => reply.postMessage(true));`;
const PROBE_TIMEOUT = 5000;

/** A deployed site's policy may forbid the worker, and would report that of every visitor. @type {boolean | undefined} */
let canProbe;

/** @param {string} url What a broker serves to anyone. */
export function quietProbe(url) {
  /** @type {Worker | undefined} */
  let worker;
  /** @type {(isDown: boolean) => void} */
  let settle = () => {};

  function stop() {
    worker?.terminate();
    worker = undefined;
    settle(false);
  }

  function giveUp() {
    canProbe = false;
    stop();
  }

  function start() {
    // A policy's violation names one of these in place of an address.
    probedUrls.add("blob").add("trusted-types-sink");
    const source = URL.createObjectURL(new Blob([PROBE_WORKER], { type: "text/javascript" }));
    const started = new Worker(source, { name: "tabmux" });
    started.onerror = started.onmessage = giveUp;
    URL.revokeObjectURL(source);
    return started;
  }

  return {
    stop,
    /** False also where it can't tell, so that the page then asks by itself. */
    async isDown() {
      if (!(canProbe ??= isOnLoopback())) return false;
      const { port1, port2 } = new MessageChannel();
      const timer = setTimeout(stop, PROBE_TIMEOUT);
      /** @type {boolean} */
      const isDown = await new Promise((resolve) => {
        settle = resolve;
        port1.onmessage = ({ data }) => (data ? resolve(true) : stop());
        (worker ??= start()).postMessage(url, [port2]);
      }).catch(() => (giveUp(), false));
      clearTimeout(timer);
      port1.close();
      return isDown;
    },
  };
}
