// A session's own tab on each framework's starting app, to which nothing of tabmux is added.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { DJANGO_ADMIN, createApp, frameworksMissing as skip } from "./frameworks.mjs";
import { eventually, openWorld } from "./harness.mjs";
import { click, fill, withOwnTab } from "./sites.mjs";

async function serveApp(t, name) {
  const world = await openWorld(t, { browser: false, approved: false });
  const app = await createApp(world, name);
  const origin = await app.serve();
  return { app, origin, agent: withOwnTab(await world.agent({ project: name })) };
}

test("a Next.js app is found and read, and a page that the session adds is used", { skip }, async (t) => {
  const { app, origin, agent } = await serveApp(t, "next");
  const opened = await agent.open();
  assert(opened.includes(`URL: ${origin}/\n`), opened);
  assert.match(opened, /# To get started, edit the page\.js file/);
  assert.doesNotMatch(opened, /error|Dev Tools/i);

  fs.mkdirSync(path.join(app.folder, "app/count"));
  fs.writeFileSync(
    path.join(app.folder, "app/count/page.js"),
    `"use client";
    import { useState } from "react";
    export default function Count() {
      const [count, setCount] = useState(0);
      return <><button onClick={() => setCount(count + 1)}>Add</button><p>Count: {count}</p>
        <button onClick={() => count.save()}>Save</button></>;
    }`,
  );
  await eventually("Next.js has the page", async () => (await agent.open({ url: "/count" })).includes("Count: 0"));
  assert.match(await agent.act(click("Add")), /\+ Count: 1/);
  assert.match(await agent.act(click("Save")), /count\.save is not a function\n.*app\/count\/page\.js:6:/);
});

test("a session logs in to a Django app's admin and adds a row", { skip }, async (t) => {
  const { app, agent } = await serveApp(t, "django");
  assert.match(await agent.open(), /# The install worked successfully/);
  assert.match(await agent.open({ url: "/admin/auth/group/add/" }), /Title: Log in/);
  const { user, password } = DJANGO_ADMIN;
  assert.match(await agent.act(fill("Username:", user), fill("Password:", password), click("Log in")), /# Add group/);
  assert.match(await agent.act(click("Save")), /This field is required\.\n\[textbox "Name:" invalid/);

  const permission = "Authentication and Authorization | user | Can view user";
  const saved = await agent.act(
    fill("Name:", "Editors"),
    { action: "select", target: "css=#id_permissions_from", text: permission },
    click("Choose selected permissions"),
    click("Save"),
  );
  assert.match(saved, /The group .*Editors.* was added successfully/);
  const query = "print(list(Group.objects.values_list('name', 'permissions__codename')))";
  assert.match(await app.run("python3", "manage.py", "shell", "-c", query), /\[\('Editors', 'view_user'\)\]/);
});
