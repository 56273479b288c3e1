// The Improve step: correction of the detector's heads, refitting, and adoption of the new weights.

import { createOutdatedNotice, fetchChangedInputs, requestJson, runOrAttachJob } from "../api.js";
import {
  createButton,
  createElement,
  createNote,
  createTable,
  formatCount,
  replaceContent,
} from "../dom.js";
import { EditorPanel } from "../editor-panel.js";
import { editState, showError, store, syncState } from "../store.js";
import { createLabelButtons, createShortcutHelp } from "./draw.js";

const FRAME_TITLE_SUFFIX_LENGTH = "MM-DD HH:MM:SS".length; // the part that the table shows

/** Return `value` with one decimal place, or a dash if it is null or undefined. */
function formatDecimal(value) {
  return value?.toFixed(1) ?? "–";
}

/** Return the Improve step, which labels frames and refits weights for the view in `route`. */
export function createImproveStep(route) {
  const panel = new EditorPanel(
    route,
    { visibleKinds: ["mask", "head"], tools: ["head"] },
    renderControls,
  );
  const { editor, annotations } = panel;
  const actionsSection = createElement("div");
  const jobStatus = createElement("div");
  const comparisonSection = createElement("div");
  let labelledFrames = []; // as listed when the step was mounted
  let minLabelledCount = 1;
  let refitJob = null;
  panel.sidebar.append(actionsSection, jobStatus, comparisonSection, createShortcutHelp());

  const getView = (state) => state.cameras[route.camera].views[route.view];
  /** Set the view's weights file to `filename`. An empty string restores automatic calibration. */
  const setWeightsFile = (filename) => editState((state) => (getView(state).weights = filename));

  function renderControls() {
    const labelledFrameCount = panel.frames.filter(({ id }) =>
      Object.hasOwn(store.state.cameras[route.camera].labels, id),
    ).length;
    const missingCount = minLabelledCount - labelledFrameCount;
    const missingNoun = labelledFrameCount ? "more frame" : "frame";
    const weightsFile = getView(store.state).weights;
    const acceptHeadsAndAdvance = () => {
      annotations.setHeadLabels(annotations.heads);
      panel.showAdjacentFrame(1);
    };
    replaceContent(
      panel.toolbar,
      annotations.frame && [
        createLabelButtons(panel, "Right; next", acceptHeadsAndAdvance),
        createButton("Remove the mark", () => editor.removeSelection(), {
          disabled: editor.selectedShape?.kind !== "head",
        }),
        createElement(
          "span",
          { class: "note" },
          `${formatCount(annotations.heads.length, "head")}, ` +
            (annotations.isLabelled ? "checked" : "as the detector has them"),
        ),
      ],
    );
    replaceContent(
      actionsSection,
      createNote(
        "Every head should have one mark. " +
          "Click to add one, drag to move it, and right-click to remove it.",
      ),
      createButton("Choose frames", () => suggestFrames({}), {
        class: panel.frames.length ? null : "primary",
      }),
      createButton(
        missingCount > 0
          ? `Check ${formatCount(missingCount, missingNoun)} to refit`
          : `Refit on ${formatCount(labelledFrameCount, "checked frame")}`,
        () => refitWeights({}),
        {
          class: missingCount > 0 ? null : "primary",
          disabled: missingCount > 0,
          "data-name": "Refit",
        },
      ),
      createNote(
        weightsFile ? `This view counts with ${weightsFile}.` : "This view calibrates itself.",
      ),
      weightsFile !== "" && createButton("Let it calibrate itself", () => setWeightsFile("")),
    );
    replaceContent(
      comparisonSection,
      refitJob && createComparison(refitJob, weightsFile === refitJob.result.file),
    );
  }

  /** Return elements that compare the old and new weights, with a choice unless `isAdopted`. */
  function createComparison({ result: refitResult, changed_inputs: allChangedInputs }, isAdopted) {
    const changedInputs = allChangedInputs.filter((name) => !(isAdopted && name === "weights"));
    if (changedInputs.length) return createOutdatedNotice(changedInputs, "Refit to compare again.");
    const { old_error: oldError, new_error: newError } = refitResult;
    const summaryText =
      `On your frames, the weights that were in use miss by ${formatDecimal(oldError)} people` +
      (refitResult.old_was_fitted ? ", and were fitted on some of them. " : ". ") +
      `The new ones miss by ${formatDecimal(newError)}, ` +
      `on frames that were left out of their fit in turn.`;
    const rows = refitResult.frames.map(([title, trueCount, ...estimatedCounts]) => [
      title.slice(-FRAME_TITLE_SUFFIX_LENGTH),
      trueCount,
      ...estimatedCounts.map(formatDecimal),
    ]);
    return [
      createElement("p", {}, summaryText),
      isAdopted
        ? createNote(
            "They are adopted, and count new footage. " +
              "peoplecount recount applies them to the past.",
          )
        : createElement(
            "div",
            { class: "row" },
            createButton("Adopt the new weights", adoptWeights, {
              class: newError < oldError ? "primary" : null,
            }),
            createButton("Keep the old", dismissComparison),
          ),
      createTable(["frame", "you", "old", "new"], rows),
      createNote(
        "The new weights have seen these frames, so they look better in this table than they are.",
      ),
    ];
  }

  function dismissComparison() {
    refitJob = null;
    renderControls();
  }

  async function checkResultIsCurrent() {
    const job = refitJob;
    if (!job) return;
    job.changed_inputs = (await fetchChangedInputs("refit", panel.viewQuery)) ?? job.changed_inputs;
    panel.update();
  }

  /** Have the server save the refitted weights, then use them, unless they are dismissed first. */
  function adoptWeights() {
    const job = refitJob;
    requestJson("keep-weights", {}, { file: job.result.file }).then(
      () => refitJob === job && setWeightsFile(job.result.file),
      (error) => showError(error.message),
    );
  }

  /**
   * Run a suggestion job with `requestBody`, or attach to the latest if that is omitted, and show
   * the labelled frames followed by the suggested ones.
   */
  async function suggestFrames(requestBody) {
    const job = await runOrAttachJob("suggest", panel.viewQuery, requestBody, jobStatus);
    const frames = [...labelledFrames, ...(job?.result ?? [])];
    if (frames.length) {
      panel.setFrames(frames);
    } else {
      editor.viewport.showOverlay(
        "Choose frames, and the detector marks the people in them for you to correct.",
      );
    }
  }

  /**
   * Sync the state, then run a refit job with `requestBody`, or attach to the latest if that is
   * omitted, and show its comparison.
   */
  async function refitWeights(requestBody) {
    await syncState();
    refitJob = null;
    panel.update();
    refitJob = await runOrAttachJob("refit", panel.viewQuery, requestBody, jobStatus);
    panel.update();
  }

  async function loadFramesAndLatestJobs() {
    const listing = await panel.fetchFrameListing();
    if (!listing) return;
    labelledFrames = listing.labelled;
    minLabelledCount = listing.min_labelled_count;
    await suggestFrames();
    if (panel.frames.length) await refitWeights();
  }

  return {
    element: panel.element,
    update: () => panel.update(),
    onMount: loadFramesAndLatestJobs,
    onSaved: checkResultIsCurrent,
    panel,
  };
}
