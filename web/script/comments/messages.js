// What passes between a page and the frame that holds the comment box. The page can read and forge
// all of it, so none of it holds the person's words or a session, and none of it sends a comment.

/**
 * @typedef {{url: string, window: string, element: string, text?: string, target: string, source?: string}} Place
 * @typedef {{id: number, url: string, target: string, progress: "waiting" | "seen" | "answered", messages: number}} Pin
 *
 * @typedef {{type: "start", query: string}
 *   | {type: "draft", place: Place}
 *   | {type: "show", id: number, takesFocus: boolean}} ToBox
 * @typedef {{type: "pins", isOn: boolean, pins: Pin[]}
 *   | {type: "height", height: number}
 *   | {type: "sent"}
 *   | {type: "close"}} FromBox
 */
