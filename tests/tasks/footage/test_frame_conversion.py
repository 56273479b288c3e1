"""Conversion of decoded frames to greyscale images."""

import av
import numpy as np
import pytest

from tasks.footage.frame_conversion import to_greyscale


# FFmpeg's colour ranges: 0 is unspecified, 1 is limited and 2 is full.
@pytest.mark.parametrize(
    ("colour_range", "black_level", "white_level"),
    [(0, 0, 255), (1, 16, 235), (2, 0, 255)],
    ids=str,
)
def test_grey_frame_of_any_colour_range_converts_to_limited_range(
    colour_range, black_level, white_level
):
    frame = av.VideoFrame.from_ndarray(np.uint8([[black_level] * 16, [white_level] * 16]), "gray")
    frame.color_range = colour_range
    assert to_greyscale(frame, (16, 2))[:, 0].tolist() == [16, 235]
