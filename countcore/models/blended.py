"""The default model: a blend of a forest trained on person boxes and the geometric model.

The forest learns the scene: its perspective, its crowding and its traffic. It cannot extrapolate
to crowds larger than those in training. The geometric model can, but it counts all foreground as
people. The forest therefore also predicts which points lie on people, which gates both estimates
before they are blended.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self, override

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from countcore.datasets.labelled_frames import LabelledFrames
from countcore.detection.person_detections import PersonDetections
from countcore.geometry.perspective import Perspective
from countcore.models.base import Model
from countcore.models.correction import MIN_TIME_BINS, TIME_BIN_SECONDS
from countcore.models.cross_validation import MIN_VALIDATION_FRAME_COUNT, predict_held_out_counts
from countcore.models.crowd import GeometricModel
from countcore.models.forest import Forest
from countcore.models.training_samples import FEATURE_COUNT, TrainingSamples, compute_point_features
from countcore.models.training_set import (
    MANUAL_LABEL_SOURCES,
    TrainingSet,
)
from countcore.signal.smoothing import smooth_series
from countcore.time_units import MICROSECONDS_PER_SECOND
from countcore.vision.points import Points

_MAX_TRAINING_SAMPLE_COUNT = 60_000
_REPLAY_BUFFER_SIZE = 1500  # samples

# A point's gate rises linearly from 0 to 1 between these person probabilities.
_GATE_CLOSED_PROBABILITY = 0.1
_GATE_OPEN_PROBABILITY = 0.4
_RAISED_THRESHOLD_OFFSET = 0.3  # added to both after false positives

_CANDIDATE_FOREST_WEIGHTS = (0, 0.25, 0.5, 0.75, 1)
# Only the forest retains what the detector found on the training frames.
_MIN_UNLABELLED_FOREST_WEIGHT = 0.5
# Of the mean count. If labels cover little time and geometry fits this well, no forest is trained.
_MAX_GEOMETRY_ONLY_RELATIVE_MAE = 0.15
# The geometric model is used for larger crowds unless its MAE exceeds this multiple of the blend's.
_MAX_GEOMETRIC_MAE_RATIO = 1.6
# Multiples of `max_geometric_count`, between which the forest's weight falls to 0.
_EXTRAPOLATION_RANGE = (1.0, 1.5)
_MAX_TARGET_SCALE = 1.5  # limits the compensation for labelled people without points


class BlendedModel(Model):
    """A weighted mean of a forest's and a geometric model's counts, gated by the forest."""

    uses_detections: ClassVar[bool] = True
    name: Literal["taught"] = "taught"
    geometry: GeometricModel
    forest: Forest
    forest_weight: float = Field(ge=0, le=1, alias="trust")
    """The forest's coefficient in the blend. The geometric model's is 1 minus this."""
    max_geometric_count: PositiveFloat | None = Field(default=None, alias="busiest")
    """The largest geometric count on a training frame. None if it is unfit to extrapolate."""
    max_training_count: NonNegativeFloat = Field(alias="most_people")
    """The largest number of people on a training frame."""
    replay_buffer: bytes = Field(alias="memory")
    """A serialised subsample of the TrainingSamples, for novelty detection and refitting."""
    compensated_count: NonNegativeFloat | None = Field(default=None, alias="made_up")
    """The mean number of labelled people per frame whom the points missed, being stationary.

    The training targets were scaled up to include them. None without labels.
    """
    gain: PositiveFloat = 1
    """The number of labelled people per detected person."""
    threshold_offset: float = Field(0, ge=0, le=1, alias="wariness")
    """The amount added to the person probability that a point needs in order to be counted."""
    is_tiled: bool = False
    """Whether the detector needs tiles for this view."""
    is_detector_unreliable: bool = Field(default=False, alias="is_blind")
    """Whether the detector fails on this view's people, so that its detections are ignored."""

    @override
    @classmethod
    def fit_training_set(cls, training_set: TrainingSet) -> tuple[Model, float | None]:
        if not training_set.detections:  # Isolated pedestrians have too few points for a forest.
            return GeometricModel.fit_training_set(training_set)
        is_manual = training_set.label_source in MANUAL_LABEL_SOURCES
        model, held_out_mae = cls._fit_detections(
            training_set.detections,
            training_set.perspective,
            training_set.examples if is_manual else None,
        )
        return model.replace(**training_set.detector_settings), held_out_mae

    @classmethod
    def fit_examples(cls, examples: LabelledFrames, perspective: Perspective) -> Self:
        """Train a model on the labelled `examples` alone, without detections."""
        labelled = PersonDetections.from_labels(examples, perspective)
        return cls._fit_detections(labelled, perspective, examples)[0]

    @classmethod
    def _fit_detections(
        cls,
        detections: PersonDetections,
        perspective: Perspective,
        labels: LabelledFrames | None = None,
    ) -> tuple[Self, float | None]:
        """Train a model on `detections`, and return it with its cross-validated MAE in people.

        If `labels` are given, they alone fit the geometric model and select the blend. The folds
        are contiguous in time, and the MAE is None with fewer than two frames.
        """
        trainer = _Trainer(
            detections,
            TrainingSamples.from_detections(detections, perspective),
            labels,
            perspective,
        )
        if labels:
            trainer = trainer.rescale_targets()
        is_geometry_only = trainer.should_skip_forest()
        trainer = replace(trainer, has_forest=not is_geometry_only)
        mae_by_weight = trainer.compute_held_out_errors()
        forest_weight = 0 if is_geometry_only else trainer.select_forest_weight(mae_by_weight)
        forest, geometry = trainer.fit_components()
        _, geometric_counts = _predict_components(trainer.points, perspective, forest, geometry)
        geometric_totals = trainer.points.sum_per_frame(geometric_counts)
        can_extrapolate = (
            not mae_by_weight
            or mae_by_weight[0] <= _MAX_GEOMETRIC_MAE_RATIO * mae_by_weight[forest_weight]
        )
        can_extrapolate &= not perspective.is_eye_level
        model = cls(
            geometry=geometry,
            forest=forest,
            forest_weight=forest_weight,
            max_geometric_count=(
                float(geometric_totals.max())
                if can_extrapolate and geometric_totals.any()
                else None
            ),
            max_training_count=max(
                trainer.person_counts.max(initial=0), detections.person_counts.max(initial=0)
            ),
            replay_buffer=trainer.samples.draw_subsample(_REPLAY_BUFFER_SIZE).to_bytes(),
            compensated_count=trainer.compensated_count,
        )
        return model, round(mae_by_weight[forest_weight], 3) if mae_by_weight else None

    def predict_point_counts(self, points: Points, perspective: Perspective) -> np.ndarray:
        """Return the blended number of people that each of `points` represents.

        On frames whose geometric count exceeds `max_geometric_count`, the blend shifts toward the
        geometric model.
        """
        forest_counts, geometric_counts = _predict_components(
            points, perspective, self.forest, self.geometry, self.threshold_offset
        )
        forest_weights = np.full(points.frame_count, self.forest_weight)
        if self.max_geometric_count:
            relative_totals = points.sum_per_frame(geometric_counts) / self.max_geometric_count
            forest_weights *= np.interp(relative_totals, _EXTRAPOLATION_RANGE, (1, 0))
        return np.asarray(
            geometric_counts
            + forest_weights[points.frame_indices] * (forest_counts - geometric_counts)
        )

    @override
    def needs_tiles(self) -> bool:
        return self.is_tiled

    @override
    def find_novel_points(self, points: Points, perspective: Perspective) -> np.ndarray:
        features = compute_point_features(points, perspective)
        return TrainingSamples.from_bytes(self.replay_buffer).is_out_of_distribution(features)

    def refit_forest(self, new_samples: TrainingSamples, *, raise_threshold: bool) -> Self:
        """Return a copy whose forest is refitted on the replay buffer and `new_samples`.

        `new_samples` are weighted to count at least as much as the buffer. They come from too few
        frames for position to be informative, so it is not used. With `raise_threshold`, the copy's
        gate moves up, so that a point must be about as likely as not to lie on a person.
        """
        replayed = TrainingSamples.from_bytes(self.replay_buffer)
        sample_weight = max(
            1, replayed.effective_area.sum() / max(new_samples.effective_area.sum(), 1)
        )
        new_samples = replace(
            new_samples,
            effective_area=new_samples.effective_area * sample_weight,
            point_counts=new_samples.point_counts * sample_weight,
        )
        forest = (replayed + new_samples).fit_forest(use_position=False)
        forest_weight = self.forest_weight if self.geometry.scale else 1
        return self.replace(
            forest=forest,
            forest_weight=forest_weight,
            threshold_offset=_RAISED_THRESHOLD_OFFSET * raise_threshold,
        )

    def validate_coefficients(self, perspective: Perspective) -> None:
        """Raise ValueError if the geometric model, the forest or the replay buffer is corrupt."""
        self.geometry.validate_coefficients(perspective)
        self.forest.predict_targets(np.zeros((FEATURE_COUNT, 1), np.float32))
        if not np.isfinite(TrainingSamples.from_bytes(self.replay_buffer).features).all():
            raise ValueError("the replay buffer (`memory`) is damaged: it has non-finite features")


def _predict_components(
    points: Points,
    perspective: Perspective,
    forest: Forest,
    geometry: GeometricModel,
    threshold_offset: float = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the per-point counts of `forest` and `geometry`, gated by person probability."""
    placeholder = np.empty((1, len(points)), np.float32)  # a forest of depth 0 reads no features
    counts_per_area, person_probability = forest.predict_targets(
        compute_point_features(points, perspective) if forest.depth else placeholder
    )
    gate = (
        (person_probability - threshold_offset - _GATE_CLOSED_PROBABILITY)
        / (_GATE_OPEN_PROBABILITY - _GATE_CLOSED_PROBABILITY)
    ).clip(0, 1)
    return (
        gate * counts_per_area * points.effective_area,
        gate * geometry.predict_point_counts(points, perspective),
    )


@dataclass(frozen=True)
class _Trainer:
    """The training data of a BlendedModel, with the steps that fit and cross-validate it.

    The validation frames are those of `labels` if given, else those of `detections`.
    """

    detections: PersonDetections
    samples: TrainingSamples
    labels: LabelledFrames | None
    perspective: Perspective
    compensated_count: float | None = None
    has_forest: bool = True

    @property
    def points(self) -> Points:
        """The points of the validation frames."""
        return (self.labels or self.detections).points

    @property
    def times_seconds(self) -> np.ndarray:
        """The time of each validation frame."""
        return (self.labels or self.detections).times_seconds

    @property
    def person_counts(self) -> np.ndarray:
        """The target count of each validation frame."""
        return (
            self.labels.person_counts
            if self.labels
            else self.points.sum_per_frame(self.samples.point_counts)
        )

    def rescale_targets(self) -> Self:
        """Return a copy whose targets are scaled up to include labelled people without points."""
        target_total = self.samples.point_counts.sum()
        labelled_total = self.detections.confidence.sum()
        factor = min(labelled_total / target_total, _MAX_TARGET_SCALE) if target_total else 1
        samples = replace(self.samples, point_counts=self.samples.point_counts * factor)
        compensated_count = max(0, target_total * (factor - 1)) / max(
            len(self.detections.times_seconds), 1
        )
        return replace(self, samples=samples, compensated_count=compensated_count)

    def should_skip_forest(self) -> bool:
        """Return whether to fit the labels with the geometric model alone.

        That is the case if no frame has positions, or if the labels cover little time and the
        geometric model fits them well: a forest would overfit one crowd in one lighting condition.
        """
        if not self.labels:
            return False
        if not len(self.detections.times_seconds):
            return True
        if len(np.unique(self.times_seconds // TIME_BIN_SECONDS)) >= MIN_TIME_BINS:
            return False
        geometric_mae = replace(self, has_forest=False).compute_held_out_errors().get(0, np.inf)
        return bool(
            geometric_mae <= _MAX_GEOMETRY_ONLY_RELATIVE_MAE * self.person_counts.mean()
            and not self.perspective.is_eye_level
        )

    def fit_components(
        self, held_out_seconds: tuple[float, float] = (0, -1)
    ) -> tuple[Forest, GeometricModel]:
        """Fit both components on the frames outside the closed interval `held_out_seconds`.

        The default interval is empty. The geometric model is scaled so that its gated total
        equals the target total.
        """

        def is_training_frame(times_seconds: np.ndarray) -> np.ndarray:
            return np.asarray(
                (times_seconds < held_out_seconds[0]) | (times_seconds > held_out_seconds[1])
            )

        forest = Forest.from_constant(np.array([0, 1]))  # predicts no people, with the gate open
        if self.has_forest:
            sample_mask = is_training_frame(self.detections.times_seconds)[
                self.detections.points.frame_indices
            ]
            samples = self.samples.select_samples(sample_mask)
            forest = samples.draw_subsample(_MAX_TRAINING_SAMPLE_COUNT).fit_forest()
        frame_mask = is_training_frame(self.times_seconds)
        geometry = GeometricModel(scale=1)
        if self.labels:
            geometry = GeometricModel.fit_examples(
                self.labels.filter_frames(frame_mask), self.perspective
            )
        points = self.points.filter_frames(frame_mask)
        gated_total = _predict_components(points, self.perspective, forest, geometry)[1].sum()
        scale = (
            geometry.scale * self.person_counts[frame_mask].sum() / gated_total
            if gated_total
            else 0
        )
        return forest, geometry.replace(scale=float(scale))

    def compute_held_out_errors(self) -> dict[float, float]:
        """Return the cross-validated MAE of smoothed counts for each candidate forest weight.

        The result is empty with fewer than two validation frames.
        """
        if len(self.times_seconds) < MIN_VALIDATION_FRAME_COUNT:
            return {}

        def fit_and_predict(is_held_out: np.ndarray, points: Points) -> Sequence[np.ndarray]:
            first_seconds, last_seconds = self.times_seconds[is_held_out][[0, -1]]
            components = self.fit_components((first_seconds, last_seconds))
            return _predict_components(points, self.perspective, *components)

        forest_totals, geometric_totals = predict_held_out_counts(
            self.points, self.times_seconds, fit_and_predict
        )
        targets = (
            self.person_counts
            if self.labels
            else smooth_series(self.times_seconds * MICROSECONDS_PER_SECOND, self.person_counts)
        )
        return {
            weight: float(
                np.abs(weight * forest_totals + (1 - weight) * geometric_totals - targets).mean()
            )
            for weight in _CANDIDATE_FOREST_WEIGHTS
        }

    def select_forest_weight(self, mae_by_weight: dict[float, float]) -> float:
        """Return the allowed forest weight with the lowest MAE, preferring the largest in a tie.

        At eye level the geometric model does not apply, so the weight is 1.
        """
        if self.perspective.is_eye_level:
            return 1
        allowed_weights = [
            weight
            for weight in reversed(_CANDIDATE_FOREST_WEIGHTS)
            if self.labels or weight >= _MIN_UNLABELLED_FOREST_WEIGHT
        ]
        return min(allowed_weights, key=lambda weight: mae_by_weight.get(weight, 0))
