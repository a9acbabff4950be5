// What runs in each page of an agent's own tab, before the page's scripts. The host calls its functions.

import { findTarget } from "../script/reading/targets.js";
import { outcomeOf } from "../script/values/results.js";
import { awaitAppChange, cancelTool, describeApp, runTool, startApp } from "./app.js";
import { begin, forgetStart, report, waitFor } from "./changes.js";
import { fieldOf, focusOn, isFileInput, prepareToFill, selectNatively } from "./fields.js";
import { areaOf, dropPoint, endClick, guardClicks, pointAt, pointAtOption, prepareToScroll } from "./pointing.js";
import { settle, watchActivity } from "./settling.js";
import { readStorage, restoreStorage } from "./storage.js";
import { beginTakeover, endTakeover, forgetRecording } from "./takeover.js";

/** @param {string} id @param {unknown} value A function is called, as other browser tools take one. */
const describeValue = (id, value) =>
  outcomeOf(id, async () => {
    const result = await (typeof value === "function" ? value() : value);
    return result instanceof Element ? result.outerHTML : result;
  });

const check = (/** @type {string} */ target) => void findTarget(target);

startApp();
if (window === window.top) {
  watchActivity();
  guardClicks();
  const functions = {
    areaOf,
    awaitAppChange,
    begin,
    beginTakeover,
    cancelTool,
    check,
    describeApp,
    describeValue,
    dropPoint,
    endClick,
    endTakeover,
    fieldOf,
    focusOn,
    forgetRecording,
    forgetStart,
    isFileInput,
    pointAt,
    pointAtOption,
    prepareToFill,
    prepareToScroll,
    readStorage,
    report,
    restoreStorage,
    runTool,
    selectNatively,
    settle,
    waitFor,
  };
  Object.defineProperty(window, Symbol.for("tabmux.agent"), { value: Object.freeze(functions) });
}
