"""Notes for the cases in which counts are unchanged although the user may expect a change."""

from collections.abc import Sequence

from tasks.formatting import format_truncated_list
from tasks.pipeline.discovery.scan import FootageScan
from tasks.pipeline.planning import DayPlan, find_uncounted_recordings, select_recordings_on_day
from tasks.pipeline.result import StageResult
from tasks.store.manifest import Manifest, Segment, collect_intervals
from tasks.timestamps import format_day


def report_already_counted(scan: FootageScan, manifests: Sequence[Manifest]) -> StageResult:
    """Return a note listing the new or changed files whose time `manifests` already cover.

    A counted file that was only moved or renamed is not listed. The result is empty if none is.
    """
    uncatalogued_recordings = set(scan.uncatalogued_recordings)
    changed_recordings = [
        match.recording
        for match in scan.matches
        if match.recording in uncatalogued_recordings
        and not (match.snapshot and match.snapshot.id == match.recording.id)
    ]
    sources = set()
    for manifest in manifests:
        counted_sources = {snapshot.source for snapshot in manifest.recordings}
        sources |= {
            recording.source
            for recording in select_recordings_on_day(changed_recordings, manifest)
            if not recording.failure_message or recording.source in counted_sources
        }
    sources -= {
        recording.source
        for manifest in manifests
        for recording in find_uncounted_recordings(manifest, changed_recordings)
    }
    if not sources:
        return StageResult()
    note = (
        "new or changed, but that time is counted already. The counts stay, unless you add --redo."
    )
    return StageResult(notes=[f"{format_truncated_list(sorted(sources))}: {note}"])


def report_skipped_restatements(
    plans: Sequence[DayPlan], predicted_segments: Sequence[Segment]
) -> StageResult:
    """Return a note for each day with planned restatements that `predicted_segments` lack."""
    notes = []
    for plan in plans:
        day = plan.manifest.day
        predicted_intervals = plan.manifest.build_interval_set(
            collect_intervals(segment for segment in predicted_segments if segment.day == day)
        )
        skipped_count = sum(
            not predicted_intervals.intersect_intervals(segment.intervals)
            for segment in [*plan.segments_to_repredict, *plan.segments_to_reextract]
        )
        if skipped_count:
            notes.append(
                f"{skipped_count} segments of {format_day(day)} have no points any more, so their "
                "counts are unchanged. If the footage still exists, count it with --redo to "
                "extract the points again."
            )
    return StageResult(notes=notes)
