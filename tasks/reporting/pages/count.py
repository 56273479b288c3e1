"""The report page of a camera that is counted without a site file."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import date

import numpy as np

from countcore.counting.crossing_rates import (
    BACKWARD_PREFIX,
    ENTERED_PREFIX,
    FORWARD_PREFIX,
    LEFT_PREFIX,
)
from countcore.counting.frame_counts import ZONE_PREFIX
from countcore.counting.occupancy import compute_mean_dwell_seconds
from countcore.frozen_model import compute_digest
from countcore.geometry.shapes import Shapes
from countcore.models.weights import Weights
from tasks import files
from tasks.analysis.alerts import UNRELIABLE_REMEDY
from tasks.analysis.time_series import ShapeSeries, iter_published_series, read_published_counts
from tasks.analysis.totals import compute_totals
from tasks.execution.executor import Executor
from tasks.execution.worker import get_versions
from tasks.footage.recording import Recording
from tasks.formatting import format_duration, format_number
from tasks.pipeline.calibration.quality import describe_calibration_quality
from tasks.pipeline.extracted_footage import ExtractedFootage
from tasks.reporting.pages import shared_sections
from tasks.reporting.pages.page import Chapter, Page, Section, Table
from tasks.store.camera_weights import read_final_view
from tasks.store.change_detection import read_day_signatures
from tasks.store.manifest_loading import load_manifests
from tasks.store.store import CameraStore, StoreFileError
from tasks.timestamps import MAX_DAYS_PER_BATCH, UNDATED

_VERIFICATION_HINTS = [
    "To see what is counted: peoplecount render FOOTAGE --out why.mp4",
    "To measure the error: mark the heads in some frames with peoplecount setup FOOTAGE, and give "
    "that file to peoplecount evaluate as --labels.",
]


def write_count_page(
    store: CameraStore,
    executor: Executor,
    days: Sequence[date],
    sources: Collection[str],
    warnings: Sequence[str],
) -> list[str]:
    """Write the camera's page on the recordings `sources` in `days`, and return its URL in a list.

    The page ends with a digest of its inputs and the code's versions. If the stored page has the
    same digest, it is not written again.
    """
    # `latest.html` is reserved for a site's report.
    file_stem = "latest-camera" if store.name == "latest" else store.name
    url = store.root.build_url("reports", f"{file_stem}.html")
    signature_by_day = read_day_signatures(store.root, store.name)
    input_digest = compute_digest(
        [signature_by_day.get(day) for day in days], sorted(sources), list(warnings), get_versions()
    )
    digest_comment = f"<!-- {input_digest} -->\n".encode()
    if not (files.stat_file(url) and files.read_file(url).endswith(digest_comment)):
        html = executor.run_call(
            _render_count_page, store, days, sources, warnings, label="Writing the report"
        )
        store.root.write_file(url, html + digest_comment)
    return [url]


def _render_count_page(
    store: CameraStore, days: Sequence[date], sources: Collection[str], warnings: Sequence[str]
) -> bytes:
    """Return the HTML of the page for the last MAX_DAYS_PER_BATCH of `days`."""
    displayed_days = sorted(days)[-MAX_DAYS_PER_BATCH:]
    footage = _load_counted_footage(store, displayed_days, sources)
    sections = [Section("Warnings", messages=warnings, style="warning")] if warnings else []
    if footage.segments:
        sections = _build_sections(footage, sections)
    truncation_note = (
        f" It shows the days from {displayed_days[0]}."
        if len(days) > len(displayed_days) and displayed_days[0] != UNDATED
        else ""
    )
    subtitle = f"People in view at each moment, not visitors.{truncation_note}"
    return Page(store.name, subtitle, [Chapter(sections)]).render_html()


def _load_counted_footage(
    store: CameraStore, days: Sequence[date], sources: Collection[str]
) -> ExtractedFootage:
    """Return the footage of the recordings `sources` on `days`, from the manifests alone.

    If none of `sources` is in a manifest, return all recordings: a copy of a counted recording has
    its rows under the original's name.
    """
    manifests = load_manifests(store, days).values()
    snapshot_by_source = {
        snapshot.source: snapshot for manifest in manifests for snapshot in manifest.recordings
    }
    snapshots = [
        snapshot_by_source[source]
        for source in snapshot_by_source.keys() & sources or snapshot_by_source
    ]
    recordings = [Recording(size_bytes=0, **snapshot._asdict()) for snapshot in snapshots]
    selected_sources = {snapshot.source for snapshot in snapshots}
    segments = (segment for manifest in manifests for segment in manifest.segments)
    filtered_segments = (
        segment.replace_fields(
            intervals=[
                interval for interval in segment.intervals if interval.source in selected_sources
            ]
        )
        for segment in segments
    )
    nonempty_segments = (segment for segment in filtered_segments if segment.intervals)
    return ExtractedFootage.from_recordings(
        store.name, store, recordings, nonempty_segments, Shapes()
    )


def _build_sections(
    footage: ExtractedFootage, warning_sections: Sequence[Section]
) -> list[Section]:
    """Return all sections of the page in order, including `warning_sections`."""
    counts = timestamps_us, durations_seconds, people_counts = read_published_counts(footage)
    is_counted = ~np.isnan(people_counts)
    latest_weights = []  # at most one item
    with suppress(StoreFileError, IndexError):
        latest_weights = [read_final_view(footage.store.root, footage.segments[-1])[0]]
    accuracy_sections = [_build_accuracy_section(footage, weights) for weights in latest_weights]
    calibration_sections = [
        shared_sections.build_calibration_section([(weights.id, weights)])
        for weights in latest_weights
    ]
    if compute_totals(footage.store.root, iter_published_series(footage)).is_unreliable:
        text = f"It was made with a calibration that cannot be trusted. {UNRELIABLE_REMEDY}"
        title = "The count is unreliable, so no figure is given"
        withheld_section = Section(title, text.replace("`", ""), style="warning")
        return [withheld_section, *accuracy_sections, *warning_sections, *calibration_sections]
    count_section = Section("Nothing could be counted")
    if is_counted.any():
        mean_count = np.average(people_counts[is_counted], weights=durations_seconds[is_counted])
        metrics = [
            ("people on average", format_number(float(mean_count))),
            ("most at once", f"about {people_counts[is_counted].max():.0f}"),
            ("footage counted", format_duration(durations_seconds[is_counted].sum())),
        ]
        chart = shared_sections.build_people_chart(
            footage,
            [
                shared_sections.PeopleSeries(
                    "people", timestamps_us, durations_seconds, people_counts, "main"
                )
            ],
        )
        count_section = Section("The count", metrics=metrics, chart=chart)
    return [
        *accuracy_sections,
        *warning_sections,
        count_section,
        *_build_shape_sections(footage),
        *shared_sections.build_peak_frame_sections(
            footage, footage.segments, counts, "What was counted"
        ),
        *calibration_sections,
    ]


def _build_accuracy_section(footage: ExtractedFootage, weights: Weights) -> Section:
    """Return the section on the expected error of `weights` on `footage`, and how to measure it."""
    fit = weights.fit
    if quality_message := describe_calibration_quality(weights):
        text = (
            "The weights were made without labels. "
            f"{quality_message[0].upper()}{quality_message[1:]}"
        )
    elif fit.held_out_mae is None:
        text = f"The weights were fitted on {fit.summary}, too few to measure their error."
    else:
        text = (
            f"The weights were fitted on {fit.summary}. On stretches of those that were left out "
            f"in turn, they missed by {fit.held_out_mae:.1f} people."
        )
    training_sources = {recording.source for recording in fit.footage}
    if fit.held_out_mae is not None and training_sources.isdisjoint(
        recording.source for recording in footage.recordings
    ):
        text += (
            " That was on other footage. Expect more error here if the light or the size of the "
            "crowd is unlike it."
        )
    text += " The peak is a single moment, and is less sure than the mean."
    is_unsupervised = fit.label_source != "detector" and not fit.is_labelled
    return Section(
        "How far to trust it",
        text,
        messages=_VERIFICATION_HINTS,
        style="warning" if is_unsupervised else "",
    )


def _build_shape_sections(footage: ExtractedFootage) -> list[Section]:
    """Return a table of published totals for the zones and one for the lines, unless empty."""
    series = ShapeSeries(footage, iter_published_series(footage))
    zone_rows, line_rows = [], []
    for name in series.list_shape_names(ZONE_PREFIX):
        people_counts = series[ZONE_PREFIX + name]
        person_seconds, entry_count, exit_count = (
            series.integrate_column(prefix + name)
            for prefix in (ZONE_PREFIX, ENTERED_PREFIX, LEFT_PREFIX)
        )
        counted_seconds = series.durations_seconds[~np.isnan(people_counts)].sum()
        mean_count = person_seconds / max(counted_seconds, 1e-9)
        peak_count = np.nan_to_num(people_counts).max()
        dwell_seconds = compute_mean_dwell_seconds(person_seconds, entry_count, exit_count)
        zone_rows.append(
            [
                name,
                format_number(mean_count),
                format_number(peak_count, ".0f"),
                format_duration(dwell_seconds),
            ]
        )
    for name in series.list_shape_names(FORWARD_PREFIX):
        crossing_cells = (
            f"{series.integrate_column(prefix + name):,.0f}"
            for prefix in (FORWARD_PREFIX, BACKWARD_PREFIX)
        )
        line_rows.append([name, *crossing_cells])
    table_by_title = {
        "Zones": Table(["zone", "mean people", "most at once", "mean wait"], zone_rows),
        "Lines": Table(["line", "in (forward)", "out (backward)"], line_rows),
    }
    return [
        Section(title, table=table, style="half")
        for title, table in table_by_title.items()
        if table.rows
    ]
