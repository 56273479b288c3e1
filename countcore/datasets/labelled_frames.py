"""The training examples of all models: frames with their points and their labelled people."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from countcore.geometry.perspective import Perspective
from countcore.vision.points import POINTS_SCHEMA, Points

_HEAD_BODY_FRACTION = 0.9  # the centre of the head, from 0 at the feet to 1 at the top
_DEFAULT_ASPECT_RATIO = 0.4  # a person's width over their height
_BODY_SAMPLE_GRID = np.mgrid[-0.25:0.25:3j, -0.4:0.4:5j]  # offsets in box widths and heights


@dataclass(frozen=True)
class LabelledFrames:
    """Frames with their points, their person counts and, where labelled, people's positions."""

    points: Points
    person_counts: np.ndarray
    """The number of people in each frame."""
    times_seconds: np.ndarray
    """The time of each frame, ascending. Separate recordings are far apart in time."""
    annotations: np.ndarray
    """A row of (frame index, x, y, width, height), in working pixels, per labelled position.

    x and y are the centre of a box. A head point has NaN for its width and height.
    """

    @classmethod
    def create_empty(cls) -> Self:
        """Return an instance with no frames."""
        return cls(
            Points.from_table(POINTS_SCHEMA.empty_table()),
            np.empty(0),
            np.empty(0),
            np.empty((0, 5)),
        )

    def filter_frames(self, keep: np.ndarray) -> Self:
        """Return the frames selected by the boolean mask `keep`, with annotations reindexed."""
        annotations = self.annotations[keep[self.annotations[:, 0].astype(int)]]
        annotations[:, 0] = (np.cumsum(keep) - 1)[annotations[:, 0].astype(int)]
        return type(self)(
            self.points.filter_frames(keep),
            self.person_counts[keep],
            self.times_seconds[keep],
            annotations,
        )

    @property
    def has_positions(self) -> np.ndarray:
        """A boolean mask of the frames in which every person's position is labelled."""
        annotation_counts = np.bincount(
            self.annotations[:, 0].astype(int), minlength=len(self.person_counts)
        )
        return np.asarray(annotation_counts == self.person_counts)

    def sample_body_points(
        self, perspective: Perspective
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """Sample a regular grid over each annotated person, sizing head points by `perspective`.

        Return the samples' frame indices, x and y, and the fraction of a person per sample.
        """
        frame_indices, x, y, width, height = convert_heads_to_boxes(self.annotations, perspective)
        offsets_x, offsets_y = (grid.ravel() for grid in _BODY_SAMPLE_GRID)
        sample_x = x[:, None] + width[:, None] * offsets_x
        sample_y = y[:, None] + height[:, None] * offsets_y
        sample_frame_indices = np.repeat(frame_indices.astype(int), len(offsets_y))
        return sample_frame_indices, sample_x.ravel(), sample_y.ravel(), 1 / len(offsets_y)


def convert_heads_to_boxes(
    annotations: np.ndarray,
    perspective: Perspective,
    *,
    aspect_ratio: float = _DEFAULT_ASPECT_RATIO,
) -> np.ndarray:
    """Return `annotations` transposed to shape (5, people), with head points replaced by boxes.

    Each new box covers the whole body: its height comes from `perspective`, and its width is
    `aspect_ratio` times that. `LabelledFrames.annotations` describes the five fields.
    """
    frame_indices, x, y, width, height = annotations.T
    is_head = np.isnan(height)
    body_height = perspective.compute_height(y, body_fraction=_HEAD_BODY_FRACTION)
    y = np.where(is_head, y + (_HEAD_BODY_FRACTION - 0.5) * body_height, y)
    width = np.where(is_head, aspect_ratio * body_height, width)
    height = np.where(is_head, body_height, height)
    return np.array([frame_indices, x, y, width, height])
