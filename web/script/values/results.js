// What the agent is told of the way that a tool ended. A tool that ran is never reported as if it had not.

/** @import { Outcome } from "../wire.js" */
import { Refusal } from "../util.js";
import { encodeMessage } from "../wire.js";
import { asJson, isErrorObject } from "./json.js";
import { preview } from "./preview.js";

const MAX_MESSAGE = 64 * 2 ** 20;
const RESULT_MEMBERS = ["content", "structuredContent", "isError", "_meta", "resultType"];
/**
 * For each type of block, the member that holds its content and the others that it may have.
 * @type {Map<unknown, string[]>}
 */
const BLOCK_MEMBERS = new Map([
  ["text", ["text"]],
  ["image", ["data", "mimeType"]],
  ["audio", ["data", "mimeType"]],
  ["resource", ["resource"]],
  ["resource_link", ["uri", "name", "title", "description", "mimeType", "size", "icons"]],
]);

/**
 * @param {any} object
 * @param {string[]} members
 */
const hasOnly = (object, members) =>
  Object.keys(object).every((key) => members.includes(key) || object[key] === undefined);

/** The broker mends a block whose members are wrong in other ways. @param {any} block */
function isBlock(block) {
  const [holder] = BLOCK_MEMBERS.get(block?.type) ?? [];
  return holder !== undefined && typeof block[holder] === (block.type === "resource" ? "object" : "string");
}

/** Documents have `content` too, and would lose their other members as a result. @param {any} value */
function isMcpResult(value) {
  if (!Array.isArray(value?.content) || !value.content.every(isBlock)) return false;
  /** @param {any} block */
  const isPlain = (block) => hasOnly(block, ["type", "annotations", "_meta", ...(BLOCK_MEMBERS.get(block.type) ?? [])]);
  // As JSON, a picture would be a flood of base64.
  const hasMedia = value.content.some((/** @type {any} */ block) => block.type !== "text");
  return hasMedia || (hasOnly(value, RESULT_MEMBERS) && value.content.every(isPlain));
}

/**
 * @param {unknown} value
 * @returns {Outcome}
 */
function describeReturned(value) {
  const { copy, changes } = asJson(value);
  if (copy === undefined || copy === "") return { ok: true, value: "The tool ran, and returned nothing." };
  const note = `The tool ran. What JSON can't hold in its result is rewritten (${changes.join(", ")}).`;
  if (isMcpResult(copy)) {
    const content = [...copy.content];
    // Many agents show a model the blocks alone.
    if (content.length === 0) content.push({ type: "text", text: JSON.stringify(copy.structuredContent ?? copy) });
    const others = Object.entries(copy).filter(([key]) => !RESULT_MEMBERS.includes(key));
    if (others.length > 0) content.push({ type: "text", text: JSON.stringify(Object.fromEntries(others)) });
    if (changes.length > 0) content.push({ type: "text", text: note });
    return { ok: true, result: { ...copy, content } };
  }
  const told = changes.length > 0 ? `${note}\n${JSON.stringify(copy)}` : copy;
  // Members of its own do not make a failure a success.
  if (Array.isArray(copy?.content) && copy.isError === true) {
    return { ok: false, error: changes.length > 0 ? told : JSON.stringify(copy) };
  }
  return { ok: true, value: told };
}

/** @param {any} thrown */
function describeThrown(thrown) {
  if (thrown === undefined || thrown === null || thrown === "") return "The tool failed, and gave no reason.";
  if (isErrorObject(thrown)) {
    const details = JSON.stringify(asJson({ ...thrown, cause: thrown.cause }).copy);
    return String(thrown.message || thrown) + (details === "{}" ? "" : `\n${details}`);
  }
  return typeof thrown === "object" ? JSON.stringify(asJson(thrown).copy) : String(thrown);
}

/**
 * The `result` message for what a tool gave or threw.
 * @param {string} id
 * @param {() => unknown} execute
 */
export async function outcomeOf(id, execute) {
  let [value, hasThrown] = [/** @type {unknown} */ (undefined), false];
  try {
    value = await execute();
  } catch (thrown) {
    [value, hasThrown] = [thrown, true];
  }
  /** @param {Outcome} members */
  const message = (members) => encodeMessage({ type: "result", id, ...members });
  try {
    /** @type {Outcome} */
    const members = hasThrown
      ? { ok: false, error: describeThrown(value), ...(value instanceof Refusal && { ran: false }) }
      : describeReturned(value);
    // A string follows the JSON unescaped, which is faster for a large one.
    const plain = "value" in members && typeof members.value === "string" && members.value;
    const text = plain ? `${message({ ok: true })}\0${plain}` : message(members);
    if (text.length * 3 < MAX_MESSAGE || new Blob([text]).size < MAX_MESSAGE) return text;
  } catch {
    // It is too large even to be written out.
  }
  const start = `is too large to send (the limit is 64 MiB). It begins:\n${preview([value])}`;
  if (hasThrown) return message({ ok: false, error: `The tool failed, and its error ${start}` });
  return message({ ok: true, value: `The tool ran, but its result ${start}` });
}
