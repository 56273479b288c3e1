"""The prediction stage: compute segments' frame counts. It needs no recording and no lease."""

import logging
from collections.abc import Sequence

from countcore.counting import frame_counts
from countcore.errors import InputError
from tasks.execution.executor import Executor, split_into_batches
from tasks.pipeline.file_verification import remove_corrupt_files_on_error
from tasks.store.intermediates import get_frame_counts_url, read_detections, read_points
from tasks.store.manifest import Segment
from tasks.store.store import CameraStore, StoreFileError, read_table_or_none
from tasks.store.views import ViewIds, group_frames_by_view, select_active_views

_MAX_SEGMENTS_PER_BATCH = 8

log = logging.getLogger("peoplecount")


def assign_views(segment: Segment, views: ViewIds) -> Segment:
    """Return `segment` with the `views` active during it and the current predictor version."""
    return segment.replace_fields(
        views=select_active_views(views, segment.start, segment.end),
        predictor_version=frame_counts.PREDICTOR_VERSION,
    )


def predict_frame_counts(
    store: CameraStore, executor: Executor, segments: Sequence[Segment]
) -> list[Segment]:
    """Write the missing frame counts of `segments`, and return the segments that now have them.

    `predict_segment` gives the conditions under which a segment is omitted.
    """
    log.info("%s: predicting counts for %d segments", store.name, len(segments))
    calls = [(store, batch) for batch in split_into_batches(segments, _MAX_SEGMENTS_PER_BATCH)]
    success_flags = [
        is_predicted
        for batch in executor.map_calls(_predict_segments, calls, label="Counting")
        for is_predicted in batch
    ]
    return [
        segment
        for segment, is_predicted in zip(segments, success_flags, strict=True)
        if is_predicted
    ]


def _predict_segments(store: CameraStore, segments: Sequence[Segment]) -> list[bool]:
    return [predict_segment(store, segment) for segment in segments]


def predict_segment(store: CameraStore, segment: Segment) -> bool:
    """Write the frame counts of `segment` unless they are stored, and return whether they exist.

    Return False if an input file is missing or corrupt, or `segment` has another predictor version.
    A corrupt points or detections file is deleted.
    Raise InputError if its weights are incompatible with the extractor version of its points.
    """
    if read_table_or_none(get_frame_counts_url(store, segment)) is not None:
        return True
    if segment.points_file is None or segment.predictor_version != frame_counts.PREDICTOR_VERSION:
        return False
    try:
        with remove_corrupt_files_on_error(store, segment):
            frames = read_points(store, segment)
            detections = read_detections(store, segment)
        view_groups = list(group_frames_by_view(store.root, segment.views, frames))
    except StoreFileError:
        return False
    tables = []
    for view_frames, weights, shapes in view_groups:
        if not weights.is_valid_for_extractor(segment.points_file.extractor):
            raise InputError(
                f"{store.name}: weights {weights.id} are for extractor "
                f"{weights.extraction.version} and the points are from "
                f"{segment.points_file.extractor}: calibrate again, or use --redo"
            )
        tables.append(
            frame_counts.compute_frame_counts(
                view_frames, weights, shapes, detections, segment.points_file.extractor
            )
        )
    store.root.write_table(
        get_frame_counts_url(store, segment), frame_counts.concatenate_frame_counts(tables)
    )
    return True
