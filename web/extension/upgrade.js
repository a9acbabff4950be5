// The pairing, and taking up the files that a newer tabmux has written to the extension's folder.

/** tabmux puts a digest of the files here. */
const BUILD = "THIS_BUILD";
const RELOADS_WITHIN = 30_000;

/**
 * It is read from disk each time, as tabmux may have rewritten it.
 * @returns {Promise<{port: number, secret: string, build: string}>}
 */
export const readPairing = async () => (await fetch("pairing.json", { cache: "no-store" })).json();

/**
 * Reloads the extension if its files have changed. That empties its session storage, and the tabs must
 * keep their ids and serve no more sessions than they did.
 * @param {() => boolean} isBusy A reload would close the popup, and forget a call that is running.
 */
export async function upgradeIfDue(isBusy) {
  const [{ build }, { handOver }] = await Promise.all([readPairing(), chrome.storage.local.get("handOver")]);
  // Files that are damaged must not have it reload for ever.
  if (build === BUILD || build === /** @type {any} */ (handOver)?.build || isBusy()) return;
  await chrome.storage.local.set({
    handOver: { build, at: Date.now(), records: await chrome.storage.session.get(null) },
  });
  if (isBusy()) await chrome.storage.local.remove("handOver");
  else chrome.runtime.reload();
}

/** Takes up what the last build left, once. The browser numbers its tabs anew when it starts, so only at once. */
export async function finishUpgrade() {
  const { build, at, records } = /** @type {any} */ ((await chrome.storage.local.get("handOver")).handOver ?? {});
  if (!records) return;
  if (Date.now() - at < RELOADS_WITHIN) await chrome.storage.session.set(records);
  await chrome.storage.local.set({ handOver: { build: build === BUILD ? null : build } });
}
