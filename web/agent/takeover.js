// The page while the person has taken its tab over.

import { eraseRecording, openRecording } from "../script/recording/recorder.js";
import { endClick } from "./pointing.js";

/** The list of a `<select>` is a window of the desktop's, and so in no picture, unless the page draws it. */
const listsInPage = new CSSStyleSheet();

export function beginTakeover() {
  endClick();
  listsInPage.replaceSync("select, ::picker(select) { appearance: base-select }");
  document.adoptedStyleSheets.push(listsInPage);
}

export function endTakeover() {
  document.adoptedStyleSheets = document.adoptedStyleSheets.filter((sheet) => sheet !== listsInPage);
}

/** The console and the requests may hold what the person typed. */
export function forgetRecording() {
  eraseRecording();
  openRecording(performance.now());
}
