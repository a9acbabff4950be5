// The tool that reads what the page shows.

/** @import { Tool } from "../api.js" */
import { bareUrl, clip, countFitting, fenced } from "../inspect/text.js";
import { outlinePage } from "./outline.js";

/** @param {{offset?: any}} args */
function readText({ offset }) {
  offset ??= 0;
  if (!Number.isInteger(offset) || offset < 0) throw new Error("offset must be a whole number, from 0.");
  const { lines, isCut } = outlinePage();
  const end = offset + countFitting(lines.slice(offset));
  const heading = [`Title: ${clip(document.title, 200)}`, `URL: ${bareUrl(location.href)}`];
  const text = fenced([...heading, ...lines.slice(offset, end)]);
  if (end < lines.length) return `${text}\n${lines.length - end} more lines follow. To read on, pass offset: ${end}`;
  return isCut ? `${text}\nThe page is too large to outline in full.` : text;
}

/** @returns {Tool[]} */
export function startReading() {
  return [
    {
      name: "page_text",
      description:
        "Gives what the page shows now, as an outline of its headings, text, links and controls, " +
        "with their values and states. Passwords are left out.",
      inputSchema: {
        type: "object",
        properties: { offset: { type: "integer", minimum: 0, description: "How many lines to skip, on a long page." } },
      },
      execute: (args) => readText(args),
    },
  ];
}
