"""Detection of the line and zone crossings of tracks, and the number of people in each."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from countcore.geometry.shapes import clip_to_image, compute_line_axes, is_inside_polygon
from countcore.jit import compile_kernel
from countcore.tracking.tracks import Tracks
from countcore.vision.image_size import Size

# Heights are person heights.
_HYSTERESIS_HEIGHTS = 0.25  # a track must get this far past a boundary, unless it ends first
_SIDE_MARGIN_PIXELS = 20  # closer to the left or right border, people are partly out of view
_HEADING_RADIUS_SECONDS = 1.5  # the mean velocity within it must not oppose a line crossing
_COUNT_SIGMA_SECONDS = 4  # of the Gaussian with which a track's people count is averaged

# Crossings in one direction that are this close in time and space form a group.
_MIN_GROUP_RADIUS_SECONDS = 1.3
_GROUP_RADIUS_HEIGHTS = 1.6
# For slow walkers, the radius in time is the time that they need to walk this distance.
_GROUP_FOLLOWING_DISTANCE_HEIGHTS = 0.7
_MIN_GROUP_SPEED_HEIGHTS_PER_SECOND = 0.175
_MAX_ROUNDED_GROUP_PEOPLE = 2.5  # a larger group is a crowd, and its count is not rounded
# A group that would round to 0 counts as 1 person if its count and a track's extent exceed these.
_MIN_ROUND_UP_PEOPLE = 0.2
_MIN_ROUND_UP_EXTENT_HEIGHTS = 1

# Weights trained on detections miss occluded people, about a tenth of a dense crowd. The correction
# factor is interpolated from the number of people who cross nearby.
_OCCLUSION_NEARBY_PEOPLE = (2.5, 6)
_OCCLUSION_FACTORS = (1, 1.1)


class Crossings(NamedTuple):
    """The crossings of one line or zone boundary, as arrays with one entry per crossing."""

    seconds: np.ndarray
    is_forward: np.ndarray
    """The direction of each crossing. For a zone, forward is inward."""
    people_counts: np.ndarray


def find_line_crossings(tracks: Tracks, line: np.ndarray) -> Crossings:
    """Return the crossings of `line`, given by its two ends in working pixels, by `tracks`.

    Forward is to the right, for a line that runs from top to bottom.
    """
    tangent, normal, length = compute_line_axes(line)
    step_indices, is_forward, seconds, positions = _find_side_changes(
        tracks, (tracks.foot_positions - line[0]) @ normal
    )
    # Feet below the image are clamped to its bottom row.
    distances_along = (
        np.minimum(positions, (np.inf, tracks.image_size[1] - 1)) - line[0]
    ) @ tangent
    velocities = _estimate_crossing_velocities(tracks, step_indices, seconds)
    # A cluster that only jumps from one person to the next crosses against its points' motion.
    is_valid = (
        (distances_along >= 0)
        & (distances_along < length)
        & (np.where(is_forward, 1, -1) * (velocities @ normal) >= 0)
    )
    if abs(tangent[0]) > abs(tangent[1]):
        is_valid &= (
            np.minimum(positions[:, 0], tracks.image_size[0] - positions[:, 0])
            > _SIDE_MARGIN_PIXELS
        )
    return _count_crossing_people(
        tracks,
        step_indices[is_valid],
        is_forward[is_valid],
        seconds[is_valid],
        positions[is_valid],
        velocities[is_valid],
    )


def find_zone_crossings(tracks: Tracks, polygon: np.ndarray) -> Crossings:
    """Return the entries (forward) and exits of `tracks` for `polygon`, in working pixels.

    A track that leaves the image also leaves the zone.
    """
    x, y = clip_to_image(
        tracks.foot_positions[:, 0], tracks.foot_positions[:, 1], tracks.image_size
    )
    distance_map = _compute_signed_distance_map(tuple(map(tuple, polygon)), tracks.image_size)
    signed_distances = np.where(
        tracks.is_outside_image, -tracks.heights, distance_map[y.astype(int), x.astype(int)]
    )
    step_indices, is_inward, seconds, positions = _find_side_changes(tracks, signed_distances)
    velocities = _estimate_crossing_velocities(tracks, step_indices, seconds)
    return _count_crossing_people(tracks, step_indices, is_inward, seconds, positions, velocities)


@lru_cache(maxsize=32)  # every chunk of a camera needs the same zones
def _compute_signed_distance_map(
    vertices: tuple[tuple[float, float], ...], image_size: Size
) -> np.ndarray:
    """Return each pixel's distance from the polygon's boundary: positive inside, else negative."""
    y, x = np.indices(image_size[::-1]).reshape(2, -1)
    is_inside = is_inside_polygon(
        np.array(vertices), *clip_to_image(x, y + 0.5, image_size)
    ).reshape(image_size[::-1])
    inside_distances, outside_distances = (
        cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3).clip(max=max(image_size))
        for mask in (is_inside, ~is_inside)
    )
    return np.asarray(inside_distances - outside_distances)


def _find_side_changes(
    tracks: Tracks, signed_distances: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Find where `signed_distances`, one per step, changes sign within a track, with hysteresis.

    Return, for each crossing, the index of the step after it, whether the new sign is positive,
    and the linearly interpolated time and foot position.
    """
    is_positive = signed_distances > 0
    is_decisive = np.abs(signed_distances) > _HYSTERESIS_HEIGHTS * tracks.heights
    is_decisive[tracks.track_offsets[:-1]] = is_decisive[tracks.track_offsets[1:] - 1] = True
    decisive_indices = np.flatnonzero(is_decisive)
    confirming_indices = decisive_indices[1:][
        np.diff(is_positive[decisive_indices]) & (np.diff(tracks.track_ids[decisive_indices]) == 0)
    ]
    sign_changes = np.flatnonzero(np.diff(is_positive)) + 1
    step_indices = sign_changes[np.searchsorted(sign_changes, confirming_indices, "right") - 1]
    overshoot_fractions = signed_distances[step_indices] / (
        signed_distances[step_indices] - signed_distances[step_indices - 1]
    )
    seconds = tracks.seconds[step_indices] - overshoot_fractions * (
        tracks.seconds[step_indices] - tracks.seconds[step_indices - 1]
    )
    positions = tracks.foot_positions[step_indices] - overshoot_fractions[:, None] * (
        tracks.foot_positions[step_indices] - tracks.foot_positions[step_indices - 1]
    )
    return step_indices, is_positive[step_indices], seconds, positions


def _estimate_crossing_velocities(
    tracks: Tracks, step_indices: np.ndarray, crossing_seconds: np.ndarray
) -> np.ndarray:
    """Return the track's mean velocity around each crossing: (crossings, 2), pixels per second."""
    track_bounds = tracks.get_track_bounds(step_indices)
    return _average_velocities(
        track_bounds, crossing_seconds, tracks.seconds, tracks.sample_weights, tracks.velocities
    )


@compile_kernel
def _average_velocities(
    track_bounds: np.ndarray,
    crossing_seconds: np.ndarray,
    step_seconds: np.ndarray,
    sample_weights: np.ndarray,
    velocities: np.ndarray,
) -> np.ndarray:
    """Return the track's mean of `velocities` in a time window around each crossing.

    The window extends _HEADING_RADIUS_SECONDS beyond the nearest observed step.
    """
    means = np.zeros((len(crossing_seconds), 2))
    for i, (start, end) in enumerate(track_bounds):
        min_lag_seconds = np.inf
        for j in range(start, end):
            if sample_weights[j] > 0:
                min_lag_seconds = min(min_lag_seconds, abs(step_seconds[j] - crossing_seconds[i]))
        step_count = 0
        for j in range(start, end):
            lag_seconds = abs(step_seconds[j] - crossing_seconds[i])
            if lag_seconds <= min_lag_seconds + _HEADING_RADIUS_SECONDS:
                step_count += 1
                for axis in range(2):
                    means[i, axis] += (velocities[j, axis] - means[i, axis]) / step_count
    return means


def _count_crossing_people(
    tracks: Tracks,
    step_indices: np.ndarray,
    is_forward: np.ndarray,
    seconds: np.ndarray,
    positions: np.ndarray,
    velocities: np.ndarray,
) -> Crossings:
    """Return the crossings with people counts, scaled so that a small group sums to an integer."""
    track_bounds = tracks.get_track_bounds(step_indices)
    people_counts = _average_people_counts(
        track_bounds, seconds, tracks.seconds, tracks.sample_weights, tracks.people_counts
    )
    extents = tracks.extents_in_heights[np.searchsorted(tracks.track_offsets, track_bounds[:, 0])]
    speeds = np.hypot(*velocities.T) / tracks.heights[step_indices]
    radii_seconds = np.maximum(
        _GROUP_FOLLOWING_DISTANCE_HEIGHTS / speeds.clip(min=_MIN_GROUP_SPEED_HEIGHTS_PER_SECOND),
        _MIN_GROUP_RADIUS_SECONDS,
    )
    group_ids, nearby_counts = _group_crossings(
        is_forward, seconds, positions, tracks.heights[step_indices], radii_seconds, people_counts
    )
    if tracks.excludes_occluded:
        people_counts *= np.interp(nearby_counts, _OCCLUSION_NEARBY_PEOPLE, _OCCLUSION_FACTORS)
    group_ids = np.unique(group_ids, return_inverse=True)[1]
    group_totals = np.bincount(group_ids, people_counts)
    rounded_totals = np.maximum(
        np.rint(group_totals),
        (group_totals > _MIN_ROUND_UP_PEOPLE)
        & (np.bincount(group_ids, extents > _MIN_ROUND_UP_EXTENT_HEIGHTS) > 0),
    )
    factors = np.where(group_totals < _MAX_ROUNDED_GROUP_PEOPLE, rounded_totals / group_totals, 1)
    return Crossings(seconds, is_forward, people_counts * factors[group_ids])


@compile_kernel
def _average_people_counts(
    track_bounds: np.ndarray,
    crossing_seconds: np.ndarray,
    step_seconds: np.ndarray,
    sample_weights: np.ndarray,
    people_counts: np.ndarray,
) -> np.ndarray:
    """Return the track's mean of `people_counts` around each crossing, with Gaussian weights."""
    means = np.zeros(len(crossing_seconds))
    for i, (start, end) in enumerate(track_bounds):
        weighted_sum = weight_sum = 0.0
        for j in range(start, end):
            lag_sigmas = (step_seconds[j] - crossing_seconds[i]) / _COUNT_SIGMA_SECONDS
            weight = sample_weights[j] * (np.exp(-(lag_sigmas**2) / 2) + 1e-12)
            weighted_sum += weight * people_counts[j]
            weight_sum += weight
        means[i] = weighted_sum / weight_sum
    return means


@compile_kernel
def _group_crossings(
    is_forward: np.ndarray,
    seconds: np.ndarray,
    positions: np.ndarray,
    heights: np.ndarray,
    radii_seconds: np.ndarray,
    people_counts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Group crossings by single linkage. Neighbours share a direction and are near in space-time.

    Return each crossing's group id, and the total people count of its neighbours and itself.
    """
    group_ids, nearby_counts = np.arange(len(seconds)), np.zeros(len(seconds))
    for i in range(len(seconds)):
        for j in range(len(seconds)):
            lag = (seconds[j] - seconds[i]) / radii_seconds[i]
            dx, dy = positions[j, 0] - positions[i, 0], positions[j, 1] - positions[i, 1]
            squared_distance = (dx**2 + dy**2) / (_GROUP_RADIUS_HEIGHTS * heights[i]) ** 2
            if is_forward[j] == is_forward[i] and lag**2 + squared_distance < 1:
                nearby_counts[i] += people_counts[j]
                if group_ids[j] != group_ids[i]:
                    group_ids[group_ids == group_ids[j]] = group_ids[i]
    return group_ids, nearby_counts
