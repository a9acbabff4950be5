// An app with one tool, `edit`, in tabs that a test moves about as a person would.

import { eventually, openWorld } from "./harness.mjs";

/** `edit` answers with the label that the test gave the tab. */
function editor() {
  const edit = { name: "edit", inputSchema: { type: "object" }, execute: () => globalThis.label };
  globalThis.tab = globalThis.tabmux.connect({ name: "editor", tools: [edit] });
}

/** Chromium at times drops what a page stores as it is left. `missedPagehide` says so on the next page. */
export function noteShowing() {
  globalThis.missedPagehide = sessionStorage.isShown === "true";
  addEventListener("pageshow", ({ persisted }) => {
    Object.assign(globalThis, { shown: true, restored: persisted });
    sessionStorage.isShown = true;
  });
  addEventListener("pagehide", () => (sessionStorage.isShown = false));
}

/** Playwright loses sight of a page that comes out of the back-forward cache, so this goes to the browser itself. */
export class BrowserTab {
  static async open(world, url, label) {
    const page = await world.context.newPage();
    await page.goto(url);
    return BrowserTab.of(world, page, label);
  }

  static async of(world, page, label) {
    const tab = Object.assign(new BrowserTab(), {
      world,
      page,
      label,
      devTools: await world.context.newCDPSession(page),
    });
    await tab.arrive();
    return tab;
  }

  async evaluate(expression) {
    const { result, exceptionDetails } = await this.devTools.send("Runtime.evaluate", {
      expression,
      awaitPromise: true,
      returnByValue: true,
    });
    if (exceptionDetails) throw new Error(exceptionDetails.exception.description);
    return result.value;
  }

  until(expression) {
    return eventually(`${this.label} has ${expression}`, () => this.evaluate(expression).catch(() => false));
  }

  async arrive() {
    await this.until(`globalThis.shown && (label = ${JSON.stringify(this.label)})`);
    return this.state();
  }

  /** Its state once the broker has answered, or null on a page that has not connected. */
  async state() {
    return (await this.until(`globalThis.tab?.state.status !== "connecting" && [globalThis.tab?.state ?? null]`))[0];
  }

  async navigate(expression) {
    await this.evaluate(`shown = false; void setTimeout(() => ${expression})`);
    return this.arrive();
  }

  /** Reloads while its server is down, and so shows the browser's error page. */
  async reloadInVain() {
    await this.evaluate("globalThis.isOld = true; void setTimeout(() => location.reload())");
    await this.until(`!globalThis.isOld && location.protocol === "chrome-error:"`);
  }

  reload = () => this.navigate("location.reload()");
  back = () => this.navigate("history.back()");
  forward = () => this.navigate("history.forward()");
  follow = (pathname) => this.navigate(`location.assign("${pathname}")`);

  claim(sessionId) {
    return this.evaluate(`tab.claim("${sessionId}")`);
  }

  async share() {
    await this.evaluate("tab.share()");
    await this.until("tab.state.client && !tab.state.claim");
  }

  async release() {
    // The broker doesn't answer a release, but answers in order.
    await this.evaluate("tab.release(); new Promise((resolve) => tab.watchSessions(resolve))");
  }

  /** The browser's own "Duplicate", which copies the history and sessionStorage. */
  async duplicate(label) {
    const { context } = this.world;
    const worker = context.serviceWorkers()[0] ?? (await context.waitForEvent("serviceworker"));
    await this.page.bringToFront();
    const duplicateActive = async () => {
      const [active] = await globalThis.chrome.tabs.query({ active: true, lastFocusedWindow: true });
      await globalThis.chrome.tabs.duplicate(active.id);
    };
    const [page] = await Promise.all([context.waitForEvent("page"), worker.evaluate(duplicateActive)]);
    return BrowserTab.of(this.world, page, label);
  }

  close() {
    return this.page.close();
  }
}

/** It serves the editor at /a, /b and /c, and a page without the script at /plain. */
export async function openEditorWorld(t, config) {
  const world = await openWorld(t, { extensions: ["tabs"], config });
  world.servePage = (pathname, body) =>
    world.serve(pathname, `<title>${pathname}</title><script>(${noteShowing})()</script>${body}`);
  for (const pathname of ["/a", "/b", "/c"]) world.servePage(pathname, `${world.script}<script>(${editor})()</script>`);
  world.servePage("/plain", "");
  world.openTab = (label, pathname = "/a") => BrowserTab.open(world, world.origin + pathname, label);
  return world;
}
