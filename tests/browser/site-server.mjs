// A dev server for the folder that it is started in. It serves the files there, and a small API.

import fs from "node:fs";
import http from "node:http";
import https from "node:https";
import { WebSocketServer } from "ws";

const routes = {
  "/api/invalid": (_, response) =>
    response.writeHead(422, { "content-type": "application/json" }).end('{"email":"is taken"}'),
  "/api/slow": (_, response) => setTimeout(() => response.end("slow answer"), 700),
  "/api/never": () => {},
  "/api/events": (_, response) => response.writeHead(200, { "content-type": "text/event-stream" }).write("data: 1\n\n"),
  "/login": ({ searchParams }, response) =>
    response.writeHead(302, { "set-cookie": `user=${searchParams.get("as")}; HttpOnly`, location: "/me" }).end(),
  "/me": (_, response, request) =>
    response.writeHead(200, { "content-type": "text/html" }).end(`<p>Cookie: ${request.headers.cookie ?? "none"}`),
  "/away": ({ searchParams }, response) => response.writeHead(302, { location: searchParams.get("to") }).end(),
  "/export": (_, response) =>
    response.writeHead(200, { "content-disposition": "attachment; filename=rows.csv" }).end("a,b"),
};

function answer(request, response) {
  const url = new URL(request.url, "http://site");
  if (url.pathname !== "/favicon.ico") fs.appendFileSync("requests.log", `${url.pathname}\n`);
  if (routes[url.pathname]) return routes[url.pathname](url, response, request);
  const file = `.${url.pathname === "/" ? "/index.html" : url.pathname}`;
  const found = fs.existsSync(file);
  response.writeHead(found ? 200 : 404, {
    "content-type": file.endsWith(".js") ? "text/javascript" : "text/html; charset=utf-8",
  });
  response.end(found ? fs.readFileSync(file) : "<h1>No such page</h1>");
}

const pem = fs.existsSync("dev.pem") && fs.readFileSync("dev.pem");
const server = pem ? https.createServer({ key: pem, cert: pem }, answer) : http.createServer(answer);
new WebSocketServer({ server }).on("connection", (socket) => socket.send(`from ${process.cwd()}`));
server.listen(0, "127.0.0.1", () => console.log(`${pem ? "https" : "http"}://localhost:${server.address().port}`));
