"""Alerts on a site's shapes that were drawn on another view than the camera's present one."""

from itertools import islice

import numpy as np

from countcore.geometry.shapes import Shapes
from tasks.config.camera import Camera
from tasks.pipeline.result import StageResult
from tasks.pipeline.shape_anchoring import load_anchors
from tasks.pipeline.shape_placement import place_shapes
from tasks.store.camera_weights import PublishedView, iter_published_views
from tasks.store.cameras import load_camera_record
from tasks.store.store import CameraStore

_MAX_SEARCHED_VIEWS = 500  # about three weeks of hourly segments


def check_shape_placement(store: CameraStore, camera: Camera) -> StageResult:
    """Return a problem if the camera's present view lacks a shape, and a note if one is carried.

    The present view is the last that was counted in opening hours, so that a night scene which is
    unlike the day's raises nothing.
    """
    if not any(view.shapes and view.shapes.vertex_lists for view in camera.views):
        return StageResult()

    def is_open(published: PublishedView) -> bool:
        bounds_us = np.array([published.start_us, published.end_us - 1])
        return bool(camera.is_any_place_open(bounds_us, store.tzinfo).any())

    published_views = islice(iter_published_views(store), _MAX_SEARCHED_VIEWS)
    published = next(filter(is_open, published_views), None)
    if published is None:
        return StageResult()
    record = load_camera_record(store)
    view = load_anchors(store, record, camera).get_view_at(published.end_us - 1)
    anchors = (view.anchors or {}).values()
    if any((anchor.timestamp_us or 0) >= published.end_us for anchor in anchors):
        return StageResult()  # A shape was drawn on newer footage, which is not counted yet.
    calibrated_view = record.find_calibrated_view(published.weights.id)
    previous_shapes = [
        published.shapes,
        (calibrated_view and calibrated_view.last_shapes) or Shapes(),
    ]
    placement = place_shapes(view, (view.weights or published.weights).thumbnails, previous_shapes)
    problem = (
        f"the camera has moved too far for its shapes to follow, so these are not used: "
        f"{', '.join(placement.unplaced_names)}. Draw them again, then run `peoplecount recount`."
    )
    note = (
        "these shapes were drawn before the camera moved, and are carried over: "
        f"{', '.join(placement.transferred_names)}. The report shows where they lie now."
    )
    return StageResult(
        [problem] if placement.unplaced_names else [], [note] if placement.transferred_names else []
    )
