// Assembles the tools that a page gets by asking for `inspect`, and gives them what they have in common.

/** @import { Tool } from "../api.js" */
import { startReading } from "../reading/tools.js";
import { startRecording } from "../recording/tools.js";
import { Refusal } from "../util.js";

/** @type {Tool[] | undefined} */
let startedTools;

/**
 * If an unknown argument were ignored, the agent would think that it had been applied.
 * @param {Tool} tool
 * @param {object} args
 */
function refuseUnknown({ name, inputSchema }, args) {
  const known = Object.keys(Reflect.get(inputSchema ?? {}, "properties") ?? {});
  const unknown = Object.keys(args).find((key) => !known.includes(key));
  if (unknown === undefined) return;
  throw new Refusal(`${name} has no argument ${JSON.stringify(unknown)}. It takes ${known.join(", ")}.`);
}

/** It stands outside the fence, so it holds nothing that the page's content can choose. @param {string} [client] */
function tabLine(client) {
  const hidden = document.hidden ? " It is hidden, so its app may be stalled." : "";
  return `From ${client ? `tab ${client}` : "the tab"} at ${location.origin}.${hidden}`;
}

/**
 * @param {Tool} tool
 * @returns {Tool}
 */
function asInspecting(tool) {
  return {
    ...tool,
    annotations: { readOnlyHint: true, untrustedContentHint: true },
    async execute(args, context) {
      refuseUnknown(tool, args ?? {});
      const answer = await tool.execute(args ?? {}, context);
      return `${tabLine(context?.client)}\n${answer}`;
    },
  };
}

/** The first call starts the recording, which lasts as long as the page. @returns {Tool[]} */
export function startInspecting() {
  return (startedTools ??= [...startRecording(), ...startReading()].map(asInspecting));
}
