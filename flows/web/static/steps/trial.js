// The Trial step: a count of two minutes of footage, shown as a video and as totals.

import { buildApiUrl, createOutdatedNotice, fetchChangedInputs, runOrAttachJob } from "../api.js";
import { createButton, createElement, createNote, createTable, replaceContent } from "../dom.js";
import { EditorPanel } from "../editor-panel.js";
import { syncState } from "../store.js";

/** Return the Trial step, which counts the footage around one frame of the view in `route`. */
export function createTrialStep(route) {
  const panel = new EditorPanel(
    route,
    { visibleKinds: ["line", "zone", "mask"], tools: ["select"] },
    renderControls,
  );
  const { editor, annotations } = panel;
  const jobStatus = createElement("div");
  const resultSection = createElement("div");
  const video = createElement("video", { controls: true, playsinline: true, hidden: true });
  let trialJob = null;
  editor.viewport.element.append(video);
  panel.sidebar.append(
    createNote(
      "Choose a frame with people in it. The two minutes around it are counted, " +
        "as a night would count them. Nothing is published.",
    ),
    jobStatus,
    resultSection,
  );

  function renderControls() {
    replaceContent(
      panel.toolbar,
      createButton("Try it here", () => runTrial({ frame: annotations.frame.id }), {
        class: "primary",
        disabled: !editor.viewport.isReady,
      }),
    );
    const changedInputs = trialJob?.changed_inputs ?? [];
    replaceContent(
      resultSection,
      changedInputs.length
        ? createOutdatedNotice(changedInputs, "Try it again.")
        : trialJob && createResultSummary(trialJob.result),
    );
    video.hidden =
      !trialJob || changedInputs.length > 0 || trialJob.result.frame.id !== annotations.frame?.id;
  }

  async function checkResultIsCurrent() {
    const job = trialJob;
    if (!job) return;
    job.changed_inputs = (await fetchChangedInputs("trial", panel.viewQuery)) ?? job.changed_inputs;
    renderControls();
  }

  /**
   * Sync the state, then run a trial job with `requestBody`, or attach to the latest if that is
   * omitted, and show its totals and its video.
   */
  async function runTrial(requestBody) {
    await syncState();
    trialJob = null;
    renderControls();
    trialJob = await runOrAttachJob("trial", panel.viewQuery, requestBody, jobStatus);
    if (!trialJob) return;
    // New recordings shift the sample of frames, so it may no longer have the trial's.
    panel.setFrames([...panel.frames, trialJob.result.frame], trialJob.result.frame);
    // The server ignores `at`, which keeps the browser from reusing an earlier trial's video.
    const videoUrl = buildApiUrl("video", { ...panel.viewQuery, at: Date.now() });
    Object.assign(video, { src: videoUrl, muted: true, autoplay: true });
    renderControls();
  }

  async function loadFramesAndLatestTrial() {
    const listing = await panel.fetchFrameListing();
    if (!listing) return;
    panel.setFrames(listing.spread);
    await runTrial();
  }

  return {
    element: panel.element,
    update: () => panel.update(),
    onMount: loadFramesAndLatestTrial,
    onSaved: checkResultIsCurrent,
  };
}

/** Return elements that show the totals and the messages in the `result` of a trial job. */
function createResultSummary(result) {
  const lineRows = Object.entries(result.lines).map(([name, crossingCounts]) => [
    name,
    ...crossingCounts.map(Math.round),
  ]);
  const zoneRows = Object.entries(result.zones).map(([name, meanCount]) => [
    name,
    meanCount.toFixed(1),
  ]);
  return [
    createElement(
      "p",
      {},
      result.mean === null
        ? "Nothing could be counted."
        : `In ${Math.round(result.seconds)} s, ${result.mean.toFixed(1)} ` +
            `people were in view on average, and ${Math.round(result.peak)} at most.`,
    ),
    lineRows.length > 0 && createTable(["line", "in", "out"], lineRows),
    zoneRows.length > 0 && createTable(["zone", "mean people"], zoneRows),
    result.remarks.map((message) => createNote(capitaliseFirstLetter(message))),
    createNote(
      "Green points move, and amber ones are at rest. If people are missed, go on to Improve.",
    ),
  ];
}

function capitaliseFirstLetter(text) {
  return text[0].toUpperCase() + text.slice(1);
}
