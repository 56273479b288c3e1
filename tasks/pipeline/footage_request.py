"""The footage that `calibrate`, `evaluate` or `render` asks the pipeline to prepare."""

from dataclasses import dataclass, replace
from typing import Self

from countcore.models.weights import Weights
from tasks.config.camera import Camera
from tasks.labels.alignment import Labels
from tasks.timestamps import DateRange


@dataclass(frozen=True)
class FootageRequest:
    """A request for some of a camera's footage, to calibrate on, evaluate on or render."""

    title: str
    camera: Camera
    labels: Labels | None = None
    period: DateRange | None = None
    """The days to use, or None for all footage at the camera's locations."""
    since_us: int = 0
    """The timestamp before which footage is excluded."""
    has_baseline: bool = False
    """Whether an evaluation includes the published counts as a candidate."""

    def with_weights(self, weights: Weights | None) -> Self:
        """Return a copy with `weights` in every view of the camera. None changes nothing."""
        return replace(self, camera=self.camera.with_weights(weights))
