"""Person boxes on frames with points, and the distribution of each box's count over its points."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from countcore.datasets.labelled_frames import LabelledFrames, convert_heads_to_boxes
from countcore.geometry.perspective import Perspective
from countcore.vision.points import Points

_SATURATING_FILL_FRACTION = 0.1  # of a box's area; this much gives a `foreground_fraction` of 1
_MIN_VISIBLE_FOREGROUND_FRACTION = 0.5
_MAX_FOREGROUND_TEMPORAL_CORRELATION = 0.7  # a person who stays in one position exceeds it
_HEAD_BOX_ASPECT_RATIO = 0.5  # width over height of the box for a head label, with room for arms


@dataclass(frozen=True)
class PersonDetections:
    """Detected or labelled people, with the points of the frames that they appear in."""

    points: Points
    times_seconds: np.ndarray
    """The time of each frame. The remaining fields have one entry per person."""
    frame_indices: np.ndarray
    boxes_xyxy: np.ndarray
    """Left, top, right and bottom, in working pixels."""
    confidence: np.ndarray
    """The number of people that each box counts as. It is below 1 for an uncertain box."""
    temporal_correlation: np.ndarray
    """The correlation of each box's content over time, which is 1 if it never changes."""

    @classmethod
    def from_labels(cls, examples: LabelledFrames, perspective: Perspective) -> Self:
        """Convert the frames of `examples` in which every person's position is labelled.

        Head points become body boxes sized by `perspective`. Every confidence is 1.
        """
        annotated = examples.filter_frames(examples.has_positions)
        frame_indices, x, y, width, height = convert_heads_to_boxes(
            annotated.annotations, perspective, aspect_ratio=_HEAD_BOX_ASPECT_RATIO
        )
        boxes_xyxy = np.column_stack([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
        ones = np.ones(len(frame_indices))
        return cls(
            annotated.points,
            annotated.times_seconds,
            frame_indices.astype(int),
            boxes_xyxy,
            ones,
            0 * ones,
        )

    @classmethod
    def from_batches(cls, batches: Sequence[Self]) -> Self:
        """Concatenate the frames and people of `batches`, in order, without sorting by time."""
        frame_offsets = np.cumsum([0, *(len(batch.times_seconds) for batch in batches)])
        return cls(
            Points.from_batches([batch.points for batch in batches]),
            np.concatenate([batch.times_seconds for batch in batches]),
            np.concatenate(
                [
                    batch.frame_indices + offset
                    for batch, offset in zip(batches, frame_offsets, strict=False)
                ]
            ),
            np.concatenate([batch.boxes_xyxy for batch in batches]),
            np.concatenate([batch.confidence for batch in batches]),
            np.concatenate([batch.temporal_correlation for batch in batches]),
        )

    def filter_people(self, keep: np.ndarray) -> Self:
        """Return the people selected by the boolean mask `keep`, retaining all frames."""
        field_names = ("frame_indices", "boxes_xyxy", "confidence", "temporal_correlation")
        return replace(self, **{name: getattr(self, name)[keep] for name in field_names})

    def filter_frames(self, keep: np.ndarray) -> Self:
        """Return the frames selected by the boolean mask `keep`, with their points and people."""
        people = self.filter_people(keep[self.frame_indices])
        points = self.points.filter_frames(keep)
        frame_indices = (np.cumsum(keep) - 1)[people.frame_indices]
        return replace(
            people,
            points=points,
            times_seconds=self.times_seconds[keep],
            frame_indices=frame_indices,
        )

    def scale_confidence(self, factor: np.ndarray | float) -> Self:
        """Return a copy with `confidence` multiplied by `factor`, a scalar or one per person."""
        return replace(self, confidence=self.confidence * factor)

    def sum_per_frame(self, values: np.ndarray) -> np.ndarray:
        """Sum per-person `values` over each frame."""
        return np.bincount(self.frame_indices, values, len(self.times_seconds)).astype(float)

    @property
    def person_counts(self) -> np.ndarray:
        """The number of people in each frame, as the sum of their confidences."""
        return self.sum_per_frame(self.confidence)

    def to_labelled_frames(self) -> LabelledFrames:
        """Convert to hard labels: a box with a confidence of at least 0.5 is one person."""
        confident = self.filter_people(self.confidence >= 0.5)
        top_left = confident.boxes_xyxy[:, :2]
        box_sizes = confident.boxes_xyxy[:, 2:] - confident.boxes_xyxy[:, :2]
        annotations = np.column_stack(
            [confident.frame_indices, top_left + box_sizes / 2, box_sizes]
        )
        person_counts = confident.sum_per_frame(np.ones(len(annotations)))
        return LabelledFrames(self.points, person_counts, self.times_seconds, annotations)

    @cached_property
    def foreground_fraction(self) -> np.ndarray:
        """The degree to which points cover each box, from 0 to 1, saturating at a partial fill."""
        box_areas = (self.boxes_xyxy[:, 2:] - self.boxes_xyxy[:, :2]).prod(1).clip(min=1)
        # A half-resolution pixel covers 4 working pixels.
        fill_fractions = 4 * self.sum_per_box(self.points.effective_area) / box_areas
        return np.asarray(np.minimum(fill_fractions / _SATURATING_FILL_FRACTION, 1))

    @property
    def is_in_background(self) -> np.ndarray:
        """A mask of the people absorbed into the background model, whom the points may miss."""
        return np.asarray(
            (self.foreground_fraction < _MIN_VISIBLE_FOREGROUND_FRACTION)
            | (self.temporal_correlation > _MAX_FOREGROUND_TEMPORAL_CORRELATION)
        )

    @property
    def is_stationary(self) -> np.ndarray:
        """A mask of the people who have points, less than half of them moving by area."""
        effective_area = self.points.effective_area
        moving_area = self.sum_per_box(effective_area * self.points.is_moving)
        return np.asarray(2 * moving_area < self.sum_per_box(effective_area))

    def sum_per_box(self, values: np.ndarray) -> np.ndarray:
        """Sum per-point `values` over each person's box."""
        person_indices, point_indices = self._person_point_pairs
        sums = np.bincount(person_indices, values[point_indices], len(self.frame_indices))
        return sums.astype(float)

    def compute_point_targets(self) -> np.ndarray:
        """Return the regression target of each point: the number of people that it represents.

        Each box's confidence, reduced if the box has little foreground, is distributed over its
        points in proportion to their effective area.
        """
        person_indices, point_indices = self._person_point_pairs
        effective_area = self.points.effective_area
        visible_counts = self.confidence * np.minimum(
            self.foreground_fraction / _MIN_VISIBLE_FOREGROUND_FRACTION, 1
        )
        counts_per_area = visible_counts / self.sum_per_box(effective_area).clip(min=1)
        pair_counts = counts_per_area[person_indices] * effective_area[point_indices]
        return np.bincount(point_indices, pair_counts, len(effective_area)).astype(float)

    def compute_person_probability(self) -> np.ndarray:
        """Return for each point the total confidence of the boxes that contain it, capped at 1."""
        person_indices, point_indices = self._person_point_pairs
        totals = np.bincount(point_indices, self.confidence[person_indices], len(self.points))
        return totals.clip(max=1).astype(float)

    @cached_property
    def _person_point_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The person index and the point index of every pair whose point is inside the box."""
        # Pair each person with every point of their frame, then test for containment.
        first_indices = self.points.frame_offsets[self.frame_indices]
        pair_counts = np.diff(self.points.frame_offsets)[self.frame_indices]
        person_indices = np.repeat(np.arange(len(pair_counts)), pair_counts)
        point_indices = (
            np.arange(len(person_indices))
            + (first_indices - np.cumsum(pair_counts) + pair_counts)[person_indices]
        )
        x, y = self.points["x"][point_indices], self.points["y"][point_indices]
        left, top, right, bottom = (
            coordinates[person_indices] for coordinates in self.boxes_xyxy.T.astype(np.float32)
        )
        is_inside = (x >= left) & (x <= right) & (y >= top) & (y <= bottom)
        return person_indices[is_inside], point_indices[is_inside]
