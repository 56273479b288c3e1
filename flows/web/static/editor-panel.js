// The layout that the Draw, Trial and Improve steps share: the shape editor, a toolbar, frame
// navigation, and a sidebar with the camera and view selectors.

import { buildApiUrl, requestJson } from "./api.js";
import { createButton, createElement, replaceContent } from "./dom.js";
import { createSelectField } from "./fields.js";
import { FrameAnnotations } from "./frame-annotations.js";
import { ShapeEditor } from "./shape-editor.js";
import { store } from "./store.js";
import { ZOOM_STEP_FACTOR } from "./viewport.js";

const FRAME_OFFSET_BY_KEY = { PageUp: -1, PageDown: 1 };

/**
 * Open the step `stepName` for the view `viewKey` of `cameraName`, by setting the URL's fragment.
 *
 * An empty `cameraName` means the first camera. An empty `viewKey` means the latest view, and
 * "first" the earliest.
 */
export function navigateToStep(stepName, cameraName = "", viewKey = "") {
  location.hash = new URLSearchParams({
    step: stepName,
    camera: cameraName,
    view: viewKey,
  }).toString();
}

/**
 * A shape editor for one camera view, with the controls around it.
 *
 * The frame, the tool and the draft are saved in sessionStorage, so they survive a reload.
 */
export class EditorPanel {
  /** The frames that the user can page through. */
  frames = [];
  /** The row above the image, for the step to fill. */
  toolbar = createElement("div", { class: "row" });
  /** The part of the sidebar below the selectors, for the step to fill. */
  sidebar = createElement("div");
  #selectorContainer = createElement("div");
  #navigationBar = createElement("div", { class: "row" });
  #route;
  #renderControls;
  #storageKey;
  #restoredSession;

  /**
   * Create a panel for `route`, `{ step, camera, view }`, that shows the shapes of `visibleKinds`.
   *
   * `tools` is as for `ShapeEditor`. On every update the panel calls `renderControls`, which must
   * fill `toolbar` and `sidebar`.
   */
  constructor(route, { visibleKinds, tools }, renderControls) {
    const { step, camera, view } = route;
    this.#route = route;
    this.#renderControls = renderControls;
    this.#storageKey = `desk ${location.pathname} ${step} ${camera} ${view}`;
    /** The query parameters that identify the camera view to the API. */
    this.viewQuery = { camera, view };
    /** The shapes and heads of the displayed frame. */
    this.annotations = new FrameAnnotations(camera, view, visibleKinds);
    /** The editor of `annotations`. */
    this.editor = new ShapeEditor(this.annotations, tools, (changeInfo) => this.update(changeInfo));
    this.#restoredSession = JSON.parse(sessionStorage.getItem(this.#storageKey)) ?? {};
    this.editor.tool = this.#restoredSession.tool ?? tools[0];
    this.editor.draftPoints = this.#restoredSession.draft ?? [];
    /** The root element. */
    this.element = createElement(
      "div",
      { class: "editor-panel" },
      this.toolbar,
      this.editor.viewport.element,
      this.#navigationBar,
      createElement("aside", {}, this.#selectorContainer, this.sidebar),
    );
    this.element.addEventListener("keydown", (event) => {
      const frameOffset = FRAME_OFFSET_BY_KEY[event.key];
      if (!frameOffset) return;
      this.showAdjacentFrame(frameOffset);
      event.preventDefault();
    });
  }

  /**
   * Cover the image with a loading message, and return the server's listing of the view's frames.
   *
   * The listing has the arrays `spread` (evenly sampled frames) and `labelled`, a site's `newest`
   * usable frame, `gone` (the count of labelled frames whose recordings are missing) and
   * `min_labelled_count` (for a refit). On failure, show the error and return null.
   */
  async fetchFrameListing() {
    this.editor.viewport.showOverlay("Opening the footage…");
    try {
      const listing = await requestJson("frames", this.viewQuery);
      this.annotations.anchorSize = listing.anchor_size;
      return listing;
    } catch (error) {
      this.editor.viewport.showOverlay(error.message);
      return null;
    }
  }

  /**
   * Set the frames to page through, deduplicating `frames` by id. Display the first that is among
   * them of `initialFrame` (unless a draft is in progress), the current and the restored frame, or
   * else the first frame.
   */
  setFrames(frames, initialFrame) {
    this.frames = [...new Map(frames.map((frame) => [frame.id, frame])).values()];
    const frameId =
      (this.editor.draftPoints.length ? null : initialFrame?.id) ??
      this.annotations.frame?.id ??
      this.#restoredSession.frame;
    if (this.frames.length) {
      this.#showFrame(this.frames.find((frame) => frame.id === frameId) ?? this.frames[0]);
    } else {
      this.editor.viewport.showOverlay("There is no footage of this view yet.");
    }
  }

  /** Display the frame with `frameId`: now if it is among the frames, or else once they are set. */
  selectFrame(frameId) {
    this.#restoredSession.frame = frameId;
    const frame = this.frames.find(({ id }) => id === frameId);
    if (frame && frame !== this.annotations.frame) this.#showFrame(frame);
  }

  /** Display the next frame (`offset` 1) or the previous frame (-1), if there is one. */
  showAdjacentFrame(offset) {
    const frame = this.frames[this.frames.indexOf(this.annotations.frame) + offset];
    if (frame) this.#showFrame(frame);
  }

  /**
   * Save the frame, the tool and the draft to sessionStorage, and render all controls and shapes.
   *
   * `changeInfo` comes from the editor, and is passed on to `renderControls`.
   */
  update(changeInfo = {}) {
    const { editor, annotations, frames } = this;
    // A request may finish after the step's camera or view has been removed.
    if (!this.element.isConnected) return;
    editor.trackSelection();
    const frameIndex = frames.indexOf(annotations.frame);
    const session = {
      tool: editor.redrawnShape ? undefined : editor.tool,
      draft: editor.redrawnShape ? [] : editor.draftPoints,
      frame: annotations.frame?.id ?? this.#restoredSession.frame,
    };
    sessionStorage.setItem(this.#storageKey, JSON.stringify(session));
    replaceContent(
      this.#navigationBar,
      createButton("Previous", () => this.showAdjacentFrame(-1), { disabled: frameIndex < 1 }),
      createButton("Next", () => this.showAdjacentFrame(1), {
        disabled: frameIndex + 1 >= frames.length,
      }),
      createButton("+", () => editor.viewport.zoomBy(ZOOM_STEP_FACTOR), {
        "aria-label": "Zoom in",
      }),
      createButton("−", () => editor.viewport.zoomBy(1 / ZOOM_STEP_FACTOR), {
        "aria-label": "Zoom out",
      }),
      createButton("Fit", () => editor.viewport.zoomBy(0)),
      annotations.frame &&
        createElement(
          "span",
          { class: "note" },
          `${frameIndex + 1} of ${frames.length}: ${annotations.frame.title}`,
        ),
    );
    if (store.is_site) replaceContent(this.#selectorContainer, this.#createSelectors());
    this.#renderControls(changeInfo);
    editor.renderShapes();
  }

  /** Return the camera selector and, if the camera has several views, the view selector. */
  #createSelectors() {
    const { step, camera, view } = this.#route;
    const { cameras } = store.state;
    const cameraOptions = Object.keys(cameras).map((name) => [
      name,
      cameras[name].display_name || name,
    ]);
    const viewOptions = Object.keys(cameras[camera].views).map((viewKey) => [
      viewKey,
      viewKey ? `From ${viewKey.replace("T", " ")}` : "The first",
    ]);
    return [
      createSelectField("Camera", cameraOptions, camera, (name) => navigateToStep(step, name)),
      viewOptions.length > 1 &&
        createSelectField("View", viewOptions, view, (viewKey) =>
          navigateToStep(step, camera, viewKey || "first"),
        ),
    ];
  }

  async #showFrame(frame) {
    this.annotations.frame = frame;
    // A head's id is its index in one frame, so it would select an unrelated head in the next.
    if (this.editor.selectedShape?.kind === "head") this.editor.selection = null;
    const imageUrl = buildApiUrl("picture", { camera: this.#route.camera, frame: frame.id });
    const imageLoad = this.editor.viewport.loadImage(imageUrl, frame.size);
    this.update();
    await imageLoad;
    this.update();
  }
}
