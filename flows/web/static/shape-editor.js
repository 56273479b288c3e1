// Drawing and editing of shapes by mouse, touch and keyboard.
//
// No letter or digit is a shortcut, so text typed while the image has the focus changes nothing.

import { replaceContent } from "./dom.js";
import {
  addVectors,
  clampPoint,
  computeCentroid,
  computeDistance,
  computeDistanceToSegment,
  findNearest,
  isInsidePolygon,
  listEdges,
  scaleVector,
  subtractVectors,
  translateWithinBounds,
} from "./geometry.js";
import { isJsonEqual } from "./patches.js";
import { renderDraft, renderShape } from "./shape-rendering.js";
import { Viewport, ZOOM_STEP_FACTOR } from "./viewport.js";

/** The fewest vertices that a polygon may have. */
export const MIN_POLYGON_VERTEX_COUNT = 3;
const FIXED_VERTEX_COUNT_BY_KIND = { head: 1, line: 2, height: 2 }; // other kinds are polygons
// A press that moves no further than this is a click. The threshold is doubled for touch.
const DRAG_THRESHOLD_SCREEN_PIXELS = 4;
const PRIMARY_BUTTON = 0;
const SECONDARY_BUTTON = 2;
const DIRECTION_BY_ARROW_KEY = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

/** An interactive editor of the shapes in a `FrameAnnotations`. Its points are in image pixels. */
export class ShapeEditor {
  /** The active tool: "select", or the kind of shape that clicks draw. */
  tool = "select";
  /** The selection as `{ shapeId, vertexIndex }`, or null. A null index means the whole shape. */
  selection = null;
  /** The vertices of the unfinished shape. */
  draftPoints = [];
  /** The id of the shape whose vertices the draft will replace, or null if it is a new shape. */
  #redrawnShapeId = null;
  /** The position of the drawing crosshair, or null. */
  #cursor = null;
  /**
   * The press in progress, or null. It has a `startPoint` and `hasMoved`. If it hit a shape, it
   * also has the hit's properties and `initialPoints`; `points` holds the uncommitted vertices.
   */
  #drag = null;
  #clientPositionsByPointerId = new Map();
  #annotations;
  #tools;
  #onChange;

  /**
   * Create an editor of `annotations` that calls `onChange` when its tool, selection or draft
   * changes. After a draft is committed, `onChange` receives `{ isNewShapeSelected }`.
   *
   * `tools` starts with the default tool. Only the kinds of shape in it can be edited.
   */
  constructor(annotations, tools, onChange) {
    this.#tools = tools;
    this.#annotations = annotations;
    this.#onChange = onChange;
    /** The viewport that shows the frame and its shapes. */
    this.viewport = new Viewport(() => this.renderShapes());
    const handlersByEventType = {
      pointerdown: this.#handlePointerDown,
      pointermove: this.#handlePointerMove,
      pointerup: this.#handlePointerUp,
      pointercancel: this.#releasePointer,
      contextmenu: this.#handleContextMenu,
      keydown: this.#handleKeyDown,
    };
    for (const [eventType, handler] of Object.entries(handlersByEventType)) {
      this.viewport.svg.addEventListener(eventType, (event) => {
        if (this.viewport.isReady) handler.call(this, event);
      });
    }
  }

  /** The selected shape: null if nothing is selected, and undefined if it no longer exists. */
  get selectedShape() {
    return (
      this.selection &&
      this.#annotations.listShapes().find((shape) => shape.id === this.selection.shapeId)
    );
  }

  /** The shape whose vertices the draft will replace, or undefined. */
  get redrawnShape() {
    return this.#listEditableShapes().find((shape) => shape.id === this.#redrawnShapeId);
  }

  /**
   * Keep the selection on its shape after the state has changed.
   *
   * An id is a name or an index, so a rename or another tab can give it to another shape.
   */
  trackSelection() {
    const { selection } = this;
    if (!selection) return;
    const isSameShape = (shape) => isJsonEqual([shape?.kind, shape?.points], selection.geometry);
    if (!isSameShape(this.selectedShape)) {
      selection.shapeId = this.#listEditableShapes().find(isSameShape)?.id ?? selection.shapeId;
    }
    const shape = this.selectedShape;
    if (shape) selection.geometry = [shape.kind, shape.points];
    else this.selection = null;
  }

  /** Start a draft that will replace the vertices of the selected shape, and keep all else. */
  startRedraw() {
    const { id, kind } = this.selectedShape;
    this.setTool(kind);
    this.#redrawnShapeId = id;
    this.viewport.svg.focus({ preventScroll: true });
    this.#onChange();
  }

  #listEditableShapes() {
    return this.#annotations.listShapes().filter((shape) => this.#tools.includes(shape.kind));
  }

  /** Redraw the shapes and the draft, or clear them if the viewport shows no image. */
  renderShapes() {
    const { viewport, selection } = this;
    if (!viewport.isReady) return replaceContent(viewport.shapeLayer);
    const shapeElements = this.#annotations.listShapes().map((shape) => {
      const isSelected = shape.id === selection?.shapeId;
      const points = (isSelected && this.#drag?.points) || shape.points;
      return renderShape({ ...shape, points }, viewport, isSelected && selection);
    });
    const isDrawing = this.tool !== "select";
    viewport.svg.classList.toggle("drawing", isDrawing);
    replaceContent(
      viewport.shapeLayer,
      shapeElements,
      renderDraft(this.tool, this.draftPoints, isDrawing && this.#cursor, viewport.screenPixelSize),
    );
  }

  /** Activate `tool`, replace the draft with `draftPoints` and clear the selection. */
  setTool(tool, draftPoints = []) {
    this.tool = tool;
    this.draftPoints = draftPoints;
    this.selection = null;
    this.#redrawnShapeId = null;
    this.#onChange();
  }

  /** Select the shape `shapeId`, and its vertex at `vertexIndex` if given. A null id deselects. */
  selectShape(shapeId, vertexIndex = null) {
    this.selection = shapeId == null ? null : { shapeId, vertexIndex };
    this.#onChange();
  }

  /**
   * Store the draft as a new shape, or as the redrawn one, unless it has too few vertices.
   *
   * After a head or a height the tool stays active. Any other shape is selected for editing.
   */
  commitDraft() {
    const minVertexCount = FIXED_VERTEX_COUNT_BY_KIND[this.tool] ?? MIN_POLYGON_VERTEX_COUNT;
    if (this.draftPoints.length < minVertexCount) return;
    const points = this.draftPoints;
    this.draftPoints = [];
    const { redrawnShape } = this;
    this.#redrawnShapeId = null;
    if (redrawnShape) this.#annotations.redrawShape(redrawnShape, points);
    const shapeId = redrawnShape?.id ?? this.#annotations.addShape(this.tool, points);
    if (shapeId != null) this.tool = "select";
    this.selection = shapeId == null ? null : { shapeId, vertexIndex: null };
    this.#onChange({ isNewShapeSelected: shapeId != null && !redrawnShape });
  }

  /** Remove the last vertex of the draft, if it has one. */
  removeLastDraftPoint() {
    this.draftPoints.pop();
    this.#onChange();
  }

  /**
   * Insert a vertex into the selected polygon and select it. It bisects the edge that starts at the
   * selected vertex, or the first edge if no vertex is selected.
   */
  insertVertex() {
    const { points } = this.selectedShape;
    const edgeIndex = this.selection.vertexIndex ?? 0;
    const midpoint = computeCentroid(listEdges(points)[edgeIndex]);
    this.#annotations.setShapePoints(
      this.selectedShape,
      points.toSpliced(edgeIndex + 1, 0, midpoint),
    );
    this.selectShape(this.selection.shapeId, edgeIndex + 1);
  }

  /**
   * Remove the vertex at `vertexIndex`, by default the selected one, from the selected shape.
   *
   * Remove the whole shape instead if `vertexIndex` is null or the shape has 3 vertices or fewer.
   * A place needs an entrance, so its only one is redrawn instead.
   */
  removeSelection(vertexIndex = this.selection?.vertexIndex) {
    const shape = this.selectedShape;
    if (!shape) return;
    if (this.#annotations.findDependentPlaceName(shape)) return this.startRedraw();
    const canRemoveVertex = vertexIndex != null && shape.points.length > MIN_POLYGON_VERTEX_COUNT;
    if (canRemoveVertex)
      this.#annotations.setShapePoints(shape, shape.points.toSpliced(vertexIndex, 1));
    else this.#annotations.removeShape(shape);
    this.selectShape(canRemoveVertex ? shape.id : null);
  }

  /** Return the hit-test radius for the pointer type of `event`, in image pixels. */
  #getHitRadius(event) {
    return (event.pointerType === "touch" ? 20 : 10) * this.viewport.screenPixelSize;
  }

  /**
   * Return `{ shape, vertexIndex, distance }` for the vertex of `shapes` nearest to `point`, or
   * undefined if none is within `hitRadius`.
   */
  #findNearestVertex(point, hitRadius, shapes) {
    const candidates = shapes.flatMap((shape) => {
      // The bias resolves a vertex that several shapes share in favour of the selected shape.
      const bias = shape.id === this.selection?.shapeId ? this.viewport.screenPixelSize : 0;
      return shape.points.map((vertex, vertexIndex) => ({
        shape,
        vertexIndex,
        distance: computeDistance(vertex, point) - bias,
      }));
    });
    return findNearest(candidates, hitRadius);
  }

  /**
   * Return what a press at `point` would drag, as `{ shape, vertexIndex?, points? }`, if anything.
   *
   * The select tool tries vertices, the selected polygon's edge midpoints, edges and interiors, in
   * that order. For a midpoint, `points` includes it as a new vertex. The head tool hits only
   * heads, and the other tools nothing.
   */
  #findDragTarget(point, hitRadius) {
    const shapes = this.#listEditableShapes();
    if (this.tool === "head") {
      const heads = shapes.filter((shape) => shape.kind === "head");
      return this.#findNearestVertex(point, 0.6 * hitRadius, heads);
    }
    if (this.tool !== "select") return null;
    const { selectedShape } = this;
    const midpoints =
      selectedShape?.points.length > 2 ? listEdges(selectedShape.points).map(computeCentroid) : [];
    const midpointCandidates = midpoints.map((midpoint, edgeIndex) => ({
      shape: selectedShape,
      vertexIndex: edgeIndex + 1,
      points: selectedShape.points.toSpliced(edgeIndex + 1, 0, midpoint),
      distance: computeDistance(midpoint, point),
    }));
    const edgeCandidates = shapes.flatMap((shape) =>
      listEdges(shape.points).map((edge) => ({
        shape,
        distance: computeDistanceToSegment(point, edge),
      })),
    );
    const enclosingShape = [selectedShape, ...shapes.toReversed()].find(
      (shape) => shape && isInsidePolygon(point, shape.points),
    );
    return (
      this.#findNearestVertex(point, hitRadius, shapes) ??
      findNearest(midpointCandidates, hitRadius) ??
      findNearest(edgeCandidates, hitRadius) ??
      (enclosingShape && { shape: enclosingShape })
    );
  }

  #handlePointerDown(event) {
    if (event.button === SECONDARY_BUTTON) return;
    this.viewport.svg.setPointerCapture(event.pointerId);
    this.viewport.svg.focus({ preventScroll: true });
    this.#clientPositionsByPointerId.set(event.pointerId, [event.clientX, event.clientY]);
    const pointerCount = this.#clientPositionsByPointerId.size;
    const startPoint = this.viewport.toImagePoint(event);
    const target =
      event.button === PRIMARY_BUTTON &&
      pointerCount === 1 &&
      this.#findDragTarget(startPoint, this.#getHitRadius(event));
    this.#drag = {
      ...target,
      startPoint,
      initialPoints: target?.points ?? target?.shape?.points,
      hasMoved: pointerCount > 1, // a pinch must not end in a click
    };
    if (target) this.selectShape(target.shape.id, target.vertexIndex ?? null);
  }

  #handlePointerMove(event) {
    const drag = this.#drag;
    const point = this.viewport.toImagePoint(event);
    const { imageSize, screenPixelSize } = this.viewport;
    if (this.#clientPositionsByPointerId.size > 1) return this.#handlePinch(event);
    if (!drag) {
      this.#cursor =
        event.pointerType === "mouse" && this.draftPoints.length
          ? clampPoint(point, imageSize)
          : null;
      return this.renderShapes();
    }
    const offset = subtractVectors(point, drag.startPoint);
    const dragThreshold =
      DRAG_THRESHOLD_SCREEN_PIXELS * screenPixelSize * (event.pointerType === "touch" ? 2 : 1);
    drag.hasMoved ||= computeDistance(point, drag.startPoint) > dragThreshold;
    if (!drag.hasMoved) return;
    if (!drag.shape) return this.viewport.panBy(scaleVector(offset, -1));
    drag.points = translateVertices(drag.initialPoints, drag.vertexIndex, offset, imageSize);
    this.renderShapes();
  }

  #handlePinch(event) {
    const oldPositions = [...this.#clientPositionsByPointerId.values()];
    this.#clientPositionsByPointerId.set(event.pointerId, [event.clientX, event.clientY]);
    const newPositions = [...this.#clientPositionsByPointerId.values()];
    const [clientX, clientY] = computeCentroid(newPositions);
    const screenOffset = subtractVectors(computeCentroid(oldPositions), [clientX, clientY]);
    this.viewport.panBy(scaleVector(screenOffset, this.viewport.screenPixelSize));
    const oldDistance = computeDistance(oldPositions[0], oldPositions[1]);
    const newDistance = computeDistance(newPositions[0], newPositions[1]);
    this.viewport.zoomBy(
      newDistance / (oldDistance || 1),
      this.viewport.toImagePoint({ clientX, clientY }),
    );
  }

  #handlePointerUp(event) {
    const drag = this.#drag;
    this.#releasePointer(event);
    if (drag?.points) {
      if (this.selectedShape) this.#annotations.setShapePoints(this.selectedShape, drag.points);
    } else if (drag && !drag.shape && !drag.hasMoved && event.button === PRIMARY_BUTTON) {
      this.#handleClick(drag.startPoint, this.#getHitRadius(event));
    }
    this.renderShapes();
  }

  /** Stop tracking the pointer of `event`, and discard the drag in progress. */
  #releasePointer(event) {
    this.#clientPositionsByPointerId.delete(event.pointerId);
    this.#drag = null;
  }

  /**
   * Append `clickPoint` to the draft or, with the select tool, clear the selection.
   *
   * A click within `hitRadius` of the draft's first or last vertex closes a polygon instead, so a
   * double click does too.
   */
  #handleClick(clickPoint, hitRadius) {
    const point = clampPoint(clickPoint, this.viewport.imageSize);
    if (this.tool === "select") return this.selectShape(null);
    const isOutsideImage = computeDistance(clickPoint, point) > 0;
    if (this.tool === "head" && isOutsideImage) return;
    const endpoints = this.draftPoints.length ? [this.draftPoints[0], this.draftPoints.at(-1)] : [];
    if (endpoints.some((endpoint) => computeDistance(endpoint, point) <= hitRadius)) {
      return this.commitDraft();
    }
    this.draftPoints.push(point);
    if (this.draftPoints.length === FIXED_VERTEX_COUNT_BY_KIND[this.tool]) this.commitDraft();
    else this.#onChange();
  }

  /** Remove the draft's last vertex or, if there is no draft, the vertex nearest to `event`. */
  #handleContextMenu(event) {
    event.preventDefault();
    if (event.pointerType === "touch") return; // a long press also fires this, and may begin a drag
    if (this.draftPoints.length) return this.removeLastDraftPoint();
    const shapes = this.#listEditableShapes().filter(
      (shape) => this.tool !== "head" || shape.kind === "head",
    );
    const target = this.#findNearestVertex(
      this.viewport.toImagePoint(event),
      1.5 * this.#getHitRadius(event),
      shapes,
    );
    if (!target) return;
    this.selection = { shapeId: target.shape.id, vertexIndex: target.vertexIndex };
    this.removeSelection();
  }

  #handleKeyDown(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const actionsByKey = {
      Enter: () =>
        this.#cursor && this.tool !== "select"
          ? this.#handleClick(this.#cursor, this.viewport.screenPixelSize)
          : this.commitDraft(),
      Escape: () =>
        this.setTool(this.draftPoints.length && !this.redrawnShape ? this.tool : this.#tools[0]),
      Delete: () =>
        this.draftPoints.length ? this.removeLastDraftPoint() : this.removeSelection(),
      Backspace: () => this.removeLastDraftPoint(),
      "+": () => this.viewport.zoomBy(ZOOM_STEP_FACTOR, this.#cursor ?? undefined),
      "-": () => this.viewport.zoomBy(1 / ZOOM_STEP_FACTOR),
      "]": () => this.#cycleSelection(1),
      "[": () => this.#cycleSelection(-1),
    };
    const direction = DIRECTION_BY_ARROW_KEY[event.key];
    if (direction) {
      const stepLength = (event.shiftKey ? 2 : 12) * this.viewport.screenPixelSize;
      this.#handleArrowKey(scaleVector(direction, stepLength));
    } else if (actionsByKey[event.key]) {
      actionsByKey[event.key]();
    } else {
      return;
    }
    event.preventDefault();
  }

  /** Move the selection by `offset`. With none, pan (select tool) or move the cursor (others). */
  #handleArrowKey(offset) {
    const shape = this.selectedShape;
    const { imageSize } = this.viewport;
    if (shape) {
      const points = translateVertices(shape.points, this.selection.vertexIndex, offset, imageSize);
      this.#annotations.setShapePoints(shape, points);
    } else if (this.tool === "select") {
      this.viewport.panBy(scaleVector(offset, 4));
    } else {
      const origin = this.#cursor ?? this.draftPoints.at(-1) ?? scaleVector(imageSize, 0.5);
      this.#cursor = clampPoint(addVectors(origin, offset), imageSize);
      this.renderShapes();
    }
  }

  /** Select the next (`step` 1) or previous (-1) item, cycling through shapes and vertices. */
  #cycleSelection(step) {
    const items = this.#listEditableShapes().flatMap(({ id, points }) => {
      const vertexIndices = points.length > 1 ? [...points.keys()] : [];
      return [null, ...vertexIndices].map((vertexIndex) => ({ shapeId: id, vertexIndex }));
    });
    if (!items.length) return;
    const currentIndex = items.findIndex(
      ({ shapeId, vertexIndex }) =>
        shapeId === this.selection?.shapeId && vertexIndex === this.selection.vertexIndex,
    );
    const startIndex = currentIndex < 0 && step < 0 ? 0 : currentIndex;
    const { shapeId, vertexIndex } = items.at((startIndex + step) % items.length);
    this.selectShape(shapeId, vertexIndex);
  }
}

/**
 * Return `points` with the vertex at `vertexIndex`, or all vertices if that is null or undefined,
 * translated by `offset` but kept within `imageSize`.
 */
function translateVertices(points, vertexIndex, offset, imageSize) {
  return vertexIndex == null
    ? translateWithinBounds(points, offset, imageSize)
    : points.with(vertexIndex, clampPoint(addVectors(points[vertexIndex], offset), imageSize));
}
