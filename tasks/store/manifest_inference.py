"""Inferring a day's segments from its tables: which footage they cover, and from which points."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countcore.signal.intervals import Interval, IntervalSet, clip_intervals
from countcore.signal.timeline import Timeline
from countcore.time_units import MICROSECONDS_PER_SECOND, MINUTE_US
from countcore.vision.background import BACKGROUND_WINDOW_US
from tasks import files
from tasks.footage.recording import Recording
from tasks.store.day_tables import convert_counts_to_series, get_row_timestamps_us
from tasks.store.intermediates import get_sampling_metadata
from tasks.store.manifest import PointsFileRef, Segment
from tasks.store.store import CameraStore, load_json_model, read_table_or_none
from tasks.store.views import StoredView, ViewIds
from tasks.timestamps import UNDATED, get_day_bounds

# An interval starts this long before its first frame, and ends this long before the next frame.
_INTERVAL_LEAD_US = 1000
_PointsCandidate = tuple[PointsFileRef, np.ndarray]
"""A points file, and the timestamps in microseconds of one source's frames in it."""


class _Evidence(NamedTuple):
    """An interval within one chunk that the tables show to be published."""

    interval: Interval
    weights_id: str | None
    frame_count: int = 0
    """The number of analysed frames in the interval, or 0 if that is unknown."""


def infer_segments(
    store: CameraStore,
    day: date,
    tables: Mapping[str, pa.Table],
    legacy_segments: Mapping[str, list[Segment]],
    catalog: Sequence[Recording],
) -> list[Segment]:
    """Return the segments of `day` that explain its readable `tables`, which are keyed by name.

    The tables decide which footage is published. A format 1 segment in `legacy_segments`, keyed by
    source, is used where it is consistent with them. Elsewhere, the stored points file and view
    that match best are used. `catalog` locates the recordings if `counts` is missing.
    """
    day_start_us, day_end_us = get_day_bounds(day, store.tzinfo)
    if "counts" in tables:
        all_evidence = list(_iter_counts_evidence(tables["counts"], day, day_start_us))
    else:
        recordings = [
            recording
            for recording in catalog
            if recording.source in legacy_segments or not legacy_segments
        ]
        coarse_evidence = _list_coarse_evidence(tables.get("summary"), legacy_segments)
        all_evidence = list(_split_evidence_by_recording(coarse_evidence, day, recordings))
    get_views = cache(lambda: _load_stored_views(store))
    get_points_candidates = cache(lambda: _load_points_candidates(store, day))
    shape_names = _collect_shape_names(tables)

    groups: dict[tuple[object, ...], tuple[Segment, list[Interval]]] = {}
    for evidence in all_evidence:
        segment = next(
            (
                legacy_segment
                for legacy_segment in legacy_segments.get(evidence.interval.source, [])
                if _is_consistent(legacy_segment, evidence, get_views())
            ),
            None,
        )
        if segment is None:
            points_file = _select_points_file(
                evidence, get_points_candidates().get(evidence.interval.source, [])
            )
            segment = Segment(
                day=day,
                intervals=[],
                points_file=points_file,
                views=_select_view(evidence, shape_names, get_views()),
            )
        stream = evidence.interval.source if day == UNDATED else ""
        chunk_index = (evidence.interval.start + _INTERVAL_LEAD_US) // BACKGROUND_WINDOW_US
        group_key = stream, chunk_index, segment.frame_counts_key
        groups.setdefault(group_key, (segment, []))[1].extend(
            clip_intervals([evidence.interval], day_start_us, day_end_us)
        )
    return [
        segment.replace(intervals=intervals) for segment, intervals in groups.values() if intervals
    ]


def _iter_counts_evidence(counts: pa.Table, day: date, day_start_us: int) -> Iterator[_Evidence]:
    """Yield each contiguous run of frames in `counts` with the same source, chunk and weights."""
    if not len(counts):
        return
    sources = sorted(pc.unique(counts["source"]).to_pylist())
    frames = Timeline(sources if day == UNDATED else ()).sort_frames(
        convert_counts_to_series(counts)
    )
    timestamps_us = frames["clock"].to_numpy()
    ends_us = timestamps_us + np.rint(
        frames["duration"].to_numpy().astype(float) * MICROSECONDS_PER_SECOND
    ).astype(np.int64)
    is_run_boundary = (np.diff(timestamps_us // BACKGROUND_WINDOW_US) != 0) | (
        timestamps_us[1:] > ends_us[:-1] + _INTERVAL_LEAD_US
    )
    for column in ("source", "weights_id"):
        is_run_boundary |= pc.not_equal(frames[column][1:], frames[column][:-1]).to_numpy()
    first_indices = np.append(0, np.flatnonzero(is_run_boundary) + 1)
    last_indices = np.append(first_indices[1:], len(timestamps_us)) - 1
    if day != UNDATED:  # a frame's duration may overlap the frames of a recording added later
        ends_us[:-1] = np.minimum(ends_us[:-1], timestamps_us[1:])
    covered_until_us = day_start_us
    for first_frame, first_index, last_index in zip(
        frames.take(first_indices).to_pylist(), first_indices, last_indices, strict=True
    ):
        # A recording may have frames before the first that was analysed, so a run that begins in
        # its first minute is extended to its start.
        extension_us = (
            round(first_frame["seconds"] * MICROSECONDS_PER_SECOND)
            if first_frame["seconds"] < 60
            else 0
        )
        start_us = first_frame["clock"] - extension_us - _INTERVAL_LEAD_US
        start_us = max(start_us, covered_until_us) if day != UNDATED else start_us
        covered_until_us = int(ends_us[last_index]) - _INTERVAL_LEAD_US
        yield _Evidence(
            Interval(first_frame["source"], start_us, covered_until_us),
            first_frame["weights_id"],
            last_index - first_index + 1,
        )


def _list_coarse_evidence(
    summary: pa.Table | None, legacy_segments: Mapping[str, list[Segment]]
) -> list[_Evidence]:
    """Return the minutes of `summary` with footage or, without it, the legacy segments' chunks.

    The intervals have an empty source, unless the footage is undated.
    """
    if summary is not None:
        rows = zip(get_row_timestamps_us(summary).tolist(), summary.to_pylist(), strict=True)
        return [
            _Evidence(
                Interval(row["source"] or "", start_us, start_us + MINUTE_US), row["weights_id"]
            )
            for start_us, row in rows
            if row["weights_id"]
        ]
    points_files = [
        segment.points_file
        for segments in legacy_segments.values()
        for segment in segments
        if segment.points_file
    ]
    chunk_intervals = {
        Interval(points_file.stream, points_file.start, points_file.end)
        for points_file in points_files
    }
    return [_Evidence(interval, None) for interval in sorted(chunk_intervals)]


def _split_evidence_by_recording(
    coarse_evidence: Sequence[_Evidence], day: date, recordings: Sequence[Recording]
) -> Iterator[_Evidence]:
    """Yield the disjoint intervals of usable `recordings` within each of `coarse_evidence`.

    An item that overlaps no such recording keeps its whole interval.
    """
    usable_recordings = [recording for recording in recordings if not recording.failure_message]
    recording_intervals = [
        Interval(
            recording.source,
            recording.start_or_zero - _INTERVAL_LEAD_US,
            recording.end - _INTERVAL_LEAD_US,
        )
        for recording in usable_recordings
    ]
    recording_intervals.sort(key=lambda interval: interval.start)
    for evidence in coarse_evidence:
        covered_until_us, disjoint_intervals = evidence.interval.start, []
        published = IntervalSet([evidence.interval], is_dated=day != UNDATED)
        for overlap in published.intersect_intervals(recording_intervals):
            disjoint_intervals += clip_intervals([overlap], covered_until_us, evidence.interval.end)
            covered_until_us = max(covered_until_us, overlap.end)
        yield from (
            _Evidence(interval, evidence.weights_id)
            for interval in disjoint_intervals or [evidence.interval]
        )


def _is_consistent(
    legacy_segment: Segment, evidence: _Evidence, views: Mapping[str, StoredView]
) -> bool:
    """Return whether `legacy_segment` agrees with `evidence` in time, weights and frame count.

    It may not, because in format 1 `evaluate` could replace a published segment's points.
    """
    assert legacy_segment.points_file
    interval = evidence.interval
    contains_midpoint = (
        legacy_segment.points_file.start
        <= (interval.start + interval.end) // 2
        < legacy_segment.points_file.end
    )
    weights_ids = {
        views[view_id].weights_id if view_id in views else evidence.weights_id
        for _, view_id in legacy_segment.views
    }
    sampled_frame_count = (
        legacy_segment.points_file.rate * (interval.end - interval.start) / MICROSECONDS_PER_SECOND
    )
    max_frame_count = 2 * (1 + sampled_frame_count)
    return (
        contains_midpoint
        and evidence.weights_id in (*weights_ids, None)
        and evidence.frame_count <= max_frame_count
    )


def _load_stored_views(store: CameraStore) -> dict[str, StoredView]:
    """Return every readable view in the store by its id, oldest first."""
    entries = sorted(
        files.list_directory(store.root.build_url("views")), key=lambda entry: entry.mtime_seconds
    )
    views = (load_json_model(entry.url, StoredView) for entry in entries)
    return {view.id: view for view in views if view}


def _collect_shape_names(tables: Mapping[str, pa.Table]) -> set[str]:
    """Return the names of the zones and lines that have rows in `tables`."""
    column_by_table = {"zone_summary": "zone", "crossings": "line"}
    name_arrays = (
        tables[table][column] for table, column in column_by_table.items() if table in tables
    )
    return {name for names in name_arrays for name in pc.unique(names).to_pylist()}


def _select_view(
    evidence: _Evidence, shape_names: set[str], views: Mapping[str, StoredView]
) -> ViewIds:
    """Return the view with the weights of `evidence` whose shapes best match `shape_names`.

    The newest wins a tie. The result is empty if none of `views` has those weights.
    """

    def compute_similarity(view_id: str) -> int:
        return -len({*views[view_id].shapes.zones, *views[view_id].shapes.lines} ^ shape_names)

    candidate_ids = [
        view_id
        for view_id in reversed(list(views))
        if views[view_id].weights_id == evidence.weights_id
    ]
    return [(0, max(candidate_ids, key=compute_similarity))] if candidate_ids else []


def _load_points_candidates(store: CameraStore, day: date) -> dict[str, list[_PointsCandidate]]:
    """Return, for each source, the readable points files of `day` that contain it, newest first."""
    candidates_by_source = defaultdict(list)
    entries = store.list_files("points", day)
    for key in sorted(entries, key=lambda key: -entries[key].mtime_seconds):
        frames = read_table_or_none(entries[key].url, ["source", "clock"])
        if frames is None or not len(frames):
            continue
        start_us = frames["clock"][0].as_py() // BACKGROUND_WINDOW_US * BACKGROUND_WINDOW_US
        stream = frames["source"][0].as_py() if day == UNDATED else ""
        chunk_fields = {
            "day": day,
            "stream": stream,
            "start": start_us,
            "end": start_us + BACKGROUND_WINDOW_US,
        }
        points_file = PointsFileRef(
            key=key, inputs=[], **chunk_fields, **get_sampling_metadata(frames)
        )
        for source in pc.unique(frames["source"]).to_pylist():
            source_frames = frames.filter(pc.field("source") == source)
            candidates_by_source[source].append((points_file, source_frames["clock"].to_numpy()))
    return candidates_by_source


def _select_points_file(
    evidence: _Evidence, candidates: Sequence[_PointsCandidate]
) -> PointsFileRef | None:
    """Return the candidate that best matches `evidence`, or None if none has frames within it.

    Points of kind "surf" are preferred. Next comes the frame count nearest to the published one,
    or the highest if that is unknown. The first of `candidates` wins a tie.
    """
    files_with_frame_counts = [
        (points_file, int(np.diff(np.searchsorted(timestamps_us, evidence.interval[1:]))[0]))
        for points_file, timestamps_us in candidates
    ]

    def compute_mismatch(candidate: tuple[PointsFileRef, int]) -> tuple[bool, int]:
        points_file, frame_count = candidate
        return (
            points_file.kind != "surf",
            abs(frame_count - evidence.frame_count) if evidence.frame_count else -frame_count,
        )

    overlapping_files = (candidate for candidate in files_with_frame_counts if candidate[1])
    return min(overlapping_files, key=compute_mismatch, default=(None, 0))[0]
