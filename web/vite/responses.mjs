// Adds a tag to the HTML that a dev server answers with, whichever framework wrote it.

/** @import { IncomingMessage, ServerResponse } from "node:http" */

/** What must stay ahead of the tag, in bytes read as Latin-1: a byte order mark, comments, the doctype, <html> and <head>. */
const OPENING = /^(?:\xEF\xBB\xBF|\s|<!--.*?-->|<(?:!doctype|\?xml|html|head)(?:\s(?:"[^"]*"|'[^']*'|[^>"'])*)?>)*/is;
/** What may turn out to be more of the opening, once the next chunk has come. */
const UNFINISHED = /^(\xEF\xBB?|<[^>]*|<!--.*|<(html|head)\s.*)?$/is;
/** The error pages of Vite and Astro have no content type, and browsers go by how they start. */
const STARTS_AS_HTML = /^\s*<(!doctype html|html|head|title|script)\b/i;

/**
 * Whether the browser will show the answer as a page. HTML that a script fetches is the app's data.
 * @param {IncomingMessage} request
 */
function asksForPage({ headers }) {
  const destination = headers["sec-fetch-dest"];
  // Browsers name the destination only to loopback and over https.
  return destination ? /^(document|i?frame)$/.test(String(destination)) : !!headers["upgrade-insecure-requests"];
}

/**
 * Sets the headers that were given to `writeHead`, in any of its three forms.
 * @param {ServerResponse} response
 * @param {object} headers
 */
function setHeaders(response, headers) {
  const flat = Array.isArray(headers) && typeof headers[0] === "string" ? headers : undefined;
  const pairs =
    flat?.flatMap((name, n) => (n % 2 ? [] : [[name, flat[n + 1]]])) ??
    (Array.isArray(headers) ? headers : Object.entries(headers));
  for (const [name] of pairs) response.removeHeader(name);
  for (const [name, value] of pairs) response.appendHeader(name, value);
}

/**
 * Puts `tag` ahead of everything that runs in the page, if the answer is one. Only its opening is held back, so a
 * streamed page still streams.
 * @param {IncomingMessage} request
 * @param {ServerResponse} response
 * @param {string} tag In ASCII, which suits any page's encoding.
 * @param {string} mark A page that has this text near its start has the tag already.
 */
export function addToPage(request, response, tag, mark) {
  if (!asksForPage(request)) return;
  // A cached copy may lack the tag or have another worktree's, and a compressed one can't be edited.
  for (const name of ["if-none-match", "if-modified-since", "accept-encoding"]) delete request.headers[name];

  /** @type {"awaiting headers" | "holding" | "passing"} */
  let state = "awaiting headers";
  let held = "";

  function readHeaders() {
    if (state !== "awaiting headers") return;
    const header = (/** @type {string} */ name) => String(response.getHeader(name) ?? "");
    const isPage =
      /^(text\/html|$)/i.test(header("content-type")) &&
      !header("content-encoding") &&
      !/^attachment/i.test(header("content-disposition"));
    state = isPage ? "holding" : "passing";
    if (isPage) for (const name of ["content-length", "etag", "last-modified"]) response.removeHeader(name);
  }

  /**
   * What can be sent now.
   * @param {Buffer} chunk
   * @param {boolean} isLast
   */
  function release(chunk, isLast) {
    held += chunk.toString("latin1");
    const opening = held.match(OPENING)?.[0] ?? "";
    const rest = held.slice(opening.length);
    const mayBeOpening = UNFINISHED.test(rest);
    if (mayBeOpening && !isLast) return Buffer.alloc(0);
    state = "passing";
    const isHtml = response.hasHeader("content-type") || STARTS_AS_HTML.test(held);
    return Buffer.from(isHtml && !held.includes(mark) ? opening + tag + rest : held, "latin1");
  }

  const { writeHead } = response;
  /** @param {any[]} args */
  response.writeHead = (...args) => {
    if (state === "awaiting headers" && typeof args.at(-1) === "object") setHeaders(response, args.pop() ?? {});
    readHeaders();
    return Reflect.apply(writeHead, response, args);
  };
  for (const method of /** @type {const} */ (["write", "end"])) {
    const send = response[method];
    /** @param {any[]} args */
    response[method] = (...args) => {
      readHeaders();
      if (state !== "holding") return Reflect.apply(send, response, args);
      const callback = typeof args.at(-1) === "function" ? args.pop() : undefined;
      const chunk = Buffer.from(args[0] ?? "", args[1]);
      return Reflect.apply(send, response, [release(chunk, method === "end"), callback]);
    };
  }
}
