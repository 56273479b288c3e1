// A zoomable, pannable SVG view of an image.

import { createButton, createElement, replaceContent } from "./dom.js";
import { addVectors, clampPoint, subtractVectors } from "./geometry.js";

/** The factor by which one button press or key press zooms. */
export const ZOOM_STEP_FACTOR = 1.5;
const MAX_ZOOM_FACTOR = 20;

/**
 * An SVG that shows an image, with a layer above it for shapes. Its coordinates are image pixels.
 *
 * Until an image has loaded, an overlay covers the SVG and intercepts all pointer events.
 */
export class Viewport {
  /** The image's `[width, height]`, in image pixels. */
  imageSize = [1, 1];
  /** Whether an image is displayed, with no overlay above it. */
  isReady = false;
  #zoomFactor = 1;
  #centre = [0, 0];
  #imageElement = createElement("image", { preserveAspectRatio: "none" });
  #overlay = createElement("div", { class: "veil" });
  /** The latest image requested. The load of any other image is stale, and is ignored. */
  #requestedImage = null;
  #onViewChange;

  /** Create an empty viewport that calls `onViewChange` after each load, zoom, pan and resize. */
  constructor(onViewChange) {
    this.#onViewChange = onViewChange;
    /** The SVG group above the image, for the caller to fill. */
    this.shapeLayer = createElement("g");
    /** The focusable `<svg>`, which receives pointer and keyboard events. */
    this.svg = createElement(
      "svg",
      { tabindex: 0, role: "application", "aria-label": "The picture" },
      this.#imageElement,
      this.shapeLayer,
    );
    /** The root element. */
    this.element = createElement("div", { class: "stage" }, this.svg, this.#overlay);
    this.svg.addEventListener(
      "wheel",
      (event) => {
        event.preventDefault();
        // deltaY is in pixels if deltaMode is 0, and otherwise in lines or pages.
        const factor = Math.exp(-event.deltaY / (event.deltaMode ? 10 : 400));
        this.zoomBy(factor, this.toImagePoint(event));
      },
      { passive: false },
    );
    new ResizeObserver(onViewChange).observe(this.element);
  }

  /** Cover the image with an overlay that shows `children`, and ignore any pending image load. */
  showOverlay(...children) {
    this.isReady = false;
    this.#overlay.hidden = false;
    this.#requestedImage = null;
    replaceContent(this.#overlay, children);
  }

  /**
   * Load the image at `url` and display it stretched to `imageSize`, or offer a retry on failure.
   *
   * The zoom and pan are reset only if `imageSize` differs from that of the previous image.
   */
  async loadImage(url, imageSize) {
    this.showOverlay("Loading the picture…");
    const image = Object.assign(new Image(), { src: url });
    this.#requestedImage = image;
    const hasLoaded = await image.decode().then(
      () => true,
      () => false,
    );
    if (this.#requestedImage !== image) return;
    if (!hasLoaded) {
      const retryButton = createButton("Try again", () => this.loadImage(url, imageSize));
      return this.showOverlay("This picture cannot be loaded.", retryButton);
    }
    if (String(imageSize) !== String(this.imageSize)) {
      this.#zoomFactor = 1;
      this.#centre = imageSize.map((length) => length / 2);
    }
    this.imageSize = imageSize;
    this.isReady = true;
    this.#overlay.hidden = true;
    const attributes = { href: url, width: imageSize[0], height: imageSize[1] };
    for (const [name, value] of Object.entries(attributes)) {
      this.#imageElement.setAttribute(name, value);
    }
    this.#updateViewBox();
  }

  /** The length of one screen (CSS) pixel at the current zoom, in image pixels. */
  get screenPixelSize() {
    return 1 / (this.svg.getScreenCTM()?.a || 1);
  }

  /** Return the point, in image pixels, at an event's client coordinates. */
  toImagePoint({ clientX, clientY }) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(
      this.svg.getScreenCTM().inverse(),
    );
    return [x, y];
  }

  /**
   * Multiply the zoom by `factor` about the image point `anchor`, by default the view's centre.
   *
   * The zoom is clamped from 1 to `MAX_ZOOM_FACTOR`, so a `factor` of 0 shows the whole image.
   */
  zoomBy(factor, anchor = this.#centre) {
    const zoomFactor = Math.min(Math.max(this.#zoomFactor * factor, 1), MAX_ZOOM_FACTOR);
    this.#centre = addVectors(
      anchor,
      subtractVectors(this.#centre, anchor),
      this.#zoomFactor / zoomFactor,
    );
    this.#zoomFactor = zoomFactor;
    this.#updateViewBox();
  }

  /** Move the view's centre by `offset`, in image pixels, stopping at the image's borders. */
  panBy(offset) {
    this.#centre = addVectors(this.#centre, offset);
    this.#updateViewBox();
  }

  /** Clamp the visible region to the image, set it as the `viewBox` and call `onViewChange`. */
  #updateViewBox() {
    const visibleSize = this.imageSize.map((length) => length / this.#zoomFactor);
    const topLeft = clampPoint(
      addVectors(this.#centre, visibleSize, -0.5),
      subtractVectors(this.imageSize, visibleSize),
    );
    this.#centre = addVectors(topLeft, visibleSize, 0.5);
    this.svg.setAttribute("viewBox", [...topLeft, ...visibleSize].join(" "));
    this.#onViewChange();
  }
}
