// Calls to a WebMCP `<form toolname>`, which may wait for the person and may end by leaving the page.

/** @import { CallContext } from "../api.js" */

/** Each report restarts the broker's time-out. A hidden tab's timers may slow to one a minute, which is still enough. */
const REMIND_EVERY = 10_000;
const AWAITS_PERSON = "The form is filled in. Waiting for the person to check it and submit it in the page.";

/** The forms that have a call. A second one would overwrite its values and leave it hanging. @type {WeakSet<Element>} */
const busyForms = new WeakSet();

/**
 * A form's controls shadow its members by their names, so its attributes are not read through it.
 * @param {Element} element
 * @param {string} name
 */
const attributeOf = (element, name) => Element.prototype.getAttribute.call(element, name);

/**
 * @param {Document | ShadowRoot} root
 * @param {string} name
 * @returns {Element | undefined}
 */
export function findToolForm(root, name) {
  const form = [...root.querySelectorAll("form[toolname]")].find((form) => attributeOf(form, "toolname") === name);
  if (form) return form;
  for (const { shadowRoot } of root.querySelectorAll("*")) {
    const inner = shadowRoot?.host && findToolForm(shadowRoot, name);
    if (inner) return inner;
  }
  return undefined;
}

/**
 * @param {Element} form
 * @param {Document} owner
 * @param {SubmitEvent | undefined} event None if a script has called `submit()`.
 */
function describeSubmission(form, owner, event) {
  /** @param {string} name */
  const setting = (name) =>
    (event?.submitter && attributeOf(event.submitter, `form${name}`)) ?? attributeOf(form, name);
  if (event?.defaultPrevented || setting("method")?.toLowerCase() === "dialog") return "The form was submitted.";
  // The query would hold whatever the person typed.
  const [address] = new URL(setting("action") || owner.URL, owner.baseURI).href.split(/[?#]/);
  if (!["", "_self", "_top"].includes(setting("target") ?? "")) {
    return `The form was submitted to ${address}, whose answer opens in another window or frame.`;
  }
  return `The form was submitted, and the page went to ${address}.`;
}

/** Resolves once the event in hand has been through all its listeners. A timer could come after the page has gone. */
function afterDispatch() {
  return new Promise((resolve) => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(null);
  });
}

/**
 * @param {Element} form
 * @param {Document} owner
 * @param {CallContext} context
 * @param {() => Promise<unknown>} run Has the runtime fill the form in.
 */
export async function runForm(form, owner, { signal, progress }, run) {
  if (busyForms.has(form)) {
    throw new Error(
      "Not run: an earlier call has filled this form in, and it is still waiting to be submitted or answered.",
    );
  }
  busyForms.add(form);
  const ending = new AbortController();
  let reports = 0;
  const remind = () => progress(++reports, undefined, AWAITS_PERSON);
  const waits = attributeOf(form, "toolautosubmit") === null;
  const reminding = waits ? setInterval(remind, REMIND_EVERY) : undefined;
  /** @type {SubmitEvent | undefined} */
  let submission;
  const leftOrCancelled = new Promise((resolve, reject) => {
    /** @param {Event} event */
    const onSubmit = async (event) => {
      if (event.target !== form || !event.isTrusted) return;
      submission = /** @type {SubmitEvent} */ (event);
      clearInterval(reminding);
      await afterDispatch();
      if (!event.defaultPrevented) resolve(undefined);
    };
    Node.prototype.getRootNode
      .call(form)
      .addEventListener("submit", onSubmit, { capture: true, signal: ending.signal });
    signal.addEventListener("abort", () => reject(signal.reason));
  });
  try {
    const running = run();
    if (waits) remind();
    const value = await Promise.race([running, leftOrCancelled]);
    if (value !== undefined && value !== null && value !== "null") return value;
    // The polyfill answers before the page's own listeners have run.
    if (submission?.eventPhase) await afterDispatch();
    return describeSubmission(form, owner, submission);
  } catch (error) {
    if (!submission) throw error;
    const reason = /** @type {Error | undefined} */ (error)?.message ?? error;
    // Chromium calls it an error when a page handles the submission and does not use respondWith().
    if (String(reason).includes("preventDefault()")) return describeSubmission(form, owner, submission);
    throw new Error(`The form was submitted, so it may have taken effect, but the page gave no answer: ${reason}`);
  } finally {
    ending.abort();
    clearInterval(reminding);
    busyForms.delete(form);
  }
}
