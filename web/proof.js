// How the status page and the extension meet a broker. Another program may hold the port, so the key
// is never sent, and nothing is said or believed until the other end has proved that it has it too.

const PROVE_WITHIN = 5000;

/** @param {ArrayBuffer | Uint8Array} bytes */
const hex = (bytes) => [...new Uint8Array(bytes)].map((byte) => byte.toString(16).padStart(2, "0")).join("");
/** @param {string} text */
const utf8 = (text) => new TextEncoder().encode(text);

/**
 * Resolves, when the socket is over, to why.
 * @template Message
 * @param {WebSocket} socket One that is not open yet.
 * @param {string} key
 * @param {{first?: object, last?: object}} members What goes with the nonce, and what with the proof.
 * @param {(message: Message) => void} onMessage Gets what a proven broker says.
 * @returns {Promise<"down" | "silent" | "stranger">}
 */
export function meet(socket, key, { first, last }, onMessage) {
  const ours = hex(crypto.getRandomValues(new Uint8Array(16)));
  const secret = crypto.subtle.importKey("raw", utf8(key), { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
  /** @param {string} role @param {string} theirs */
  const proofOf = async (role, theirs) => {
    return hex(
      await crypto.subtle.sign("HMAC", await secret, utf8(`${role} ${new URL(socket.url).port} ${ours} ${theirs}`)),
    );
  };
  return new Promise((resolve) => {
    /** @param {"silent" | "stranger"} why */
    const hangUp = (why) => {
      resolve(why);
      socket.close();
    };
    const deadline = setTimeout(hangUp, PROVE_WITHIN, "silent");
    /** A stranger may close the socket before its proof has been checked. */
    let checked = Promise.resolve();
    /** @param {string | Blob} data */
    const check = async (data) => {
      const challenge = await new Response(data).json().catch(() => undefined);
      if (challenge?.proof !== (await proofOf("broker", challenge?.nonce))) return hangUp("stranger");
      clearTimeout(deadline);
      const answer = JSON.stringify({ ...last, proof: await proofOf("page", challenge.nonce) });
      socket.onmessage = ({ data }) => onMessage(JSON.parse(data));
      socket.send(answer);
    };
    socket.onopen = () => socket.send(JSON.stringify({ ...first, hello: ours }));
    socket.onclose = () => checked.then(() => resolve("down"));
    socket.onmessage = ({ data }) => {
      socket.onmessage = null;
      checked = check(data);
    };
  });
}

/**
 * Browsers slow down WebSockets after failures, so while the port is closed only fetches knock.
 * @param {string} host
 */
export function isListening(host) {
  const knock = fetch(`http://${host}/tabmux.js`, {
    mode: "no-cors",
    cache: "no-store",
    signal: AbortSignal.timeout(PROVE_WITHIN),
  });
  return knock.then(
    () => true,
    () => false,
  );
}
