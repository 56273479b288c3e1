"""Finding the image that a camera showed last, from the newest footage that shows anything."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np

from countcore.vision import thumbnail
from countcore.vision.frame_faults import is_dark, is_flat
from tasks.config.camera import Camera
from tasks.config.shape_anchors import ShapeAnchor
from tasks.execution.executor import Executor, WorkerCrashError
from tasks.footage.frame_thumbnails import iter_frame_thumbnails
from tasks.footage.index import RecordingIndex
from tasks.footage.recording import Recording
from tasks.pipeline.discovery.listing import list_camera_footage
from tasks.pipeline.discovery.scan import FootageScan, scan_footage
from tasks.store.store import CameraStore
from tasks.timestamps import to_local_date

_MAX_SEARCHED_DAYS = 7  # with footage; a camera that is black for longer has no current view
_MAX_SAMPLED_RECORDINGS = 48  # of each search, which is one for each half hour of a day
_KEYFRAMES_PER_RECORDING = 8


def find_newest_frame(
    store: CameraStore,
    executor: Executor,
    camera: Camera,
    bounds_us: tuple[int, int],
    scan: FootageScan | None = None,
) -> ShapeAnchor | None:
    """Return the last frame within `bounds_us` that is neither dark nor featureless, or None.

    If `scan` reaches the end of `bounds_us` or today, its recordings are searched first, which
    spares a second listing.
    """
    start_us, end_us = bounds_us
    for recordings in _iter_recording_lists(store, executor, camera, bounds_us, scan):
        candidates = [
            recording
            for recording in recordings
            if not recording.failure_message
            and start_us < recording.end
            and recording.start_or_zero < end_us
        ]
        candidates.sort(key=lambda recording: recording.end, reverse=True)
        sampled = candidates[:: len(candidates) // _MAX_SAMPLED_RECORDINGS + 1]
        # The newest is tried alone first, so that one which crashes the decoder can be skipped.
        for batch in filter(None, (sampled[:1], sampled[1:])):
            (anchor,) = executor.map_capturing_crashes(
                _read_newest_frame, [(batch, bounds_us)], label="Comparing views"
            )
            if anchor and not isinstance(anchor, WorkerCrashError):
                return anchor
    return None


def _iter_recording_lists(
    store: CameraStore,
    executor: Executor,
    camera: Camera,
    bounds_us: tuple[int, int],
    scan: FootageScan | None,
) -> Iterator[Sequence[Recording]]:
    """Yield the camera's recordings within `bounds_us` a day or a scan at a time, newest first."""
    first_day, last_day = (to_local_date(bound_us, store.tzinfo) for bound_us in bounds_us)
    last_day = min(last_day, datetime.now(store.tzinfo).date())
    if scan and last_day in scan.days:
        yield scan.recordings
        if scan.days[0] <= first_day:
            return
    period = (first_day, last_day) if bounds_us[0] else None
    listed_recordings = list_camera_footage(camera, store.tzinfo, period).all_recordings
    days = {
        to_local_date(starts_us[0], store.tzinfo) for _, starts_us in listed_recordings if starts_us
    }
    if listed_recordings and not days:  # Only their containers tell when they start.
        yield scan_footage(store, executor, camera, period, retime=False).recordings
    for day in sorted((day for day in days if first_day <= day <= last_day), reverse=True)[
        :_MAX_SEARCHED_DAYS
    ]:
        yield scan_footage(store, executor, camera, (day, day), retime=False).recordings


def _read_newest_frame(
    recordings: Sequence[Recording], bounds_us: tuple[int, int]
) -> ShapeAnchor | None:
    """Return the last usable frame within `bounds_us` of the first of `recordings` that has one."""
    for recording in recordings:
        index = RecordingIndex.from_bytes(recording.packed_index)
        timestamps_us = recording.start_or_zero + index.frame_offsets_us
        start_index, end_index = np.searchsorted(timestamps_us, bounds_us)
        keyframes = np.intersect1d(index.keyframe_frame_indices, np.arange(start_index, end_index))
        sampled_keyframes = keyframes[:: -(len(keyframes) // _KEYFRAMES_PER_RECORDING + 1)]
        for frame_index in [end_index - 1, *sampled_keyframes] if start_index < end_index else []:
            size = recording.display_size
            for png in iter_frame_thumbnails(recording, index, np.array([frame_index]), size):
                cell_means = thumbnail.decode_thumbnail(png)
                if not is_dark(cell_means) and not is_flat(cell_means):
                    timestamp_us = int(timestamps_us[frame_index])
                    return ShapeAnchor(size=size, thumbnails=[png], timestamp_us=timestamp_us)
    return None
