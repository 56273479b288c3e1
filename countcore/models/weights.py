"""The calibration of one camera view, as it is stored in a weights file."""

from collections.abc import Mapping
from typing import Final, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from countcore.frozen_model import FrozenModel
from countcore.geometry.perspective import Perspective
from countcore.geometry.shape_renames import rename_keys
from countcore.models import AnyModel
from countcore.models.training_set import MANUAL_LABEL_SOURCES, LabelSource, PerspectiveSource
from countcore.vision import thumbnail
from countcore.vision.frame_quality import Quality
from countcore.vision.image_size import Size, compute_working_size
from countcore.vision.points import PointKind, Points, are_versions_compatible

WEIGHTS_FORMAT_VERSION: Final = 2
# Below this fraction of isolated pedestrians, measured errors ranged from 12% to a factor of ten.
_MIN_ISOLATED_FRACTION = 0.2


class ExtractorSettings(FrozenModel):
    """The settings that determine the points. Weights are valid for them at any frame rate."""

    version: int
    kind: PointKind = Field(alias="detector")


class FrameInterval(FrozenModel):
    """An interval of frames of one recording, including both ends."""

    recording: str
    source: str
    first_frame: int
    last_frame: int


class FitMetadata(FrozenModel):
    """The provenance of weights: the data that they were fitted on, and their error."""

    label_source: LabelSource = Field(alias="labels")
    example_count: int = Field(alias="examples")
    """The number of labelled, detected or blob frames, or of isolated pedestrian observations."""
    perspective_source: PerspectiveSource = Field(alias="perspective")
    held_out_mae: float | None = None
    """The MAE in people, cross-validated over contiguous folds. None if it was not measured."""
    footage: list[FrameInterval] = []
    mean_people: float | None = None
    """The mean number of people per example. None without examples."""
    isolated_fraction: float | None = Field(default=None, alias="lone_share")
    """The isolated pedestrians' fraction of the total predicted count, if fitted on them."""
    detector: str = ""
    inference_count: int = Field(default=0, alias="passes")
    detected_frame_ids: list[int] = Field(default=[], alias="looks")
    """The ids of the detected frames used in training, which therefore cannot audit the model."""

    @property
    def is_labelled(self) -> bool:
        """Whether the weights were fitted on labels that a user supplied."""
        return self.label_source in MANUAL_LABEL_SOURCES

    @property
    def distrust_reason(self) -> str:
        """Why counts from these weights are not to be trusted, or "" if nothing says so."""
        if self.is_labelled:
            return ""
        if self.label_source == "nothing":
            return "too few people walk alone to learn their size from"
        if self.isolated_fraction is not None and self.isolated_fraction < _MIN_ISOLATED_FRACTION:
            return (
                f"only {self.isolated_fraction:.0%} of what it counts looks like someone walking "
                "alone"
            )
        return ""

    @property
    def summary(self) -> str:
        """A noun phrase for reports that describes the training data."""
        unlabelled_summaries = {
            "detector": f"{self.example_count} looks by {self.detector}",
            "clumps": f"the moving clumps in {self.example_count} frames",
            "lone walkers": f"{self.example_count} sightings of people walking alone",
            "nothing": "a guess at the size of a person",
        }
        return unlabelled_summaries.get(
            self.label_source, f"{self.example_count} frames labelled with {self.label_source}"
        )


class Weights(FrozenModel):
    """A view's calibration: everything needed to convert its points to counts of people."""

    format: Literal[1, 2]
    model: AnyModel = Field(discriminator="name")
    frame_size: tuple[PositiveInt, PositiveInt]
    perspective: Perspective
    """The perspective in the pixels of `frame_size`."""
    bands: list[int]
    """The rows that bound the bands. They derive from `perspective`, and are stored for readers."""
    extraction: ExtractorSettings
    fit: FitMetadata
    thumbnails: list[bytes] = Field(alias="views")
    """PNG thumbnails of the empty scene, used to detect that the camera has moved."""
    line_factors: dict[str, PositiveFloat] = {}
    """The multiplier, by line name, that makes a line's crossings agree with a clicker count."""

    @model_validator(mode="after")
    def _validate_contents(self) -> Self:
        """Raise ValueError if the model's coefficients or a thumbnail cannot be used."""
        self.model.validate_coefficients(self.working_perspective)
        for png in self.thumbnails:
            thumbnail.decode_thumbnail(png)
        return self

    @property
    def working_perspective(self) -> Perspective:
        """The perspective in working pixels."""
        return self.perspective.scale_to_height(compute_working_size(self.frame_size)[1])

    def with_renamed_lines(self, names: Mapping[str, str]) -> Self:
        """Return a copy with the factor of each line in `names` under that line's new name."""
        return self.replace(line_factors=rename_keys(self.line_factors, names))

    def is_valid_for_extractor(self, extractor_version: int) -> bool:
        """Return whether these weights apply to points produced by `extractor_version`."""
        return are_versions_compatible(self.extraction.version, extractor_version)

    def has_same_aspect_ratio(self, size: Size) -> bool:
        """Return whether `size` has the same working size as `frame_size`, at any resolution."""
        return compute_working_size(size) == compute_working_size(self.frame_size)

    def predict_point_counts(self, points: Points) -> np.ndarray:
        """Return the number of people that each of `points` represents, without any fusion."""
        return self.model.predict_point_counts(points, self.working_perspective)

    def classify_thumbnail(self, background_png: bytes) -> Quality:
        """Return OK if `background_png` matches a calibrated thumbnail, else BLANK or MOVED.

        Weights without thumbnails accept any scene.
        """
        return min(
            (thumbnail.compare_thumbnails(png, background_png) for png in self.thumbnails),
            default=Quality.OK,
        )
