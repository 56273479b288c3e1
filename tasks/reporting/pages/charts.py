"""Layout of charts that need no JavaScript, so that they print and fit any width.

Lines and bars are an SVG that stretches with the page. Labels are HTML, positioned in per cent.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from countcore.signal.run_lengths import find_true_runs

ChartValues = Sequence[float | None] | np.ndarray
"""The values to plot, with None or NaN where one is missing."""
AxisTick = tuple[float, str]
"""A position along an axis, from 0 to 1, and its label."""

_MAX_X_TICKS = 6
_MAX_Y_STEPS = 4  # between horizontal grid lines
_BAR_GROUP_WIDTH_FRACTION = 0.72  # of a group's slot; the remainder separates the groups


class ChartSeries(NamedTuple):
    """One line of a line chart."""

    name: str
    x: np.ndarray
    """The position of each value along the x axis, from 0 to 1."""
    y: ChartValues
    """The values. None or NaN breaks the line."""
    style: str = ""
    """The CSS class: main, faint or truth. If it is empty, the series' index selects a colour."""


class Bar(NamedTuple):
    """One bar of a bar chart, in per cent of the plot from its top left."""

    left: float
    width: float
    top: float
    style: str
    """The CSS class."""
    title: str
    """The tooltip."""


@dataclass(frozen=True)
class Chart:
    """A line or bar chart. Its paths and bars are in per cent of the plot from its top left."""

    unit: str
    """The caption of the y axis."""
    x_ticks: Sequence[AxisTick]
    y_ticks: Sequence[AxisTick]
    legend: Sequence[tuple[str, str]]
    """The (name, CSS class) of each entry."""
    paths: Sequence[tuple[str, str]] = ()
    """The (CSS class, SVG path data) of each line."""
    bars: Sequence[Bar] = ()


@dataclass(frozen=True)
class HeatGrid:
    """A heat map with labelled rows and columns, whose darkest shade represents `max_value`."""

    unit: str
    max_value: float
    columns: Sequence[str]
    """The column labels."""
    rows: Sequence[tuple[str, ChartValues]]
    """The (label, values) of each row. A value of None is a blank cell."""


def build_line_chart(
    all_series: Sequence[ChartSeries], x_ticks: Sequence[AxisTick], unit: str
) -> Chart:
    """Return a line chart of `all_series` on one y axis from zero. An isolated value is a dot."""
    y_max, y_ticks = _compute_y_axis([series.y for series in all_series])
    styles = [series.style or f"c{index % 6}" for index, series in enumerate(all_series)]
    paths = []
    for series, style in zip(all_series, styles, strict=True):
        polylines = _format_polylines(series.x, np.array(series.y, float) / y_max)
        line_path = "".join(f"M{' '.join(vertices)}" for vertices in polylines if len(vertices) > 1)
        paths.append((style, line_path))
        if dots := "".join(f"M{vertices[0]}h0" for vertices in polylines if len(vertices) == 1):
            paths.append((f"{style} dots", dots))
    legend = [(series.name, style) for series, style in zip(all_series, styles, strict=True)]
    return Chart(unit, x_ticks, y_ticks, legend, paths)


def build_bar_chart(
    group_labels: Sequence[str],
    values_by_series: Mapping[str, ChartValues],
    unit: str,
    is_partial: Sequence[bool] = (),
) -> Chart:
    """Return a grouped bar chart. Each series has one value per group, and no bar if it is missing.

    `is_partial` is empty or has one flag per group. A flagged group is drawn in a pale colour.
    """
    y_max, y_ticks = _compute_y_axis(list(values_by_series.values()))
    bars = []
    slot_width = 100 / len(group_labels)
    bar_width = slot_width * _BAR_GROUP_WIDTH_FRACTION / len(values_by_series)
    for series_index, (name, values) in enumerate(values_by_series.items()):
        for group_index, value in enumerate(np.array(values, float)):
            if not np.isnan(value):
                group_left = slot_width * (group_index + (1 - _BAR_GROUP_WIDTH_FRACTION) / 2)
                left = group_left + series_index * bar_width
                style = (
                    "partial" if is_partial and is_partial[group_index] else f"c{series_index % 6}"
                )
                title = f"{group_labels[group_index]}, {name}: {value:,.{int(y_max < 100)}f}"
                bars.append(Bar(left, bar_width, 100 - 100 * value / y_max, style, title))
    legend = [(name, f"c{index % 6}") for index, name in enumerate(values_by_series)]
    if any(is_partial):
        legend.append(("counted in part", "partial"))
    x_ticks = compute_axis_ticks(
        len(group_labels), lambda index: group_labels[index], is_centred=True
    )
    return Chart(unit, x_ticks, y_ticks, legend, bars=bars)


def compute_axis_ticks(
    slot_count: int, format_label: Callable[[int], str], *, is_centred: bool = False
) -> list[AxisTick]:
    """Return a few evenly spaced ticks for an axis that is divided into `slot_count` equal slots.

    A tick is at its slot's start, or its centre if `is_centred`. `format_label` takes its index.
    """
    stride = -(-slot_count // _MAX_X_TICKS)
    return [
        ((index + is_centred / 2) / slot_count, format_label(index))
        for index in range(0, slot_count, stride)
    ]


def compute_tick_step(axis_length: float, max_step_count: int) -> float:
    """Return the smallest round step that covers `axis_length` in at most `max_step_count` steps.

    A round step is 1, 2 or 5 times a power of ten.
    """
    magnitude = 10 ** np.floor(np.log10(axis_length / max_step_count))
    return float(
        next(
            multiple * magnitude
            for multiple in (1, 2, 5, 10)
            if multiple * magnitude * max_step_count >= axis_length
        )
    )


def _compute_y_axis(series_values: Sequence[ChartValues]) -> tuple[float, list[AxisTick]]:
    """Return the upper limit and the ticks of an axis from zero that covers `series_values`."""
    max_value = max(
        (np.nan_to_num(np.array(values, float)).max(initial=0) for values in series_values),
        default=0,
    )
    step = compute_tick_step(max_value or 1, _MAX_Y_STEPS)
    step_count = max(1, int(np.ceil(max_value / step)))
    return step * step_count, [
        (index / step_count, f"{round(index * step, 6):,.10g}") for index in range(step_count + 1)
    ]


def _format_polylines(x_values: np.ndarray, y_values: np.ndarray) -> list[list[str]]:
    """Return the SVG vertices of each run of non-NaN `y_values`. Both inputs are from 0 to 1."""
    runs = (
        zip(x_values[start:end], y_values[start:end], strict=True)
        for start, end in find_true_runs(~np.isnan(y_values))
    )
    return [[f"{100 * x:.2f},{100 - 100 * y:.1f}" for x, y in run] for run in runs]
