// `document.modelContext`, for a browser that has none. It takes tools from scripts, and no forms.

import { STAND_IN } from "../script/webmcp/context.js";

const WEBMCP_HINTS = ["readOnlyHint", "untrustedContentHint", "consequentialHint"];

class ModelContext extends EventTarget {
  [STAND_IN] = true;
  /** @type {((event: Event) => void) | null} */
  ontoolchange = null;
  /** @type {Map<string, {listed: object, execute: Function}>} */
  #tools = new Map();

  /** @param {ModelContext} context */
  static isUnused = (context) => context.#tools.size === 0;

  /** @param {any} tool @param {{signal?: AbortSignal}} [options] */
  async registerTool({ name, title, description, inputSchema, annotations, execute }, { signal } = {}) {
    signal?.throwIfAborted();
    if (typeof execute !== "function") throw new TypeError("A tool needs an execute function.");
    if (!name || !description || this.#tools.has(name)) {
      throw new DOMException("A tool needs a description, and a name that no other has.", "InvalidStateError");
    }
    const hints = annotations && Object.fromEntries(WEBMCP_HINTS.map((hint) => [hint, !!annotations[hint]]));
    const listed = JSON.parse(JSON.stringify({ name, title, description, inputSchema, annotations: hints }));
    this.#tools.set(name, { listed, execute });
    signal?.addEventListener("abort", () => this.#tools.delete(name) && this.#announce());
    this.#announce();
  }

  async getTools() {
    return [...this.#tools.values()].map(({ listed }) => listed);
  }

  /** @param {{name: string}} tool @param {unknown} input @param {{signal?: AbortSignal}} [options] */
  async executeTool({ name }, input = {}, { signal = new AbortController().signal } = {}) {
    const { execute } = this.#tools.get(name) ?? {};
    if (!execute) throw new DOMException("There is no such tool.", "UnknownError");
    signal.throwIfAborted();
    /** @param {string} type */
    const tell = (type) => this.dispatchEvent(Object.assign(new Event(type), { toolName: name }));
    signal.addEventListener("abort", () => tell("toolcancel"));
    const running = execute(JSON.parse(typeof input === "string" ? input : JSON.stringify(input)), { signal });
    tell("toolactivated");
    const value = await running;
    return typeof value === "object" ? JSON.stringify(value) : String(value);
  }

  #announce() {
    const event = new Event("toolchange");
    queueMicrotask(() => this.dispatchEvent(event) && this.ontoolchange?.(event));
  }
}

/**
 * Tells `listener` of each read of a property of the window, until the function that it returns is called.
 * @param {string} name
 * @param {() => void} listener
 */
function watchReads(name, listener) {
  const before = Object.getOwnPropertyDescriptor(window, name);
  if (!before?.get) return () => {};
  Reflect.defineProperty(window, name, { get: () => (listener(), before.get?.call(window)) });
  return () => void Reflect.defineProperty(window, name, before);
}

/**
 * Returns what tells whether @mcp-b/webmcp-polyfill is the one that is reading `document.modelContext`.
 * A bundle keeps none of its names, but keeps what it does just before: it reads `isSecureContext`, and
 * then `navigator` twice. A site's own test for WebMCP has no cause to do that.
 */
function watchForPolyfill() {
  /** Of `navigator`, since `isSecureContext` was read in this run of script. @type {number | undefined} */
  let reads;
  watchReads("isSecureContext", () => {
    if (reads === undefined) {
      const stop = watchReads("navigator", () => (reads = (reads ?? 0) + 1));
      queueMicrotask(() => {
        stop();
        reads = undefined;
      });
    }
    reads = 0;
  });
  return () => {
    const isPolyfill = reads === 2;
    // Only the read that comes next is the polyfill's.
    if (reads !== undefined) reads = Infinity;
    // Its other versions are known by their script's name.
    return isPolyfill || /web-?mcp.?polyfill/i.test(new Error().stack?.split("\n").slice(3, 5).join() ?? "");
  };
}

export function providePolyfill() {
  if ("modelContext" in document) return;
  const [context, isPolyfillLooking] = [new ModelContext(), watchForPolyfill()];
  const provide = () =>
    "modelContext" in document || Object.defineProperty(Document.prototype, "modelContext", property);
  /** @type {PropertyDescriptor & ThisType<Document>} */
  const property = {
    configurable: true,
    enumerable: true,
    get() {
      if (this !== document) return undefined;
      // A site's polyfill stays out if it finds a context, so this one makes way.
      if (!isPolyfillLooking()) return context;
      if (ModelContext.isUnused(context)) {
        // It defines this property only if there is none.
        Reflect.deleteProperty(Document.prototype, "modelContext");
        queueMicrotask(provide);
        return undefined;
      }
      // It is too late for that, and the site counts on the polyfill's other name for the context.
      if (!("modelContext" in navigator))
        Object.defineProperty(navigator, "modelContext", { configurable: true, get: () => context });
      return context;
    },
    set(value) {
      Object.defineProperty(this, "modelContext", { value, configurable: true, writable: true });
    },
  };
  provide();
}
