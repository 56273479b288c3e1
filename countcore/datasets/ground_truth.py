"""Ground truth on the camera's clock, and its matching to analysed frames."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from countcore.datasets.labelled_frames import LabelledFrames
from countcore.errors import CalibrationError
from countcore.geometry.shapes import Shapes
from countcore.time_units import MICROSECONDS_PER_SECOND
from countcore.vision.image_size import Size, compute_working_size
from countcore.vision.points import Points

_TIME_TOLERANCE_SECONDS = 0.1  # a manually entered time may miss its frame by this much
_MIN_MATCH_RADIUS_SECONDS = 0.25  # a label this close to a frame matches it at any frame rate
_MAX_EXAMPLE_COUNT = 1000


@dataclass(frozen=True)
class GroundTruth:
    """The labels of a set of frames, in time order. Unlisted frames are unknown, not empty."""

    timestamps_us: np.ndarray
    person_counts: np.ndarray
    annotations: np.ndarray
    """Rows as in `LabelledFrames.annotations`, but in source pixels."""
    track_ids: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    """The person's id for each row of `annotations`. Empty unless the labels track people."""

    def filter_frames(self, keep: np.ndarray) -> GroundTruth:
        """Return the labels of the frames selected by the boolean mask `keep`, reindexed."""
        frame_indices = self.annotations[:, 0].astype(int)
        annotations = np.column_stack(
            [(np.cumsum(keep) - 1)[frame_indices], self.annotations[:, 1:]]
        )
        track_ids = self.track_ids[keep[frame_indices]] if len(self.track_ids) else self.track_ids
        return GroundTruth(
            self.timestamps_us[keep],
            self.person_counts[keep],
            annotations[keep[frame_indices]],
            track_ids,
        )


class TrueCrossings(NamedTuple):
    """The true number of people who crossed `line` in each direction, NaN where it is unknown.

    `start` and `end` bound the interval, as timestamps in microseconds.
    """

    line: str
    start: int
    end: int
    forward: float
    backward: float


def find_nearest_indices(sorted_values: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return the index of the nearest element of `sorted_values` for each of `queries`."""
    return np.searchsorted((sorted_values[1:] + sorted_values[:-1]) / 2, queries)


def interpolate_counts(
    query_times_us: np.ndarray,
    timestamps_us: np.ndarray,
    durations_seconds: np.ndarray,
    counts: np.ndarray,
) -> np.ndarray:
    """Linearly interpolate the `counts` of the frames at `timestamps_us` to `query_times_us`.

    The result is NaN where the nearest frame's count is NaN, and in gaps: where that frame is
    further away than its duration plus a tolerance.
    """
    is_counted = ~np.isnan(counts)
    if not is_counted.any():
        return np.full(len(query_times_us), np.nan)
    nearest_indices = find_nearest_indices(timestamps_us, query_times_us)
    is_observed = is_counted[nearest_indices] & (
        np.abs(query_times_us - timestamps_us[nearest_indices])
        <= (durations_seconds[nearest_indices] + _TIME_TOLERANCE_SECONDS) * MICROSECONDS_PER_SECOND
    )
    return np.where(
        is_observed,
        np.interp(query_times_us, timestamps_us[is_counted], counts[is_counted]),
        np.nan,
    )


def match_labels_to_frames(
    label_times_us: np.ndarray, frames: pa.Table
) -> tuple[np.ndarray, np.ndarray]:
    """Pair labels with their nearest `frames`, and return the label and the frame indices.

    A label with no frame nearby is dropped, a frame keeps only its nearest label, and the pairs
    are evenly subsampled to at most _MAX_EXAMPLE_COUNT.
    """
    timestamps_us = frames["clock"].to_numpy()
    nearest_indices = find_nearest_indices(timestamps_us, label_times_us)
    radii_us = (
        np.maximum(frames["duration"].to_numpy()[nearest_indices], _MIN_MATCH_RADIUS_SECONDS)
        * MICROSECONDS_PER_SECOND
    )
    distances_us = np.abs(timestamps_us[nearest_indices] - label_times_us)
    label_indices = np.flatnonzero(distances_us <= radii_us)
    label_indices = label_indices[np.argsort(distances_us[label_indices], kind="stable")]
    label_indices = label_indices[np.unique(nearest_indices[label_indices], return_index=True)[1]]
    label_indices = label_indices[:: -(-len(label_indices) // _MAX_EXAMPLE_COUNT) or 1]
    return label_indices, nearest_indices[label_indices]


def build_labelled_frames(
    truth: GroundTruth, frames: pa.Table, points: Points, shapes: Shapes, frame_size: Size
) -> LabelledFrames:
    """Join `truth` with the matching `frames` and their `points`, omitting masked people.

    Annotations are scaled from `frame_size` to working pixels. Raise CalibrationError if no label
    matches a frame.
    """
    label_indices, frame_indices = match_labels_to_frames(truth.timestamps_us, frames)
    if not len(label_indices):
        raise CalibrationError("none of the labelled frames is usable footage")
    scale = np.array(compute_working_size(frame_size)) / frame_size
    is_matched = np.isin(truth.annotations[:, 0], label_indices)
    annotations = truth.annotations[is_matched] * [1, *scale, *scale]
    annotations[:, 0] = np.searchsorted(label_indices, annotations[:, 0])
    is_masked = shapes.is_masked(annotations[:, 1], annotations[:, 2], frame_size)
    masked_counts = np.bincount(annotations[is_masked, 0].astype(int), minlength=len(label_indices))
    is_labelled = np.isin(np.arange(len(frames)), frame_indices)
    times_seconds = frames["clock"].to_numpy() / MICROSECONDS_PER_SECOND
    person_counts = truth.person_counts[label_indices] - masked_counts
    return LabelledFrames(
        points.filter_frames(is_labelled),
        person_counts,
        times_seconds[is_labelled],
        annotations[~is_masked],
    )
