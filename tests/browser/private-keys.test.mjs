// Editing shortcuts in a session's own tab. A Mac's and a PC's both work on every system.

import assert from "node:assert/strict";
import test from "node:test";
import { fill, openPage } from "./sites.mjs";

test("a shortcut edits the text once, unless the page handles it", async (t) => {
  const { agent } = await openPage(t, "<label>Notes <textarea id=notes></textarea></label>");
  const after = async (keys) => {
    await agent.act(fill("Notes", "one two"), ...keys.split(" ").map((text) => ({ action: "press", text })));
    return JSON.parse(await agent.evaluate("[notes.value]"))[0];
  };
  for (const [keys, expected] of [
    ["Meta+A x", "x"],
    ["Control+A x", "x"],
    ["Meta+A Meta+X Meta+V Control+V", "one twoone two"],
    ["Meta+A Delete Meta+Z", "one two"],
    ["Meta+A Delete Control+Z Meta+Shift+Z x", "x"],
    ["Alt+Backspace", "one "],
    ["Control+Backspace", "one "],
    ["Alt+Shift+Left Meta+C Meta+Left Meta+V", "twoone two"],
    ["Control+Left Meta+Backspace", "two"],
    ["Meta+Up Meta+Shift+Right x", "x"],
    ["Control+Home Meta+Shift+Down x", "x"],
  ])
    assert.equal(await after(keys), expected, keys);

  await agent.evaluate("void (notes.onkeydown = (event) => !event.metaKey)");
  assert.equal(await after("Meta+A x"), "one twox");
});
