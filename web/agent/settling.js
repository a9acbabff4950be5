// Telling when the page has finished what a step made it do.

/** A timer up to this long is part of a step's effect, as a debounce is. A longer one is not waited for. */
const SHORT_TIMER = 350;
/** An animation up to this long is a transition. A longer one may be a toast's countdown. */
const SHORT_ANIMATION = 600;
/** A page that changes on every frame never comes to rest. */
const MAX_BUSY_FRAMES = 12;

// A page may replace these, as fake clocks do.
const [startTimer, stopTimer] = [setTimeout.bind(window), clearTimeout.bind(window)];
const onNextFrame = requestAnimationFrame.bind(window);
/** The short timers that were set since the step began. @type {Set<unknown>} */
const stepTimers = new Set();
let isInTimer = false;
let hasChanged = true;

/** Resolves after the next frame, and the tasks that were queued before it. */
export const nextFrame = () =>
  new Promise((resolve) => onNextFrame(() => scheduler.postTask(() => resolve(null), { priority: "user-visible" })));

/** @type {{postTask(task: () => void, options: object): void}} */
const scheduler = Reflect.get(window, "scheduler");

/** It uses the browser's own timer, whatever the page has replaced. @param {number} ms */
export const realPause = (ms) => new Promise((resolve) => startTimer(resolve, ms));

export function watchActivity() {
  const note = () => (hasChanged = true);
  new MutationObserver(note).observe(document, {
    subtree: true,
    childList: true,
    attributes: true,
    characterData: true,
  });
  addEventListener("scroll", note, { capture: true, passive: true });
  window.setTimeout = new Proxy(setTimeout, {
    apply(_, __, [callback, delay, ...rest]) {
      // One that a timer sets may be the next round of a poll.
      if (typeof callback !== "function" || delay > SHORT_TIMER) return startTimer(callback, delay, ...rest);
      const timer = startTimer(() => {
        stepTimers.delete(timer);
        isInTimer = true;
        // The promises that it resolves still count as its own.
        scheduler.postTask(() => (isInTimer = false), { priority: "user-blocking" });
        callback.apply(window, rest);
      }, delay);
      if (!isInTimer) stepTimers.add(timer);
      return timer;
    },
  });
  window.clearTimeout = new Proxy(clearTimeout, {
    apply: (_, __, [timer]) => void (stepTimers.delete(timer), stopTimer(timer)),
  });
}

/** Jumps to the end of each transition. Returns whether there was one. */
function finishTransitions() {
  const isShort = (/** @type {Animation} */ { playState, timeline, effect, playbackRate }) =>
    playState === "running" &&
    playbackRate !== 0 &&
    timeline instanceof DocumentTimeline &&
    Number(effect?.getComputedTiming().endTime) <= SHORT_ANIMATION;
  const running = document.getAnimations().filter(isShort);
  for (const animation of running) animation.finish();
  return running.length > 0;
}

/** Whether nothing has changed since the page was last seen to be at rest. */
export const isAtRest = () => !finishTransitions() && !hasChanged && document.getAnimations().length === 0;

/** Resolves after a frame in which nothing changed. @param {boolean} awaitsTimers */
export async function settle(awaitsTimers) {
  const end = performance.now() + 2 * SHORT_TIMER;
  for (let busy = 0; busy < MAX_BUSY_FRAMES;) {
    hasChanged = false;
    await nextFrame();
    if (finishTransitions() || hasChanged) busy++;
    else if (!awaitsTimers || stepTimers.size === 0 || performance.now() > end) return;
  }
}
