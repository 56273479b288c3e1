"""Fitting weights to a table of points, supervised by labels, detections, both or neither."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from countcore.calibration import self_calibration
from countcore.calibration.supervision import (
    CalibrationInputs,
    build_detector_training_set,
    build_labelled_training_set,
)
from countcore.datasets.ground_truth import GroundTruth, build_labelled_frames
from countcore.datasets.labelled_frames import LabelledFrames
from countcore.detection.detections_table import compute_frame_ids
from countcore.errors import CalibrationError, TooFewPedestriansError
from countcore.geometry.shapes import Shapes
from countcore.models import MODELS_BY_NAME
from countcore.models.crowd import DEFAULT_GEOMETRIC_SCALE, GeometricModel
from countcore.models.training_set import TrainingSet
from countcore.models.weights import (
    WEIGHTS_FORMAT_VERSION,
    ExtractorSettings,
    FitMetadata,
    FrameInterval,
    Weights,
)
from countcore.vision import thumbnail
from countcore.vision.frame_quality import Quality
from countcore.vision.image_size import Size
from countcore.vision.points import THUMBNAIL_COLUMN

_MAX_THUMBNAIL_COUNT = 4
_MIN_THUMBNAIL_FRAME_FRACTION = 0.2  # applies to every thumbnail but the most frequent


@dataclass(frozen=True)
class CalibrationMethod:
    """The model to fit, and the supervision to fall back on when there are no labels."""

    model_name: str
    has_detector: bool = False
    can_use_defaults: bool = False
    """Whether footage that yields no training examples gets default weights, not an error."""


def fit_weights(
    frames: pa.Table,
    truth: GroundTruth | None,
    detections: pa.Table,
    *,
    frame_size: Size,
    method: CalibrationMethod,
    shapes: Shapes,
    extractor_version: int,
    footage: Sequence[FrameInterval] = (),
) -> Weights:
    """Fit weights to the usable `frames` (POINTS_SCHEMA) of one view.

    The supervision is `truth` unless it is None, else `detections` (DETECTIONS_SCHEMA), else
    isolated pedestrians. Both tables are sorted on the same clock. `truth` and `shapes` are in
    the pixels of `frame_size`. `extractor_version`, which produced the points, and `footage` are
    recorded in the result. Raise CalibrationError if the inputs cannot support a fit.
    """
    if not len(frames) and not method.can_use_defaults:
        raise CalibrationError("the footage has no usable frame to calibrate on")
    inputs = CalibrationInputs(frames, detections, shapes, frame_size)
    if truth is not None:
        training_set = build_labelled_training_set(
            inputs, build_labelled_frames(truth, frames, inputs.points, shapes, frame_size)
        )
    elif method.has_detector and (len(detections) or not len(frames)):
        training_set = build_detector_training_set(inputs)
    else:  # there is no detector, or no footage was left to run it on
        training_set = _build_pedestrian_training_set(inputs, method)
    model: Any = GeometricModel(scale=DEFAULT_GEOMETRIC_SCALE)
    held_out_mae = None
    if training_set.label_source != "nothing":
        model, held_out_mae = MODELS_BY_NAME[method.model_name].fit_training_set(training_set)
    source_perspective = training_set.perspective.scale_to_height(frame_size[1])
    person_counts = training_set.examples.person_counts
    isolated_fraction = None
    if training_set.label_source == "lone walkers":
        predicted_total = float(
            model.predict_point_counts(inputs.points, training_set.perspective).sum()
        )
        isolated_fraction = round(len(person_counts) / predicted_total, 3)
    return Weights(
        format=WEIGHTS_FORMAT_VERSION,
        model=model,
        frame_size=frame_size,
        perspective=source_perspective,
        bands=np.rint(source_perspective.compute_band_edges()).astype(int).tolist(),
        extraction=ExtractorSettings(version=extractor_version, kind=model.point_kind),
        fit=FitMetadata(
            label_source=training_set.label_source,
            example_count=len(person_counts),
            perspective_source=training_set.perspective_source,
            held_out_mae=held_out_mae,
            footage=list(footage),
            mean_people=round(float(person_counts.mean()), 3) if len(person_counts) else None,
            isolated_fraction=isolated_fraction,
            detector=detections["detector"][-1].as_py() if len(detections) else "",
            inference_count=int(detections["passes"].to_numpy().sum()),
            detected_frame_ids=compute_frame_ids(detections).tolist(),
        ),
        thumbnails=_select_thumbnails(frames),
    )


def _build_pedestrian_training_set(
    inputs: CalibrationInputs, method: CalibrationMethod
) -> TrainingSet:
    """Build a training set from isolated pedestrians.

    With too few of them, return an empty set if `method.can_use_defaults`, and otherwise raise
    TooFewPedestriansError.
    """
    if pedestrians := self_calibration.find_isolated_pedestrians(
        inputs.points, inputs.working_size
    ):
        return TrainingSet(
            "lone walkers",
            pedestrians.examples,
            *inputs.estimate_perspective(pedestrians=pedestrians),
        )
    if not method.can_use_defaults:
        raise TooFewPedestriansError("too few people walk alone here to calibrate without labels.")
    return TrainingSet("nothing", LabelledFrames.create_empty(), *inputs.estimate_perspective())


def _select_thumbnails(frames: pa.Table) -> list[bytes]:
    """Return the most frequent thumbnail, then other frequent ones that match no earlier one."""
    selected: list[bytes] = []
    frequencies = Counter(frames[THUMBNAIL_COLUMN].cast(pa.binary()).to_pylist()).most_common()
    # A featureless thumbnail matches any scene, so it is only a last resort.
    textured = [entry for entry in frequencies if not thumbnail.is_featureless(entry[0])]
    for candidate, frame_count in textured or frequencies:
        if selected and frame_count <= _MIN_THUMBNAIL_FRAME_FRACTION * len(frames):
            break
        if all(thumbnail.compare_thumbnails(png, candidate) != Quality.OK for png in selected):
            selected.append(candidate)
    return selected[:_MAX_THUMBNAIL_COUNT]
