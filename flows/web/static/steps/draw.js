// The Draw step: masks, zones and lines and, for footage without a site, heads and heights.

import { createButton, createElement, createNote, formatCount, replaceContent } from "../dom.js";
import { EditorPanel, navigateToStep } from "../editor-panel.js";
import { createInputField, createPersonCountField } from "../fields.js";
import { MIN_POLYGON_VERTEX_COUNT } from "../shape-editor.js";
import { editState, store } from "../store.js";
import { EMPTY_VIEW } from "./cameras.js";

const TOOLS_BY_NAME = {
  select: {
    title: "Select",
    helpText:
      "Drag a shape or a corner. Drag a side's small dot to add a corner, " +
      "and right-click a corner to remove it.",
  },
  line: {
    title: "Line",
    helpText:
      "Click both ends of a line on the floor, across the way in. It counts those who cross it.",
  },
  zone: {
    title: "Zone",
    helpText:
      "Click around an area of floor, then on the first corner again. " +
      "It counts those who stand in it.",
  },
  mask: {
    title: "Mask",
    helpText:
      "Click around what should never count, such as a screen or a mirror, " +
      "then on the first corner again.",
  },
  head: {
    title: "Heads",
    helpText: "Click every head. A frame that you leave alone stays unlabelled.",
  },
  height: {
    title: "Heights",
    helpText:
      "Click the crown and then the feet of one person near the camera, and of one far away.",
  },
};
const SHORTCUT_HELP_TEXT =
  "On the picture, arrows move the cursor or the selection (finely with Shift), " +
  "and Enter places a corner; twice, it closes the shape. " +
  "[ and ] select, Delete removes, + and − zoom, " +
  "and Page Up and Page Down change the frame. Drag, scroll or pinch to move the picture.";

/** Return a collapsed `<details>` element that explains the editor's keys and gestures. */
export function createShortcutHelp() {
  return createElement(
    "details",
    {},
    createElement("summary", { class: "note" }, "Keys and gestures"),
    createNote(SHORTCUT_HELP_TEXT),
  );
}

/** Return the Draw step, which edits the shapes of the camera view in `route`. */
export function createDrawStep(route) {
  const shapeKinds = store.is_site
    ? ["line", "zone", "mask"]
    : ["head", "height", "line", "zone", "mask"];
  const tools = ["select", ...shapeKinds];
  const panel = new EditorPanel(route, { visibleKinds: shapeKinds, tools }, renderControls);
  const { editor, annotations } = panel;
  const propertiesSection = createElement("div");
  const shapeList = createElement("div", { class: "shape-list" });
  const footer = createElement("div");
  let missingFrameCount = 0; // labelled frames whose recordings no longer exist
  panel.sidebar.append(propertiesSection, shapeList, createShortcutHelp(), footer);
  if (store.is_site) replaceContent(footer, createViewControls(route));

  /** Activate `tool`, and focus the image so that the keyboard can draw. */
  function activateTool(tool) {
    editor.setTool(tool);
    editor.viewport.svg.focus({ preventScroll: true });
  }

  function renderControls({ isNewShapeSelected }) {
    const { selectedShape } = editor;
    replaceContent(
      panel.toolbar,
      tools.map((tool) =>
        createButton(TOOLS_BY_NAME[tool].title, () => activateTool(tool), {
          "aria-pressed": String(editor.tool === tool),
        }),
      ),
      editor.draftPoints.length >= MIN_POLYGON_VERTEX_COUNT &&
        createButton("Close the shape", () => editor.commitDraft()),
      editor.draftPoints.length > 0 &&
        createButton("Take back", () => editor.removeLastDraftPoint()),
      editor.tool === "head" &&
        createLabelButtons(
          panel,
          "Nobody here",
          () => annotations.setHeadLabels([]),
          annotations.heads.length > 0,
        ),
    );
    replaceContent(
      propertiesSection,
      editor.redrawnShape && createRedrawNotice(editor.redrawnShape),
      createNote(TOOLS_BY_NAME[editor.tool].helpText),
      selectedShape && createPropertyControls(selectedShape),
    );
    replaceContent(
      shapeList,
      annotations
        .listShapes()
        .filter((shape) => shape.kind !== "head")
        .map((shape) => createShapeButton(shape, shape.id === selectedShape?.id)),
      ["line", "zone"].flatMap((kind) =>
        annotations
          .listMissingNames(kind)
          .map((name) =>
            createNote(
              `Another view has the ${kind} ${name}. ` +
                `To go on counting it, draw a ${kind} here and give it that name.`,
            ),
          ),
      ),
    );
    if (!store.is_site) replaceContent(footer, createNextCommandHelp(route, missingFrameCount));
    // On a touch screen, selecting the name would open the on-screen keyboard.
    if (isNewShapeSelected && matchMedia("(pointer: fine)").matches) {
      propertiesSection.querySelector("input")?.select();
    }
  }

  function createRedrawNotice(shape) {
    const placeName = annotations.findDependentPlaceName(shape);
    const reason = placeName ? `${placeName} has no other entrance, so it needs this line. ` : "";
    const text = `${reason}Draw ${shape.name ?? "the shape"} where it should be, or press Escape.`;
    return createElement("p", {}, text);
  }

  /** Return the button of the shape list that selects `shape`. */
  function createShapeButton(shape, isSelected) {
    const selectShape = () => {
      activateTool("select");
      editor.selectShape(shape.id);
    };
    const text = `${TOOLS_BY_NAME[shape.kind].title}: ${shape.name ?? shape.key + 1}`;
    return createButton(text, selectShape, { "aria-pressed": String(isSelected) });
  }

  /** Return the inputs and buttons that edit `shape`, which is the selected shape. */
  function createPropertyControls(shape) {
    const renameShape = (newName) => annotations.renameShape(shape, newName);
    const setLimit = (limit) => annotations.setZoneLimit(shape, limit);
    const canRemoveVertex =
      editor.selection.vertexIndex != null && shape.points.length > MIN_POLYGON_VERTEX_COUNT;
    return [
      shape.name != null && createInputField("Name", shape.name, renameShape),
      shape.kind === "zone" && createPersonCountField("Limit, in people", shape.limit, setLimit),
      createElement(
        "div",
        { class: "row" },
        shape.kind === "line" &&
          createButton("Flip", () => annotations.flipLine(editor.selectedShape)),
        shape.points.length >= MIN_POLYGON_VERTEX_COUNT &&
          createButton("Add a corner", () => editor.insertVertex()),
        canRemoveVertex && createButton("Remove the corner", () => editor.removeSelection()),
        shape.kind !== "head" && createButton("Redraw", () => editor.startRedraw()),
        createButton("Delete", () => editor.removeSelection(null)),
      ),
    ];
  }

  async function loadFrames() {
    const listing = await panel.fetchFrameListing();
    missingFrameCount = listing?.gone;
    if (!listing) return;
    const extraFrames = store.is_site ? [listing.newest].filter(Boolean) : listing.labelled;
    panel.setFrames([...listing.spread, ...extraFrames], listing.newest);
  }

  return { element: panel.element, update: () => panel.update(), onMount: loadFrames, panel };
}

/**
 * Return two buttons for the frame that an `EditorPanel` displays: one that shows `text` and calls
 * `onLabel`, and one that removes the frame's labels.
 *
 * Both are disabled until the image has loaded, and the first also if `isLabelDisabled` is true.
 */
export function createLabelButtons(
  { annotations, editor },
  text,
  onLabel,
  isLabelDisabled = false,
) {
  const { isReady } = editor.viewport;
  return [
    createButton(text, onLabel, { disabled: !isReady || isLabelDisabled }),
    createButton("Unlabel the frame", () => annotations.setHeadLabels(undefined), {
      disabled: !isReady || !annotations.isLabelled,
    }),
  ];
}

/** Return elements that show a camera's count of labelled frames, and the command to run next. */
function createNextCommandHelp({ camera }, missingFrameCount) {
  const labelledFrameCount = Object.keys(store.state.cameras[camera].labels).length;
  const missingFramesText = missingFrameCount
    ? ` The recordings of ${missingFrameCount} are gone; their labels stay in the file.`
    : "";
  return [
    createNote(
      `${formatCount(labelledFrameCount, "frame")} labelled.${missingFramesText} ` +
        `When you are done, run:`,
    ),
    createElement("code", {}, store.command),
  ];
}

/** Return the controls that add a view to `camera`, and remove `view` if it has a start time. */
function createViewControls({ camera, view }) {
  const startTimeInput = createElement("input", {
    type: "datetime-local",
    max: "9999-12-31T23:59", // with a four-digit year, typing moves on to the hour
    "aria-label": "The new view's start",
  });
  const addView = (event) => {
    event.preventDefault();
    if (!startTimeInput.value) return startTimeInput.focus();
    const viewKey = `${startTimeInput.value}:00`.slice(0, 19); // YYYY-MM-DDTHH:MM:SS
    editState((state) => (state.cameras[camera].views[viewKey] ??= structuredClone(EMPTY_VIEW)));
    navigateToStep("draw", camera, viewKey);
  };
  const removeView = () => editState((state) => delete state.cameras[camera].views[view]);
  return createElement(
    "details",
    {},
    createElement("summary", { class: "note" }, "Has the camera been moved?"),
    createNote("From that time on it needs a view, with shapes of its own."),
    createElement(
      "form",
      { class: "row", onsubmit: addView },
      startTimeInput,
      createElement("button", {}, "Add a view"),
      view !== "" && createButton("Remove this view", removeView),
    ),
  );
}
