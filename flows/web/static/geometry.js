// Two-dimensional geometry. A point or a vector is [x, y], and a size is [width, height].

/** Return the vector `a + factor * b`. */
export function addVectors(a, b, factor = 1) {
  return [a[0] + factor * b[0], a[1] + factor * b[1]];
}

/** Return the vector `a - b`. */
export function subtractVectors(a, b) {
  return addVectors(a, b, -1);
}

/** Return `vector` multiplied by the scalar `factor`. */
export function scaleVector(vector, factor) {
  return addVectors([0, 0], vector, factor);
}

/** Return the Euclidean distance between the points `a` and `b`. */
export function computeDistance(a, b) {
  return Math.hypot(...subtractVectors(a, b));
}

/** Return the arithmetic mean of `points`, which for two points is their midpoint. */
export function computeCentroid(points) {
  return [0, 1].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);
}

/** Return `point` clamped to the rectangle from [0, 0] to `size`. */
export function clampPoint(point, size) {
  return point.map((coordinate, axis) => Math.min(Math.max(coordinate, 0), size[axis]));
}

/**
 * Return the edges of the polygon `vertices`, as `[start, end]` pairs.
 *
 * Two vertices give one edge, and a single vertex gives one edge of zero length.
 */
export function listEdges(vertices) {
  return vertices.length > 2
    ? vertices.map((vertex, index) => [vertex, vertices[(index + 1) % vertices.length]])
    : [[vertices[0], vertices.at(-1)]];
}

/** Return the distance from `point` to the nearest point of the segment from `start` to `end`. */
export function computeDistanceToSegment(point, [start, end]) {
  const direction = subtractVectors(end, start);
  const offset = subtractVectors(point, start);
  const dotProduct = direction[0] * offset[0] + direction[1] * offset[1];
  const fraction = dotProduct / (computeDistance(start, end) ** 2 || 1);
  return computeDistance(point, addVectors(start, direction, Math.min(Math.max(fraction, 0), 1)));
}

/**
 * Return whether the point `[x, y]` is inside `polygon`, by ray casting with the even-odd rule.
 *
 * A `polygon` with fewer than three vertices contains no point.
 */
export function isInsidePolygon([x, y], polygon) {
  const isCrossedByRay = ([a, b]) =>
    a[1] > y !== b[1] > y && x < a[0] + ((y - a[1]) * (b[0] - a[0])) / (b[1] - a[1]);
  return polygon.length > 2 && listEdges(polygon).filter(isCrossedByRay).length % 2 === 1;
}

/**
 * Return `points` translated by `offset`, which is clamped on each axis so that no point leaves the
 * rectangle from [0, 0] to `size`, or moves further outside it.
 */
export function translateWithinBounds(points, offset, size) {
  const clampedOffset = offset.map((component, axis) => {
    const coordinates = points.map((point) => point[axis]);
    const minOffset = Math.min(0, -Math.min(...coordinates));
    const maxOffset = Math.max(0, size[axis] - Math.max(...coordinates));
    return Math.min(Math.max(component, minOffset), maxOffset);
  });
  return points.map((point) => addVectors(point, clampedOffset));
}

/**
 * Return the item of `candidates` with the smallest `distance` property, or undefined if none is
 * within `maxDistance`.
 */
export function findNearest(candidates, maxDistance) {
  return candidates
    .filter((candidate) => candidate.distance <= maxDistance)
    .sort((a, b) => a.distance - b.distance)[0];
}
