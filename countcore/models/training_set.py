"""The input of every model's fit: examples and a perspective, with the source of both."""

from dataclasses import dataclass, field
from typing import Any, Literal

from countcore.datasets.labelled_frames import LabelledFrames
from countcore.detection.person_detections import PersonDetections
from countcore.errors import CalibrationError
from countcore.geometry.perspective import Perspective

LabelSource = Literal["boxes", "heads", "counts", "detector", "clumps", "lone walkers", "nothing"]
MANUAL_LABEL_SOURCES: tuple[LabelSource, ...] = ("boxes", "heads", "counts")
PerspectiveSource = Literal[
    "boxes", "given heights", "detected people", "clumps", "lone walkers", "assumed"
]


@dataclass(frozen=True)
class TrainingSet:
    """The examples and perspective that a model is fitted on, with the source of both."""

    label_source: LabelSource
    examples: LabelledFrames
    perspective: Perspective
    perspective_source: PerspectiveSource
    detections: PersonDetections | None = None
    """The person boxes, or None if the source provides none."""
    detector_settings: dict[str, Any] = field(default_factory=dict)
    """Fields for a model that uses detections, which control how it runs and interprets them."""

    def build_no_people_error(self) -> CalibrationError:
        """Return the error for examples in which no person has any points."""
        is_manual = self.label_source in MANUAL_LABEL_SOURCES
        source_phrase = "labelled frames show" if is_manual else "detector finds"
        return CalibrationError(f"the {source_phrase} no people that move or stand out")
