"""The weights that a camera has now: those it calibrated itself, and those it last published."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from countcore.geometry.shapes import Shapes
from countcore.models.weights import Weights
from countcore.vision.image_size import Size
from tasks.store.cameras import CalibratedView, load_camera_record
from tasks.store.manifest import Segment
from tasks.store.manifest_loading import iter_manifests, list_published_days
from tasks.store.store import CameraStore, Store, StoreFileError
from tasks.store.views import read_view_cached
from tasks.timestamps import UNDATED, get_day_bounds


class PublishedView(NamedTuple):
    """The weights and shapes with which an interval of one segment is published."""

    start_us: int
    end_us: int
    weights: Weights
    shapes: Shapes
    image_size: Size
    """The display size of the last recording that begins before `end_us`."""


def read_latest_weights(store: Store, view: CalibratedView) -> Weights:
    """Return the newest automatic weights of `view`. Raise StoreFileError if they are lost."""
    return store.load_by_hash("weights", view.weights_ids[-1], Weights)


def load_calibrated_views(store: CameraStore) -> list[tuple[CalibratedView, Weights]]:
    """Return each view that the camera calibrated itself, oldest first, with its newest weights.

    A view whose weights file is missing or corrupt is omitted.
    """
    views = []
    for view in load_camera_record(store).calibrated_views:
        with suppress(StoreFileError):
            views.append((view, read_latest_weights(store.root, view)))
    return views


def read_final_view(store: Store, segment: Segment) -> tuple[Weights, Shapes]:
    """Return the weights and shapes that apply at the end of `segment`, which must have views.

    Raise StoreFileError if their files are missing or corrupt.
    """
    _, view_id = segment.views[-1]
    return read_view_cached(store, view_id)


def find_last_published_view(store: CameraStore) -> tuple[Weights, Shapes] | None:
    """Return the weights and shapes of the camera's latest published footage.

    Return None if nothing is published with a view, or if that view's files are lost.
    """
    for manifest in iter_manifests(store, reversed(list_published_days(store))):
        if segments := [segment for segment in manifest.segments if segment.views]:
            with suppress(StoreFileError):
                return read_final_view(store.root, segments[-1])
            break
    return None


def iter_published_views(
    store: CameraStore, start_us: int = 0, end_us: int = sys.maxsize
) -> Iterator[PublishedView]:
    """Yield the views of the dated footage that overlaps [start_us, end_us), newest first.

    A view whose files are lost is omitted.
    """
    days = []
    for day in reversed(list_published_days(store)):
        day_start_us, day_end_us = get_day_bounds(day, store.tzinfo)
        if day != UNDATED and start_us < day_end_us and day_start_us < end_us:
            days.append(day)
    for manifest in iter_manifests(store, days):
        snapshots = [snapshot for snapshot in manifest.recordings if snapshot.width]
        snapshots.sort(key=lambda snapshot: snapshot.start or 0, reverse=True)
        for segment in sorted(manifest.segments, key=lambda segment: segment.start, reverse=True):
            view_end_us = segment.end
            for since_us, view_id in reversed(segment.views):
                view_start_us = max(since_us, segment.start)
                if start_us < view_end_us and view_start_us < end_us:
                    with suppress(StoreFileError):
                        weights, shapes = read_view_cached(store.root, view_id)
                        sizes = (
                            snapshot.display_size
                            for snapshot in snapshots
                            if (snapshot.start or 0) < min(view_end_us, end_us)
                        )
                        size = next(sizes, weights.frame_size)
                        yield PublishedView(view_start_us, view_end_us, weights, shapes, size)
                view_end_us = view_start_us
