// The Cameras step: discovery of cameras in a recorder's directory, and the site's camera list.

import { buildApiUrl, requestJson, runOrAttachJob } from "../api.js";
import {
  createButton,
  createElement,
  createNote,
  formatCount,
  makeUniqueName,
  replaceContent,
} from "../dom.js";
import { navigateToStep } from "../editor-panel.js";
import { parseEntrance } from "../entrances.js";
import { createInputField } from "../fields.js";
import { editState, listPendingPatchKeys, store } from "../store.js";

/** The state of a view with no shapes or weights. Clone it before adding it to the state. */
export const EMPTY_VIEW = { masks: [], zones: {}, lines: {}, heights: [], weights: "" };

/** Return the Cameras step, which discovers, adds and removes cameras, and sets the time zone. */
export function createCamerasStep() {
  const jobStatus = createElement("div");
  const discoverySection = createElement("div");
  const siteCamerasSection = createElement("div");
  const timezoneContainer = createElement("div", { class: "fields" });
  const directoryInput = createElement("input", {
    class: "grow",
    required: true,
    "aria-label": "Folder or URL",
    placeholder: "/nas/recordings or s3://bucket/folder",
  });
  // Each camera's `{ thumbnail, summary }` elements, cached so that an update makes no request.
  const previewsByFootageKey = new Map();
  let discoveryResult = null;

  /** Run a discovery job with `requestBody`, or attach to the latest if omitted, and render it. */
  async function discoverCameras(requestBody) {
    discoveryResult = (await runOrAttachJob("discover", {}, requestBody, jobStatus))?.result;
    discoveryResult?.cameras.forEach((camera, index) => {
      // The server ignores `of`, which keeps the browser from reusing an earlier discovery's image.
      const query = { number: index, of: JSON.stringify(camera.keys) };
      camera.thumbnail = createThumbnail(buildApiUrl("found-cover", query));
    });
    update();
  }

  function createDiscoveredCameraCard(camera) {
    const action = isCameraInSite(camera)
      ? createNote("It is in the site.")
      : createButton(`Add ${camera.name}`, () => addCameras([camera]));
    const layoutText = camera.keys.layout ? `, named as by ${camera.keys.layout}` : "";
    return createElement(
      "div",
      { class: "card" },
      camera.thumbnail,
      createElement("h3", {}, camera.name),
      createNote(formatFootageSummary(camera) + layoutText),
      action,
    );
  }

  function createSiteCameraCard([name, camera]) {
    // The server knows a new camera only once the edit that adds it is saved.
    const footageKey = formatFootageKey([name, camera]);
    if (!previewsByFootageKey.has(footageKey) && !listPendingPatchKeys().length) {
      previewsByFootageKey.set(footageKey, createPreview(name));
    }
    const preview = previewsByFootageKey.get(footageKey);
    const setDisplayName = (text) =>
      editState((state) => (state.cameras[name].display_name = text));
    return createElement(
      "div",
      { class: "card" },
      preview?.thumbnail,
      createElement("h3", {}, name),
      preview?.summary,
      createInputField("Name in reports", camera.display_name, setDisplayName, {
        placeholder: name,
        "data-name": `title of ${name}`,
      }),
      createElement(
        "div",
        { class: "row" },
        createButton("Draw", () => navigateToStep("draw", name), {
          class: "primary",
          "data-name": `draw ${name}`,
        }),
        createButton("Remove", () => removeCamera(name), { "data-name": `remove ${name}` }),
      ),
    );
  }

  function update() {
    const newCameras = discoveryResult?.cameras.filter((camera) => !isCameraInSite(camera)) ?? [];
    const siteCameraEntries = Object.entries(store.state.cameras);
    const setTimezone = (text) => editState((state) => (state.timezone = text));
    replaceContent(
      timezoneContainer,
      createInputField("The cameras' time zone", store.state.timezone, setTimezone),
    );
    replaceContent(
      discoverySection,
      discoveryResult && [
        createElement("h2", {}, `Found ${formatCount(discoveryResult.cameras.length, "camera")}`),
        newCameras.length > 1 &&
          createButton("Add all", () => addCameras(newCameras), { class: "primary" }),
        createElement(
          "div",
          { class: "cards" },
          newCameras.length ? discoveryResult.cameras.map(createDiscoveredCameraCard) : [],
        ),
        discoveryResult.unplaced_count > 0 && createSkippedFileList(discoveryResult),
      ],
    );
    replaceContent(
      siteCamerasSection,
      siteCameraEntries.length > 0 && [
        createElement("h2", {}, "The site's cameras"),
        createElement("div", { class: "cards" }, siteCameraEntries.map(createSiteCameraCard)),
      ],
    );
  }

  function handleSubmit(event) {
    event.preventDefault();
    discoverCameras({ folder: directoryInput.value });
  }

  function loadMissingPreviews() {
    const footageKeys = Object.entries(store.state.cameras).map(formatFootageKey);
    if (footageKeys.some((key) => !previewsByFootageKey.has(key))) update();
  }

  const element = createElement(
    "div",
    { class: "form-page" },
    createElement("h1", {}, "Cameras"),
    createNote("Give the folder that your recorder writes to."),
    createElement(
      "form",
      { class: "row", onsubmit: handleSubmit },
      directoryInput,
      createElement("button", { class: "primary" }, "Find cameras"),
    ),
    timezoneContainer,
    jobStatus,
    discoverySection,
    siteCamerasSection,
  );
  return { element, update, onMount: discoverCameras, onSaved: loadMissingPreviews };
}

/** Return a key for the recordings of a site's camera. Its name alone may be used again. */
function formatFootageKey([name, camera]) {
  return JSON.stringify([name, camera.footage, camera.layout, camera.recorder_name]);
}

/** Return the `{ thumbnail, summary }` elements of `cameraName`, which fill once it is listed. */
function createPreview(cameraName) {
  const summary = createNote("Listing its footage…");
  const thumbnail = createThumbnail();
  requestJson("summary", { camera: cameraName })
    .then(formatFootageSummary, (error) => error.message)
    .then((text) => {
      replaceContent(summary, text);
      // The server ignores `at`, which keeps the browser from reusing an earlier image.
      thumbnail.src = buildApiUrl("cover", { camera: cameraName, at: Date.now() });
    });
  return { thumbnail, summary };
}

/** Return the server's summary of a camera's recordings as text: "9 files on 2 days, A to B". */
function formatFootageSummary({
  files: fileCount,
  days: dayCount,
  first: firstDate,
  last: lastDate,
}) {
  const dateRange = firstDate === lastDate ? firstDate : `${firstDate} to ${lastDate}`;
  return (
    formatCount(fileCount, "file") +
    (dayCount ? ` on ${formatCount(dayCount, "day")}, ${dateRange}` : "")
  );
}

function createThumbnail(url) {
  return createElement("img", { src: url, loading: "lazy", alt: "No picture" });
}

/** Return a collapsible list of the files that a discovery skipped, open if it found no camera. */
function createSkippedFileList({ cameras, unplaced: messages, unplaced_count: fileCount }) {
  return createElement(
    "details",
    { open: !cameras.length },
    createElement(
      "summary",
      {},
      `${formatCount(fileCount, "file")} cannot be placed, and will not be counted`,
    ),
    createElement(
      "ul",
      {},
      messages.map((message) => createElement("li", {}, message)),
    ),
    fileCount > messages.length && createNote(`These are the first ${messages.length}.`),
  );
}

/** Return whether a site camera matches the `footage` and any `recorder_name` in `keys`. */
function isCameraInSite({ keys }) {
  const getRecorderName = (name, camera) => (camera.recorder_name ?? name).toLowerCase();
  return Object.entries(store.state.cameras).some(
    ([name, camera]) =>
      camera.footage === keys.footage &&
      (!keys.recorder_name || getRecorderName(name, camera) === keys.recorder_name.toLowerCase()),
  );
}

/** Add `discoveredCameras` to the site in one edit, each with a unique name and an empty view. */
function addCameras(discoveredCameras) {
  editState((state) => {
    for (const { name, keys } of discoveredCameras) {
      const uniqueName = makeUniqueName(name, Object.keys(state.cameras), "-");
      state.cameras[uniqueName] = {
        ...keys,
        views: { "": structuredClone(EMPTY_VIEW) },
        labels: {},
        former_entrances: [],
      };
    }
  });
}

/** Remove `cameraName` from the site and its places, or show an error if it has an entrance. */
function removeCamera(cameraName) {
  editState((state) => {
    for (const [placeName, place] of Object.entries(state.places)) {
      if (place.entrances.some((entrance) => parseEntrance(entrance).cameraName === cameraName)) {
        throw new Error(`${cameraName} has an entrance of ${placeName}. Take that out first.`);
      }
      place.cameras = place.cameras.filter((name) => name !== cameraName);
    }
    delete state.cameras[cameraName];
  });
}
