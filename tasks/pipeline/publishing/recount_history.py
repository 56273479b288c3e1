"""Retention of the rows that a recount replaces (`undo/`), for `recount --undo`.

Rows are retained, and not predicted again, because pruned points, a new predictor version or late
footage would make a prediction differ from what was published.
"""

import time
from collections.abc import Sequence

from countcore.signal.intervals import IntervalSet
from countcore.time_units import MICROSECONDS_PER_SECOND
from tasks.store.manifest import Manifest, RecountRef, RestatementCause, Segment
from tasks.store.series import UNDO_DIRECTORY, PublishedDay, write_series
from tasks.store.store import CameraStore


def link_replaced_rows(
    old_manifest: Manifest,
    segments: Sequence[Segment],
    replaced_intervals: IntervalSet,
    cause: RestatementCause,
    commit_id: str,
    *,
    is_restated: bool,
) -> list[Segment]:
    """Return a day's new `segments`, with `last_recount` set on those in `replaced_intervals`.

    A recount that `is_restated` refers to `commit_id`. Any other replacement inherits the reference
    of the segment that it replaces, which is marked as superseded if the prediction inputs changed.
    """
    new_ref = RecountRef(commit_id=commit_id, time=round(time.time() * MICROSECONDS_PER_SECOND))
    recounted_segments = [segment for segment in old_manifest.segments if segment.last_recount]

    def resolve_ref(segment: Segment) -> RecountRef | None:
        if cause == "recount" and is_restated:
            return new_ref
        old_segment = _find_overlapping_segment(old_manifest, recounted_segments, segment)
        if old_segment is None or old_segment.last_recount is None:
            return None
        if not is_restated or old_segment.frame_counts_key == segment.frame_counts_key:
            return old_segment.last_recount
        return old_segment.last_recount.replace(superseded_by=cause)

    return [
        segment.replace(last_recount=resolve_ref(segment))
        if replaced_intervals.intersect_intervals(segment.intervals)
        else segment
        for segment in segments
    ]


def save_replaced_rows(
    store: CameraStore, old_day: PublishedDay, new_manifest: Manifest, commit_id: str
) -> None:
    """Write the rows of `old_day` that `commit_id` recounts in `new_manifest`, if there are any."""
    recounted_intervals = new_manifest.get_recounted_intervals(commit_id)
    if not recounted_intervals:
        return
    rows = old_day.exclude_intervals(
        new_manifest.build_interval_set(recounted_intervals).find_uncovered_intervals(
            old_day.manifest.intervals
        )
    )
    # Only one level is retained, so that repeating an interrupted undo goes no further back.
    segments = [segment.replace(last_recount=None) for segment in rows.manifest.segments]
    write_series(
        store,
        rows.replace_manifest_fields(segments=segments, recordings=[], series_name=commit_id),
        UNDO_DIRECTORY,
    )


def _find_overlapping_segment(
    manifest: Manifest, candidates: Sequence[Segment], segment: Segment
) -> Segment | None:
    """Return the first of `candidates` that shares any footage with `segment`, or None."""
    intervals = manifest.build_interval_set(segment.intervals)
    return next(
        (
            candidate
            for candidate in candidates
            if candidate.start < segment.end
            and segment.start < candidate.end
            and intervals.intersect_intervals(candidate.intervals)
        ),
        None,
    )
