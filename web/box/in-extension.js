// The box as a page of the extension's, which no page's content security policy keeps out.

import { pairedLink } from "../extension/link.js";
import { startBox } from "./box.js";

startBox((site, query, on) => {
  const loaded = Number(new URLSearchParams(query).get("loaded")) || undefined;
  const link = pairedLink({ site, loaded, isBox: true }, on, () => {});
  // Any page on loopback can frame this, and only one that the person has connected may use it.
  chrome.permissions.contains({ origins: [`${site}/*`] }).then((isConnected) => isConnected && link.open());
  return link.send;
});
