"""Counting with shapes whose coordinates are fractions of the image, as Frigate writes them."""

import numpy as np
import pytest

from countcore.geometry.shapes import Shapes
from tests.support import inline
from tests.support.site_fixture import encode_video_segment, write_recording

PIXEL_SHAPES = {
    "masks": [[[0, 0], [96, 0], [96, 432], [0, 432]]],
    "zones": {"near": [[0, 216], [768, 216], [768, 432], [0, 432]]},
    "lines": {"door": [[384, 0], [384, 432]]},
}


def normalise_coordinates(pixel_coordinates):
    return np.divide(pixel_coordinates, (768, 432)).tolist()


def test_fractional_shapes_give_same_series_as_pixel_shapes(tmp_path, weights):
    fractional_shapes = {
        "masks": normalise_coordinates(PIXEL_SHAPES["masks"]),
        "size": (1920, 1080),
    }
    for shape_kind in ("zones", "lines"):
        fractional_shapes[shape_kind] = {
            name: normalise_coordinates(vertices)
            for name, vertices in PIXEL_SHAPES[shape_kind].items()
        }
    video_path = write_recording(tmp_path / "a.mp4", encode_video_segment(0))
    pixel_series, fractional_series = (
        inline.count_and_read_table(
            video_path, weights, tmp_path / store_name, shapes=Shapes(**shapes), table="series"
        )
        for store_name, shapes in (("pixels", PIXEL_SHAPES), ("fractions", fractional_shapes))
    )
    assert pixel_series["zone:near"].mean() > 0.5
    expected, actual = (
        series.select_dtypes("floating").to_numpy() for series in (pixel_series, fractional_series)
    )
    assert actual == pytest.approx(expected, nan_ok=True)
