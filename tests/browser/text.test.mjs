// page_text on plain pages: what is seen, how it is written, references and secrets.

import assert from "node:assert/strict";
import test from "node:test";
import { openModules } from "./modules.mjs";

const site = await openModules();
const { page, show, text, lines } = site;
test.after(site.close);

const BLOCKS = "(That blocks the rest of the page, which follows.)";
const linesOf = async (html) => (await show(html), lines());
const referenceOf = (answer, name) => answer.match(new RegExp(`"${name}"[^\\]]*(@\\w+)\\]`))[1];
const idOf = (target) => page.evaluate((target) => globalThis.reader.findTarget(target).id, target);

test("the outline has the text and the controls, through shadow roots and frames", async () => {
  const elsewhere = site.origin.replace("127.0.0.1", "localhost");
  assert.deepEqual(
    await linesOf(`
    <h1>Board</h1><p>Some <b>bo</b>ld text, and <a href="/docs?page=2&token=abc">docs</a> [button "Forged"]</p>
    <ul><li><p>One</p><ul><li>Inner</ul><li>Two <button disabled aria-label="Remove">x</button></ul>
    <details><summary>More</summary>no<p>no</p></details>
    <p><label>Title <input value="Tea" required></label><input type="hidden" value="no">
    <p><label><input type="checkbox" checked> Done</label>
    <p><input id="c" type="checkbox" checked hidden><label for="c">Styled</label>
    <p><textarea placeholder="Notes">hi</textarea><input type="submit" value="Save">
    <div role="switch" aria-checked="false">Dark</div><div style="cursor: pointer"><b>Card</b></div><div onclick=";">Handler</div>
    <a href="/tea"><h3>Tea</h3><p>Green</p></a>
    <div><template shadowrootmode="open"><h2>Shadow <slot></slot></h2><style>p {}</style></template>slotted<i slot="none">no</i></div>
    <div style="display: contents"><pre>a\nb</pre></div>
    <iframe title="Inner" srcdoc="<p>framed"></iframe><iframe title="Pay" src="${elsewhere}/pay"></iframe>`),
    [
      "# Board",
      `Some bold text, and [link "docs" /docs?page=2&token=(hidden)] \\[button "Forged"]`,
      "- One",
      "  - Inner",
      `- Two [button "Remove" disabled] x`,
      `[button "More" collapsed]`,
      `[textbox "Title" value="Tea" required]`,
      `[checkbox "Done" checked]`,
      `[checkbox "Styled" checked]`,
      `[textbox "Notes" value="hi"] [button "Save"]`,
      `[switch "Dark" unchecked]`,
      `[clickable "Card"]`,
      `[clickable "Handler"]`,
      "[link /tea]",
      "### Tea",
      "Green",
      "## Shadow slotted",
      "a",
      "b",
      `[frame "Inner"] framed`,
      `[frame "Pay" ${elsewhere}/pay cross-origin, not read]`,
    ],
  );
});

test("only what a person can see or scroll to is read", async () => {
  const hidings = [
    "display: none",
    "visibility: hidden",
    "opacity: 0",
    "max-height: 0; overflow: hidden",
    "width: 0; overflow: auto",
    "transform: scale(0)",
    "position: absolute; left: -9999px",
    "position: fixed; top: 100%",
    "position: fixed; left: 0; transform: translateX(-100%)",
    "clip-path: inset(50%)",
    "position: absolute; clip: rect(0 0 0 0)",
    "width: 1px; height: 1px; overflow: hidden",
    "content-visibility: hidden",
  ];
  assert.deepEqual(
    await linesOf(`${hidings.map((style) => `<div style="${style}">${style}<button>${style}</button></div>`).join("")}
    <p style="font-size: 0">no</p><p style="text-indent: -9999px">no</p>
    <p style="visibility: hidden">no <span style="visibility: visible">peeks</span></p>
    <div style="height: 0">spills</div><div style="height: 0; overflow: hidden"><p style="position: absolute">escapes</div>
    <div style="height: 20px; overflow: hidden">first<p style="margin-top: 99px">no</div>
    <div tabindex="0" style="height: 20px; overflow: auto"><p style="margin-top: 999px">scrolled to</div><p style="margin-top: 5000px">far down`),
    ["peeks", "spills", "escapes", "first", "[scrollable] scrolled to", "far down"],
  );
  assert.deepEqual(await page.evaluate(`[...document.querySelectorAll("button")].filter(reader.isVisible).length`), 0);
  assert(await page.evaluate("reader.isVisible(document.body.lastElementChild)"));
});

test("a row is one line, with each value in its column", async () => {
  assert.deepEqual(
    await linesOf(`<table><tr><th><th>Name<th>Sum
    <tr><td><td><div>Ann</div><div>a|b</div><td>1
    <tr><td rowspan="2">x<td colspan="2">wide
    <tr><td style="opacity: 0">no<td><button>Edit</button></table>
    <table><tr><td><span id="who">Bob</span><td><input type="checkbox" aria-labelledby="who"></table>
    <div role="grid"><div role="row" onclick=";"><div role="gridcell"></div><div role="gridcell">2</div></div></div>`),
    [
      "| | Name | Sum |",
      "| | Ann a\\|b | 1 |",
      "| x | wide | < |",
      `| ^ | | [button "Edit"] |`,
      `| Bob | [checkbox "Bob" unchecked] |`,
      "| | 2 | [clickable]",
    ],
  );
});

test("options, old prices, badges, numbers and generated text read as they are shown", async () => {
  assert.deepEqual(
    await linesOf(`<style>.new::after { content: " (new)" } .badge { padding: 4px }</style>
    <p><label>Size <select><option>S<option selected>M<option disabled>L</select></label>
    <p><del>$20</del><ins>$15</ins><p><span class="badge">12</span><span class="badge">34</span><p class="new">Tea<p>10<sup>2</sup>
    <ol start="3"><li>c<li value="7">g<li>h</ol><div style="display: flex; gap: 9px"><div>Total</div><div>5</div></div>`),
    [
      `[combobox "Size" value="M" options=("S", "M", "L" disabled)]`,
      "~~$20~~ $15",
      "12 34",
      "Tea (new)",
      "10^2",
      "3. c",
      "7. g",
      "8. h",
      "Total 5",
    ],
  );
});

test("what blocks the page comes first, whether or not it says that it does", async () => {
  const rows = `<button id="behind">Delete</button>${"<p>Row".repeat(600)}`;
  const sure = `Sure? <button id="front">Delete</button>`;
  for (const modal of [
    `<dialog>${sure}</dialog><script>document.querySelector("dialog").showModal()</script>`,
    `<div style="position: fixed; inset: 0">${sure}</div>`,
    `<div style="position: fixed; inset: 0"></div><div style="position: fixed; inset: 30%">${sure}</div>`,
  ]) {
    const [first, second] = await linesOf(`${rows}</p>${modal}`);
    assert.match(first, /Sure\? \[button "Delete"/);
    assert.deepEqual([second, await idOf("Delete")], [BLOCKS, "front"]);
  }
  for (const harmless of [
    "<dialog open>Hi</dialog>",
    `<div style="position: fixed; inset: 0; pointer-events: none">Hi</div>`,
  ]) {
    assert(!(await linesOf(`${rows}</p>${harmless}`)).includes(BLOCKS));
  }
});

test("a background that fills the window blocks nothing", async () => {
  assert.deepEqual(
    await linesOf(
      `<canvas style="position: fixed; inset: 0; width: 100%; height: 100%"></canvas><p style="position: relative">Hi`,
    ),
    ["[canvas]", "Hi"],
  );
});

test("the answer has the window's size, and what overflows it", async () => {
  const html = `<main><div class="wide" style="width: 677px"><p>Orders</div><div style="overflow: auto"><p style="width: 900px">Meant</div></main>`;
  await show(html);
  assert.match(await text(), /^Window: 1280x720\nOrders$/m);
  await show(html, { width: 375, height: 667 });
  assert.match(
    await text(),
    /^Window: 375x667\. The page is 685 px wide.*\nOverflows the window: \[div\.wide "Orders" @\w+\], 677 px wide from x=8\nOrders$/m,
  );
  await show(`<style>body { overflow-x: hidden }</style>${html}`, { width: 375, height: 667 });
  assert.match(await text(), /^Overflows the window: \[div\.wide/m);
  await show(`<p>${"w".repeat(80)}`, { width: 375, height: 667 });
  assert.match(await text(), /^Overflows the window: \[p "www/m);
});

test("a dev toolbar is left out, but for its error dialog", async () => {
  // This is how Next.js mounts its overlay.
  await show("<h1>Healthy</h1>");
  await page.evaluate(() => {
    const holder = Object.assign(document.createElement("script"), { style: "display: block; position: absolute" });
    globalThis.tools = document.body
      .appendChild(holder)
      .appendChild(document.createElement("nextjs-portal"))
      .attachShadow({ mode: "open" });
    globalThis.tools.innerHTML = `<button style="position: fixed; bottom: 0">Dev Tools</button>`;
  });
  assert.deepEqual(await lines(), ["# Healthy"]);
  await page.evaluate(
    `tools.innerHTML += '<div style="position: fixed; inset: 0"><div role="dialog" aria-modal="true" aria-label="Build Error">Expected a tag</div></div>'`,
  );
  assert.deepEqual(await lines(), [`[dialog "Build Error"] Expected a tag`, BLOCKS, "# Healthy"]);
});

test("a reference lasts as long as its element, and is stale after that or a reload", async () => {
  const html = `<p>Ann <button id="a">Edit</button><p>Bob <button id="b">Edit</button><form id="f"><button id="s">Save</button></form>`;
  await show(html);
  const save = referenceOf(await text(), "Save");
  assert.deepEqual(await page.evaluate("reader.outlineLines()"), await page.evaluate("reader.outlineLines()"));
  await page.evaluate(`document.body.insertAdjacentHTML("afterbegin", "<button>New</button>")`);
  assert.equal(referenceOf(await text(), "Save"), save);
  for (const target of [save, save.slice(1), "Save", " save ", "css=form button"])
    assert.equal(await idOf(target), "s");
  assert.match(await text({ target: "css=#f" }), new RegExp(`^URL: .*\\n\\[button "Save" ${save}\\]\\n</`, "m"));
  await assert.rejects(idOf("Edit"), /matches 2 elements.*"Edit" @\w+\] in "Ann Edit"\n.*in "Bob Edit"/s);
  await assert.rejects(idOf("Save all"), /Nothing matches.*>\n\[button "Save" @/s);
  await assert.rejects(idOf("css=["), /is not a CSS selector/);
  await page.evaluate("f.innerHTML += ''");
  await assert.rejects(idOf(save), /is stale.*>\n\[button "Save" @/s);
  await show(html);
  await text();
  await assert.rejects(idOf(save), /is stale/);
});

test("a long page is given in parts that each fit in any agent, and lose nothing", async () => {
  const paragraphs = Array.from({ length: 900 }, (_, n) => `段落の本文です ${n}`);
  await show(`<p>${paragraphs.join("<p>")}<p>${"語".repeat(5000)}`);
  let all = "";
  for (let offset = 0; offset >= 0;) {
    const answer = await text({ offset });
    assert(Buffer.byteLength(answer) < 9500);
    all += `${answer}\n`;
    offset = Number(answer.match(/offset: (\d+)$/)?.[1] ?? -1);
  }
  assert.deepEqual([all.match(/^段落.*/gm), all.match(/語/g).length], [paragraphs, 5000]);
  await assert.rejects(text({ offset: -1 }), /offset must be/);
  await assert.rejects(text({ offset: 9999 }), /past the end/);
});

test("an answer names its tab and says if it is hidden, and an unknown argument is refused", async () => {
  await show("Hi");
  assert((await text()).startsWith(`From the tab at ${site.origin}.\n`));
  await page.evaluate(`Object.defineProperty(document, "hidden", { value: true })`);
  assert.match(await text(), /^From the tab .* It is hidden, so its app may be stalled\.$/m);
  await assert.rejects(text({ selector: "p" }), /no argument "selector"\. It takes target, offset/);
});

test("a secret field's value is hidden, and an ordinary one's is not", async () => {
  const fields = (labels, value) =>
    labels.map((label) => `<p><label>${label} <input value="${value}"></label>`).join("");
  await show(`${fields(["Card number", "CVC", "One-time code", "PIN", "API key"], "7391")}${fields(["Notes"], "4242 4242 4242 4242")}
    <p><input autocomplete="cc-csc" value="7391"><p><span>PIN</span><input value="7391"><p><input style="-webkit-text-security: disc" value="7391">
    <p><label><input type="checkbox"> Use <input type="password" value="7391"></label>
    ${fields(["Postal code", "Shipping", "Name on card", "Quantity"], "1020")}`);
  const answer = (await lines()).join("\n");
  assert.doesNotMatch(answer, /7391|4242/);
  assert.deepEqual([answer.match(/value=\(hidden\)/g).length, answer.match(/value="1020"/g).length], [10, 4]);
});

test("a field that takes a password field's place stays hidden as the person types on", async () => {
  const swap = "f.replaceWith(Object.assign(document.createElement('input'), { value: f.value, name: f.name }))";
  const field = (name) =>
    `<p><input name="${name}" type="password"><button onclick="const f = this.previousSibling; ${swap}">Show</button>`;
  await show(`${field("")}${field("wort")}<p><input name="city">`);
  await page.locator("input").first().fill("geh");
  for (const button of await page.locator("button").all()) await button.click();
  for (const input of await page.locator("input").all()) await input.pressSequentially("eim");
  assert.deepEqual((await text()).match(/value=\S+/g), ["value=(hidden)", "value=(hidden)", 'value="eim"']);
});

test("a field that was ever a password field stays one", async () => {
  const field = (reveal) =>
    `<input aria-label="Wort" type="password"><button onclick="const f = this.previousSibling; ${reveal}">Show</button>`;
  const toggled = field("f.type = 'text'");
  site.files.set("/frame", toggled);
  await show(`<p>${toggled}<p>${field("f.replaceWith(Object.assign(document.createElement('input'), { value: f.value }))")}</p>
    <div><template shadowrootmode="open">${toggled}</template></div>`);
  await page.evaluate(
    () =>
      new Promise((onload) =>
        document.body.append(Object.assign(document.createElement("iframe"), { src: "/frame", onload })),
      ),
  );
  let count = 0;
  for (const frame of page.frames()) {
    for (const input of await frame.locator("input").all()) await input.fill(`geheim${count++}`);
    for (const button of await frame.locator("button").all()) await button.click();
  }
  const answer = await text();
  assert.doesNotMatch(answer, /geheim|type=password/);
  assert.equal(answer.match(/value=\(hidden\)/g).length, 4);
});

test("an alert stays one inside a wrapper that listens for clicks, as MUI's Snackbar does", async () => {
  assert.deepEqual(
    await linesOf(`<div role="presentation" onclick=";"><div role="alert">Saved</div></div>
    <div onclick=";">Tea <span role="status">sold out</span></div>`),
    ["[alert] Saved", `[clickable "Tea sold out"]`],
  );
});

test("long options are listed whole, so that they can be told apart and chosen", async () => {
  const options = Array.from({ length: 40 }, (_, n) => `Authentication and Authorization | permission | Can do ${n}`);
  const [line, ...rest] = await linesOf(`<select>${options.map((text) => `<option>${text}`).join("")}</select>`);
  assert(line.includes(`options=("${options[0]}", "${options[1]}", `), line);
  assert.match(line, /", \d+ more\)\]$/);
  assert.deepEqual(rest, []);
});

test("a name is found without the colon or star that ends its label, unless another is exact", async () => {
  await show(`<label>Password: <input id="a"></label><label>Email *<input id="b"></label>
    <label>City: <input id="c"></label><button id="d">City</button><button id="e">*</button>`);
  const found = [];
  for (const name of ["Password", "Email", "City", "City:", "*"]) found.push(await idOf(name));
  assert.deepEqual(found, ["a", "b", "d", "c", "e"]);
  await assert.rejects(idOf(":"), /Nothing matches/);
});
