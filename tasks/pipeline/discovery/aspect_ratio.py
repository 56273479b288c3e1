"""Restoring the aspect ratio of anamorphic footage of a calibrated view (sub streams, 1080N)."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from countcore.models.weights import Weights
from countcore.vision import thumbnail
from countcore.vision.frame_quality import Quality
from countcore.vision.image_size import compute_working_size
from tasks.config.camera import Camera
from tasks.execution.executor import Executor
from tasks.footage.frame_thumbnails import iter_frame_thumbnails
from tasks.footage.index import RecordingIndex
from tasks.footage.recording import Recording
from tasks.store.camera_weights import find_last_published_view, load_calibrated_views
from tasks.store.store import CameraStore

_MAX_SAMPLED_RECORDINGS_PER_GROUP = 3


def correct_aspect_ratios(
    store: CameraStore, executor: Executor, camera: Camera, recordings: Sequence[Recording]
) -> list[Recording]:
    """Return `recordings`, rescaling those that show a calibrated view at another aspect ratio.

    Recordings are grouped by configured view and size. If no weights have a group's aspect ratio,
    sample keyframes are decoded on `executor`, and compared with the configured weights or else the
    stored ones.
    """
    groups = defaultdict(list)
    for recording in recordings:
        if not recording.failure_message:
            since_us = camera.get_view_at(recording.start_or_zero).since_us
            groups[since_us, recording.coded_size, recording.display_size].append(recording)
    stored_weights = (
        []
        if all(view.weights for view in camera.views) or not groups
        else _load_stored_weights(store)
    )
    corrected_by_url: dict[str, Recording] = {}
    for (since_us, _, display_size), group in groups.items():
        configured_weights = camera.get_view_at(since_us).weights
        candidates = [configured_weights] if configured_weights else stored_weights
        if any(weights.has_same_aspect_ratio(display_size) for weights in candidates):
            continue
        samples = group[:: -(-len(group) // _MAX_SAMPLED_RECORDINGS_PER_GROUP)]
        matching_candidates = (
            weights for weights in candidates if _has_same_view(executor, samples, weights)
        )
        if matching_weights := next(matching_candidates, None):
            width, height = compute_working_size(matching_weights.frame_size)
            corrected_by_url |= {
                recording.url: recording.with_aspect_ratio(width / height) for recording in group
            }
    return [corrected_by_url.get(recording.url, recording) for recording in recordings]


def _load_stored_weights(store: CameraStore) -> list[Weights]:
    """Return the last published weights, then those of each calibrated view, newest first."""
    calibrated_weights = [weights for _, weights in reversed(load_calibrated_views(store))]
    last_view = find_last_published_view(store)
    return [last_view[0], *calibrated_weights] if last_view else calibrated_weights


def _has_same_view(executor: Executor, recordings: Sequence[Recording], weights: Weights) -> bool:
    """Return whether any of `recordings` shows the view of `weights`.

    One that crashes its worker does not. Extraction then reports that recording as failed.
    """
    calls = [(recording, weights) for recording in recordings]
    return True in executor.map_capturing_crashes(_is_same_view, calls, label="Comparing views")


def _is_same_view(recording: Recording, weights: Weights) -> bool:
    """Return whether the first, middle or last keyframe matches a thumbnail of `weights`."""
    index = RecordingIndex.from_bytes(recording.packed_index)
    keyframe_indices = np.unique(
        index.keyframe_frame_indices[[0, len(index.keyframe_frame_indices) // 2, -1]].clip(min=0)
    )
    reference_thumbnails = [
        reference for reference in weights.thumbnails if not thumbnail.is_featureless(reference)
    ]
    return any(
        thumbnail.compare_thumbnails(reference, png) == Quality.OK
        for png in iter_frame_thumbnails(recording, index, keyframe_indices, weights.frame_size)
        for reference in reference_thumbnails
    )
