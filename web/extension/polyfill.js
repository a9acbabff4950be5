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

export function providePolyfill() {
  if ("modelContext" in document) return;
  const context = new ModelContext();
  // A site's polyfill stays out if it finds a context, so this one makes way for those that it can tell.
  const isPolyfillLooking = () =>
    ModelContext.isUnused(context) &&
    /web-?mcp.?polyfill/i.test(new Error().stack?.split("\n").slice(3, 5).join() ?? "");
  Object.defineProperty(Document.prototype, "modelContext", {
    configurable: true,
    enumerable: true,
    get() {
      if (this !== document) return undefined;
      if (!isPolyfillLooking()) return context;
      // It defines this property only if there is none.
      Reflect.deleteProperty(Document.prototype, "modelContext");
      return undefined;
    },
    set(value) {
      Object.defineProperty(this, "modelContext", { value, configurable: true, writable: true });
    },
  });
}
