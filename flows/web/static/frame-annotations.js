// The annotation model: a view's shapes and one frame's head labels.
//
// The editor works in image pixels, which are those of the frame's display size (`frame.size`).
// Heads are stored at the coded size (`frame.pixels`), which differs where pixels are not square.
// Shapes are stored at their view's `size`, which defaults to the size that they were first counted
// at, or else to the coded size.

import { makeUniqueName } from "./dom.js";
import {
  detachLine,
  findInwardDirection,
  listPlacesAtLine,
  renameEntrances,
  reverseEntrances,
} from "./entrances.js";
import { subtractVectors } from "./geometry.js";
import { setOwnProperty } from "./patches.js";
import { editState, store } from "./store.js";

// The field of a view that holds each kind of shape: an array, or an object keyed by shape name.
const ARRAY_FIELD_BY_KIND = { mask: "masks", height: "heights" };
const OBJECT_FIELD_BY_KIND = { zone: "zones", line: "lines" };

/** Return the id of the shape of `kind` whose name or index is `key`. */
function formatShapeId(kind, key) {
  return `${kind} ${key}`;
}

/**
 * The shapes of one camera view and the heads of one frame, read from and written to the store.
 *
 * A shape is `{ kind, key, id, points }`. Its `key` is the name of a zone or line, or else its
 * index, and its `points` are in image pixels. Each mutating method makes one undoable edit.
 */
export class FrameAnnotations {
  /** The displayed frame, as the server describes it, or null before there is one. */
  frame = null;
  /** The size that the store has recorded for the view's shapes, or null. */
  anchorSize = null;
  #cameraName;
  #viewKey;
  #visibleKinds;

  /** Create the model of the view `viewKey` of `cameraName`, listing shapes of `visibleKinds`. */
  constructor(cameraName, viewKey, visibleKinds) {
    this.#cameraName = cameraName;
    this.#viewKey = viewKey;
    this.#visibleKinds = visibleKinds;
  }

  /** Whether the user has labelled the frame, possibly with no heads. */
  get isLabelled() {
    return Object.hasOwn(this.#getCamera(store.state).labels, this.frame.id);
  }

  /** The frame's heads in coded pixels: the user's labels, or else the detector's suggestions. */
  get heads() {
    return this.#getCamera(store.state).labels[this.frame.id] ?? this.frame.heads ?? [];
  }

  /**
   * Return the shapes of the visible kinds in drawing order, or none if there is no frame or view.
   *
   * A zone also has `name` and `limit`, a line `name` and `isReversed`, and a head `isSuggested`.
   */
  listShapes() {
    const view = this.#getView(store.state);
    if (!this.frame || !view) return [];
    const toImagePoints = (storedPoints) => {
      const areFractions = storedPoints.flat().every((coordinate) => coordinate <= 1);
      const scale = areFractions
        ? this.frame.size
        : this.#getImageScale(view.size ?? this.anchorSize);
      return storedPoints.map((point) => toImagePoint(point, scale));
    };
    const buildShape = (kind, key, points, properties) => ({
      kind,
      key,
      id: formatShapeId(kind, key),
      points,
      ...properties,
    });
    return [
      ...view.masks.map((polygon, index) => buildShape("mask", index, toImagePoints(polygon))),
      ...Object.entries(view.zones).map(([name, zone]) =>
        buildShape("zone", name, toImagePoints(zone.polygon), { name, limit: zone.limit }),
      ),
      ...Object.entries(view.lines).map(([name, endpoints]) =>
        buildShape("line", name, toImagePoints(endpoints), {
          name,
          isReversed: findInwardDirection(store.state, this.#toLine(name)) === "backward",
        }),
      ),
      ...view.heights.map((endpoints, index) =>
        buildShape("height", index, toImagePoints(endpoints)),
      ),
      ...this.heads.map((head, index) =>
        buildShape("head", index, [toImagePoint(head, this.#getImageScale())], {
          isSuggested: !this.isLabelled,
        }),
      ),
    ].filter((shape) => this.#visibleKinds.includes(shape.kind));
  }

  /**
   * Add a shape of `kind` with the vertices `points`, giving a zone or a line a name that no view
   * of the camera has.
   *
   * Return its id for the editor to select, or null for a head or a height, which stay unselected.
   */
  addShape(kind, points) {
    const view = this.#getView(store.state);
    const key = OBJECT_FIELD_BY_KIND[kind]
      ? makeUniqueName(kind, this.#listNames(store.state, kind))
      : (view[ARRAY_FIELD_BY_KIND[kind]] ?? this.heads).length;
    this.setShapePoints({ kind, key }, points);
    return kind === "head" || kind === "height" ? null : formatShapeId(kind, key);
  }

  /** Return the names of the shapes of `kind` that only other views of the camera have. */
  listMissingNames(kind) {
    const shapesByName = this.#getView(store.state)[OBJECT_FIELD_BY_KIND[kind]];
    return this.#listNames(store.state, kind).filter((name) => !Object.hasOwn(shapesByName, name));
  }

  /** Return the name of a place that would have no entrance without `shape`, or undefined. */
  findDependentPlaceName({ kind, key }) {
    if (kind !== "line" || this.#listViewsWith(store.state, kind, key).length > 1) return;
    const [name, place] =
      listPlacesAtLine(store.state, this.#toLine(key)).find(
        ([, { entrances }]) => entrances.length === 1,
      ) ?? [];
    return place?.display_name || name;
  }

  /** Replace the vertices of `shape` with `points`. A line's arrow keeps to the same side. */
  redrawShape(shape, points) {
    const [[oldX, oldY], [newX, newY]] = [shape.points, points].map(([start, end]) =>
      subtractVectors(end, start),
    );
    const isOpposite = shape.kind === "line" && oldX * newX + oldY * newY < 0;
    this.setShapePoints(shape, isOpposite ? points.toReversed() : points);
  }

  /** Store `points`, rounded to whole stored pixels, as a shape's vertices, creating it if new. */
  setShapePoints({ kind, key }, points) {
    if (kind === "head") {
      const head = toStoredPoint(points[0], this.#getImageScale());
      return this.setHeadLabels(this.heads.toSpliced(key, 1, head));
    }
    const drawnOn = { camera: this.#cameraName, frame: this.frame.id };
    editState((state) => {
      const view = this.#getView(state);
      view.size ??= this.anchorSize ?? this.frame.pixels;
      const storedPoints = points.map((point) =>
        toStoredPoint(point, this.#getImageScale(view.size)),
      );
      if (kind === "zone") view.zones[key] = { ...view.zones[key], polygon: storedPoints };
      else view[OBJECT_FIELD_BY_KIND[kind] ?? ARRAY_FIELD_BY_KIND[kind]][key] = storedPoints;
    }, drawnOn);
  }

  /** Remove a shape. For a line that no other view has, also remove the entrances at it. */
  removeShape({ kind, key }) {
    if (kind === "head") return this.setHeadLabels(this.heads.toSpliced(key, 1));
    editState((state) => {
      const view = this.#getView(state);
      if (ARRAY_FIELD_BY_KIND[kind]) view[ARRAY_FIELD_BY_KIND[kind]].splice(key, 1);
      else delete view[OBJECT_FIELD_BY_KIND[kind]][key];
      if (kind === "line" && !this.#listViewsWith(state, kind, key).length) {
        detachLine(state, this.#toLine(key));
      }
    });
  }

  /** Label the frame with the points `heads`, in coded pixels. Undefined makes it unlabelled. */
  setHeadLabels(heads) {
    editState((state) => (this.#getCamera(state).labels[this.frame.id] = heads));
  }

  /**
   * Rename a zone or a line to `newName` in every view of the camera, and in every entrance.
   *
   * Show an error if `newName` is empty, or if one of those views has it already.
   */
  renameShape({ kind, key }, newName) {
    if (newName === key) return;
    editState((state) => {
      if (!newName) throw new Error(`A ${kind} needs a name.`);
      for (const view of this.#listViewsWith(state, kind, key)) {
        const shapesByName = view[OBJECT_FIELD_BY_KIND[kind]];
        if (Object.hasOwn(shapesByName, newName)) {
          const suffix = view === this.#getView(state) ? "" : " in another view of this camera";
          throw new Error(`The name ${newName} is taken${suffix}.`);
        }
        setOwnProperty(shapesByName, newName, shapesByName[key]);
        delete shapesByName[key];
      }
      if (kind === "line") renameEntrances(state, this.#toLine(key), newName);
    });
  }

  /** Set a zone's occupancy limit, or clear it if `limit` is undefined. */
  setZoneLimit({ key }, limit) {
    editState((state) => (this.#getView(state).zones[key].limit = limit));
  }

  /**
   * Reverse a line's inward direction in this view.
   *
   * If the line is or was an entrance, reverse its entrances, so that existing counts are reversed
   * too. Otherwise, or if that would also reverse it in other views, swap its endpoints.
   */
  flipLine({ key: lineName }) {
    const line = this.#toLine(lineName);
    editState((state) => {
      const isInOneView = this.#listViewsWith(state, "line", lineName).length === 1;
      if (isInOneView && findInwardDirection(state, line)) reverseEntrances(state, line);
      else this.#getView(state).lines[lineName].reverse();
    });
  }

  #toLine(lineName) {
    return { cameraName: this.#cameraName, lineName };
  }

  /** Return the distinct names of the zones or lines, by `kind`, in all views of the camera. */
  #listNames(state, kind) {
    const views = Object.values(this.#getCamera(state).views);
    return [...new Set(views.flatMap((view) => Object.keys(view[OBJECT_FIELD_BY_KIND[kind]])))];
  }

  /** Return the views of the camera that have a shape of `kind` called `name`. */
  #listViewsWith(state, kind, name) {
    return Object.values(this.#getCamera(state).views).filter((view) =>
      Object.hasOwn(view[OBJECT_FIELD_BY_KIND[kind]], name),
    );
  }

  #getCamera(state) {
    return state.cameras[this.#cameraName];
  }

  #getView(state) {
    return this.#getCamera(state)?.views[this.#viewKey];
  }

  /** Return the image pixels per stored pixel on each axis. `storedSize` defaults to coded size. */
  #getImageScale(storedSize) {
    return this.frame.size.map((length, axis) => length / (storedSize ?? this.frame.pixels)[axis]);
  }
}

function toImagePoint(storedPoint, scale) {
  return storedPoint.map((coordinate, axis) => coordinate * scale[axis]);
}

function toStoredPoint(imagePoint, scale) {
  return imagePoint.map((coordinate, axis) => Math.round(coordinate / scale[axis]));
}
