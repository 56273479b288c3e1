"""Scoring of candidate weights against labels, or against each other, from frame counts."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from countcore.calibration import metrics
from countcore.counting.minute_bins import MinuteBins
from countcore.datasets.ground_truth import interpolate_counts
from countcore.models.weights import Weights
from countcore.time_units import MICROSECONDS_PER_SECOND, MINUTE_US
from tasks.analysis.shape_scores import (
    MIN_PERIOD_COVERAGE,
    ScoreRow,
    ShapeGroundTruth,
    score_lines,
    score_zones,
)
from tasks.analysis.time_series import (
    CountSeries,
    ShapeSeries,
    iter_predicted_series,
    iter_published_series,
    read_published_counts,
)
from tasks.footage.index import RecordingIndex
from tasks.pipeline.extracted_footage import ExtractedFootage
from tasks.store.manifest import Segment

_MAX_SERIES_FRAMES = 20_000  # A longer count series is downsampled to minutes.

# The crowd-size bins: each label, with the smallest true count in its bin.
_MIN_COUNT_BY_BIN = {"0": 0, "1-4": 1, "5-9": 5, "10-19": 10, "20-29": 20, "30-49": 30, "50+": 50}


@dataclass(frozen=True)
class WeightsCandidate:
    """Named weights to evaluate, with the segments that were predicted with them."""

    name: str
    weights: Weights
    segments_by_footage: Sequence[Sequence[Segment]] = ()
    """The predicted segments of each footage. Empty if the candidate is the published counts."""


@dataclass(frozen=True)
class CandidateResult:
    """The counts and scores of one candidate on one footage."""

    timestamps_us: np.ndarray
    """The time of each of `people_counts`, on the footage's timeline."""
    people_counts: np.ndarray
    """The count per frame, or per minute for long or unlabelled footage. NaN in gaps."""
    estimated_counts: np.ndarray
    """The count at each labelled frame."""
    fitted_frame_count: int
    """The number of labelled frames that lie within the weights' training footage."""
    lines: list[ScoreRow]
    zones: list[ScoreRow]
    durations_seconds: np.ndarray | float = 60
    """The time that each of `people_counts` represents."""


@dataclass(frozen=True)
class Evaluation:
    """The results of every candidate on every footage, and the tables that derive from them."""

    footage_list: Sequence[ExtractedFootage]
    candidates: Sequence[WeightsCandidate]
    results_by_footage: Sequence[Sequence[CandidateResult]]
    """The results, indexed by footage and then by candidate."""

    def build_scores_table(self) -> pa.Table:
        """Return a row of error metrics for each labelled footage and candidate."""
        rows = [
            {"footage": footage.name, "weights": candidate.name, "weights_id": candidate.weights.id}
            | {"model": candidate.weights.model.name, "fitted_frames": result.fitted_frame_count}
            | asdict(
                metrics.compute_error_metrics(
                    result.estimated_counts, footage.ground_truth.person_counts
                )
            )
            for footage, results in zip(self.footage_list, self.results_by_footage, strict=True)
            for candidate, result in zip(self.candidates, results, strict=True)
            if footage.ground_truth
        ]
        return pa.Table.from_pylist(rows)

    def build_shape_scores_table(self, kind: Literal["lines", "zones"]) -> pa.Table:
        """Return a row of scores for each footage, candidate and shape of `kind`."""
        rows = [
            {"footage": footage.name, "weights": candidate.name} | row
            for footage, results in zip(self.footage_list, self.results_by_footage, strict=True)
            for candidate, result in zip(self.candidates, results, strict=True)
            for row in getattr(result, kind)
        ]
        return pa.Table.from_pylist(rows)

    def build_estimates_table(self) -> pa.Table:
        """Return each candidate's count at each labelled frame, or per minute without labels."""
        tables = []
        for footage, results in zip(self.footage_list, self.results_by_footage, strict=True):
            truth = footage.ground_truth
            for candidate, result in zip(self.candidates, results, strict=True):
                timestamps_us = truth.timestamps_us if truth else result.timestamps_us
                row_count = len(timestamps_us)
                recording_indices = (
                    np.searchsorted(footage.recording_starts_us, timestamps_us, "right") - 1
                ).clip(min=0)
                columns = {
                    "footage": pa.repeat(footage.name, row_count),
                    "weights": pa.repeat(candidate.name, row_count),
                    "time": pa.array(
                        timestamps_us,
                        pa.timestamp("us", "UTC"),
                        np.full(row_count, not footage.is_dated),
                    ),
                    "source": pa.array([recording.source for recording in footage.recordings]).take(
                        recording_indices
                    ),
                    "seconds": (timestamps_us - footage.recording_starts_us[recording_indices])
                    / MICROSECONDS_PER_SECOND,
                    "people": pa.array(
                        result.estimated_counts if truth else result.people_counts, from_pandas=True
                    ),
                    "truth": truth.person_counts if truth else pa.nulls(row_count, pa.float64()),
                }
                tables.append(pa.table(columns))
        return pa.concat_tables(tables)

    def concatenate_estimates(
        self, candidate_index: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a candidate's (estimates, true counts, times in seconds) at all labelled frames.

        At least one footage must be labelled.
        """
        arrays_by_footage = [
            (
                results[candidate_index].estimated_counts,
                footage.ground_truth.person_counts,
                footage.ground_truth.timestamps_us / MICROSECONDS_PER_SECOND,
            )
            for footage, results in zip(self.footage_list, self.results_by_footage, strict=True)
            if footage.ground_truth
        ]
        estimates, true_counts, times_seconds = (
            np.concatenate(arrays) for arrays in zip(*arrays_by_footage, strict=True)
        )
        return estimates, true_counts, times_seconds

    def compute_mae_by_crowd_size(self) -> tuple[list[str], dict[str, list[float]]]:
        """Return the labels of the crowd-size bins that have frames, and each candidate's MAEs.

        The labelled frames are binned by their true count. At least one footage must be labelled.
        """
        true_counts = self.concatenate_estimates(0)[1]
        frame_bins = np.searchsorted(list(_MIN_COUNT_BY_BIN.values()), true_counts, "right") - 1
        occupied_bins = np.unique(frame_bins)
        bin_masks = [frame_bins == bin_index for bin_index in occupied_bins]
        maes_by_candidate = {}
        for candidate_index, candidate in enumerate(self.candidates):
            estimates = self.concatenate_estimates(candidate_index)[0]
            maes_by_candidate[candidate.name] = [
                metrics.compute_error_metrics(estimates[mask], true_counts[mask]).mae
                for mask in bin_masks
            ]
        bin_labels = list(_MIN_COUNT_BY_BIN)
        return [bin_labels[bin_index] for bin_index in occupied_bins], maes_by_candidate

    def describe_findings(self) -> list[str]:
        """Return the report's sentences: comparisons of the candidates, and caveats on the scores.

        With labels, each candidate is compared with the one of lowest mean absolute error (MAE).
        Without them, each is compared with the first.
        """
        line_caveats = [
            f"{row['weights']} on {row['footage']}: {row['uncounted_periods']} labelled periods of "
            f"line {row['line']} are left out, since under {MIN_PERIOD_COVERAGE:.0%} of their time "
            "was counted."
            for row in self.build_shape_scores_table("lines").to_pylist()
            if row["uncounted_periods"]
        ]
        if not self.footage_list[0].ground_truth:
            return [
                *(self._describe_difference(index) for index in range(1, len(self.candidates))),
                *line_caveats,
            ]
        maes = [
            metrics.compute_error_metrics(*self.concatenate_estimates(index)[:2]).mae
            for index in range(len(self.candidates))
        ]
        best_index = int(np.argmin(np.nan_to_num(maes, nan=np.inf)))
        findings = [
            self._describe_mae_comparison(best_index, index)
            for index in range(len(maes))
            if index != best_index
        ]
        for row in self.build_scores_table().to_pylist():
            subject = f"{row['weights']} on {row['footage']}"
            if row["fitted_frames"]:
                findings.append(
                    f"{subject}: the weights were fitted on {row['fitted_frames']} of the frames "
                    "that they are scored on, so this error is too good to expect elsewhere."
                )
            if row["uncounted_frames"]:
                findings.append(
                    f"{subject}: {row['uncounted_frames']} labelled frames could not be counted "
                    "(a fault in the footage, or another view than the weights') and are left out."
                )
            if row["empty_frames"]:
                findings.append(
                    f"{subject}: MRE leaves out {row['empty_frames']} frames without people."
                )
        return [*findings, *line_caveats]

    def _describe_mae_comparison(self, best_index: int, other_index: int) -> str:
        """Return a sentence on which of two candidates has the lower MAE, by a paired bootstrap.

        Only frames that both count are used, so the candidate at `other_index` may be the better.
        """
        best_estimates, true_counts, times_seconds = self.concatenate_estimates(best_index)
        other_estimates = self.concatenate_estimates(other_index)[0]
        difference = metrics.bootstrap_mae_difference(
            other_estimates, best_estimates, true_counts, times_seconds
        )
        better_name = self.candidates[best_index].name
        worse_name = self.candidates[other_index].name
        if np.isinf(difference.low):
            return (
                "Too few seconds are labelled, and counted by both, "
                f"to tell {better_name} from {worse_name}."
            )
        if difference.mean < 0:
            better_name, worse_name = worse_name, better_name
            difference = metrics.MaeDifference(-difference.mean, -difference.high, -difference.low)
        verdict = "is better than" if difference.low > 0 else "is not clearly better than"
        are_same_frames = (np.isnan(best_estimates) == np.isnan(other_estimates)).all()
        qualifier = "" if are_same_frames else " on the frames that both count"
        interval_text = f"95% interval {difference.low:.2f} to {difference.high:.2f}"
        return (
            f"{better_name} {verdict} {worse_name}{qualifier}: "
            f"its MAE is lower by {difference.mean:.2f} ({interval_text})."
        )

    def _describe_difference(self, candidate_index: int) -> str:
        """Return a sentence on how a candidate's counts per minute differ from the first one's."""
        counts, baseline_counts = (
            np.concatenate([results[index].people_counts for results in self.results_by_footage])
            for index in (candidate_index, 0)
        )
        errors = metrics.compute_error_metrics(
            np.where(np.isnan(baseline_counts), np.nan, counts), baseline_counts
        )
        return (
            f"Over {errors.frames} minutes, {self.candidates[candidate_index].name} counts "
            f"{errors.bias:+.2f} people against {self.candidates[0].name}; a minute differs by "
            f"{errors.mae:.2f} on average."
        )


def evaluate_candidates(
    footage_list: Sequence[ExtractedFootage], candidates: Sequence[WeightsCandidate]
) -> Evaluation:
    """Evaluate each of `candidates` on each of `footage_list`, from counts that are stored."""
    results_by_footage = [
        [_evaluate_candidate(footage, footage_index, candidate) for candidate in candidates]
        for footage_index, footage in enumerate(footage_list)
    ]
    return Evaluation(footage_list, candidates, results_by_footage)


def _evaluate_candidate(
    footage: ExtractedFootage, footage_index: int, candidate: WeightsCandidate
) -> CandidateResult:
    """Evaluate `candidate` on `footage`, whose index in its segments is `footage_index`."""
    should_score_shapes = (footage.ground_truth or footage.clicker_crossings) and (
        footage.shapes.lines or footage.shapes.zones
    )
    if candidate.segments_by_footage:
        daily_tables: Iterable[pa.Table] = iter_predicted_series(
            footage, candidate.segments_by_footage[footage_index]
        )
        # Scoring the shapes iterates over the tables a second time.
        daily_tables = list(daily_tables) if should_score_shapes else daily_tables
        series = CountSeries.from_daily_tables(footage, daily_tables)
    else:
        daily_tables = iter_published_series(footage)
        series = read_published_counts(footage)
    estimates = (
        interpolate_counts(footage.ground_truth.timestamps_us, *series)
        if footage.ground_truth
        else np.empty(0)
    )
    fitted_frame_count = _count_fitted_frames(footage, candidate.weights)
    line_scores, zone_scores = [], []
    if should_score_shapes:
        shape_series = ShapeSeries(footage, daily_tables)
        shape_truth = ShapeGroundTruth(footage, candidate.weights.working_perspective)
        line_scores = list(score_lines(shape_truth.count_line_crossings(), shape_series))
        zone_scores = list(score_zones(footage, shape_truth, shape_series))
    if footage.ground_truth and len(series.clock) <= _MAX_SERIES_FRAMES:
        return CandidateResult(
            series.clock,
            series.people,
            estimates,
            fitted_frame_count,
            line_scores,
            zone_scores,
            series.duration,
        )
    segment_bounds = map(footage.get_segment_bounds, footage.select_labelled_segments())
    minute_starts_us = np.unique(
        np.concatenate(
            [
                np.arange(start_us // MINUTE_US * MINUTE_US, end_us, MINUTE_US)
                for start_us, end_us in segment_bounds
            ]
        )
    )
    minute_bins = MinuteBins(minute_starts_us, series.clock, series.duration)
    minute_means = minute_bins.integrate_values(series.people) / (
        minute_bins.sum_observed_seconds(~np.isnan(series.people)) + 1e-9
    )
    return CandidateResult(
        minute_starts_us, minute_means, estimates, fitted_frame_count, line_scores, zone_scores
    )


def _count_fitted_frames(footage: ExtractedFootage, weights: Weights) -> int:
    """Return how many labelled frames of `footage` lie within the training footage of `weights`."""
    if not footage.ground_truth:
        return 0
    label_timestamps_us = footage.ground_truth.timestamps_us
    is_fitted = np.zeros(len(label_timestamps_us), bool)
    ranges_by_recording = {
        frame_range.recording: frame_range for frame_range in weights.fit.footage
    }
    for recording, start_us in zip(footage.recordings, footage.recording_starts_us, strict=True):
        if frame_range := ranges_by_recording.get(recording.id):
            frame_timestamps_us = (
                start_us + RecordingIndex.from_bytes(recording.packed_index).frame_offsets_us
            )
            first_us, last_us = frame_timestamps_us[
                [frame_range.first_frame, frame_range.last_frame]
            ]
            is_fitted |= (label_timestamps_us >= first_us) & (label_timestamps_us <= last_us)
    return int(is_fitted.sum())
