"""Inference of whether coordinates are pixels, percentages or fractions, from their range."""

from collections.abc import Sequence

import numpy as np

from countcore.vision.image_size import Size
from tasks.labels.label import FRACTION_SCALE, PERCENT_SCALE, CoordinateScale, Label, LabelError

_MAX_COORDINATE_FRACTION = 1.05  # of the image's size, since a box may extend past the border
# In a smaller image, all people may well be within the first 100 pixels.
_MIN_LONG_SIDE_PIXELS = 200
# This many people are unlikely to be all in the top-left corner of an image.
_MIN_BOXES_TO_INFER_PERCENT = 10


def infer_coordinate_scales(labels: Sequence[Label], coded_size: Size) -> list[Label]:
    """Return `labels` with each `scale` that is "unknown" or an image size inferred from the boxes.

    `coded_size` is the recording's. Raise LabelError if pixels and per cent are both plausible.
    """
    boxes_by_scale: dict[CoordinateScale, list[tuple[float, ...]]] = {}
    for label in labels:
        if label.box and label.scale not in ("pixels", FRACTION_SCALE, PERCENT_SCALE):
            boxes_by_scale.setdefault(label.scale, []).append(label.box)
    inferred_scales = {
        scale: _infer_scale(np.array(boxes), scale, coded_size)
        for scale, boxes in boxes_by_scale.items()
    }
    return [label._replace(scale=inferred_scales.get(label.scale, label.scale)) for label in labels]


def _infer_scale(
    boxes_cxcywh: np.ndarray, declared_scale: CoordinateScale, coded_size: Size
) -> CoordinateScale:
    """Return the scale that fits `boxes_cxcywh`, of shape (n, 4).

    The result may override `declared_scale`: a converter may declare the image's size in pixels
    and yet write normalised coordinates.
    """
    max_value = np.nanmax(boxes_cxcywh)
    if max_value <= _MAX_COORDINATE_FRACTION:
        return FRACTION_SCALE
    long_side = max(coded_size if isinstance(declared_scale, str) else declared_scale)
    if max_value <= 100 * _MAX_COORDINATE_FRACTION and long_side >= _MIN_LONG_SIDE_PIXELS:
        if len(boxes_cxcywh) >= _MIN_BOXES_TO_INFER_PERCENT:
            return PERCENT_SCALE
        are_integer_points = (
            np.isnan(boxes_cxcywh[:, 2]).all() and not (boxes_cxcywh[:, :2] % 1).any()
        )
        if declared_scale == "unknown" and not are_integer_points:
            remedy = "name the columns `x (%)` or `x (px)`"
            raise LabelError(0, f"no coordinate is above 100, so they may be per cent: {remedy}")
    return "pixels" if declared_scale == "unknown" else declared_scale
