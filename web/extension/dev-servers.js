// "Connect my dev servers": what the extension stores of it, and passing it on to the broker's config.

/** @import { DevServers } from "./types.js" */
import { isListening, meet } from "../proof.js";
import { readPairing } from "./upgrade.js";

/** Any port. `*.localhost` takes in `localhost` too. */
export const LOOPBACK = ["http", "https"].flatMap((scheme) =>
  ["*.localhost", "127.0.0.1", "[::1]"].map((host) => `${scheme}://${host}/*`),
);

/** @param {string} origin */
export const isLoopback = (origin) => /^https?:\/\/(([^/]+\.)?localhost|127\.0\.0\.1|\[::1\])(:\d+)?$/.test(origin);

/** As it was last read or written, except that it is on only while the browser grants it. @type {DevServers} */
export let devServers = { isOn: false };
let updating = Promise.resolve();

/** @returns {Promise<DevServers>} */
const storedDevServers = async () =>
  /** @type {any} */ (await chrome.storage.local.get("devServers")).devServers ?? { isOn: false };

/** Changes what is stored, after the changes before it. @param {(stored: DevServers) => Promise<DevServers>} change */
function updateDevServers(change) {
  const update = async () => {
    const stored = await change(await storedDevServers());
    await chrome.storage.local.set({ devServers: stored });
    devServers = { ...stored, isOn: stored.isOn && (await chrome.permissions.contains({ origins: LOOPBACK })) };
  };
  return (updating = updating.then(update).catch(console.error));
}

export const loadDevServers = () => updateDevServers(async (stored) => stored);

/**
 * Turning it off leaves the config alone unless the button changed it, as pages with tabmux.js may rely on it.
 * @param {boolean} isOn
 */
export const chooseDevServers = (isOn) =>
  updateDevServers(async ({ hasAllowed }) => ({ isOn, hasAllowed, isDue: isOn || hasAllowed }));

/** Tells the broker of a choice that it has not heard yet. Without a broker, that stays due. */
export const settleDevServers = () =>
  updateDevServers(async (stored) => {
    const { isOn, isDue, hasAllowed } = stored;
    // The person may still say no to the browser.
    if (!isDue || (isOn && !(await chrome.permissions.contains({ origins: LOOPBACK })))) return stored;
    const { isChanged, error } = await tellBroker(isOn ? "allow" : "deny");
    if (isChanged === undefined) return { ...stored, error };
    return { isOn, hasAllowed: isOn && (hasAllowed || isChanged) };
  });

/** @param {"allow" | "deny"} verdict */
async function tellBroker(verdict) {
  /** @type {{isChanged?: boolean, error?: string}} */
  let answer = {};
  const { port, secret } = await readPairing();
  if (await isListening(`127.0.0.1:${port}`)) {
    const socket = new WebSocket(`ws://127.0.0.1:${port}/extension`);
    await meet(socket, secret, { last: { devServers: verdict } }, (/** @type {object} */ said) => (answer = said));
  }
  return answer;
}
