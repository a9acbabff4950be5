// Sees what a WebMCP tool really returned or threw. The runtime passes on only a string: it drops what was
// thrown, empties a Map, and reports a tool as failed if its value is circular or it withdraws itself.

/**
 * @typedef {object} Expected A call that is on its way to its tool.
 * @property {string} input Its arguments' JSON.
 * @property {Promise<unknown>} [outcome] Set once the tool has started.
 *
 * @typedef {object} Witnessed A tool that was seen being registered.
 * @property {any} annotations
 * @property {Set<Expected>} expected
 * @property {(args: unknown, options: {signal: AbortSignal}) => unknown} [execute] Its own function, while it is registered.
 */

/** Each context's tools, by name. It is kept on the context, where another window's copy of the script finds it. */
const WITNESSED = Symbol.for("tabmux.witnessed");

/**
 * @param {any} tool
 * @param {Set<Expected>} expected
 */
function withWitness(tool, expected) {
  const { execute } = tool;
  return {
    ...tool,
    /** @param {unknown[]} given */
    execute(...given) {
      // Others may call the tool too, and those calls just pass.
      const call = [...expected].find(({ input, outcome }) => !outcome && input === JSON.stringify(given[0]));
      if (!call) return Reflect.apply(execute, this, given);
      return (call.outcome = new Promise((resolve) => resolve(Reflect.apply(execute, this, given))));
    },
  };
}

/** Wraps `registerTool`, which does what it did before. @param {any} context */
export function witnessRegistrations(context) {
  const register = context.registerTool;
  /** @type {Map<string, Witnessed>} */
  const tools = new Map();
  if (typeof register !== "function" || context[WITNESSED]) return;
  if (!Reflect.defineProperty(context, WITNESSED, { value: tools })) return;
  /** @type {(this: unknown, tool: any, ...rest: unknown[]) => unknown} */
  const value = function (tool, ...rest) {
    // Only a plain object can be copied faithfully.
    const isPlain = typeof tool?.execute === "function" && Object.getPrototypeOf(tool) === Object.prototype;
    if (!isPlain) {
      // What was seen under its name before says nothing of it.
      tools.delete(tool?.name);
      return Reflect.apply(register, this, [tool, ...rest]);
    }
    // The runtime may refuse this as a second tool of its name, so the first must still find its calls.
    const earlier = tools.get(tool.name);
    /** @type {Witnessed} */
    const witnessed = { annotations: tool.annotations, expected: earlier?.expected ?? new Set() };
    /** @type {any} */
    const registered = Reflect.apply(register, this, [withWitness(tool, witnessed.expected), ...rest]);
    tools.set(tool.name, witnessed);
    if (!registered?.catch) return registered;
    const [{ execute }, signal] = [tool, /** @type {{signal?: AbortSignal} | undefined} */ (rest[0])?.signal];
    signal?.addEventListener?.("abort", () => delete witnessed.execute, { once: true });
    return registered.then(
      (/** @type {unknown} */ outcome) => {
        if (!signal?.aborted) witnessed.execute = execute;
        return outcome;
      },
      (/** @type {unknown} */ error) => {
        if (earlier && tools.get(tool.name) === witnessed) tools.set(tool.name, earlier);
        throw error;
      },
    );
  };
  Reflect.defineProperty(context, "registerTool", { value, writable: true, configurable: true });
}

/**
 * @param {Document} owner
 * @param {string} name
 * @returns {Witnessed | undefined}
 */
export const witnessedTool = (owner, name) => Reflect.get(owner, "modelContext")?.[WITNESSED]?.get(name);

/** @param {unknown} text */
export function parsed(text) {
  try {
    return typeof text === "string" ? JSON.parse(text) : text;
  } catch {
    return text;
  }
}

/** The most that can be told from the runtime's string alone. @param {unknown} text */
function valueBehind(text) {
  if (text === "undefined") return undefined;
  if (text === "[object Object]") return "The tool ran, but JSON can't hold its result, so WebMCP has dropped it.";
  const value = parsed(text);
  return Array.isArray(value?.content) ? value : text;
}

/**
 * Runs a call through the runtime, and ends as the tool itself did where that was seen.
 * @param {Witnessed | undefined} witnessed
 * @param {unknown} args
 * @param {() => Promise<unknown>} run
 */
export async function runWitnessed(witnessed, args, run) {
  /** @type {Expected} */
  const call = { input: JSON.stringify(args) };
  witnessed?.expected.add(call);
  try {
    const text = await run();
    return call.outcome ?? valueBehind(text);
  } catch (error) {
    if (call.outcome) return call.outcome;
    throw error;
  } finally {
    witnessed?.expected.delete(call);
  }
}
