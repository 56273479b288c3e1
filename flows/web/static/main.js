// The page's entry point: routing between the steps, the header, and the global event listeners.

import { createButton, createElement, replaceContent } from "./dom.js";
import { commitTypedText, hasUncommittedText } from "./fields.js";
import { createCamerasStep } from "./steps/cameras.js";
import { createDrawStep } from "./steps/draw.js";
import { createImproveStep } from "./steps/improve.js";
import { createPlacesStep } from "./steps/places.js";
import { createRunStep } from "./steps/run.js";
import { createTrialStep } from "./steps/trial.js";
import {
  listPendingPatchKeys,
  redoEdit,
  sendPatchBeforeUnload,
  showError,
  store,
  syncState,
  undoEdit,
} from "./store.js";

/**
 * One step of the set-up page.
 *
 * @typedef {object} Step
 * @property {Element} element The root element.
 * @property {() => void} update Render the step from the store.
 * @property {() => void} [onMount] Called once, after `element` is added to the document.
 * @property {() => void} [onSaved] Called on each status event at which no edit is pending.
 * @property {import("./editor-panel.js").EditorPanel} [panel] The panel, if the user draws in it.
 */

const STEPS_BY_NAME = {
  cameras: { title: "Cameras", createStep: createCamerasStep },
  draw: { title: "Draw", createStep: createDrawStep },
  places: { title: "Places", createStep: createPlacesStep },
  trial: { title: "Trial", createStep: createTrialStep },
  improve: { title: "Improve", createStep: createImproveStep },
  run: { title: "Run", createStep: createRunStep },
};
const findElement = (selector) => document.querySelector(selector);

/** @type {Step | null} */
let currentStep = null;
let currentRouteKey = "";

/**
 * Return the route, `{ step, camera, view }`, that the URL's fragment requests.
 *
 * Missing or unknown values default to the Cameras step, the first camera and its latest view. A
 * site with no camera has only the Cameras step, and footage without a site only the Draw step.
 */
function resolveRoute() {
  const requested = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const cameraNames = Object.keys(store.state.cameras);
  const camera = cameraNames.includes(requested.camera) ? requested.camera : cameraNames[0];
  const viewKeys = Object.keys(store.state.cameras[camera]?.views ?? {}).sort();
  const view =
    requested.view === "first"
      ? viewKeys[0]
      : (viewKeys.find((viewKey) => viewKey && viewKey === requested.view) ?? viewKeys.at(-1));
  const siteStep =
    camera && Object.hasOwn(STEPS_BY_NAME, requested.step) ? requested.step : "cameras";
  return { step: store.is_site ? siteStep : "draw", camera: camera ?? "", view: view ?? "" };
}

/** Return the URL fragment that requests `route`. */
function formatRouteHash(route) {
  return `#${new URLSearchParams({ ...route, view: route.view || "first" })}`;
}

/** Render the navigation links and the current step, creating the step if the route has changed. */
function renderPage() {
  const route = resolveRoute();
  const routeKey = route.step === "cameras" ? route.step : JSON.stringify(route);
  store.route = route;
  replaceContent(
    findElement("nav"),
    store.is_site &&
      Object.entries(STEPS_BY_NAME).map(([step, { title }]) => {
        const href = formatRouteHash({ ...route, step });
        return createElement(
          "a",
          { href, "data-name": step, "aria-current": step === route.step && "step" },
          title,
        );
      }),
  );
  if (routeKey !== currentRouteKey) {
    const focusedName = document.activeElement.closest("main select")?.dataset.name;
    currentStep = STEPS_BY_NAME[route.step].createStep(route);
    currentRouteKey = routeKey;
    findElement("main").replaceChildren(currentStep.element);
    currentStep.onMount?.();
    currentStep.update();
    // Each arrow key in the camera or view selector changes the route.
    if (focusedName) findElement(`select[data-name="${focusedName}"]`)?.focus();
  } else {
    currentStep.update();
  }
  renderSaveStatus();
}

function renderSaveStatus() {
  const queueStatus = listPendingPatchKeys().length ? "Saving…" : "Saved";
  const status = hasUncommittedText() ? "Not saved yet: press Enter" : queueStatus;
  replaceContent(findElement("#save-status"), store.state && status);
}

/** Render the save status, error banner and history buttons. If all is saved, call `onSaved`. */
function renderStatus() {
  renderSaveStatus();
  replaceContent(
    findElement("#error-banner"),
    store.errorMessage,
    createButton("Dismiss", () => showError("")),
  );
  findElement("#error-banner").hidden = !store.errorMessage;
  findElement("#undo").disabled = !store.undoStack.length;
  findElement("#redo").disabled = !store.redoStack.length;
  if (!listPendingPatchKeys().length) currentStep?.onSaved?.();
}

/** Open the step, camera, view and frame on which the edit that `patch` reverts was made. */
function revealPatch(patch) {
  if (!patch) return;
  location.hash = formatRouteHash(patch.route);
  renderPage();
  const [frameId] = [patch.before, patch.after].flatMap((state) =>
    Object.keys(state.cameras?.[patch.route.camera]?.labels ?? {}),
  );
  if (frameId) currentStep.panel?.selectFrame(frameId);
}

/** Remove the draft's last vertex or, if there is no draft, undo the latest edit. */
function handleUndo() {
  const editor = currentStep?.panel?.editor;
  if (editor?.draftPoints.length) editor.removeLastDraftPoint();
  else revealPatch(undoEdit());
}

function handleRedo() {
  revealPatch(redoEdit());
}

/** Handle Ctrl or Command with S (commit the focused input), Z (undo), and Y or Shift+Z (redo). */
function handleShortcut(event) {
  const key = (event.ctrlKey || event.metaKey) && event.key.toLowerCase();
  const isTyping = event.target.dataset?.isDirty || (event.target.form && event.target.value);
  if (key === "s") commitTypedText();
  else if (isTyping)
    return; // leaves undo and redo of the uncommitted text to the browser
  else if (key === "y" || (key === "z" && event.shiftKey)) handleRedo();
  else if (key === "z") handleUndo();
  else return;
  event.preventDefault();
}

store.addEventListener("change", renderPage);
store.addEventListener("status", renderStatus);
addEventListener("hashchange", () => {
  commitTypedText();
  if (store.state) renderPage();
});
addEventListener("focus", syncState);
// Another tab removes a patch from the queue once the server has merged it.
addEventListener("storage", (event) => event.newValue === null && syncState());
document.addEventListener("visibilitychange", commitTypedText);
addEventListener("pagehide", () => {
  commitTypedText();
  sendPatchBeforeUnload();
});
addEventListener("input", ({ target }) => {
  if (target.matches("input") && target.onchange) target.dataset.isDirty = "yes";
  renderSaveStatus();
});
// Chromium fires no "change" for text that is edited back to what it was.
addEventListener("focusout", ({ target }) => target.dataset?.isDirty && commitTypedText());
addEventListener("change", ({ target }) => delete target.dataset.isDirty, true);
addEventListener("change", renderSaveStatus);
addEventListener("keydown", handleShortcut);
findElement("#undo").addEventListener("click", handleUndo);
findElement("#redo").addEventListener("click", handleRedo);
syncState();
