"""The tracks of people in one chunk, as arrays with an element for each step."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from countcore.vision.image_size import Size

TRACK_SPACING_SECONDS = 10**4  # longer than any chunk, so tracks can share one sorted time axis


@dataclass(frozen=True)
class Tracks:
    """Trajectories in columnar form. A step is one track at one time.

    Each array has one entry per step, sorted by track and then by time.
    """

    image_size: Size
    excludes_occluded: bool
    """Whether the counts omit occluded people, as they do if trained on detections, not labels."""
    track_ids: np.ndarray
    seconds: np.ndarray
    foot_positions: np.ndarray
    """The (x, y) of the feet, shape (steps, 2), in working pixels."""
    velocities: np.ndarray
    """The velocity from the points' motion vectors, shape (steps, 2), in pixels per second."""
    heights: np.ndarray
    """The person height, in working pixels."""
    people_counts: np.ndarray
    sample_weights: np.ndarray
    """The reliability of the count: 1 if fully in view, near 0 if partly, 0 if extrapolated."""
    is_outside_image: np.ndarray
    """A mask of the extrapolated steps at which a person has left the image or not yet entered."""

    @classmethod
    def from_boxes(
        cls, image_size: Size, track_ids: np.ndarray, seconds: np.ndarray, boxes_cxcywh: np.ndarray
    ) -> Self:
        """Build tracks of one person each, with zero velocities, from labelled boxes in any order.

        A row of `boxes_cxcywh` holds a box's centre, width and height, in working pixels.
        """
        order = np.lexsort((seconds, track_ids))
        x, y, _, heights = boxes_cxcywh[order].T
        ones = np.ones(len(order))
        foot_positions = np.column_stack([x, y + heights / 2])
        return cls(
            image_size=image_size,
            excludes_occluded=False,
            track_ids=track_ids[order],
            seconds=seconds[order],
            foot_positions=foot_positions,
            velocities=0 * foot_positions,
            heights=heights,
            people_counts=ones,
            sample_weights=ones,
            is_outside_image=ones < 0,
        )

    @cached_property
    def track_offsets(self) -> np.ndarray:
        """The index of each track's first step, followed by the total number of steps."""
        return find_run_offsets(self.track_ids)

    @cached_property
    def extents_in_heights(self) -> np.ndarray:
        """The diagonal of the bounding box of each track's observed steps, over its mean height."""
        first_indices = self.track_offsets[:-1]
        observed = np.where(self.sample_weights[:, None] > 0, self.foot_positions, np.nan)
        extents = np.fmax.reduceat(observed, first_indices) - np.fmin.reduceat(
            observed, first_indices
        )
        mean_heights = np.add.reduceat(self.heights, first_indices) / np.diff(self.track_offsets)
        return np.asarray(np.hypot(*extents.T) / mean_heights)

    def add_outside_endpoints(self, interval_bounds_seconds: np.ndarray) -> Self:
        """Return labelled tracks with a step outside the image added before and after each.

        An endpoint at one of `interval_bounds_seconds`, where labelling starts or stops, gets a
        step that stays inside the image.
        """
        endpoints = np.append(self.track_offsets[1:] - 1, self.track_offsets[:-1])
        is_outside = ~np.isin(self.seconds[endpoints], interval_bounds_seconds)
        is_last = np.arange(len(endpoints)) < len(endpoints) // 2
        return self.insert_endpoint_steps(endpoints, is_last, is_outside_image=is_outside)

    def insert_endpoint_steps(
        self, endpoints: np.ndarray, is_last: np.ndarray, **overrides: np.ndarray
    ) -> Self:
        """Return the tracks with a zero-weight copy of each step whose index is in `endpoints`.

        The copy follows the step where `is_last` is true, else precedes it; last steps must be
        listed before first steps. `overrides` gives other field values for the copies.
        """
        array_names = [field.name for field in fields(self)[2:]]
        copies = {name: getattr(self, name)[endpoints] for name in array_names} | {
            "sample_weights": np.zeros(len(endpoints))
        }
        arrays = {
            name: np.insert(getattr(self, name), endpoints + is_last, values, 0)
            for name, values in (copies | overrides).items()
        }
        return replace(self, **arrays)

    def get_track_bounds(self, step_indices: np.ndarray) -> np.ndarray:
        """Return the [start, end) step indices of the track of each of `step_indices`: (n, 2)."""
        next_tracks = np.searchsorted(self.track_offsets, step_indices, "right")
        return np.column_stack(
            [self.track_offsets[next_tracks - 1], self.track_offsets[next_tracks]]
        )


def find_run_offsets(ids: np.ndarray) -> np.ndarray:
    """Return the start index of each run of equal non-negative `ids`, followed by `len(ids)`."""
    return np.append(np.flatnonzero(np.diff(ids, prepend=-1)), len(ids))
