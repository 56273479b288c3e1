"""Finding and recording the view that each of a site's shapes was drawn on."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cache

import numpy as np

from countcore.vision.frame_quality import Quality
from tasks.config.camera import Camera, View
from tasks.config.shape_anchors import ShapeAnchor
from tasks.execution.executor import Executor
from tasks.footage.recording import Recording
from tasks.pipeline.discovery.current_view import find_newest_frame
from tasks.pipeline.discovery.scan import FootageScan
from tasks.pipeline.shape_placement import bind_anchors, shows_same_view
from tasks.store.camera_weights import PublishedView, iter_published_views
from tasks.store.cameras import (
    CameraRecord,
    ConfiguredShapes,
    load_camera_record,
    update_camera_record,
)
from tasks.store.day_tables import get_row_timestamps_us
from tasks.store.sites.configured_shapes import find_pending_renames
from tasks.store.store import CameraStore, StoreFileError, read_table_or_none
from tasks.timestamps import ONE_DAY, get_day_bounds, to_local_date

_ANCHORS_DIRECTORY = "anchors"


def anchor_shapes(
    store: CameraStore, executor: Executor, camera: Camera, scan: FootageScan | None = None
) -> Camera:
    """Return `camera` with an anchor for each of its site's shapes whose view has footage.

    A shape that has none yet belongs to the camera's current view, for which one frame may be
    decoded. `scan` spares listing the footage again. The anchors are recorded if `store` holds the
    lease. Configured weights get their line factors under the lines' current names.
    """
    if all(view.anchors is None for view in camera.views):
        return _with_newest_size(camera, scan.recordings if scan else [])
    record = load_camera_record(store)
    renames = record.former_names.compose(find_pending_renames(store, record, camera))
    tomorrow = datetime.now(store.tzinfo).date() + ONE_DAY
    starts_us = [0, *(view.since_us for view in camera.views[1:])]
    ends_us = [*starts_us[1:], get_day_bounds(tomorrow, store.tzinfo)[0]]
    views = []
    for view, *bounds_us in zip(
        load_anchors(store, record, camera).views, starts_us, ends_us, strict=True
    ):
        anchors = dict(view.anchors or {})
        keys = view.shape_keys
        # A shape that has been counted lacks its anchor if that is lost, or predates anchors.
        lost_keys = set(keys if record.configured_shapes is None else record.anchor_ids)
        anchors |= _find_published_anchors(
            store, view, lost_keys & set(keys) - set(anchors), bounds_us
        )
        if set(keys) - set(anchors) and (
            anchor := _find_current_anchor(
                store,
                executor,
                camera,
                view,
                bounds_us,
                scan,
                is_first_run=record.configured_shapes is None,
            )
        ):
            anchors = dict.fromkeys(keys, anchor) | anchors
        weights = view.weights
        if weights and view.shapes:
            weights = weights.with_renamed_lines(renames.exclude_names_in_use([view.shapes]).lines)
        anchored_view = replace(
            view, weights=weights, anchors={key: anchors[key] for key in keys if key in anchors}
        )
        views.append(_bind_published_anchors(store, record, anchored_view))
    if store.lease:
        _save_anchors(store, record, views)
    return replace(camera, views=tuple(views))


def load_anchors(store: CameraStore, record: CameraRecord, camera: Camera) -> Camera:
    """Return `camera` with the anchors of `record`, where the set-up page has recorded no other."""
    anchor_ids = record.anchor_ids

    @cache
    def load_anchor(anchor_id: str) -> ShapeAnchor | None:
        with suppress(StoreFileError):
            return store.root.load_by_hash(_ANCHORS_DIRECTORY, anchor_id, ShapeAnchor)
        return None

    def iter_anchors(view: View) -> Iterator[tuple[str, ShapeAnchor]]:
        for key in view.shape_keys:
            if anchor := (view.anchors or {}).get(key) or (
                load_anchor(anchor_ids[key]) if key in anchor_ids else None
            ):
                yield key, anchor

    return replace(
        camera,
        views=tuple(replace(view, anchors=dict(iter_anchors(view))) for view in camera.views),
    )


def _with_newest_size(camera: Camera, recordings: Sequence[Recording]) -> Camera:
    """Return `camera` with its shapes sized for the newest of `recordings`, if sizes differ."""
    readable_recordings = [recording for recording in recordings if not recording.failure_message]
    if len({recording.display_size for recording in readable_recordings}) < 2:
        return camera
    newest = max(readable_recordings, key=lambda item: (item.start_or_zero, item.mtime_seconds))
    views = (
        replace(view, shapes=view.shapes and view.shapes.with_default_size(newest.display_size))
        for view in camera.views
    )
    return replace(camera, views=tuple(views))


def _find_published_anchors(
    store: CameraStore, view: View, keys: Collection[str], bounds_us: Sequence[int]
) -> dict[str, ShapeAnchor]:
    """Return, for each of `keys` that has been counted, the view that it was last counted on.

    This recovers the anchors that a store of format 2, or a lost file, does not have.
    """
    anchors: dict[str, ShapeAnchor] = {}
    for published in iter_published_views(store, *bounds_us) if keys else ():
        for key in replace(view, shapes=published.shapes).shape_keys:
            if key in keys and key not in anchors:
                anchors[key] = _build_anchor(published)
        if len(anchors) == len(keys):
            break
    return anchors


def _find_current_anchor(
    store: CameraStore,
    executor: Executor,
    camera: Camera,
    view: View,
    bounds_us: Sequence[int],
    scan: FootageScan | None,
    *,
    is_first_run: bool,
) -> ShapeAnchor | None:
    """Return the last image of the camera within `bounds_us`, or None if it has no footage there.

    Shapes that first come with configured weights belong to the view of those weights.
    """
    start_us, end_us = bounds_us
    published = next(iter_published_views(store, start_us, end_us), None)
    start_us = max(start_us, published.end_us) if published else start_us
    anchor = find_newest_frame(store, executor, camera, (start_us, end_us), scan) or (
        published and _build_anchor(published)
    )
    if anchor and view.weights:
        if is_first_run or shows_same_view(view.weights.thumbnails, anchor.thumbnails):
            return ShapeAnchor(size=anchor.size, thumbnails=view.weights.thumbnails)
        return anchor.replace(timestamp_us=None)
    return anchor


def _bind_published_anchors(store: CameraStore, record: CameraRecord, view: View) -> View:
    """Return `view` with each single-frame anchor bound to the view published for its time."""

    @cache
    def get_thumbnails_at(timestamp_us: int) -> Sequence[bytes]:
        day_start_us = get_day_bounds(to_local_date(timestamp_us, store.tzinfo), store.tzinfo)[0]
        published = next(iter_published_views(store, day_start_us, timestamp_us + 1), None)
        if (
            published
            and timestamp_us < published.end_us
            and record.find_calibrated_view(published.weights.id)
            and not _is_displaced_at(store, timestamp_us)
        ):
            return published.weights.thumbnails
        return []

    return bind_anchors(view, get_thumbnails_at)


def _is_displaced_at(store: CameraStore, timestamp_us: int) -> bool:
    """Return whether the published frame nearest to `timestamp_us` is flagged as another view."""
    day = to_local_date(timestamp_us, store.tzinfo)
    frames = read_table_or_none(store.get_file_url("counts", day), ["time", "quality"])
    if not frames:
        return False
    nearest_index = np.abs(get_row_timestamps_us(frames) - timestamp_us).argmin()
    return bool(frames["quality"][nearest_index].as_py() == Quality.MOVED.name.lower())


def _build_anchor(published: PublishedView) -> ShapeAnchor:
    return ShapeAnchor(size=published.image_size, thumbnails=published.weights.thumbnails)


def _save_anchors(store: CameraStore, record: CameraRecord, views: Sequence[View]) -> None:
    """Record the shapes and anchors of `views`, and drop former names that are in use again."""
    anchors_by_id = {
        anchor.id: anchor for view in views for anchor in (view.anchors or {}).values()
    }
    for anchor in anchors_by_id.values():
        store.root.save_by_hash(_ANCHORS_DIRECTORY, anchor)
    configured_shapes = [
        ConfiguredShapes(
            since_us=view.since_us,
            shapes=view.shapes,
            anchor_ids={key: anchor.id for key, anchor in (view.anchors or {}).items()},
        )
        for view in views
        if view.shapes
    ]
    all_shapes = [view.shapes for view in configured_shapes]
    former_names = record.former_names.replace(
        lines={
            old: new
            for old, new in record.former_names.lines.items()
            if not any({old, new} <= shapes.lines.keys() for shapes in all_shapes)
        },
        zones={
            old: new
            for old, new in record.former_names.zones.items()
            if not any({old, new} <= shapes.zones.keys() for shapes in all_shapes)
        },
    )
    update_camera_record(store, configured_shapes=configured_shapes, former_names=former_names)
