// Polyfill 2.2.0 has only `navigator.modelContext`, with no getTools() and no event. This gives it today's shape.

import { withdrawnError } from "../util.js";

/** It is kept on the polyfill's context, where another copy of the script finds it. */
const ADAPTED = Symbol.for("tabmux.adapted");

/** @param {any} old */
function adapt(old) {
  const context = Object.assign(new EventTarget(), {
    // Its public list drops the hints.
    getTools: async () => [...old.tools.values()],
    /** @param {any} tool @param {object} input @param {{signal: AbortSignal}} options */
    async executeTool({ name, annotations }, input, options) {
      // The list lags behind the page, and what was let through as a read must not run a change.
      if (annotations?.readOnlyHint && !old.tools.get(name)?.annotations?.readOnlyHint) throw withdrawnError();
      return old.getTestingShim().executeTool(name, JSON.stringify(input), options);
    },
  });
  // It takes only one callback, which the page or the relay's embed may need.
  const notify = old.notifyToolsChanged;
  old.notifyToolsChanged = () => {
    notify.call(old);
    context.dispatchEvent(new Event("toolchange"));
  };
  return context;
}

/** @param {Document} where */
export function legacyContextOf(where) {
  // Later versions have a getter here, which logs a warning.
  const old = Object.getOwnPropertyDescriptor(where.defaultView?.navigator ?? {}, "modelContext")?.value;
  if (!old?.getTestingShim || !old.notifyToolsChanged || !old.tools?.values || old.getTools) return undefined;
  if (!old[ADAPTED]) Reflect.defineProperty(old, ADAPTED, { value: adapt(old) });
  return old[ADAPTED];
}
