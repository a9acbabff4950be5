// The page's connections: which handle holds each, and how they follow the page as it comes and goes.

/** @import { Options, Tool } from "../api.js" */
/** @import { Settings, TagOffer } from "./handle.js" */
import { callsFor } from "./calls.js";
import { Connection } from "./connection.js";
import { Handle } from "./handle.js";
import { Identity } from "./identity.js";
import { startInspecting } from "../inspect/inspect.js";
import { linkTo } from "./link.js";
import { followPlace } from "./place.js";
import { leaveRecords, retakeRecords, takeRecords, updateRecord, withoutClaim } from "./records.js";
import { findPredecessor } from "./succession.js";

export const HUB_PORT = 47820;
/** Each has a socket, and a page that connects again and again would run out of those. */
const MAX_SPARE_HANDLES = 8;
/** How long a closed handle's successor gets before the tag takes the main tab back. The broker waits longer. */
const TAKE_BACK_AFTER = 500;

/** One for each connection, oldest first. A closed one stays until its connection is taken. @type {Handle[]} */
const handles = [];
/** A page that is being prerendered, or is in the back-forward cache, may never be looked at. */
let isShown = false;
let followsPlace = false;
/**
 * The tag that has opened the main tab, and the handle that holds it while none of the page's does.
 * @type {{settings: Settings, offer: TagOffer, isOffering: boolean, standIn?: Handle} | undefined}
 */
let mainTag;

const mainHolder = () => handles.find(({ tagOffer }) => tagOffer);

/** A stored claim goes to the next load's first connection of its name, which of several may be another. */
function dropAmbiguousClaims() {
  const inUse = handles.filter(({ isClosed, isSpare }) => !isClosed && !isSpare);
  for (const { name, connection } of inUse) {
    const { slot, choice } = connection.identity;
    const isOneOfSeveral = inUse.some((other) => other.name === name && other.connection !== connection);
    if (slot === 0 && isOneOfSeveral) updateRecord(name, withoutClaim(choice));
  }
}

/** Must be called when the script loads, whether or not the page connects. */
export function followPage() {
  const isTop = window === window.top;
  /** @param {() => void} readRecords */
  const show = (readRecords) => {
    isShown = true;
    if (isTop) readRecords();
    for (const { connection, isClosed } of handles) {
      connection.identity.restore();
      if (!isClosed) connection.open();
    }
  };
  if (Reflect.get(document, "prerendering")) document.addEventListener("prerenderingchange", () => show(takeRecords));
  else show(takeRecords);
  addEventListener("pageshow", ({ persisted }) => {
    if (persisted) show(retakeRecords);
  });
  addEventListener("pagehide", () => {
    isShown = false;
    dropAmbiguousClaims();
    leaveRecords();
    for (const { connection } of [...handles]) connection.unload();
  });
}

/** @param {Handle} handle */
function newConnection(handle) {
  const taken = handles.filter(({ name }) => name === handle.name).map(({ connection }) => connection.identity.slot);
  let slot = 0;
  while (taken.includes(slot)) slot++;
  const connection = new Connection(new Identity(handle.name, slot), handle.port, handle, { linkTo, callsFor });
  if (isShown) connection.open();
  return connection;
}

/** @param {Handle} handle */
function forget(handle) {
  handles.splice(handles.indexOf(handle), 1);
}

/** @param {Handle} handle */
function closeHandle(handle) {
  if (handle.isSpare) forget(handle);
  handle.hasYielded = false;
  handle.markClosed();
  handle.connection.park();
  if (handle.tagOffer) setTimeout(() => takeBackFrom(handle), TAKE_BACK_AFTER);
}

/**
 * Puts a handle on standby as a tab of its own, from where it can still claim a session.
 * @param {Handle} handle
 */
function standAside(handle) {
  const watches = handle.connection.watches;
  handle.shared = false;
  handle.hasYielded = true;
  handle.connection = newConnection(handle);
  handle.connection.handTo(handle);
  if (watches) handle.connection.watch();
  const spares = handles.filter(({ isSpare }) => isSpare);
  if (spares.length > MAX_SPARE_HANDLES) {
    closeHandle(spares[0]);
    queueMicrotask(() => spares[0].announceState());
  }
}

/** @param {Handle} handle */
function findConnection(handle) {
  const standIn = mainTag?.standIn;
  const joinsMain = handle.name === mainTag?.settings.name && handle.port === mainTag.settings.port;
  const found = findPredecessor(
    handles.filter((old) => old !== standIn),
    handle,
  );
  if (joinsMain && !mainHolder()) handle.tagOffer = mainTag?.offer;
  if (found) return takeConnection(found.old, handle, found.mayBeWanted);
  if (joinsMain && standIn?.tagOffer) return takeConnection(standIn, handle, false);
  return newConnection(handle);
}

/**
 * @param {Handle} old
 * @param {Handle} handle
 * @param {boolean} mayBeWanted Whether the page may still use `old`.
 */
function takeConnection(old, handle, mayBeWanted) {
  const { connection, isClosed } = old;
  // The project is stated as the socket opens.
  const needsNewSocket = !isClosed && old.project !== handle.project;
  handle.tagOffer ??= old.tagOffer;
  old.tagOffer = undefined;
  if (mayBeWanted) {
    standAside(old);
  } else {
    forget(old);
    old.markClosed();
    if (!isClosed) queueMicrotask(() => old.announceState());
  }
  connection.handTo(handle);
  if (needsNewSocket) connection.park();
  if ((isClosed || needsNewSocket) && isShown) connection.open();
  return connection;
}

/**
 * @param {Settings} settings
 * @param {string} stack
 * @param {(handle: Handle) => Connection} connectionFor
 */
function addHandle(settings, stack, connectionFor) {
  const handle = new Handle(settings, stack, connectionFor, closeHandle);
  handles.push(handle);
  if (!followsPlace) followPlace(() => handles.forEach(({ connection }) => connection.describeAgain()));
  followsPlace = true;
  return handle;
}

/**
 * The inspect tools matter most when an app has crashed, and its clean-up has closed its handle.
 * @param {Handle} closed
 */
function takeBackFrom(closed) {
  if (!mainTag || !closed.tagOffer || !mainTag.isOffering) return;
  closed.connection.abortCalls();
  // It must not serve more sessions than the page had it serve.
  const settings = { ...mainTag.settings, shared: closed.shared, project: closed.project };
  mainTag.standIn = addHandle(settings, "", (handle) => takeConnection(closed, handle, false));
}

/**
 * Makes a tag's settings the page's defaults, and its tools part of the tab that has its name.
 * @param {Settings} settings
 */
export function openMainTab(settings) {
  /** @type {TagOffer} */
  const offer = { tools: [], inspect: settings.inspect };
  /** @type {NonNullable<typeof mainTag>} */
  const tag = (mainTag = { settings, offer, isOffering: false });
  return {
    hasPageTools: () => offer.tools.length > 0 || (mainHolder()?.tools.length ?? 0) > 0,
    /** @param {Tool[] | null} tools Its WebMCP tools, or null if another window's tab stands for this one. */
    setTools(tools) {
      offer.tools = tools ?? [];
      tag.isOffering = tools !== null && (tools.length > 0 || !!offer.inspect);
      const holder = mainHolder();
      if (!holder) {
        if (!tag.isOffering) return;
        tag.standIn = addHandle(settings, "", newConnection);
        tag.standIn.tagOffer = offer;
      } else if (holder.isClosed) {
        setTimeout(() => takeBackFrom(holder), TAKE_BACK_AFTER);
      } else if (holder === tag.standIn && tools === null) {
        holder.tab.close();
      } else {
        holder.connection.defineAgain();
      }
    },
  };
}

/**
 * @param {Options} options
 * @returns {Settings}
 */
export function settingsFrom({ name, tools = [], shared = true, port, project, inspect }) {
  const defaults = mainTag?.settings;
  name ??= defaults?.name ?? location.host;
  port ??= defaults?.port ?? HUB_PORT;
  project ??= defaults?.project;
  return { name, tools, shared, port, project, inspect };
}

/**
 * @param {Options} options
 * @param {string} stack Where the page asked for it.
 */
export function openTab(options, stack) {
  if (options.inspect) startInspecting();
  return addHandle(settingsFrom(options), stack, findConnection).tab;
}
