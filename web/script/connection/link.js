// The socket to the hub.

/** @import { Obstacle } from "../api.js" */
/** @import { LinkTo } from "../wire.js" */
import { probedUrls } from "../own.js";
import { hasNoOrigin, isLongOutage, isOnLoopback, pause, reconnectDelay } from "../util.js";
import { quietProbe } from "./probe.js";
import { readStored, writeStored } from "./records.js";

/** The browser logs each refusal in red, so a page that is not approved asks less and less often. */
const ASK_AGAIN = { atLeast: 2000, atMost: 15_000 };
/** The page's server had started by now. Apps and their tests may replace `Date`. */
const LOADED = Math.ceil(performance.timeOrigin + performance.now());
const isSafariOnHttps = () => location.protocol === "https:" && navigator.vendor.startsWith("Apple");

/** What a page says of where it comes from. @param {string | undefined} project */
export const placeQuery = (project) => `loaded=${LOADED}${project ? `&project=${encodeURIComponent(project)}` : ""}`;

/**
 * Ends early when the person comes back to the page, as they do once they have approved it.
 * @param {number} waited How long the page has been waiting.
 */
async function pauseForApproval(waited) {
  const listening = new AbortController();
  await new Promise((resolve) => {
    setTimeout(resolve, Math.min(Math.max(waited, ASK_AGAIN.atLeast), ASK_AGAIN.atMost));
    addEventListener("focus", resolve, { signal: listening.signal });
  });
  listening.abort();
}

/**
 * Finds out why a socket did not open, which a WebSocket's own error never says.
 * @param {string} host
 * @param {string} query What the page says of where it comes from.
 * @returns {Promise<Obstacle | null>}
 */
async function findObstacle(host, query) {
  /**
   * @param {string} path
   * @param {RequestMode} mode
   */
  const answers = (path, mode) => {
    const url = `http://${host}${path}`;
    probedUrls.add(url);
    return fetch(url, { mode, cache: "no-store", signal: AbortSignal.timeout(5000) }).then(
      () => true,
      () => false,
    );
  };
  // The script is served to anyone, so asking for it logs no refusal.
  if (await answers("/tabmux.js", "no-cors")) {
    return (await answers(`/hello${query}`, "cors")) ? null : "not-approved";
  }
  if (isSafariOnHttps()) return "safari-https";
  const name = /** @type {PermissionName} */ ("loopback-network");
  const permission = await navigator.permissions?.query({ name }).catch(() => null);
  // A page on loopback needs no permission, whatever the query says.
  return !isOnLoopback() && permission?.state === "denied" ? "permission-denied" : "no-broker";
}

/**
 * A socket to the hub that comes back by itself, and is put away while the page is.
 * @type {LinkTo}
 */
export const linkTo = (port, statedProject, on) => {
  const host = `127.0.0.1:${port}`;
  const script = `http://${host}/tabmux.js`;
  const probe = quietProbe(script);
  const key = `tabmux-hub:${port}`;
  /** The probe takes longer than a socket, so it is left out where the broker served the script or the last page. */
  const isLikelyUp = () => readStored(key).wasUp || performance.getEntriesByName(script).length > 0;
  /** @type {WebSocket | undefined} */
  let socket;
  /** Counts openings and closings, so that a loop that was overtaken ends. */
  let turn = 0;
  /** @type {Set<string>} */
  const blocked = new Set();
  /** @param {SecurityPolicyViolationEvent} event */
  const noteViolation = ({ blockedURI, disposition }) => {
    if (disposition === "enforce" && blockedURI.includes(`//${host}`)) blocked.add(blockedURI.split(":")[0]);
  };

  const query = () => `?${placeQuery(statedProject())}`;

  /** Resolves, when the socket has closed, to whether it was ever greeted. @returns {Promise<boolean>} */
  const runSocket = () =>
    new Promise((resolve) => {
      let greeted = false;
      const url = new URL(`ws://${host}/${query()}`).href;
      probedUrls.add(url);
      socket = new WebSocket(url);
      socket.onclose = socket.onerror = () => resolve(greeted);
      socket.onmessage = ({ data }) => {
        if (!greeted) writeStored(key, { wasUp: true });
        greeted = true;
        on.message(JSON.parse(data));
      };
    });

  return {
    async open() {
      const mine = ++turn;
      document.addEventListener("securitypolicyviolation", noteViolation);
      let since = Date.now();
      let worthTrying = isLikelyUp() || !(await probe.isDown());
      /** @type {number | undefined} */
      let refusedAt;
      while (turn === mine) {
        // Browsers slow a page's WebSockets after failures, so while the broker is down it is polled with fetches.
        if (worthTrying && (await runSocket().catch(() => false)) && turn === mine) {
          since = Date.now();
          on.down("connecting");
        }
        if (refusedAt) await pauseForApproval(Date.now() - refusedAt);
        else await pause(reconnectDelay(since));
        if (turn !== mine) return;
        /** @type {Obstacle | null} */
        let obstacle = isSafariOnHttps() ? "safari-https" : "no-broker";
        if (blocked.has("ws")) obstacle = "blocked-by-csp";
        else if (refusedAt || !(await probe.isDown())) obstacle = await findObstacle(host, query());
        else writeStored(key, { wasUp: false });
        refusedAt = obstacle === "not-approved" ? (refusedAt ?? Date.now()) : undefined;
        const isReported = obstacle !== "no-broker" || isLongOutage(since);
        if (turn === mine && obstacle && isReported) on.down(obstacle);
        if (obstacle === "blocked-by-csp" || (obstacle === "not-approved" && hasNoOrigin())) return;
        worthTrying = !obstacle || blocked.has("http");
      }
    },
    close(code) {
      turn++;
      probe.stop();
      document.removeEventListener("securitypolicyviolation", noteViolation);
      if (socket) socket.onmessage = null;
      socket?.close(code);
    },
    send(text) {
      if (socket?.readyState === WebSocket.OPEN) socket.send(text);
    },
  };
};
