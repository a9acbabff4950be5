// The recent requests of one load of a page, and their text for an agent.

import { byteLength, clip } from "../inspect/text.js";
import { HIDDEN, hideEchoes, hideSecrets, isSecret } from "../values/secrets.js";

/**
 * @typedef {object} Sent
 * @property {string} method Or, where that is not known, what asked: `img`, `WebSocket`.
 * @property {string} url
 * @property {number} [at] On the page's clock.
 * @property {string[][]} [headers]
 * @property {string | Promise<string>} [body]
 *
 * @typedef {object} Answered
 * @property {string} outcome
 * @property {boolean} [hasFailed]
 * @property {number} [at]
 * @property {string[][]} [headers]
 * @property {string | Promise<string>} [body]
 *
 * @typedef {object} Exchange
 * @property {number} id
 * @property {number} serial It gets a new one when it is answered, so that a reader with a cursor sees that.
 * @property {Sent & {at: number}} sent
 * @property {Answered & {at: number}} [answered]
 */

/** Failed requests have their own limit, so that polling can't push one out. */
const KEPT_REQUESTS = 100;
const BRIEF_BODY_BYTES = 300;

export class Traffic {
  /** The newest serial number. */
  latest = 0;
  #lastId = 0;
  #dropped = 0;
  /** By serial number. @type {Exchange[]} */
  #kept = [];

  /** @param {Exchange["sent"]} sent */
  begin(sent) {
    return this.#keep({ id: ++this.#lastId, serial: 0, sent });
  }

  /** @param {Exchange} exchange @param {Exchange["answered"]} answered */
  end(exchange, answered) {
    this.#keep(Object.assign(exchange, { answered }));
  }

  /** @param {Exchange} exchange */
  #keep(exchange) {
    exchange.serial = ++this.latest;
    const others = this.#kept.filter((other) => other !== exchange);
    const alike = others.filter((other) => !other.answered?.hasFailed === !exchange.answered?.hasFailed);
    const oldest = alike.length < KEPT_REQUESTS ? undefined : alike[0];
    this.#dropped = Math.max(this.#dropped, oldest?.serial ?? 0);
    this.#kept = [...others.filter((other) => other !== oldest), exchange];
    return exchange;
  }

  /** @param {number} id */
  find(id) {
    return this.#kept.find((exchange) => exchange.id === id);
  }

  /** The requests that began or ended after a serial number, and whether any are no longer kept. @param {number} after */
  read(after) {
    return { entries: this.#kept.filter(({ serial }) => serial > after), hasGaps: this.#dropped > after };
  }
}

/** Further lines are indented, so that one item can't pass for several. @param {string} text */
export const hangingIndent = (text) => text.split(/\r\n?|[\n\u2028\u2029]/).join("\n  ");

/** @param {string} text @param {number} most */
export function clipToBytes(text, most) {
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(Math.max(most, 0)));
  return clip(text, read);
}

/** @param {string} url @param {number} most */
export const shownAddress = (url, most = 300) =>
  url.startsWith("data:") ? "data:..." : clipToBytes(hideSecrets(url), most);

/** @param {Exchange} exchange @param {number} [addressBytes] */
function exchangeHeading({ id, sent, answered }, addressBytes) {
  const outcome = answered ? `${answered.outcome}, ${Math.round(answered.at - sent.at)} ms` : "pending";
  return `#${id} ${(sent.at / 1000).toFixed(1)}s ${sent.method} ${shownAddress(sent.url, addressBytes)}: ${outcome}`;
}

/** @param {Exchange} exchange */
async function shownBodies({ sent, answered }) {
  const [asked = "", answer = ""] = await Promise.all([sent.body, answered?.body]);
  return { sent: hideSecrets(asked), answered: hideEchoes(hideSecrets(answer), `${sent.url}\n${asked}`) };
}

/** The start of a failed request's bodies, each on an indented line. @param {Exchange} exchange */
export async function briefBodies(exchange) {
  if (!exchange.answered?.hasFailed) return "";
  const bodies = Object.entries(await shownBodies(exchange)).filter(([, body]) => body);
  return bodies
    .map(([side, body]) => `\n  ${side}: ${clipToBytes(body.replace(/\s+/g, " "), BRIEF_BODY_BYTES)}`)
    .join("");
}

/** @param {Exchange} exchange */
export const showExchange = async (exchange) => exchangeHeading(exchange) + (await briefBodies(exchange));

/** @param {Exchange} exchange @param {number} room In bytes. */
export async function showExchangeInFull(exchange, room) {
  const bodies = await shownBodies(exchange);
  /** @param {string[][]} headers */
  const listed = (headers = []) =>
    headers
      .map(([key, value]) => `\n${key}: ${isSecret(key, value) ? HIDDEN : clip(hideSecrets(value), 200)}`)
      .join("");
  /** @type {[string, string, number][]} A title, a text, and the share of the room left that it may take. */
  const parts = [
    ["Request headers:", listed(exchange.sent.headers), 1 / 6],
    ["Request body:", bodies.sent && `\n${bodies.sent}`, 1 / 2],
    ["Response headers:", listed(exchange.answered?.headers), 1 / 3],
    ["Response body:", bodies.answered && `\n${bodies.answered}`, 1],
  ];
  const lines = [exchangeHeading(exchange, 2000)];
  for (const [title, text, share] of parts) {
    const left = room - byteLength(lines.join("\n"));
    if (text) lines.push(clipToBytes(title + hangingIndent(text), Math.floor(left * share)));
  }
  return lines;
}
