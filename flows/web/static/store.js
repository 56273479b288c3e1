// The client-side copy of the edited files, with undo, redo and synchronisation.
//
// An edit is a patch, `{ before, after }`. It is queued in localStorage until the server has merged
// it into the files, so no edit is lost to a reload, a server restart or another tab.

import { RequestRejectedError, requestJson } from "./api.js";
import { applyPatch, computePatch, isJsonEqual, listChangedPaths } from "./patches.js";

const RETRY_DELAY_MS = 1500;
const STORAGE_KEY_PREFIX = `edit ${location.pathname} `; // also the name of the cross-tab lock

/**
 * The application's state. It dispatches "change" when the page must be rendered again from
 * `state`, and "status" when the save status, the error message or the history may have changed.
 */
export const store = Object.assign(new EventTarget(), {
  // The first four properties are copied from the server's responses, under the same names.
  /** The files' content with the local edits applied, or null until it has loaded. */
  state: null,
  /** The URL of the site file or the shapes file. */
  file: "",
  /** Whether a site file is being edited, as opposed to footage without a site. */
  is_site: false,
  /** The shell command to run after set-up. */
  command: "",
  /** The error to display, or an empty string. */
  errorMessage: "",
  /** Whether the next successful synchronisation clears `errorMessage`. */
  isErrorTransient: false,
  /** The displayed route, which each edit records so that undoing it can show it. */
  route: null,
  undoStack: [],
  redoStack: [],
});
let isSyncing = false;
let nextSequenceNumber = 0; // orders the patches that are queued in the same millisecond
let rejectedPaths = []; // the values of the edit whose rejection `store.errorMessage` reports

function emitEvent(eventType) {
  store.dispatchEvent(new Event(eventType));
}

/** Return the localStorage keys of the unsaved patches of all tabs, oldest first. */
export function listPendingPatchKeys() {
  return Object.keys(localStorage)
    .filter((key) => key.startsWith(STORAGE_KEY_PREFIX))
    .sort();
}

/**
 * Call `mutate` on a copy of the state, then apply and queue any difference as one undoable edit.
 *
 * `drawnOn` is `{ camera, frame }` if the edit places vertices on the frame with that id.
 * If `mutate` throws, show the error's message, change nothing and return false; else return true.
 */
export function editState(mutate, drawnOn) {
  const newState = structuredClone(store.state);
  try {
    mutate(newState);
  } catch (error) {
    rejectInput(error.message);
    return false;
  }
  if (isJsonEqual(store.state, newState)) return true;
  const patch = computePatch(store.state, newState);
  store.redoStack = [];
  store.undoStack.push({ ...submitPatch({ ...patch, drawn_on: drawnOn }), route: store.route });
  return true;
}

/** Revert this tab's latest edit by queueing its inverse. Return that, or undefined if none. */
export function undoEdit() {
  return invertLatestPatch(store.undoStack, store.redoStack);
}

/** Reapply the edit that this tab undid last. Return its patch, or undefined if there is none. */
export function redoEdit() {
  return invertLatestPatch(store.redoStack, store.undoStack);
}

/** Pop a patch from `sourceStack`, submit its inverse, and return that on `targetStack`. */
function invertLatestPatch(sourceStack, targetStack) {
  if (!sourceStack.length) return;
  const { before, after, route } = sourceStack.pop();
  targetStack.push({ ...submitPatch({ before: after, after: before }), route });
  emitEvent("status");
  return targetStack.at(-1);
}

/** Show `message` in the error banner, or hide that if it is empty. The next edit clears it. */
export function showError(message) {
  store.errorMessage = message;
  rejectedPaths = [];
  emitEvent("status");
}

/** Show the error `message`, and reset the control that holds the rejected value. */
export function rejectInput(message) {
  showError(message);
  emitEvent("change");
}

/** Queue `patch`, apply it locally and schedule a sync. Return it with its `storageKey`. */
function submitPatch(patch) {
  const sequenceNumber = String(nextSequenceNumber++).padStart(6, "0");
  const storageKey = `${STORAGE_KEY_PREFIX}${Date.now()} ${sequenceNumber} ${Math.random()}`;
  localStorage.setItem(storageKey, JSON.stringify(patch));
  applyPatch(store.state, patch);
  // A rejection may arrive while the next field is being filled, so only a retry clears it.
  if (
    !rejectedPaths.length ||
    listChangedPaths(patch).some((path) => rejectedPaths.includes(path))
  ) {
    showError("");
  }
  queueMicrotask(() => {
    emitEvent("change");
    syncState();
  });
  return { ...patch, storageKey };
}

/**
 * Send the unsaved patches of all tabs in order, then replace the state with the server's.
 *
 * On failure, show the error and schedule a retry. Return at once if this tab is already syncing.
 */
export async function syncState() {
  if (isSyncing) return;
  isSyncing = true;
  emitEvent("status");
  try {
    await navigator.locks.request(STORAGE_KEY_PREFIX, async () => {
      let response;
      do {
        response = null;
        for (let storageKey; (storageKey = listPendingPatchKeys()[0]);) {
          response = await sendPatch(storageKey);
        }
        response ??= await requestJson("state");
      } while (listPendingPatchKeys().length);
      applyServerState(response);
    });
  } catch (error) {
    const summary = listPendingPatchKeys().length
      ? "Not saved yet, but kept in this browser"
      : "The files cannot be read";
    store.errorMessage = `${summary}: ${error.message}.`;
    store.isErrorTransient = true;
    setTimeout(syncState, RETRY_DELAY_MS);
  }
  isSyncing = false;
  emitEvent("status");
}

/**
 * Send the patch queued at `storageKey`, dequeue it, and return the server's response.
 *
 * If the server rejects it, also set the error message and drop the patch from the history, and
 * return null. Any other error is thrown, and leaves the patch queued.
 */
async function sendPatch(storageKey) {
  const patch = JSON.parse(localStorage.getItem(storageKey));
  let response = null;
  try {
    response = await requestJson("edit", {}, patch);
  } catch (error) {
    if (!(error instanceof RequestRejectedError)) throw error;
    store.errorMessage = `That was not saved: ${error.message.replace(`${store.file}: `, "")}`;
    store.isErrorTransient = false;
    rejectedPaths = listChangedPaths(patch);
    store.undoStack = store.undoStack.filter((entry) => entry.storageKey !== storageKey);
    store.redoStack = store.redoStack.filter((entry) => entry.storageKey !== storageKey);
  }
  localStorage.removeItem(storageKey);
  return response;
}

/**
 * Send the oldest unsaved patch in a request that outlives the page.
 *
 * It stays queued, since no response will be read. Merging it again changes nothing.
 */
export function sendPatchBeforeUnload() {
  const [storageKey] = listPendingPatchKeys();
  if (!storageKey) return;
  const patch = JSON.parse(localStorage.getItem(storageKey));
  requestJson("edit", {}, patch, { keepalive: true }).catch(() => {});
}

/** Copy `response` into the store, clear a transient error, and emit "change" if it differs. */
function applyServerState(response) {
  const hasChanged =
    !isJsonEqual(store.state, response.state) || store.command !== response.command;
  Object.assign(store, response);
  if (store.isErrorTransient) {
    showError("");
    store.isErrorTransient = false;
  }
  if (hasChanged) emitEvent("change");
}
