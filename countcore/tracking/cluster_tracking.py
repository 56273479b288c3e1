"""Clustering of each frame's points into person-sized clusters, and tracking of the clusters.

The clustering is k-means, initialised on each frame with the tracks' predicted positions, and the
motion model is an alpha-beta filter. In a crowd a cluster may cover parts of several people, so it
carries the sum of its points' predicted people counts.
"""

import numpy as np

from countcore.jit import compile_kernel

_CLUSTER_FIELDS = [
    (name, np.float64)
    for name in ("x", "y", "vx", "vy", "half_width", "half_height", "people_count")
]
CLUSTER_DTYPE = np.dtype(_CLUSTER_FIELDS)
"""A point or a cluster: its position, velocity, half person size and people count.

Lengths are in working pixels, and velocities in working pixels per second.
"""
OBSERVATION_DTYPE = np.dtype([*_CLUSTER_FIELDS, ("track_id", np.int64), ("frame_index", np.int64)])
"""The cluster of one track in one frame."""
_TRACK_DTYPE = np.dtype(
    [
        ("id", np.int64),
        *(
            (name, np.float64)
            for name in ("predicted_x", "predicted_y", "assigned_count", "last_seen_seconds")
        ),
        *_CLUSTER_FIELDS,
    ]
)
"""A track's state. `assigned_count` is this frame's people count, `people_count` a moving mean."""

# Distances are normalised by a cluster's half width and half height.
_INITIAL_ASSIGNMENT_RADIUS = 1.5
_ASSIGNMENT_RADIUS = 1.4
_MERGE_RADIUS = 2.0
_MAX_VELOCITY_COST = 3  # the most that a velocity difference adds to a squared distance
_MIN_CLUSTER_PEOPLE = 0.1
_MAX_MERGED_PEOPLE = 1.05  # two neighbours with a smaller total are fragments of one person
_PREDICTION_WEIGHT_PEOPLE = 0.1  # a cluster of this count moves half way from its prediction
_MAX_OCCLUSION_SECONDS = 1.2
_INITIALISATION_ITERATIONS = 3
# The time constants with which a track adopts its points' people count, their velocity, and the
# velocity implied by its position residual.
_COUNT_TIME_CONSTANT_SECONDS = 0.5
_VELOCITY_TIME_CONSTANT_SECONDS = 0.8
_RESIDUAL_TIME_CONSTANT_SECONDS = 1.5


def track_clusters(
    points: np.ndarray, frame_offsets: np.ndarray, frame_seconds: np.ndarray
) -> np.ndarray:
    """Track CLUSTER_DTYPE `points`, and return OBSERVATION_DTYPE rows sorted by track and frame.

    Frame i has the time `frame_seconds[i]` and `points[frame_offsets[i] : frame_offsets[i + 1]]`.
    """
    observations = _run_tracker(points, frame_offsets.astype(np.int64), frame_seconds.astype(float))
    return np.asarray(observations[np.argsort(observations["track_id"], kind="stable")])


@compile_kernel
def _run_tracker(
    points: np.ndarray, frame_offsets: np.ndarray, frame_seconds: np.ndarray
) -> np.ndarray:
    """Predict, associate and update tracks on each frame. Return observations in frame order."""
    observations = np.zeros(len(points), OBSERVATION_DTYPE)
    observation_count = 0
    tracks = np.zeros(0, _TRACK_DTYPE)
    next_track_id = 0
    for frame_index in range(len(frame_seconds)):
        frame_points = points[frame_offsets[frame_index] : frame_offsets[frame_index + 1]]
        now_seconds = frame_seconds[frame_index]
        tracks = _predict_tracks(
            tracks, now_seconds, now_seconds - frame_seconds[max(frame_index - 1, 0)]
        )
        _assign_points(frame_points, tracks, _INITIAL_ASSIGNMENT_RADIUS)
        is_unassigned = _assign_points(frame_points, tracks, _ASSIGNMENT_RADIUS) < 0
        new_tracks = _initialise_tracks(frame_points, is_unassigned, now_seconds, next_track_id)
        tracks = _merge_tracks(np.concatenate((tracks, new_tracks)))
        next_track_id = next_track_id + len(new_tracks)
        assignments = _assign_points(frame_points, tracks, _ASSIGNMENT_RADIUS)
        for track_index in range(len(tracks)):
            if tracks[track_index]["assigned_count"] >= _MIN_CLUSTER_PEOPLE:
                observations[observation_count]["frame_index"] = frame_index
                _update_track(
                    tracks[track_index],
                    frame_points[assignments == track_index],
                    now_seconds,
                    observations[observation_count],
                )
                observation_count += 1
    return observations[:observation_count]


@compile_kernel
def _predict_tracks(tracks: np.ndarray, now_seconds: float, step_seconds: float) -> np.ndarray:
    """Return the tracks that are not lost, advanced by `step_seconds` at constant velocity."""
    tracks = tracks[
        now_seconds - tracks["last_seen_seconds"]
        <= _MAX_OCCLUSION_SECONDS + min(step_seconds, _MAX_OCCLUSION_SECONDS)
    ]
    for track in tracks:
        track["x"] = track["predicted_x"] = track["x"] + track["vx"] * step_seconds
        track["y"] = track["predicted_y"] = track["y"] + track["vy"] * step_seconds
    return tracks


@compile_kernel
def _compute_position_cost(point: np.void, cluster: np.void) -> float:
    """Return the squared distance between the two, in half widths and half heights of `cluster`."""
    dx, dy = point["x"] - cluster["x"], point["y"] - cluster["y"]
    return (dx / cluster["half_width"]) ** 2 + (dy / cluster["half_height"]) ** 2


@compile_kernel
def _compute_velocity_cost(point: np.void, cluster: np.void) -> float:
    """Return the squared difference of the two velocities, in heights of `cluster` per second."""
    squared_difference = (point["vx"] - cluster["vx"]) ** 2 + (point["vy"] - cluster["vy"]) ** 2
    return squared_difference / (2 * cluster["half_height"]) ** 2


@compile_kernel
def _assign_points(points: np.ndarray, tracks: np.ndarray, radius: float) -> np.ndarray:
    """Run one k-means iteration, and return each point's track index, or -1 if none is in `radius`.

    Each track's `assigned_count` is set in place, and it moves to the weighted mean of its points
    and its predicted position.
    """
    assignments = np.full(len(points), -1)
    sums = np.zeros((len(tracks), 3))
    for point_index, point in enumerate(points):
        min_cost = np.inf
        for track_index, track in enumerate(tracks):
            cost = _compute_position_cost(point, track)
            if cost < radius**2:
                cost += min(_compute_velocity_cost(point, track), _MAX_VELOCITY_COST)
                if cost < min_cost:
                    min_cost, assignments[point_index] = cost, track_index
        if assignments[point_index] >= 0:
            for column, value in enumerate((1.0, point["x"], point["y"])):
                sums[assignments[point_index], column] += point["people_count"] * value
    # Numba's zip has no `strict` parameter.
    for track, (assigned_count, sum_x, sum_y) in zip(tracks, sums):  # noqa: B905
        track["assigned_count"] = assigned_count
        if assigned_count:
            total_weight = assigned_count + _PREDICTION_WEIGHT_PEOPLE
            track["x"] = (sum_x + _PREDICTION_WEIGHT_PEOPLE * track["predicted_x"]) / total_weight
            track["y"] = (sum_y + _PREDICTION_WEIGHT_PEOPLE * track["predicted_y"]) / total_weight
    return assignments


@compile_kernel
def _initialise_tracks(
    points: np.ndarray, is_unassigned: np.ndarray, now_seconds: float, first_track_id: int
) -> np.ndarray:
    """Return new tracks for the unassigned `points`, by mean shift from the highest count down."""
    candidates = points[is_unassigned]
    tracks = np.zeros(len(candidates), _TRACK_DTYPE)
    track_count = 0
    is_available = np.ones(len(candidates), np.bool_)
    for seed_index in np.argsort(-candidates["people_count"], kind="mergesort"):
        if not is_available[seed_index]:
            continue
        track, is_member = tracks[track_count], is_available
        track["x"], track["y"] = candidates[seed_index]["x"], candidates[seed_index]["y"]
        track["half_width"] = candidates[seed_index]["half_width"]
        track["half_height"] = candidates[seed_index]["half_height"]
        for _ in range(_INITIALISATION_ITERATIONS):
            is_member = is_available & np.array(
                [
                    _compute_position_cost(point, track) < _ASSIGNMENT_RADIUS**2
                    for point in candidates
                ]
            )
            members = candidates[is_member]
            track["x"] = track["predicted_x"] = _compute_mean(members["x"], members["people_count"])
            track["y"] = track["predicted_y"] = _compute_mean(members["y"], members["people_count"])
        if members["people_count"].sum() >= _MIN_CLUSTER_PEOPLE:
            track["vx"] = _compute_median(members["vx"], members["people_count"])
            track["vy"] = _compute_median(members["vy"], members["people_count"])
            track["assigned_count"] = track["people_count"] = members["people_count"].sum()
            track["last_seen_seconds"] = now_seconds
            track["id"] = first_track_id + track_count
            is_available, track_count = is_available & ~is_member, track_count + 1
    return tracks[:track_count]


@compile_kernel
def _merge_tracks(tracks: np.ndarray) -> np.ndarray:
    """Merge each track into an older one that is a fragment of the same person. Return the rest."""
    is_kept = np.ones(len(tracks), np.bool_)
    for newer_index, newer in enumerate(tracks):
        for older_index in range(newer_index):
            older = tracks[older_index]
            newer_count = max(newer["assigned_count"], newer["people_count"])
            total_count = newer_count + max(older["assigned_count"], older["people_count"])
            is_near = (
                _compute_position_cost(older, newer) + _compute_velocity_cost(older, newer)
                < _MERGE_RADIUS**2
            )
            if is_kept[older_index] and is_near and total_count < _MAX_MERGED_PEOPLE:
                older["x"] += (newer["x"] - older["x"]) * newer_count / total_count
                older["y"] += (newer["y"] - older["y"]) * newer_count / total_count
                older["assigned_count"] += newer["assigned_count"]
                is_kept[newer_index] = False
                break
    return tracks[is_kept]


@compile_kernel
def _update_track(
    track: np.void, points: np.ndarray, now_seconds: float, observation: np.void
) -> None:
    """Fill in `observation` from `track` and its assigned `points`, and update `track` in place."""
    point_counts = points["people_count"]
    elapsed_seconds = now_seconds - track["last_seen_seconds"]
    observation["track_id"], observation["people_count"] = track["id"], track["assigned_count"]
    observation["x"], observation["y"] = track["x"], track["y"]
    observation["vx"] = _compute_median(points["vx"], point_counts)
    observation["vy"] = _compute_median(points["vy"], point_counts)
    observation["half_width"] = track["half_width"] = _compute_mean(
        points["half_width"], point_counts
    )
    observation["half_height"] = track["half_height"] = _compute_mean(
        points["half_height"], point_counts
    )
    if elapsed_seconds:
        velocity_gain = 1 - np.exp(-elapsed_seconds / _VELOCITY_TIME_CONSTANT_SECONDS)
        residual_gain = (
            1 - np.exp(-elapsed_seconds / _RESIDUAL_TIME_CONSTANT_SECONDS)
        ) / elapsed_seconds
        track["vx"] += velocity_gain * (observation["vx"] - track["vx"])
        track["vy"] += velocity_gain * (observation["vy"] - track["vy"])
        track["vx"] += residual_gain * (track["x"] - track["predicted_x"])
        track["vy"] += residual_gain * (track["y"] - track["predicted_y"])
        count_gain = 1 - np.exp(-elapsed_seconds / _COUNT_TIME_CONSTANT_SECONDS)
        track["people_count"] += count_gain * (track["assigned_count"] - track["people_count"])
    track["last_seen_seconds"] = now_seconds


@compile_kernel
def _compute_mean(values: np.ndarray, weights: np.ndarray) -> float:
    return (values * weights).sum() / weights.sum()


@compile_kernel
def _compute_median(values: np.ndarray, weights: np.ndarray) -> float:
    order = np.argsort(values, kind="mergesort")
    cumulative_weights = np.cumsum(weights[order])
    return values[order[np.searchsorted(cumulative_weights, cumulative_weights[-1] / 2)]]
