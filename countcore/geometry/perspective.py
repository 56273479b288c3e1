"""The linear model of a person's height by image row, and the horizontal bands derived from it."""

from typing import Self

import numpy as np
from pydantic import Field

from countcore.frozen_model import FrozenModel
from countcore.vision.points import Points

MIN_HEIGHT_FRACTION = 1 / 24
"""The minimum height of a person, and so of a band, as a fraction of the image height."""

_MAX_SLOPE = 0.9
_MIN_EYE_LEVEL_SLOPE = 0.6
# If the standard deviation of the foot rows is below this fraction of the image height, the slope
# cannot be estimated and is 0.
_MIN_FOOT_SPREAD_FRACTION = 0.02
_FIT_ITERATIONS = 20
# A sample's weight is halved at a residual of factor * (median absolute residual) + offset.
_CAUCHY_SCALE_FACTOR = 1.5
_CAUCHY_SCALE_OFFSET_PIXELS = 0.1


class Perspective(FrozenModel):
    """A model in which a person with feet on row y is `intercept + slope * y` pixels tall."""

    intercept: float
    slope: float = Field(ge=0, le=_MAX_SLOPE)
    image_height: float = Field(gt=0, alias="picture_height")

    @classmethod
    def fit_line(cls, foot_rows: np.ndarray, heights: np.ndarray, image_height: float) -> Self:
        """Fit `heights` to `foot_rows`, in pixels, by iteratively reweighted least squares.

        The weights are Cauchy weights. The slope is 0 if all the feet are on nearly the same row.
        """
        foot_variance = np.var(foot_rows) + 1e-9
        can_fit_slope = foot_variance > (_MIN_FOOT_SPREAD_FRACTION * image_height) ** 2
        slope = 0.0
        intercept = float(np.median(heights))
        sample_weights = np.ones(len(foot_rows))
        for _ in range(_FIT_ITERATIONS):
            mean_row = np.average(foot_rows, weights=sample_weights)
            if can_fit_slope:
                weighted_offsets = (foot_rows - mean_row) * sample_weights
                slope = float(
                    weighted_offsets @ heights / (weighted_offsets @ (foot_rows - mean_row) + 1e-9)
                )
                slope = min(max(slope, 0), _MAX_SLOPE)
            intercept = float(np.average(heights, weights=sample_weights) - slope * mean_row)
            residuals = heights - intercept - slope * foot_rows
            scale = (
                _CAUCHY_SCALE_FACTOR * np.median(np.abs(residuals)) + _CAUCHY_SCALE_OFFSET_PIXELS
            )
            sample_weights = 1 / (1 + (residuals / scale) ** 2)
        return cls(intercept=intercept, slope=slope, image_height=image_height)

    @property
    def is_eye_level(self) -> bool:
        """Whether heads lie near the horizon, so that a point's row does not determine a height."""
        return self.slope >= _MIN_EYE_LEVEL_SLOPE

    def scale_to_height(self, image_height: float) -> Self:
        """Return this perspective for the same image scaled to `image_height` pixels."""
        intercept = self.intercept * image_height / self.image_height
        return type(self)(intercept=intercept, slope=self.slope, image_height=image_height)

    def compute_height(self, y: np.ndarray | float, *, body_fraction: float = 0.0) -> np.ndarray:
        """Return the height in pixels of a person whose body is on row `y` at `body_fraction`.

        `body_fraction` is 0 at the feet and 1 at the top of the head. The result is at least
        MIN_HEIGHT_FRACTION of the image height.
        """
        height = (self.intercept + self.slope * np.asarray(y)) / (1 - self.slope * body_fraction)
        return np.asarray(np.maximum(height, MIN_HEIGHT_FRACTION * self.image_height))

    def compute_point_heights(self, points: Points) -> np.ndarray:
        """Return the float32 height in pixels of a person centred on each of `points`."""
        rows = np.arange(points["y"].max(initial=0) + 1)
        return np.asarray(
            self.compute_height(rows, body_fraction=0.5).astype(np.float32)[points["y"]]
        )

    def compute_band_edges(self) -> np.ndarray:
        """Return the rows, from 0 to `image_height`, that bound bands one person high.

        Bands are stacked from the bottom of the image, so the top one may be shorter.
        """
        band_edges = [float(self.image_height)]
        while band_edges[-1] > 0:
            band_edges.append(max(0.0, band_edges[-1] - float(self.compute_height(band_edges[-1]))))
        return np.array(band_edges[::-1])

    def find_band_indices(self, y: np.ndarray) -> np.ndarray:
        """Return the index of the band that contains each row in `y`. The top band is 0."""
        return np.searchsorted(self.compute_band_edges()[1:-1], y, "right")
