"""Scoring of lines and zones against labels, and of lines against a clicker sheet."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from countcore.calibration import metrics
from countcore.counting.crossing_rates import (
    BACKWARD_PREFIX,
    ENTERED_PREFIX,
    FORWARD_PREFIX,
    LEFT_PREFIX,
)
from countcore.counting.frame_counts import ZONE_PREFIX
from countcore.counting.occupancy import compute_mean_dwell_seconds
from countcore.datasets.ground_truth import TrueCrossings, interpolate_counts
from countcore.datasets.labelled_frames import convert_heads_to_boxes
from countcore.errors import CalibrationError
from countcore.geometry.perspective import Perspective
from countcore.geometry.shapes import clip_to_image, is_inside_polygon
from countcore.signal.run_lengths import find_true_runs
from countcore.time_units import MICROSECONDS_PER_SECOND
from countcore.tracking.crossings import Crossings, find_line_crossings, find_zone_crossings
from countcore.tracking.tracks import Tracks
from countcore.vision.frame_sampling import MAX_LOOKBACK_US
from countcore.vision.image_size import compute_working_size
from tasks.analysis.time_series import ShapeSeries, iter_predicted_series
from tasks.pipeline.extracted_footage import ExtractedFootage
from tasks.store.manifest import Segment

MIN_PERIOD_COVERAGE = 0.9
"""The fraction of a labelled period that must be counted for the period to be scored."""

# Additive smoothing of a line factor, which shrinks it towards 1 when there are few crossings.
_PSEUDOCOUNT_PEOPLE = 3
# A factor above this, or below its reciprocal, indicates that sheet and footage do not match.
_MAX_LINE_FACTOR = 3

ScoreRow = dict[str, Any]


class ShapeGroundTruth:
    """The true zone counts and line crossings of some footage, derived from its labels.

    `perspective`, at the working size, locates the feet of people who are labelled by their heads.
    """

    def __init__(self, footage: ExtractedFootage, perspective: Perspective) -> None:
        self._footage = footage
        self._truth = footage.ground_truth
        self._perspective = perspective
        self._display_size = footage.display_size
        self._shapes = footage.sized_shapes

    def count_line_crossings(self) -> Sequence[TrueCrossings]:
        """Return the clicker sheet's crossings, or else the labelled tracks' crossings.

        Tracks give an item for each line and tracked interval. With neither, the result is empty.
        """
        if self._footage.clicker_crossings or self._tracks is None:
            return self._footage.clicker_crossings
        true_crossings = []
        for line_name, line in self._shapes.lines.items():
            counts_by_interval = self._count_by_interval(
                find_line_crossings(self._tracks, self._scale_coordinates(line))
            )
            true_crossings += [
                TrueCrossings(line_name, *bounds_us, *direction_counts)
                for bounds_us, direction_counts in zip(
                    self.tracked_intervals_us.tolist(), counts_by_interval, strict=True
                )
            ]
        return true_crossings

    def count_people_in_zone(self, zone_name: str) -> np.ndarray:
        """Return the number of unmasked people with their feet in a zone, per labelled frame.

        The count is NaN for a frame whose labels do not give everyone's position.
        """
        assert self._truth
        frame_indices, x, y, _, height = self._boxes
        feet = clip_to_image(x, y + height / 2, compute_working_size(self._display_size))
        is_inside = is_inside_polygon(
            self._scale_coordinates(self._shapes.zones[zone_name].polygon), *feet
        )
        frame_count = len(self._truth.timestamps_us)
        person_counts = self._truth.person_counts
        is_fully_annotated = (
            np.bincount(self._truth.annotations[:, 0].astype(int), minlength=frame_count)
            == person_counts
        )
        zone_counts = np.bincount(
            frame_indices.astype(int), is_inside & self._is_unmasked, frame_count
        )
        return np.where(is_fully_annotated, zone_counts, np.nan)

    def compute_mean_wait_seconds(self, zone_name: str) -> float:
        """Return a zone's true mean dwell time by Little's law; NaN with too few tracked visits."""
        if self._tracks is None or self._truth is None:
            return np.nan
        polygon = self._scale_coordinates(self._shapes.zones[zone_name].polygon)
        entries, exits = self._count_by_interval(find_zone_crossings(self._tracks, polygon)).sum(0)
        person_seconds = (
            self.count_people_in_zone(zone_name).mean()
            * np.diff(self.tracked_intervals_us).sum()
            / MICROSECONDS_PER_SECOND
        )
        return compute_mean_dwell_seconds(person_seconds, entries, exits)

    @cached_property
    def tracked_intervals_us(self) -> np.ndarray:
        """The (n, 2) starts and ends of the runs of labelled frames that have no long gap."""
        timestamps_us = self._truth.timestamps_us if self._truth else np.empty(0, np.int64)
        run_bounds = np.array(
            find_true_runs(np.diff(timestamps_us) <= MAX_LOOKBACK_US), int
        ).reshape(-1, 2)
        return np.asarray(timestamps_us[run_bounds])

    @cached_property
    def _boxes(self) -> np.ndarray:
        """The (5, n) frame indices, centre x, centre y, widths and heights, at the working size."""
        assert self._truth
        scale = np.array(compute_working_size(self._display_size)) / self._display_size
        return convert_heads_to_boxes(
            self._truth.annotations * [1, *scale, *scale], self._perspective
        )

    @cached_property
    def _is_unmasked(self) -> np.ndarray:
        """For each box, whether its centre is outside the masked regions."""
        return ~self._shapes.is_masked(self._boxes[1], self._boxes[2], self._display_size)

    @cached_property
    def _tracks(self) -> Tracks | None:
        """The unmasked labelled tracks, split between tracked intervals; None if there are none."""
        if (
            self._truth is None
            or not len(self._truth.track_ids)
            or not len(self.tracked_intervals_us)
        ):
            return None
        frame_indices, *box_columns = self._boxes[:, self._is_unmasked]
        timestamps_us = self._truth.timestamps_us[frame_indices.astype(int)]
        interval_ids = np.searchsorted(self.tracked_intervals_us[:, 0], timestamps_us, "right")
        track_ids = (
            self._truth.track_ids[self._is_unmasked] * (len(self.tracked_intervals_us) + 1)
            + interval_ids
        )
        tracks = Tracks.from_boxes(
            compute_working_size(self._display_size),
            track_ids,
            timestamps_us / MICROSECONDS_PER_SECOND,
            np.array(box_columns).T,
        )
        return tracks.add_outside_endpoints(self.tracked_intervals_us / MICROSECONDS_PER_SECOND)

    def _scale_coordinates(self, vertices: object) -> np.ndarray:
        """Return the `vertices` of a shape in pixels of the working size."""
        return self._shapes.scale_coordinates(vertices, self._display_size)

    def _count_by_interval(self, crossings: Crossings) -> np.ndarray:
        """Return the (n, 2) numbers of forward and backward `crossings` per tracked interval."""
        interval_indices = np.searchsorted(
            self.tracked_intervals_us[1:, 0] / MICROSECONDS_PER_SECOND, crossings.seconds, "right"
        )
        direction_masks = (crossings.is_forward, ~crossings.is_forward)
        return np.column_stack(
            [
                np.bincount(interval_indices, mask, len(self.tracked_intervals_us))
                for mask in direction_masks
            ]
        )


def score_lines(true_crossings: Sequence[TrueCrossings], series: ShapeSeries) -> Iterator[ScoreRow]:
    """Yield a row for each line of `true_crossings`, with its true totals and those of `series`.

    Periods under `MIN_PERIOD_COVERAGE` are excluded. "error" is the sum of both directions'
    absolute errors divided by the true total, or NaN if that is zero.
    """
    for line in dict.fromkeys(period.line for period in true_crossings):
        periods = [period for period in true_crossings if period.line == line]
        intervals_us = np.array([period[1:3] for period in periods])
        true_counts = np.array([period[3:] for period in periods])
        (forward_counts, coverage), (backward_counts, _) = (
            series.integrate_over_intervals(prefix + line, intervals_us)
            for prefix in (FORWARD_PREFIX, BACKWARD_PREFIX)
        )
        is_scored = coverage >= MIN_PERIOD_COVERAGE
        estimated_totals = np.column_stack([forward_counts, backward_counts])[is_scored].sum(0)
        true_totals = true_counts[is_scored].sum(0)
        true_sum = np.nansum(true_totals)
        yield {
            "line": line,
            "periods": int(is_scored.sum()),
            "uncounted_periods": int((~is_scored).sum()),
            "forward": estimated_totals[0],
            "true_forward": true_totals[0],
            "backward": estimated_totals[1],
            "true_backward": true_totals[1],
            "error": np.nansum(np.abs(estimated_totals - true_totals)) / true_sum
            if true_sum
            else np.nan,
        }


def score_zones(
    footage: ExtractedFootage, truth: ShapeGroundTruth, series: ShapeSeries
) -> Iterator[ScoreRow]:
    """Yield a row for each zone of `footage`, with the count errors and dwell time of `series`.

    Nothing is yielded if the labels of `footage` have no positions.
    """
    if footage.ground_truth is None or not len(footage.ground_truth.annotations):
        return
    for zone in footage.shapes.zones:
        true_counts = truth.count_people_in_zone(zone)
        estimates = interpolate_counts(
            footage.ground_truth.timestamps_us,
            series.timestamps_us,
            series.durations_seconds,
            series[ZONE_PREFIX + zone],
        )
        errors = metrics.compute_error_metrics(
            estimates[~np.isnan(true_counts)], true_counts[~np.isnan(true_counts)]
        )
        dwell_totals = (
            series.integrate_over_intervals(prefix + zone, truth.tracked_intervals_us)[0].sum()
            for prefix in (ZONE_PREFIX, ENTERED_PREFIX, LEFT_PREFIX)
        )
        yield {
            "zone": zone,
            "frames": errors.frames,
            "mae": errors.mae,
            "bias": errors.bias,
            "wait_seconds": compute_mean_dwell_seconds(*dwell_totals),
            "true_wait_seconds": truth.compute_mean_wait_seconds(zone),
        }


def fit_line_factors(
    footage_list: Sequence[ExtractedFootage], segments_by_footage: Sequence[Sequence[Segment]]
) -> dict[str, float]:
    """Return, by line name, the smoothed ratio of the clicker sheets' total to the counted total.

    `segments_by_footage` holds the predicted segments of each of `footage_list`. Raise
    CalibrationError if a line has no true crossings in counted periods, or an implausible ratio.
    """
    totals_by_line: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
    for footage, segments in zip(footage_list, segments_by_footage, strict=True):
        for row in score_lines(
            footage.clicker_crossings,
            ShapeSeries(footage, iter_predicted_series(footage, segments)),
        ):
            true_and_estimated = np.array(
                [
                    [row[f"true_{direction}"], row[direction]]
                    for direction in ("forward", "backward")
                ]
            )
            # A direction that the sheet does not record is NaN, and is excluded from both totals.
            is_recorded = ~np.isnan(true_and_estimated[:, 0])
            totals_by_line[row["line"]] += true_and_estimated[is_recorded].sum(0)
    factors = {}
    for line, (true_total, estimated_total) in totals_by_line.items():
        factors[line] = round(
            float((true_total + _PSEUDOCOUNT_PEOPLE) / (estimated_total + _PSEUDOCOUNT_PEOPLE)), 3
        )
        if not true_total or not 1 / _MAX_LINE_FACTOR <= factors[line] <= _MAX_LINE_FACTOR:
            raise CalibrationError(
                f"in the periods that could be counted, the sheet has {true_total:.0f} people over "
                f"line {line} and the footage {estimated_total:.0f}: check its times, and see "
                "`peoplecount render`"
            )
    return factors
