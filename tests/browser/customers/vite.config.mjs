// An app with four things to mend, which customers.test.mjs lists. It knows nothing of tabmux.

import { json } from "node:stream/consumers";
import react from "@vitejs/plugin-react";

const customers = [{ name: "Ann Lee", email: "ann.lee@accounts.example.com", plan: "Pro", city: "Oslo", seats: 3 }];
const sessions = new Map();
const profile = { company: "Acme" };

/** Gives the status and the body. */
function answer({ method, url, headers }, body, response) {
  if (url === "/login") {
    if (body.password !== `${body.user}-secret`) return [401, { detail: "Wrong user or password" }];
    const id = `s${Math.random()}`;
    sessions.set(id, body.user);
    response.setHeader("set-cookie", `sid=${id}; Path=/; HttpOnly; SameSite=Lax`);
    return [200, { user: body.user }];
  }
  const user = sessions.get(headers.cookie?.match(/sid=([^;]+)/)?.[1]);
  if (url === "/me") return [200, { user }];
  if (!user) return [401, { detail: "Not logged in" }];
  if (url === "/profile") return [200, Object.assign(profile, body)];
  if (method === "GET") return [200, customers];
  if (!Number.isInteger(body.seats))
    return [422, { detail: [{ loc: ["body", "seats"], msg: "Input should be a valid integer", input: body.seats }] }];
  customers.push(body);
  return [201, body];
}

const api = {
  name: "api",
  configureServer({ middlewares }) {
    middlewares.use("/api", async (request, response) => {
      const [status, body] = answer(request, request.method === "GET" ? {} : await json(request), response);
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
    });
  },
};

export default { plugins: [react(), api] };
