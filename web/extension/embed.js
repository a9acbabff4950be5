// webmcp-local-relay's embed would offer a connected site's tools a second time, without the popup's
// choices. Its socket is in a hidden frame, which is taken out while the extension offers those tools.

const EMBED_FRAME = "iframe[data-webmcp-relay]";

/** Returns what takes the frame out, or puts it back. */
export function controlEmbed() {
  let isSuspended = false;
  /** @type {Element | null} */
  let removed = null;

  /** @param {boolean} isWanted */
  function suspend(isWanted) {
    isSuspended = isWanted;
    const frame = document.querySelector(EMBED_FRAME);
    if (isSuspended) frame?.remove();
    else if (removed && !frame) document.body?.append(removed);
    removed = isSuspended ? (frame ?? removed) : null;
  }

  // A frame that is added later asks for the tools before it offers any.
  addEventListener("message", ({ data }) => data?.type === "webmcp.tools.list.request" && suspend(isSuspended));
  return suspend;
}
