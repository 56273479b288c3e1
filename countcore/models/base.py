"""The interface that every model implements."""

from abc import abstractmethod
from typing import ClassVar, Self

import numpy as np

from countcore.datasets.labelled_frames import LabelledFrames
from countcore.frozen_model import FrozenModel
from countcore.geometry.perspective import Perspective
from countcore.models.cross_validation import MIN_VALIDATION_FRAME_COUNT, predict_held_out_counts
from countcore.models.training_set import TrainingSet
from countcore.vision.points import PointKind, Points


class Model(FrozenModel):
    """The fitted coefficients of a model that converts points to counts.

    A subclass has a `name` field, typed as the literal of the model's name. All coordinates are in
    working pixels.
    """

    point_kind: ClassVar[PointKind] = "surf"
    uses_detections: ClassVar[bool] = False
    """Whether the detector keeps running after calibration, to correct and retrain the model."""

    @classmethod
    def fit_training_set(cls, training_set: TrainingSet) -> tuple[Model, float | None]:
        """Return a model fitted to `training_set`, and its cross-validated MAE in people.

        The MAE is None if it cannot be measured. Raise CalibrationError if the examples have no
        people, or the model predicts none on them.
        """
        examples, perspective = training_set.examples, training_set.perspective
        if not examples.person_counts.any():
            raise training_set.build_no_people_error()
        model = cls.fit_examples(examples, perspective)
        if not model.predict_point_counts(examples.points, perspective).any():
            raise training_set.build_no_people_error()
        # An example of an isolated pedestrian is one blob, not the count of a whole frame.
        has_frame_counts = training_set.label_source != "lone walkers"
        if not has_frame_counts or len(examples.person_counts) < MIN_VALIDATION_FRAME_COUNT:
            return model, None

        def fit_and_predict(is_held_out: np.ndarray, points: Points) -> list[np.ndarray]:
            fold_model = cls.fit_examples(examples.filter_frames(~is_held_out), perspective)
            return [fold_model.predict_point_counts(points, perspective)]

        (counts,) = predict_held_out_counts(
            examples.points, examples.times_seconds, fit_and_predict
        )
        return model, round(float(np.abs(counts - examples.person_counts).mean()), 3)

    @classmethod
    @abstractmethod
    def fit_examples(cls, examples: LabelledFrames, perspective: Perspective) -> Self:
        """Return a model fitted to `examples` of a view with the given `perspective`."""

    @abstractmethod
    def predict_point_counts(self, points: Points, perspective: Perspective) -> np.ndarray:
        """Return the non-negative number of people that each of `points` represents."""

    def validate_coefficients(self, perspective: Perspective) -> None:
        """Raise ValueError if the coefficients cannot be used with `perspective`."""

    def needs_tiles(self) -> bool:
        """Return whether the detector must run on tiles of the image to find this view's people."""
        return False

    def find_novel_points(self, points: Points, perspective: Perspective) -> np.ndarray:
        """Return a mask of the `points` that are unlike the training data, where that is known."""
        return np.zeros(len(points), bool)
