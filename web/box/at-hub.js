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
  /** It grows until a broker speaks, as one that listens may refuse. */
  let wait = 200;
  const runSocket = () =>
    new Promise((resolve) => {
      socket = new WebSocket(address);
      socket.onmessage = ({ data }) => {
        wait = 200;
        on.message(JSON.parse(data));
      };
      socket.onclose = resolve;
    });
  (async () => {
    for (;;) {
      await runSocket();
      on.down();
      do {
        await pause(wait);
        wait = Math.min(wait * 2, 10_000);
      } while (!(await isListening(location.host)));
    }
  })();
  return (text) => socket.send(text);
});
