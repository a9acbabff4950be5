// The tool that reads what the page shows.

/** @import { Tool } from "../api.js" */
import { countFitting, fenced } from "../inspect/text.js";
import { headingLines, outlineLines } from "./outline.js";
import { watchPasswords } from "./passwords.js";
import { findTarget } from "./targets.js";

const LINES_PER_CALL = 500;

/** @param {{target?: any, offset?: any}} args */
function readText({ target, offset }) {
  offset ??= 0;
  if (!Number.isInteger(offset) || offset < 0) throw new Error("offset must be a whole number, from 0.");
  const lines = outlineLines((target ?? "") === "" ? undefined : findTarget(target), offset + LINES_PER_CALL + 1);
  if (lines.length === 0) return "The target shows nothing: it is hidden or empty.";
  if (offset >= lines.length) throw new Error(`offset is past the end, as there are ${lines.length} lines.`);
  const heading = headingLines();
  const end = offset + countFitting([...heading, ...lines.slice(offset, offset + LINES_PER_CALL)]) - heading.length;
  const text = fenced([...heading, ...lines.slice(offset, end)]);
  return end < lines.length ? `${text}\nMore follows. To read on, pass offset: ${end}` : text;
}

/** @returns {Tool[]} */
export function startReading() {
  watchPasswords();
  return [
    {
      name: "page_text",
      description:
        "Gives what the page shows now: its text, and its controls with their values, states and @references.",
      inputSchema: {
        type: "object",
        properties: {
          target: { type: "string", description: "One part to read: a reference, or css=SELECTOR." },
          offset: { type: "integer", minimum: 0, description: "Lines to skip, on a long page." },
        },
      },
      execute: readText,
    },
  ];
}
