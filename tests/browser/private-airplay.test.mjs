// A dev server on 127.0.0.1, beside a service that has its port on every other address, as a Mac's AirPlay has 5000.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import path from "node:path";
import test from "node:test";
import { openSites } from "./sites.mjs";

function serve(port) {
  const server = globalThis.http.createServer((_, response) => response.writeHead(403).end());
  server.listen({ port, host: "::", ipv6Only: true }, () => console.log("listening"));
}

test("every connection to localhost reaches the project's server, and none the service", async (t) => {
  const world = await openSites(t);
  const tree = await world.tree("one", "<p>Mine");
  const service = spawn(process.execPath, ["-e", `(${serve})(${new URL(tree.origin).port})`], {
    cwd: path.parse(world.root).root,
    stdio: ["ignore", "pipe", "inherit"],
  });
  const closed = once(service, "close");
  world.onEnd(() => (service.kill(), closed));
  await once(service.stdout, "data");
  const agent = await tree.agent();
  assert.match(await agent.open(), /Mine/);
  // Each socket is a connection of its own, and only the project's server takes one.
  const opens = `new Promise((end) => Object.assign(new WebSocket("ws://" + location.host), { onopen: () => end(true), onerror: () => end(false) }))`;
  for (let count = 0; count < 12; count++) assert.equal(await agent.evaluate(opens), "true");
});
