// The page that `tabmux demo` opens. Each of its three boards connects as the tab of one worktree.

import { byId, element, projectOf } from "../dom.js";

/** @import { Tabmux, Tool } from "../script/api.js" */

const BRANCHES = ["main", "search", "checkout"];
const STATES = ["to do", "done"];
const root = new URLSearchParams(location.search).get("root");
/** @type {Tabmux} */
const tabmux = Reflect.get(globalThis, "tabmux");

/**
 * Shows a board, and gives the tool that changes it. Its cards outlast a reload.
 * @param {string} branch
 * @param {string} colour
 * @returns {Tool}
 */
function board(branch, colour) {
  const list = element("ul", "");
  byId("boards").append(element("section", colour, element("h2", "", branch), list));
  /** Each card's state, by its text. @type {Map<string, string>} */
  const cards = new Map(JSON.parse(sessionStorage.getItem(branch) ?? "[]"));
  const show = () =>
    list.replaceChildren(
      ...[...cards].map(([text, state]) => element("li", "card", text, element("small", "", state))),
    );
  show();
  return {
    name: "set_card",
    description: "Adds a card to the board, or changes its state.",
    inputSchema: {
      type: "object",
      properties: { text: { type: "string" }, state: { enum: STATES } },
      required: ["text", "state"],
    },
    execute({ text, state }, { session }) {
      sessionStorage.setItem(branch, JSON.stringify([...cards.set(String(text), String(state))]));
      show();
      const call = element("code", "", "set_card ", element("span", "dim", JSON.stringify({ text, state })));
      byId("feed").prepend(element("li", colour, element("b", "", projectOf(session.cwd)), call));
      return `Set on the board of ${branch}.`;
    },
  };
}

/** @type {Tool} */
const showNextStep = {
  name: "show_next_step",
  description: "Ends the demo by showing the command that registers tabmux with agents.",
  inputSchema: { type: "object" },
  execute() {
    byId("next").hidden = false;
    return "Shown.";
  },
};

BRANCHES.forEach((branch, index) => {
  // Two connections of one page need two names. To its own worktree's session, each has the plain tool names.
  const tools = [board(branch, `who-${index}`), showNextStep];
  const tab = tabmux.connect({ name: `board-${branch}`, project: `${root}/${branch}`, tools });
  let wasConnected = false;
  tab.addEventListener("state", () => {
    // The demo's broker never comes back.
    const hasEnded = !byId("next").hidden && tab.state.status === "connecting";
    if (wasConnected && (hasEnded || tab.state.status === "no-broker")) tab.close();
    wasConnected ||= tab.state.status === "connected";
    const isOver = tab.state.status === "closed";
    byId("state").textContent = isOver ? "The demo is over." : tab.state.message;
    if (isOver) byId("next").hidden = false;
  });
});
byId("copy").addEventListener("click", async () => {
  await navigator.clipboard.writeText(byId("command").textContent ?? "");
  byId("copy").textContent = "Copied";
});
