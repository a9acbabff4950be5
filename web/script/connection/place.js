// Notices the page's title and address changing, by which agents tell twin tabs apart.

/** @param {() => void} check Called whenever either may have changed. */
export function followPlace(check) {
  new MutationObserver(check).observe(document.head, { subtree: true, childList: true, characterData: true });
  // Only the Navigation API has an event for pushState.
  const navigation = Reflect.get(window, "navigation");
  if (navigation?.currentEntry) navigation.addEventListener("currententrychange", check);
  else setInterval(check, 1000);
}
