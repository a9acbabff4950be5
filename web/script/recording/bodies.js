// Keeps the start of what a request sent and was answered, without taking anything from the page.

import { tagOf } from "../values/json.js";

const BODY_CHARACTERS = 6000;
/** While a copy is being read, the page's cancelling its own does not close the connection. */
const BODY_TIMEOUT_MS = 1000;
const TEXT_TYPE = /^$|^text\/|json|xml|urlencoded|graphql/i;

/** It is copied, as a slice would keep the whole string in memory. @param {string} text */
const startOfText = (text) =>
  text.length > BODY_CHARACTERS ? structuredClone(`${text.slice(0, BODY_CHARACTERS)}...`) : text;

/** A body that is at hand. @param {any} body @returns {string} */
export function startOfBody(body) {
  const kind = tagOf(body);
  if (body === undefined || body === null) return "";
  if (kind === "String" || kind === "URLSearchParams") return startOfText(String(body));
  if (kind === "FormData") {
    const fields = [...body].map(([key, value]) => `${JSON.stringify(key)}: ${JSON.stringify(startOfBody(value))}`);
    return startOfText(`FormData {${fields.join(", ")}}`);
  }
  const size = body.size ?? body.byteLength;
  return `(${kind}${kind === "File" ? ` ${body.name}` : ""}${typeof size === "number" ? `, ${size} bytes` : ""})`;
}

/**
 * Reads from a copy, which is made before this returns.
 * @param {Request | Response} message
 * @returns {Promise<string>}
 */
export async function startOfMessage(message) {
  let text = "";
  let timer;
  try {
    const type = message.headers.get("content-type") ?? "";
    if (!TEXT_TYPE.test(type)) return `(${type.split(";")[0]}, not kept)`;
    const reader = message.clone().body?.getReader();
    if (!reader) return "";
    let isCut = false;
    const giveUp = () => {
      isCut = true;
      reader.cancel().catch(() => {});
    };
    timer = setTimeout(giveUp, BODY_TIMEOUT_MS);
    const decoder = new TextDecoder();
    for (let chunk; !(chunk = await reader.read()).done;) {
      text += decoder.decode(chunk.value.subarray(0, 4 * BODY_CHARACTERS), { stream: true });
      if (text.length > BODY_CHARACTERS) giveUp();
    }
    return startOfText(isCut ? `${text}...` : text);
  } catch {
    return `${text}(could not be read)`;
  } finally {
    clearTimeout(timer);
  }
}

/** A good answer that may be a stream is left wholly to the page. @param {Response} response */
export function startOfAnswer(response) {
  const { ok, headers } = response;
  const isWhole = headers.has("content-length") || /[/+]json\b(?!-)/i.test(headers.get("content-type") ?? "");
  return !ok || isWhole || response.status === 204 ? startOfMessage(response) : "(streamed, not kept)";
}
