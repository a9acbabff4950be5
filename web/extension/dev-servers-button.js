// The popup's part for "Connect my dev servers".

/** @import { DevServers } from "./types.js" */
import { element } from "../dom.js";
import { button, having } from "../parts.js";
import { LOOPBACK } from "./dev-servers.js";

/** @param {DevServers} devServers */
export function devServersSection({ isOn, isDue, error }) {
  const name = `${isOn ? "Disconnect" : "Connect"} my dev servers`;
  const note = `Each page that you serve from a project ${isOn ? "is" : "is then"} open to that project's sessions alone, which can read it and use its tools.`;
  const section = element("section", "", button(name, name, { devServers: !isOn }), element("p", "dim", note));
  if (error) section.append(element("p", "bad", error));
  else if (isOn && isDue) section.append(element("p", "dim", "This takes effect once tabmux is running."));
  return having(section, { "data-key": "dev-servers" });
}

/** Asks the browser, which only a click may do. @param {chrome.runtime.Port} port To the worker. */
export async function requestLoopback(port) {
  if (!(await chrome.permissions.request({ origins: LOOPBACK }))) port.postMessage({ devServers: false });
}
