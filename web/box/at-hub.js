// The box as the hub serves it, for a page with tabmux.js.

import { isListening } from "../proof.js";
import { pause } from "../script/util.js";
import { startBox } from "./box.js";

startBox((site, query, on) => {
  const address = new URL(`ws://${location.host}/comments?${query}`);
  // The page chose the rest, and has no say in which site it is.
  address.searchParams.set("site", site);
  /** @type {WebSocket} */
  let socket;
  const converse = () =>
    new Promise((resolve) => {
      socket = new WebSocket(address);
      socket.onmessage = ({ data }) => on.message(JSON.parse(data));
      socket.onclose = resolve;
    });
  (async () => {
    for (;;) {
      await converse();
      on.down();
      for (let wait = 200; !(await pause(wait).then(() => isListening(location.host)));)
        wait = Math.min(wait * 2, 10_000);
    }
  })();
  return (text) => socket.send(text);
});
