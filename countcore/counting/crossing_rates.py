"""Per-frame rates, in people per second, of crossing each line and each zone's boundary."""

import numpy as np
import pyarrow as pa

from countcore.counting.prediction import PointPredictions
from countcore.geometry.shapes import Shapes, estimate_foot_positions
from countcore.models.weights import Weights
from countcore.time_units import MICROSECONDS_PER_SECOND
from countcore.tracking import flux
from countcore.tracking.crossings import Crossings, find_line_crossings, find_zone_crossings
from countcore.tracking.point_tracks import (
    MAX_FRAME_STEP_SECONDS,
    build_tracks,
    compute_median_step,
)
from countcore.vision.frame_quality import Quality, classify_frame_quality
from countcore.vision.image_size import compute_working_size
from countcore.vision.points import MIN_TRACKABLE_VERSION

# A rate column's name is a direction prefix followed by the name of the line or zone.
FORWARD_PREFIX = "forward:"
BACKWARD_PREFIX = "backward:"
ENTERED_PREFIX = "entered:"
LEFT_PREFIX = "left:"


def compute_crossing_rates(
    frames: pa.Table,
    predictions: PointPredictions,
    weights: Weights,
    shapes: Shapes,
    extractor_version: int,
) -> dict[str, np.ndarray]:
    """Return the people per second on each of `frames`, keyed by direction prefix and shape name.

    People are tracked if `extractor_version` and the frame rate allow it. Otherwise lines are
    measured by flux, and zones get no columns. Line rates include `weights.line_factors`.
    """
    times_seconds = (
        frames["clock"].to_numpy() - frames["clock"][0].as_py()
    ) / MICROSECONDS_PER_SECOND
    is_trackable = (
        extractor_version >= MIN_TRACKABLE_VERSION
        and compute_median_step(times_seconds) <= MAX_FRAME_STEP_SECONDS
    )
    if is_trackable and (shapes.lines or shapes.zones):
        columns = _compute_track_rates(frames, times_seconds, predictions, weights, shapes)
    else:
        columns = _compute_flux_rates(frames, predictions, weights, shapes) if shapes.lines else {}
    for name in shapes.lines.keys() & weights.line_factors.keys():
        for prefix in (FORWARD_PREFIX, BACKWARD_PREFIX):
            columns[prefix + name] *= weights.line_factors[name]
    return columns


def _compute_track_rates(
    frames: pa.Table,
    times_seconds: np.ndarray,
    predictions: PointPredictions,
    weights: Weights,
    shapes: Shapes,
) -> dict[str, np.ndarray]:
    """Return the rate columns of lines and zones, from the tracks that cross them."""
    frame_columns = {
        name: frames[name].to_numpy()
        for name in ("clock", "keyframe", "keyframe_crc", "motion", "bulk")
    }
    is_usable = (
        classify_frame_quality(
            frame_columns | {"quality": predictions.quality, "is_rigid": predictions.is_rigid}
        )
        == Quality.OK
    )
    points = predictions.points
    durations_seconds = frames["duration"].to_numpy()
    point_counts = predictions.point_counts * is_usable[points.frame_indices]
    lookback_seconds = frames["lookback"].to_numpy()
    tracks = build_tracks(points, point_counts, times_seconds, lookback_seconds, weights)
    counted_indices = np.flatnonzero(is_usable & (durations_seconds > 0))
    frame_size = weights.frame_size

    def build_rate_columns(
        crossings: Crossings, prefixes: tuple[str, str], shape_name: str
    ) -> dict[str, np.ndarray]:
        """Assign each crossing to the last counted frame at or before it, else to the first."""
        frame_indices = counted_indices[
            np.searchsorted(times_seconds[counted_indices[1:]], crossings.seconds, "right")
        ]
        rates = crossings.people_counts / durations_seconds[frame_indices]
        direction_masks = (crossings.is_forward, ~crossings.is_forward)
        return {
            prefix + shape_name: np.bincount(frame_indices, rates * mask, len(frames)).astype(float)
            for prefix, mask in zip(prefixes, direction_masks, strict=True)
        }

    columns: dict[str, np.ndarray] = {}
    for name, line in shapes.lines.items():
        columns |= build_rate_columns(
            find_line_crossings(tracks, shapes.scale_coordinates(line, frame_size)),
            (FORWARD_PREFIX, BACKWARD_PREFIX),
            name,
        )
    for name, zone in shapes.zones.items():
        crossings = find_zone_crossings(tracks, shapes.scale_coordinates(zone.polygon, frame_size))
        columns |= build_rate_columns(crossings, (ENTERED_PREFIX, LEFT_PREFIX), name)
    return columns


def _compute_flux_rates(
    frames: pa.Table, predictions: PointPredictions, weights: Weights, shapes: Shapes
) -> dict[str, np.ndarray]:
    """Return the rate columns of lines, from the flux of the points' velocities across them."""
    points = predictions.points
    perspective = weights.working_perspective
    frame_size = weights.frame_size
    foot_x, foot_y = estimate_foot_positions(points, perspective, compute_working_size(frame_size))
    velocities = flux.estimate_point_velocities(points, perspective, frames["lookback"].to_numpy())
    columns = {}
    for name, line in shapes.lines.items():
        signed_rates = predictions.point_counts * flux.compute_line_flux(
            shapes.scale_coordinates(line, frame_size), foot_x, foot_y, velocities, perspective
        )
        columns[FORWARD_PREFIX + name] = points.sum_per_frame(signed_rates.clip(min=0))
        columns[BACKWARD_PREFIX + name] = points.sum_per_frame((-signed_rates).clip(min=0))
    return columns
