// Rendering of shapes as SVG elements, in image pixels.
//
// Lengths that must not vary with the zoom are multiples of `screenPixelSize`, the length of one
// screen pixel in image pixels.

import { createElement } from "./dom.js";
import {
  addVectors,
  clampPoint,
  computeCentroid,
  computeDistance,
  listEdges,
  scaleVector,
  subtractVectors,
} from "./geometry.js";

function createPath(points, isClosed = false) {
  return createElement("path", { d: `M${points.join(" ")}${isClosed ? "z" : ""}` });
}

function createCircle([cx, cy], radius, className) {
  return createElement("circle", { cx, cy, r: radius, class: className });
}

/** Return an SVG label of `text`, centred on `position` or moved from it to fit in the image. */
function createLabel(position, text, { screenPixelSize, imageSize }) {
  // The margin is an estimate of half the label's width and height.
  const margin = [Math.min(4 * text.length + 4, 120) * screenPixelSize, 10 * screenPixelSize];
  const innerSize = addVectors(imageSize, margin, -2);
  const [x, y] = addVectors(clampPoint(subtractVectors(position, margin), innerSize), margin);
  return createElement(
    "text",
    { x, y, "font-size": 14 * screenPixelSize, "stroke-width": 4 * screenPixelSize },
    text,
  );
}

/** Return the SVG elements of a line's inward arrow, its "in" label and its name. */
function renderLineDecorations({ points, name, isReversed }, viewport) {
  const { screenPixelSize } = viewport;
  // Both vectors are one screen pixel long.
  const tangent = scaleVector(
    subtractVectors(points[1], points[0]),
    screenPixelSize / (computeDistance(points[0], points[1]) || 1),
  );
  const inwardNormal = scaleVector([tangent[1], -tangent[0]], isReversed ? -1 : 1);
  const midpoint = computeCentroid(points);
  const arrowTip = addVectors(midpoint, inwardNormal, 34);
  const computeArrowheadEnd = (sign) =>
    addVectors(addVectors(arrowTip, inwardNormal, -9), tangent, 6 * sign);
  const nameOffset = -16 - 4 * name.length * Math.abs(inwardNormal[0] / screenPixelSize);
  return [
    createPath([midpoint, arrowTip]),
    createPath([computeArrowheadEnd(1), arrowTip, computeArrowheadEnd(-1)]),
    createLabel(addVectors(arrowTip, inwardNormal, 13), "in", viewport),
    createLabel(addVectors(midpoint, inwardNormal, nameOffset), name, viewport),
  ];
}

/**
 * Return an SVG group that shows `shape` and its labels at the current zoom of `viewport`.
 *
 * `selection` is the editor's selection if `shape` is selected, and otherwise false. A selected
 * shape has a handle on each vertex and, if it is a polygon, on the midpoint of each edge.
 */
export function renderShape(shape, viewport, selection) {
  const { kind, points } = shape;
  const { screenPixelSize } = viewport;
  const isPolygon = points.length > 2;
  const children = [
    kind === "head" ? createCircle(points[0], 6 * screenPixelSize) : createPath(points, isPolygon),
  ];
  if (kind === "zone") {
    const text = shape.name + (shape.limit ? ` (limit ${shape.limit})` : "");
    children.push(createLabel(computeCentroid(points), text, viewport));
  }
  if (kind === "line") children.push(renderLineDecorations(shape, viewport));
  if (selection) {
    if (isPolygon) {
      children.push(
        listEdges(points).map((edge) =>
          createCircle(computeCentroid(edge), 4 * screenPixelSize, "midpoint"),
        ),
      );
    }
    children.push(
      points.map((vertex, index) => {
        const className = index === selection.vertexIndex ? "selected-vertex" : "vertex";
        return createCircle(vertex, 6 * screenPixelSize, className);
      }),
    );
  }
  const classNames = [kind, shape.isSuggested && "suggested", selection && "selected"];
  return createElement("g", { class: classNames.filter(Boolean).join(" ") }, children);
}

/**
 * Return the SVG children that show an unfinished shape of `kind` with the vertices `points`.
 *
 * If `cursor` is a point, extend the outline to it and mark it with a crosshair.
 */
export function renderDraft(kind, points, cursor, screenPixelSize) {
  const crosshairOffsets = [
    [12 * screenPixelSize, 0],
    [0, 12 * screenPixelSize],
  ];
  return [
    points.length > 0 &&
      createElement(
        "g",
        { class: kind },
        createPath(cursor ? [...points, cursor] : points),
        points.map((vertex) => createCircle(vertex, 5 * screenPixelSize, "vertex")),
      ),
    cursor &&
      createElement(
        "g",
        { class: "cursor" },
        crosshairOffsets.map((offset) =>
          createPath([addVectors(cursor, offset), subtractVectors(cursor, offset)]),
        ),
      ),
  ];
}
