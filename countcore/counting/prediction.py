"""Predicting each point's contribution to the count, and which frames can be counted."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from countcore.detection.detections_table import compute_frame_ids, deduplicate_detections
from countcore.detection.postprocessing import postprocess_detections
from countcore.detection.tiling import select_best_detections
from countcore.geometry.shapes import Shapes
from countcore.models.blended import BlendedModel
from countcore.models.fusion import StationaryPeople, fuse_detections
from countcore.models.weights import Weights
from countcore.time_units import MICROSECONDS_PER_SECOND
from countcore.vision.frame_quality import Quality
from countcore.vision.image_size import Size
from countcore.vision.points import THUMBNAIL_COLUMN, Points

# Of the image area. Nearby cars and people reach 14%, and their frames can still be counted.
_MIN_OCCLUDER_AREA_PERCENT = 17


@dataclass(frozen=True)
class PointPredictions:
    """A model's predictions for a sequence of frames."""

    points: Points
    """The points outside the masks."""
    point_counts: np.ndarray
    """The number of people that each point represents."""
    stationary_people: StationaryPeople
    quality: np.ndarray
    """The Quality of each frame, including the check of its view against the weights."""
    is_rigid: np.ndarray
    """Whether each frame has a rigid object that is large enough to obstruct this model."""
    audit_counts: np.ndarray
    """The model's and the detector's counts, of shape (2, frames). NaN on unaudited frames."""

    def filter_frames(self, keep: np.ndarray) -> PointPredictions:
        """Return the predictions for the frames selected by the boolean mask `keep`."""
        stationary = self.stationary_people
        is_kept = keep[self.stationary_people.frame_indices]
        frame_indices = (np.cumsum(keep) - 1)[stationary.frame_indices[is_kept]]
        return PointPredictions(
            self.points.filter_frames(keep),
            self.point_counts[keep[self.points.frame_indices]],
            StationaryPeople(
                frame_indices, stationary.boxes_xyxy[is_kept], stationary.counts[is_kept]
            ),
            self.quality[keep],
            self.is_rigid[keep],
            self.audit_counts[:, keep],
        )


def get_source_size(frames: pa.Table) -> Size:
    """Return the width and height, in source pixels, of the first row of `frames`."""
    return frames["width"][0].as_py(), frames["height"][0].as_py()


def predict_frames(
    frames: pa.Table, detections: pa.Table, weights: Weights, shapes: Shapes
) -> PointPredictions:
    """Apply `weights` to `frames` (POINTS_SCHEMA), which have one size and are in time order.

    A blended model's predictions are fused with `detections` (DETECTIONS_SCHEMA) and audited by
    them. Detections of other or unusable frames are ignored, and other models use none.
    """
    shapes = shapes.with_default_size(get_source_size(frames))
    frame_size = weights.frame_size
    points = shapes.remove_masked_points(Points.from_table(frames), frame_size)
    quality = classify_view_quality(weights, frames)
    is_rigid = frames["is_rigid"].to_numpy()
    audit_counts = np.full((2, len(frames)), np.nan)
    model = weights.model
    timestamps_us = frames["clock"].to_numpy()
    if not isinstance(model, BlendedModel):
        return PointPredictions(
            points,
            weights.predict_point_counts(points),
            StationaryPeople(),
            quality,
            is_rigid,
            audit_counts,
        )

    detections = deduplicate_detections(detections)
    is_usable = np.isin(detections["clock"].to_numpy(), timestamps_us[quality == Quality.OK])
    detections = detections.filter(is_usable & (not model.is_detector_unreliable))
    detections = select_best_detections(detections) if model.is_tiled else detections
    perspective = weights.working_perspective
    people = postprocess_detections(detections, shapes, frame_size, perspective).scale_confidence(
        model.gain
    )
    is_held_out = ~np.isin(compute_frame_ids(detections), weights.fit.detected_frame_ids)
    fused = fuse_detections(
        model, perspective, points, timestamps_us / MICROSECONDS_PER_SECOND, people, is_held_out
    )
    # Where tiles are needed, full-image inference undercounts and cannot audit the model.
    is_audit = is_held_out & ((detections["passes"].to_numpy() > 1) | (not model.is_tiled))
    audit_indices = np.searchsorted(timestamps_us, detections["clock"].to_numpy()[is_audit])
    audit_counts[:, audit_indices] = fused.baseline_counts[is_audit], people.person_counts[is_audit]
    return PointPredictions(
        points,
        fused.point_counts,
        fused.stationary_people,
        quality,
        has_large_occluder(frames),
        audit_counts,
    )


def has_large_occluder(frames: pa.Table) -> np.ndarray:
    """Return whether each frame has a rigid object too large for a blended model to tolerate."""
    return np.asarray(
        frames["is_rigid"].to_numpy() & (frames["bulk"].to_numpy() >= _MIN_OCCLUDER_AREA_PERCENT)
    )


def classify_view_quality(weights: Weights, frames: pa.Table) -> np.ndarray:
    """Return each frame's Quality: its stored fault, else its thumbnail's match with `weights`."""
    thumbnails = frames[THUMBNAIL_COLUMN].combine_chunks()
    thumbnail_quality = np.array(
        [weights.classify_thumbnail(png) for png in thumbnails.dictionary.to_pylist()], np.uint8
    )
    frame_quality = frames["quality"].to_numpy()
    return np.where(
        frame_quality == Quality.OK, thumbnail_quality[thumbnails.indices.to_numpy()], frame_quality
    )
