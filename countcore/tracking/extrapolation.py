"""Extrapolation of tracks' ends. Pixels are working pixels; heights are a person's."""

import numpy as np

from countcore.tracking.tracks import TRACK_SPACING_SECONDS, Tracks

# Every track is extrapolated at both ends, because a person in a doorway is not yet fully visible.
_ENDPOINT_WINDOW_SECONDS = 1  # the velocity at an endpoint is measured over it
_MAX_EXTRAPOLATION_SECONDS = 0.4
_MAX_EXTRAPOLATION_HEIGHTS = 0.2
# An endpoint that heads for a nearby image border is extrapolated until it is outside the image.
_DETECTOR_MARGIN_PIXELS = 30  # few points are detected this close to the border
_MIN_EXIT_SPEED_HEIGHTS_PER_SECOND = 0.15
_EXIT_OVERSHOOT_HEIGHTS = 0.2
_MAX_EXIT_SECONDS = 4
# People who enter together are separated late, so a track of a full person may start further in.
_MIN_FULL_PERSON_COUNT = 0.85
_MAX_ENTRY_DELAY_SECONDS = 2
_MAX_ENTRY_DELAY_HEIGHTS = 1.3


def extrapolate_tracks(
    tracks: Tracks, half_sizes: np.ndarray, frame_seconds: np.ndarray, frame_step_seconds: float
) -> Tracks:
    """Return `tracks` with one linearly extrapolated step before and after each track.

    `half_sizes` has each step's half width and half height; `frame_seconds` has the chunk's times.
    """
    if not len(tracks.track_ids):
        return tracks
    first_indices = tracks.track_offsets[:-1]
    last_indices = tracks.track_offsets[1:] - 1
    endpoints = np.append(last_indices, first_indices)
    time_signs = np.repeat([1, -1], len(first_indices))
    sort_keys = tracks.seconds + tracks.track_ids * TRACK_SPACING_SECONDS
    inner_indices = np.where(
        time_signs > 0,
        np.searchsorted(sort_keys, sort_keys[endpoints] - _ENDPOINT_WINDOW_SECONDS),
        np.searchsorted(sort_keys, sort_keys[endpoints] + _ENDPOINT_WINDOW_SECONDS, "right") - 1,
    )
    elapsed_seconds = np.abs(tracks.seconds[endpoints] - tracks.seconds[inner_indices]).clip(
        min=1e-3
    )
    outward_velocities = (
        tracks.foot_positions[endpoints] - tracks.foot_positions[inner_indices]
    ) / elapsed_seconds[:, None]
    # At the endpoint itself, a track covers only a fragment of its person.
    is_full_person = tracks.people_counts[inner_indices] > _MIN_FULL_PERSON_COUNT
    exit_seconds = _estimate_exit_seconds(
        tracks,
        endpoints,
        outward_velocities,
        half_sizes[endpoints],
        is_full_person,
        frame_step_seconds,
    )
    speeds = np.hypot(*outward_velocities.T).clip(min=1e-6) / tracks.heights[endpoints]
    default_seconds = (
        np.minimum(_MAX_EXTRAPOLATION_SECONDS, _MAX_EXTRAPOLATION_HEIGHTS / speeds)
        + frame_step_seconds / 2
    )
    # The time between the frames of two consecutive chunks belongs to the later chunk.
    is_at_chunk_boundary = tracks.seconds[endpoints] == np.where(
        time_signs > 0, frame_seconds[-1], frame_seconds[0]
    )
    extension_seconds = np.where(
        is_at_chunk_boundary,
        frame_step_seconds * (time_signs < 0),
        np.maximum(default_seconds, exit_seconds),
    )

    return tracks.insert_endpoint_steps(
        endpoints,
        time_signs > 0,
        seconds=tracks.seconds[endpoints] + time_signs * extension_seconds,
        foot_positions=tracks.foot_positions[endpoints]
        + outward_velocities * extension_seconds[:, None],
        is_outside_image=(exit_seconds > 0) & ~is_at_chunk_boundary,
    )


def _estimate_exit_seconds(
    tracks: Tracks,
    endpoints: np.ndarray,
    outward_velocities: np.ndarray,
    half_sizes: np.ndarray,
    is_full_person: np.ndarray,
    frame_step_seconds: float,
) -> np.ndarray:
    """Return the time each of `endpoints` needs to leave the image, or 0 if it is not leaving."""
    foot_positions, heights = tracks.foot_positions[endpoints], tracks.heights[endpoints]
    axis_speeds = np.abs(outward_velocities).clip(min=1e-6) / heights[:, None]
    speeds = np.hypot(*axis_speeds.T)

    def measure_border_distances(positions: np.ndarray) -> np.ndarray:
        """Return the x and y distances from `positions` to the borders that they move towards."""
        return np.where(outward_velocities > 0, tracks.image_size - positions, positions)

    delay_seconds = np.maximum(
        frame_step_seconds,
        np.minimum(_MAX_ENTRY_DELAY_SECONDS, _MAX_ENTRY_DELAY_HEIGHTS / speeds) * is_full_person,
    )
    max_distances = (
        np.abs(outward_velocities) * delay_seconds[:, None] + half_sizes + _DETECTOR_MARGIN_PIXELS
    )
    is_leaving = (axis_speeds > _MIN_EXIT_SPEED_HEIGHTS_PER_SECOND) & (
        measure_border_distances(foot_positions - half_sizes * (0, 1)) < max_distances
    )
    exit_seconds = (
        measure_border_distances(foot_positions) / heights[:, None] + _EXIT_OVERSHOOT_HEIGHTS
    ) / axis_speeds
    return np.asarray((exit_seconds.clip(0, _MAX_EXIT_SECONDS) * is_leaving).max(1))
