// As much of a window as the connection's code needs, and a link on which the test plays the broker.

import { setImmediate } from "node:timers/promises";

/** Lets all that is ready run. */
export const settle = () => setImmediate();

/** Makes the global object a new page with the clock stopped. Returns what the page logs. */
export function openWindow(t) {
  const [events, logged] = [new EventTarget(), []];
  Object.assign(globalThis, {
    window: globalThis,
    top: globalThis,
    document: Object.assign(new EventTarget(), { title: "Title" }),
    location: new URL("http://localhost:5173/"),
    navigation: Object.assign(new EventTarget(), { currentEntry: {} }),
    Element: class {},
    MutationObserver: class {
      observe() {}
    },
    addEventListener: events.addEventListener.bind(events),
    dispatchEvent: events.dispatchEvent.bind(events),
  });
  t.mock.timers.enable({ apis: ["setTimeout"] });
  for (const level of ["info", "warn"]) t.mock.method(console, level, (line) => logged.push(line));
  return logged;
}

/** It grants every registration. Each opening of a link is one of its `sockets`. */
export function fakeHub() {
  const sockets = [];
  const linkTo = (port, statedProject, on) => {
    let socket;
    return {
      open() {
        const opened = (socket = { port, project: statedProject(), sent: [] });
        opened.tell = (message) => opened.closedWith ?? on.message(message);
        sockets.push(opened);
        queueMicrotask(() => opened.tell({ type: "hello" }));
      },
      close(code) {
        if (socket) socket.closedWith ??= code;
      },
      send(text) {
        const [json, value] = text.split("\0");
        const message = { ...JSON.parse(json), ...(value && { value }) };
        const { type, id, tab, claim } = message;
        const { sent, tell } = socket;
        sent.push(message);
        if (type === "register")
          queueMicrotask(() => tell({ type: "registered", id, client: tab, claim, problems: [] }));
      },
    };
  };
  const openSockets = () => sockets.filter(({ closedWith }) => !closedWith);
  return {
    linkTo,
    sockets,
    /** The tools' names of each tab that serves a session. */
    offered: () =>
      openSockets()
        .map(({ sent }) => sent.findLast(({ type }) => type.endsWith("register")))
        .filter(({ type }) => type === "register")
        .map(({ tools }) => tools.map(({ name }) => name)),
    /** Calls a tool of the latest socket's tab, and gives its answer if that is ready. */
    async call(tool, id = tool) {
      const { tell, sent } = openSockets().at(-1);
      tell({ type: "call", id, tool, args: {} });
      tell({ type: "start", id });
      await settle();
      return sent.findLast((message) => message.type === "result" && message.id === id)?.value;
    },
  };
}
