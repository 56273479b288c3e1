"""The foot trajectories of the people in one chunk, built from its points."""

import numpy as np

from countcore.geometry.neighbourhoods import compute_window_sums
from countcore.geometry.perspective import Perspective
from countcore.models.weights import Weights
from countcore.signal.smoothing import smooth_series
from countcore.time_units import MICROSECONDS_PER_SECOND
from countcore.tracking.cluster_tracking import CLUSTER_DTYPE, track_clusters
from countcore.tracking.extrapolation import extrapolate_tracks
from countcore.tracking.tracks import TRACK_SPACING_SECONDS, Tracks, find_run_offsets
from countcore.vision.image_size import Size, compute_working_size
from countcore.vision.points import Points

MAX_FRAME_STEP_SECONDS = 0.75
"""The longest time between frames across which people can be tracked."""

# Pixels are working pixels, and heights are person heights.
_MIN_POINT_PEOPLE = 1e-4  # a point with no higher count is ignored
_UPRIGHT_HALF_WIDTH_HEIGHTS = 0.24
_OVERHEAD_HALF_WIDTH_HEIGHTS = 0.6
_MIN_TRACK_SECONDS = 0.5
_MAX_VECTOR_ERROR_HEIGHTS = 0.5  # between a cluster's motion vector and its displacement

# At eye level, a person's height is estimated from the foreground area in this window.
_EYE_LEVEL_WINDOW_PIXELS = (40, 120, 120)
_AREA_PER_SQUARED_HEIGHT = 0.3
_EYE_LEVEL_HEIGHT_RANGE_PIXELS = (30, 700)

# A track is split if it comes within the margin of the image border, where it may have left the
# image, and both approaches and retreats by the distance within the time window.
_REVERSAL_MARGIN_PIXELS = 10
_REVERSAL_WINDOW_SECONDS = 2
_MIN_REVERSAL_DISTANCE_HEIGHTS = 0.3


def build_tracks(
    points: Points,
    point_counts: np.ndarray,
    frame_seconds: np.ndarray,
    lookback_seconds: np.ndarray,
    weights: Weights,
) -> Tracks:
    """Track the people in `points`, and return their smoothed and extrapolated foot trajectories.

    `point_counts` is each point's predicted people count. `frame_seconds` and `lookback_seconds`
    have one entry per frame. Tracks shorter than _MIN_TRACK_SECONDS are dropped.
    """
    points = points.filter_points(point_counts > _MIN_POINT_PEOPLE)
    point_counts = point_counts[point_counts > _MIN_POINT_PEOPLE]
    image_size = compute_working_size(weights.frame_size)
    frame_step_seconds = compute_median_step(frame_seconds)
    observations = track_clusters(
        _build_tracker_points(points, point_counts, lookback_seconds, weights),
        points.frame_offsets,
        frame_seconds,
    )
    observations["track_id"] = _split_tracks_at_border(
        observations, frame_seconds[observations["frame_index"]], image_size
    )
    track_offsets = find_run_offsets(observations["track_id"])
    durations_seconds = (
        frame_seconds[observations["frame_index"][track_offsets[1:] - 1]]
        - frame_seconds[observations["frame_index"][track_offsets[:-1]]]
    )
    is_long_enough = (durations_seconds > 0) & (
        durations_seconds + frame_step_seconds >= _MIN_TRACK_SECONDS
    )
    observations = observations[np.repeat(is_long_enough, np.diff(track_offsets))]

    seconds = frame_seconds[observations["frame_index"]]
    track_offsets = find_run_offsets(observations["track_id"])
    centres = np.column_stack([observations["x"], observations["y"]])
    velocities = _estimate_velocities(observations, centres, seconds, track_offsets)
    foot_positions = _smooth_positions(
        centres + np.outer(observations["half_height"], (0, 1)), velocities, seconds, track_offsets
    )
    half_sizes = np.column_stack([observations["half_width"], observations["half_height"]])
    is_fully_visible = (
        (centres > half_sizes * (1, 0.8)) & (centres < image_size - half_sizes * (1, 0.8))
    ).all(1)
    tracks = Tracks(
        image_size=image_size,
        excludes_occluded=weights.fit.label_source == "detector",
        track_ids=observations["track_id"],
        seconds=seconds,
        foot_positions=foot_positions,
        velocities=velocities,
        heights=2 * observations["half_height"],
        people_counts=observations["people_count"],
        sample_weights=np.where(is_fully_visible, 1, 1e-3),
        is_outside_image=np.zeros(len(observations), bool),
    )
    return extrapolate_tracks(tracks, half_sizes, frame_seconds, frame_step_seconds)


def compute_median_step(frame_seconds: np.ndarray) -> float:
    """Return the median difference of consecutive `frame_seconds`, or 0 for under two frames."""
    return float(np.median(np.diff(frame_seconds))) if len(frame_seconds) > 1 else 0.0


def _build_tracker_points(
    points: Points, point_counts: np.ndarray, lookback_seconds: np.ndarray, weights: Weights
) -> np.ndarray:
    """Convert `points` to a CLUSTER_DTYPE array, with the velocity and person size of each.

    `point_counts` holds the people that each point stands for. `lookback_seconds` converts the
    points' displacements to velocities.
    """
    records = np.zeros(len(points), CLUSTER_DTYPE)
    records["x"], records["y"], records["people_count"] = points["x"], points["y"], point_counts
    records["vx"], records["vy"] = (
        points[name] * points.compute_velocity_scale(lookback_seconds) for name in ("dx", "dy")
    )
    heights = _estimate_person_heights(points, point_counts, weights.working_perspective)
    records["half_width"] = heights * (
        _OVERHEAD_HALF_WIDTH_HEIGHTS
        if weights.fit.label_source == "clumps"
        else _UPRIGHT_HALF_WIDTH_HEIGHTS
    )
    records["half_height"] = heights / 2
    return records


def _estimate_person_heights(
    points: Points, point_counts: np.ndarray, perspective: Perspective
) -> np.ndarray:
    """Return the height of each point's person, in working pixels.

    At eye level the row does not determine it, so the foreground area per person is used instead.
    """
    if not perspective.is_eye_level:
        return perspective.compute_point_heights(points)
    values = [points.effective_area, point_counts / _MIN_POINT_PEOPLE]  # the sums are integers
    (area_sums, count_sums), _ = compute_window_sums(
        points, np.ones(len(points)), values, [_EYE_LEVEL_WINDOW_PIXELS]
    )
    areas_per_person = 4 * area_sums[0] / (count_sums[0] * _MIN_POINT_PEOPLE)
    return np.asarray(
        np.sqrt(areas_per_person / _AREA_PER_SQUARED_HEIGHT).clip(*_EYE_LEVEL_HEIGHT_RANGE_PIXELS)
    )


def _split_tracks_at_border(
    observations: np.ndarray, seconds: np.ndarray, image_size: Size
) -> np.ndarray:
    """Return new track ids for `observations`, splitting each track that reverses at the border.

    Such a track is one person who leaves the image and another who enters it.
    """
    is_first = np.diff(observations["track_id"], prepend=-1) > 0
    sort_keys = seconds + observations["track_id"] * TRACK_SPACING_SECONDS
    for axis, half_size_field, side_length in zip(
        "xy", ("half_width", "half_height"), image_size, strict=True
    ):
        border_distances = np.minimum(observations[axis], side_length - observations[axis])
        near_indices = np.flatnonzero(
            border_distances < observations[half_size_field] + _REVERSAL_MARGIN_PIXELS
        )
        run_ids = np.cumsum(is_first[near_indices] | (np.diff(near_indices, prepend=-2) > 1))
        # In each run of steps near the border, the closest step is the candidate turning point.
        turn_indices = near_indices[
            np.lexsort((border_distances[near_indices], run_ids))[find_run_offsets(run_ids)[:-1]]
        ]
        max_before = _compute_slice_maxima(
            border_distances,
            np.searchsorted(sort_keys, sort_keys[turn_indices] - _REVERSAL_WINDOW_SECONDS),
            turn_indices + 1,
        )
        max_after = _compute_slice_maxima(
            border_distances,
            turn_indices,
            np.searchsorted(sort_keys, sort_keys[turn_indices] + _REVERSAL_WINDOW_SECONDS),
        )
        reversal_distances = np.minimum(max_before, max_after) - border_distances[turn_indices]
        is_first[turn_indices] |= (
            reversal_distances
            > _MIN_REVERSAL_DISTANCE_HEIGHTS * 2 * observations["half_height"][turn_indices]
        )
    return np.cumsum(is_first)


def _compute_slice_maxima(values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the maximum of each non-empty slice `values[starts[i] : ends[i]]`."""
    return np.maximum.reduceat(np.append(values, 0), np.column_stack([starts, ends]).ravel())[::2]


def _estimate_velocities(
    observations: np.ndarray, centres: np.ndarray, seconds: np.ndarray, track_offsets: np.ndarray
) -> np.ndarray:
    """Return each observation's velocity from its motion vectors, shape (observations, 2).

    Where that is an outlier, as at the image border, the finite difference of `centres` is used.
    """
    vector_velocities = np.column_stack([observations["vx"], observations["vy"]])
    later_indices = np.arange(len(observations))
    later_indices[track_offsets[:-1]] += 1  # a track's first step uses the forward difference
    elapsed_seconds = (seconds[later_indices] - seconds[later_indices - 1]).clip(min=1e-3)
    displacements = centres[later_indices] - centres[later_indices - 1]
    centre_velocities = displacements / elapsed_seconds[:, None]
    is_outlier = (
        np.hypot(*(vector_velocities - centre_velocities).T) * elapsed_seconds
        > _MAX_VECTOR_ERROR_HEIGHTS * 2 * observations["half_height"]
    )
    return np.where(is_outlier[:, None], centre_velocities, vector_velocities)


def _smooth_positions(
    positions: np.ndarray, velocities: np.ndarray, seconds: np.ndarray, track_offsets: np.ndarray
) -> np.ndarray:
    """Return `positions` after a complementary filter with the integral of `velocities`.

    The high frequencies come from `velocities`, because a cluster's centre jumps as it gains and
    loses points.
    """
    if not len(positions):
        return positions
    integrated = np.cumsum(velocities * np.diff(seconds, prepend=seconds[0])[:, None], 0)
    track_indices = np.repeat(np.arange(len(track_offsets) - 1), np.diff(track_offsets))
    timestamps_us = (
        seconds - seconds.min() + track_indices * TRACK_SPACING_SECONDS
    ) * MICROSECONDS_PER_SECOND
    return integrated + np.column_stack(
        [smooth_series(timestamps_us, residuals) for residuals in (positions - integrated).T]
    )
