// What a session can do in its own tab, and what each call tells it.

import assert from "node:assert/strict";
import test from "node:test";
import { eventually } from "./harness.mjs";
import { click, openPage } from "./sites.mjs";

const log = `<output id=log style="display: block; height: 40px"></output><script>const say = (text) => document.querySelector("#log").append(text + ";")</script>`;

test("each action is the browser's real input, and its answer shows the effect", async (t) => {
  const { agent, tree, opened } = await openPage(
    t,
    `<title>Form</title>${log}
    <button onclick="say('click ' + event.isTrusted)" ondblclick="say('double')" oncontextmenu="say('right'); return false">Press</button>
    <style>#tip { display: none } #help:hover + #tip { display: block }</style><span id=help>Help</span><p id=tip>The tip</p>
    <form onsubmit="say('sent ' + this.who.value); return false"><label>Name <input name=who value=old onkeydown="keys.push(event.key)"></label></form>
    <label>Day <input type=date onchange="say(this.value)"></label>
    <label>Size <select onchange="say(this.value)"><option>Small<option value=l>Large</select></label>
    <label>Picture <input type=file onchange="this.files[0].text().then(say)"></label>
    <div id=card draggable=true ondragstart="event.dataTransfer.setData('text', 'card')">Card</div>
    <div id=bin ondragover="return false" ondrop="say('dropped ' + event.dataTransfer.getData('text'))">Bin</div>
    <a href="/next.html">Next</a><div style="height: 3000px"></div><script>keys = []</script>`,
  );
  assert.match(opened, /Title: Form[^]*Press/);
  assert.match(await agent.act(click("Press")), /^The step ran[^]*\+ .*click true;/);
  assert.match(await agent.act({ action: "double_click", target: "Press" }), /\+ .*double;/);
  assert.match(await agent.act({ action: "right_click", target: "Press" }), /\+ .*right;/);
  assert.match(await agent.act({ action: "hover", target: "css=#help" }), /\+ The tip/);
  const typed = await agent.act(
    { action: "fill", target: "Name", text: "Zoë" },
    { action: "type", text: " B!" },
    { action: "press", text: "Enter" },
  );
  assert.match(typed, /^All 3 steps ran[^]*sent Zoë B!;/);
  assert.equal(await agent.evaluate("keys.join()"), " ,B,!,Enter");
  assert.match(await agent.act({ action: "fill", target: "Day", text: "2026-02-03" }), /2026-02-03;/);
  assert.match(await agent.act({ action: "select", target: "Size", text: "Large" }), /\+ .*;l;/);
  tree.write("note.txt", "the file's text");
  const upload = { action: "upload", target: "Picture", text: "note.txt" };
  assert.match(await agent.act(upload, { action: "wait", text: "the file's text" }), /the file's text;/);
  assert.match(await agent.failToAct({ ...upload, text: "../config.toml" }), /This project has no such file/);
  assert.match(await agent.act({ action: "drag", target: "css=#card", to: "css=#bin" }), /dropped card;/);
  await agent.act({ action: "scroll", text: "bottom" });
  assert(Number(await agent.evaluate("scrollY")) > 2000);
  tree.write("next.html", "<h1>The next page</h1>");
  assert.match(await agent.act(click("Next")), /# The next page/);
  assert.match(await agent.act({ action: "back" }), /Title: Form/);
});

test("a target that is missing, ambiguous, stale, covered or disabled is not clicked, and the answer says which steps ran", async (t) => {
  const { agent, opened } = await openPage(
    t,
    `${log}<button onclick="say('first')">Delete</button><button onclick="say('second')">Delete</button>
    <button onclick="this.remove()">Once</button><button disabled>Later</button>
    <button onclick="setTimeout(() => late.disabled = false, 900)">Arm</button><button id=late disabled onclick="say('late')">Fire</button>
    <p style="position: relative"><button onclick="say('under')">Under</button><span role=dialog aria-label=Banner style="position: absolute; inset: -5px">Banner</span>`,
  );
  assert.match(await agent.failToAct(click("Delete")), /Step 1 failed[^]*Delete[^]*Delete/);
  assert.match(await agent.failToAct(click("Delet")), /Step 1 failed[^]*Delete/);
  const [once] = opened.match(/(?<="Once" )@\w+/);
  assert.match(
    await agent.failToAct(click(once), click(once), click("Arm")),
    /^Step 1 ran. Step 2 failed, and no later one ran/,
  );
  assert.match(await agent.failToAct(click("Later")), /is disabled/);
  assert.match(await agent.failToAct(click("Under")), /is covered[^]*Banner/);
  assert.match(await agent.failToAct(click("Arm"), { action: "fill" }), /Nothing was run, because of step 2/);
  assert.match(await agent.act(click("Arm")), /Nothing in the page's text has changed/);
  await agent.act(click("Fire"));
  assert.equal(await agent.evaluate("log.textContent"), "late;");
});

test("a target that moves as the mouse comes is clicked where it goes, and nothing else is", async (t) => {
  const { agent } = await openPage(
    t,
    `${log}<style>button { display: block; height: 30px } #tip { display: none; height: 30px } #help:hover + #tip { display: block }</style>
    <div id=help>Help</div><div id=tip>The tip</div><button onclick="say('keep')">Keep</button><button onclick="say('erase')">Erase</button>`,
  );
  await agent.act({ action: "hover", target: "css=#help" }, click("Keep"));
  assert.equal(await agent.evaluate("log.textContent"), "keep;");
});

test("a step waits for its request and its render, and for no stream or poll", async (t) => {
  const { agent } = await openPage(
    t,
    `${log}<button onclick="fetch('/api/slow').then((it) => it.text()).then((text) => setTimeout(say, 100, text))">Load</button>
    <button onclick="fetch('/api/invalid', { method: 'POST', body: '{}' }); throw new Error('broken handler')">Save</button>
    <button onclick="new EventSource('/api/events'); fetch('/api/events'); (async () => { for (;;) await fetch('/me') })(); say('live')">Watch</button>`,
  );
  assert.match(await agent.act(click("Load")), /\+ .*slow answer;/);
  assert.match(await agent.act(click("Save")), /New errors[^]*broken handler[^]*422[^]*is taken/);
  const watched = await agent.act(click("Watch"));
  assert.match(watched, /live;/);
  assert.doesNotMatch(watched, /not waited for|broken handler/);
  assert.match(await agent.call("page_network", {}), /GET \S*\/me/);
  assert.match(await agent.call("page_console", {}), /broken handler/);
});

test("a request that is sent again before it is answered is waited for, as React's StrictMode sends each twice", async (t) => {
  const { agent, opened } = await openPage(
    t,
    `${log}<button onclick="load('again')">Load</button><script>
    function load(text) {
      const first = new AbortController();
      fetch("/api/slow", first).catch(() => {});
      setTimeout(() => first.abort(), 100);
      fetch("/api/slow").then(() => say(text));
    }
    load("loaded");
    </script>`,
  );
  assert.match(opened, /loaded;/);
  assert.match(await agent.act(click("Load")), /\+ .*again;/);
  assert.doesNotMatch(opened, /New errors/);
});

test("a missing icon is an error only if the page names it", async (t) => {
  const { agent, tree } = await openPage(t, "<p>Plain");
  const consoleAfterIcon = async (name) => {
    const script = `performance.getEntriesByName(location.origin + "/${name}").length`;
    await eventually("the icon is asked for", async () => (await agent.evaluate(script)) === "1");
    return agent.call("page_console", {});
  };
  assert.doesNotMatch(await consoleAfterIcon("favicon.ico"), /404/);
  tree.write("index.html", `<link rel="icon" href="/logo.png">`);
  await agent.open();
  assert.match(await consoleAfterIcon("logo.png"), /logo\.png: status 404/);
});

test("dialogs, windows, downloads, frames, shadow roots and error pages each have a clear outcome", async (t) => {
  const { agent, tree } = await openPage(
    t,
    `${log}<button onclick="say(confirm('Sure?') + ' ' + prompt('Name?'))">Ask</button><a href="/me" target=_blank>Aside</a><a href="/export">Export</a>
    <iframe style="margin: 40px" srcdoc="<button onclick='this.textContent = 42'>In a frame</button>"></iframe>
    <div><template shadowrootmode=open><button onclick="say('shadow')">In a shadow</button></template></div>`,
  );
  assert.match(
    await agent.act({ ...click("Ask"), text: "Kim" }),
    /confirm\) was accepted. It said: "Sure\?"[^]*true Kim;/,
  );
  assert.match(await agent.act(click("Aside")), /new window.*\/me"/);
  assert.match(await agent.act(click("Export")), /download.*rows.csv/);
  assert.match(await agent.act(click("In a frame")), /\+ .*42/);
  assert.match(await agent.act(click("In a shadow")), /shadow;/);
  assert.match(await agent.open({ url: "/missing" }), /status 404[^]*No such page/);
  await tree.stop();
  assert.match(await agent.error("page_open", {}), /No server is running in this project.*folder: ".+"$/);
  await tree.serve();
  assert.match(await agent.open(), new RegExp(`URL: ${tree.origin}/`));
});

test("a window's size and scheme hold, a screenshot is a real picture, and a script's value is a result", async (t) => {
  const { agent } = await openPage(
    t,
    `<body style="margin: 0"><div id=box style="width: 120px; height: 9000px; background: red">Box</div><button style="width: 80px; height: 30px">Small</button>`,
  );
  await agent.open({ width: 375, height: 600, dark: true });
  await agent.open();
  assert.equal(await agent.evaluate("[innerWidth, matchMedia('(prefers-color-scheme: dark)').matches]"), "[375,true]");
  const sizeOf = async (args) => {
    const png = Buffer.from((await agent.result("page_screenshot", args)).content[0].data, "base64");
    return [png.readUInt32BE(16), png.readUInt32BE(20)];
  };
  assert.deepEqual(await sizeOf({}), [375, 600]);
  assert.deepEqual(await sizeOf({ target: "Small" }), [80, 30]);
  assert.equal((await sizeOf({ full_page: true }))[1], 2000);
  assert.equal(await agent.evaluate("const answer = await fetch('/api/slow'); answer.text()"), "slow answer");
  assert.equal(await agent.evaluate("{ a: [1] }"), '{"a":[1]}');
  assert.match(await agent.error("page_eval", { script: "missing.name" }), /ReferenceError/);
  assert.match(await agent.error("page_open", { width: 5 }), /from 200 to 4000/);
});
