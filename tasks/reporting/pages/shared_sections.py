"""The charts and sections that the count page and the evaluation report share."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from countcore.models.weights import Weights
from countcore.time_units import MICROSECONDS_PER_SECOND
from countcore.vision.frame_sampling import MAX_LOOKBACK_US
from countcore.vision.points import THUMBNAIL_COLUMN
from tasks.analysis.time_series import CountSeries, predict_frames_by_source
from tasks.formatting import format_truncated_list
from tasks.pipeline.extracted_footage import ExtractedFootage
from tasks.reporting.pages import charts
from tasks.reporting.pages.page import Section, Table
from tasks.reporting.pages.scene_image import SceneImage
from tasks.store.manifest import Segment
from tasks.store.store import StoreFileError
from tasks.timestamps import to_datetime

_MAX_SAMPLES_PER_SERIES = 1500  # limits the size of the page
_MAX_LISTED_SOURCES = 3  # in a cell of the calibration table


class PeopleSeries(NamedTuple):
    """One line of a chart of people over time."""

    name: str
    timestamps_us: np.ndarray
    """The ascending start of each sample, on the footage's timeline."""
    durations_seconds: np.ndarray | float
    """The time that each sample represents. The line breaks where the next one starts later."""
    counts: np.ndarray
    style: str = ""
    """The CSS class."""


def build_people_chart(
    footage: ExtractedFootage, all_series: Sequence[PeopleSeries]
) -> charts.Chart:
    """Return a line chart of people over time in `footage`, with undated recordings end to end."""
    if footage.is_dated:
        bounds_us = np.array(
            list(map(footage.get_segment_bounds, footage.select_labelled_segments()))
        )
        return build_dated_people_chart(
            all_series, (int(bounds_us.min()), int(bounds_us.max())), footage.store.tzinfo
        )
    durations_us = [recording.duration_us for recording in footage.recordings]
    offsets_us = footage.recording_starts_us - np.cumsum([0, *durations_us[:-1]])
    chart_series = []
    for series in all_series:
        recording_indices = (
            np.searchsorted(footage.recording_starts_us, series.timestamps_us, "right") - 1
        ).clip(min=0)
        x = (series.timestamps_us - offsets_us[recording_indices]) / sum(durations_us)
        chart_series.append(_build_chart_series(series, x))
    x_ticks = _compute_elapsed_time_ticks(sum(durations_us) / MICROSECONDS_PER_SECOND)
    return charts.build_line_chart(chart_series, x_ticks, "people")


def build_dated_people_chart(
    all_series: Sequence[PeopleSeries], bounds_us: tuple[int, int], tzinfo: ZoneInfo
) -> charts.Chart:
    """Return a line chart of people between the timestamps `bounds_us`, labelled in `tzinfo`."""
    start_us, end_us = bounds_us
    chart_series = [
        _build_chart_series(series, (series.timestamps_us - start_us) / (end_us - start_us))
        for series in all_series
    ]
    return charts.build_line_chart(
        chart_series, _compute_local_time_ticks(start_us, end_us, tzinfo), "people"
    )


def _build_chart_series(series: PeopleSeries, x: np.ndarray) -> charts.ChartSeries:
    """Return `series` at the axis positions `x`, with a NaN wherever it has no footage or count.

    Samples are averaged within each of `_MAX_SAMPLES_PER_SERIES` equal bins of the axis. Gaps are
    found before that, so only a gap that lies within one bin is not drawn.
    """
    is_counted = ~np.isnan(series.counts)
    ends_us = series.timestamps_us + np.multiply(series.durations_seconds, MICROSECONDS_PER_SECOND)
    is_after_gap = series.timestamps_us - np.append(np.inf, ends_us[:-1]) > MAX_LOOKBACK_US
    run_ids = np.cumsum(is_after_gap | ~is_counted)[is_counted]
    x, counts = x[is_counted].clip(0, 1), series.counts[is_counted].astype(float)
    bin_starts = np.flatnonzero(np.diff((x * _MAX_SAMPLES_PER_SERIES).astype(int), prepend=-1))
    bin_sizes = np.diff(bin_starts, append=len(x))
    gap_indices = 1 + np.flatnonzero(run_ids[bin_starts[1:]] != run_ids[bin_starts[1:] - 1])
    x_means, count_means = (
        np.insert(np.add.reduceat(values, bin_starts) / bin_sizes, gap_indices, np.nan)
        for values in (x, counts)
    )
    return charts.ChartSeries(series.name, x_means, count_means, series.style)


def _compute_elapsed_time_ticks(axis_seconds: float) -> list[charts.AxisTick]:
    """Return ticks in seconds or minutes for an axis from 0 to `axis_seconds`."""
    unit_seconds, unit_name = (1, "s") if axis_seconds < 300 else (60, "min")
    tick_values = np.arange(
        0, axis_seconds / unit_seconds, charts.compute_tick_step(axis_seconds / unit_seconds, 6)
    )
    return [
        (value * unit_seconds / axis_seconds, f"{value:g} {unit_name}") for value in tick_values
    ]


def _compute_local_time_ticks(
    start_us: int, end_us: int, tzinfo: ZoneInfo
) -> list[charts.AxisTick]:
    """Return ticks that show the time in `tzinfo`, for an axis from `start_us` to `end_us`."""
    axis_seconds = (end_us - start_us) / MICROSECONDS_PER_SECOND
    time_format = (
        "%H:%M:%S" if axis_seconds < 600 else "%H:%M" if axis_seconds <= 86_400 else "%d %b %H:%M"
    )
    tick_times = (
        to_datetime(
            start_us + (end_us - start_us) * index // 6 + MICROSECONDS_PER_SECOND // 2, tzinfo
        )
        for index in range(6)
    )
    return [(index / 6, time.strftime(time_format)) for index, time in enumerate(tick_times)]


def build_peak_frame_sections(
    footage: ExtractedFootage, segments: Sequence[Segment], counts: CountSeries, title: str
) -> list[Section]:
    """Return one section with the points of the frame that is highest in `counts`.

    The stored points are drawn over the background thumbnail, so nothing is decoded. Return no
    section if nothing was counted or the points are no longer stored.
    """
    if np.isnan(counts.people).all():
        return []
    peak_index = int(np.nanargmax(counts.people))
    peak_us = int(counts.clock[peak_index])
    peak_count = counts.people[peak_index]
    note = (
        f"The points of the busiest frame, with {peak_count:.1f} people, over the empty scene. "
        "Green ones move, and amber ones are at rest. peoplecount render draws them on the footage."
    )
    with suppress(StoreFileError):
        for frame_table, _, shapes, predictions in predict_frames_by_source(
            footage, segments, (peak_us, peak_us + 1)
        ):
            if (is_peak := footage.timeline.get_timestamps_us(frame_table) == peak_us).any():
                peak_table = frame_table.filter(is_peak)
                (row,) = peak_table.select(["width", "height", THUMBNAIL_COLUMN]).to_pylist()
                background = SceneImage.from_thumbnail(
                    row[THUMBNAIL_COLUMN], (row["width"], row["height"]), shapes, {}
                )
                scene_image = background.with_predictions(predictions.filter_frames(is_peak))
                return [Section(title, note=note, scene_image=scene_image)]
    return []


def build_calibration_section(named_weights: Sequence[tuple[str, Weights]]) -> Section:
    """Return a table of how each (name, weights) was fitted, with its held-out error."""

    def format_row(name: str, weights: Weights) -> list[str]:
        fit = weights.fit
        mae_text = "not measured" if fit.held_out_mae is None else f"{fit.held_out_mae:.2f}"
        sources_text = format_truncated_list(
            [recording.source for recording in fit.footage], _MAX_LISTED_SOURCES
        )
        return [
            name,
            weights.model.name,
            sources_text,
            fit.summary,
            describe_perspective(weights),
            mae_text,
        ]

    header = ["weights", "model", "fitted on", "from", "a person's height", "held-out MAE"]
    rows = [format_row(name, weights) for name, weights in named_weights]
    return Section("Calibration", table=Table(header, rows, text_column_count=5))


def describe_perspective(weights: Weights) -> str:
    """Return a phrase with a person's height at the middle and bottom rows, and its source."""
    middle_height, bottom_height = weights.perspective.compute_height(
        np.array([0.5, 1]) * weights.frame_size[1]
    )
    return (
        f"{middle_height:.0f} px mid-picture, {bottom_height:.0f} px at the bottom "
        f"({weights.fit.perspective_source})"
    )
