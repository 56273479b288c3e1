"""Resolution of a segment's views: configured weights and shapes override the stored ones."""

from collections.abc import Sequence
from functools import cache, cached_property
from itertools import groupby

from countcore.errors import InputError
from countcore.geometry.shapes import Shapes
from countcore.models.weights import Weights
from tasks.config.camera import Camera
from tasks.footage.recording import Recording
from tasks.pipeline.background_intervals import split_segment
from tasks.pipeline.shape_placement import place_shapes, shows_same_view
from tasks.store.camera_weights import load_calibrated_views, read_latest_weights
from tasks.store.cameras import CameraRecord, load_camera_record
from tasks.store.manifest import RecordingSnapshot, Segment
from tasks.store.store import CameraStore, StoreFileError
from tasks.store.views import (
    ViewIds,
    build_stored_view,
    read_view_cached,
    read_weights_id,
    save_view,
    select_active_views,
)


class ViewResolver:
    """Merges a camera's configured views with stored ones.

    Only `save_views` writes to the store. Call it before anything reads a view id from here.
    """

    def __init__(self, store: CameraStore, camera: Camera) -> None:
        self._store = store
        self._camera = camera
        self._unsaved_views: dict[str, tuple[Weights, Shapes]] = {}
        self.has_weights = all(view.weights for view in camera.views)
        """Whether every view of the camera has configured weights."""
        complete_views = [
            (view.since_us, view.weights, place_shapes(view, view.weights.thumbnails).shapes)
            for view in camera.views
            if view.weights and view.shapes
        ]
        if len(complete_views) < len(camera.views):
            complete_views = []
        self.configured_view_ids: ViewIds = [
            (since_us, self._register_view(weights, shapes))
            for since_us, weights, shapes in complete_views
        ]
        """The configured views, or an empty list if any of them lacks weights or shapes."""
        self._merge_view_cached = cache(self._merge_view)

    def resolve_segment_views(self, segment: Segment) -> ViewIds:
        """Return the views of `segment`, with configured weights and shapes replacing its own.

        The list is empty if `segment` has no views and some configured view lacks weights.
        """
        if self.configured_view_ids or not (segment.views or self.has_weights):
            return self.configured_view_ids
        stored_views = self._restore_calibrated_weights(segment) or [(0, "")]
        configured_starts_us = [view.since_us for view in self._camera.views[1:]]
        starts_us = sorted(
            {since_us for since_us, _ in stored_views}
            | {
                since_us
                for since_us in configured_starts_us
                if segment.start < since_us < segment.end
            }
        )

        def resolve_view_id(timestamp_us: int) -> str:
            since_us = self._camera.get_view_at(max(timestamp_us, segment.start)).since_us
            return self._merge_view_cached(
                since_us, select_active_views(stored_views, timestamp_us, timestamp_us)[0][1]
            )

        return [(next(group), view_id) for view_id, group in groupby(starts_us, resolve_view_id)]

    def save_views(self) -> None:
        """Save each view whose id has been returned so far. A corrupt file of one is replaced."""
        while self._unsaved_views:
            save_view(self._store.root, *self._unsaved_views.popitem()[1])

    def _register_view(self, weights: Weights, shapes: Shapes) -> str:
        """Queue the view of `weights` with `shapes` for `save_views`, and return its id."""
        view_id = build_stored_view(weights, shapes).id
        self._unsaved_views[view_id] = weights, shapes
        return view_id

    def _merge_view(self, since_us: int, stored_view_id: str) -> str:
        """Apply the view configured at `since_us` to a stored view, and return the result's id.

        An empty `stored_view_id` means that there is no stored view. If a site configures no
        weights, stored ones that are automatic give way to the newest of their view.
        """
        view = self._camera.get_view_at(since_us)
        if not (view.weights or view.shapes):
            return stored_view_id
        stored_weights, stored_shapes = self._read_view(stored_view_id)
        weights = view.weights or stored_weights
        assert weights
        previous_shapes = [] if view.weights else [stored_shapes]
        if self._camera.owner and (calibrated := self._record.find_calibrated_view(weights.id)):
            weights = view.weights or read_latest_weights(self._store.root, calibrated)
            previous_shapes.append(calibrated.last_shapes or Shapes())
        placement = place_shapes(view, weights.thumbnails, previous_shapes)
        return self._register_view(weights, placement.shapes if view.shapes else stored_shapes)

    @cached_property
    def _record(self) -> CameraRecord:
        return load_camera_record(self._store)

    @cached_property
    def _calibrated_weights(self) -> list[Weights]:
        return [weights for _, weights in load_calibrated_views(self._store)]

    def _read_view(self, view_id: str) -> tuple[Weights | None, Shapes]:
        """Return a stored or registered view, or no weights and no shapes for an empty id."""
        if not view_id:
            return None, Shapes()
        return self._unsaved_views.get(view_id) or read_view_cached(self._store.root, view_id)

    def _restore_calibrated_weights(self, segment: Segment) -> ViewIds:
        """Return the views of `segment`, with automatic weights where the site no longer has any.

        The weights are those of the calibrated view that the footage shows. Footage that shows
        none keeps the weights that it has.
        """
        if not (self._camera.owner and segment.views and self._record.calibrated_views):
            return segment.views
        weights_ids = (read_weights_id(self._store.root, view_id) for _, view_id in segment.views)
        if all(map(self._record.find_calibrated_view, weights_ids)):
            return segment.views
        try:
            intervals = split_segment(self._store, segment, [since for since, _ in segment.views])
        except StoreFileError:  # Planning reports that the points are gone.
            intervals = []
        views: ViewIds = []
        automatic_weights = None
        for start_us, thumbnail in [(item.start, item.thumbnail) for item in intervals] or [
            (since_us, b"") for since_us, _ in segment.views
        ]:
            ((_, view_id),) = select_active_views(segment.views, start_us, start_us)
            weights, shapes = read_view_cached(self._store.root, view_id)
            matches = (
                candidate
                for candidate in self._calibrated_weights
                if candidate.extraction.kind == weights.extraction.kind
                and candidate.is_valid_for_extractor(weights.extraction.version)
                and shows_same_view(
                    candidate.thumbnails, [thumbnail] if thumbnail else weights.thumbnails
                )
            )
            # A transient view keeps the previous weights, under which its frames are flagged.
            if automatic_weights := next(matches, automatic_weights):
                is_same_view = shows_same_view(automatic_weights.thumbnails, weights.thumbnails)
                view_id = self._register_view(
                    automatic_weights, shapes if is_same_view else Shapes()
                )
            views.append((start_us, view_id))
        return views


def check_weights_aspect_ratio(
    weights: Weights | None, recordings: Sequence[Recording | RecordingSnapshot]
) -> None:
    """Raise InputError if `weights` differ in aspect ratio from a recording of known size."""
    for recording in recordings:
        if (
            weights
            and recording.width
            and not weights.has_same_aspect_ratio(recording.display_size)
        ):
            width, height = weights.frame_size
            remedy = "calibrate on this camera"
            # A snapshot's file was not decoded, so it may be an anamorphic copy of the same view.
            if isinstance(recording, RecordingSnapshot):
                remedy += ", or count the footage again with them if it is the same view"
            raise InputError(
                f"the weights are for a view of {width}x{height}, which differs in aspect ratio "
                f"from {recording.source} "
                f"({recording.display_size[0]}x{recording.display_size[1]}): {remedy}"
            )
