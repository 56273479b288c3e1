"""Skipping static groups of pictures (GOPs) saves decoding and leaves the points unchanged."""

from unittest import mock

import cv2
import numpy as np
import pytest

from countcore.datasets import synthetic_scene
from countcore.vision.points import Points
from tasks.footage.frame_conversion import to_greyscale
from tasks.store.intermediates import read_points
from tests.support import inline, videos

FPS = 15
FRAMES_PER_GOP = 30
PEDESTRIANS_BY_GOP = {3: (16, 3), 5: (30, 3), 7: (16, 20), 9: (60, 20)}
"""GOP index to (height in pixels, count of frames in which the pedestrian is visible)."""


def render_frames():
    """Yield (seconds, image) of an empty scene in which pedestrians appear between keyframes."""
    background = synthetic_scene.render_scene([], 0)
    for frame_index in range(16 * FRAMES_PER_GOP):
        image = background.copy()
        gop_index, index_in_gop = divmod(frame_index, FRAMES_PER_GOP)
        height, visible_frame_count = PEDESTRIANS_BY_GOP.get(gop_index, (0, 0))
        if 6 <= index_in_gop < 6 + visible_frame_count:
            x = 300 + index_in_gop * height // 12
            cv2.rectangle(image, (x, 200), (x + height // 3, 200 + height), (10, 10, 10), -1)
        yield frame_index / FPS, image


@pytest.mark.parametrize("encoder_options", [{"bf": "0", "qp": "26"}, {"bf": "3", "qp": "36"}])
def test_static_gops_are_skipped_without_losing_pedestrians_between_keyframes(
    tmp_path, encoder_options
):
    path = videos.write_video(
        tmp_path / "a.mp4", render_frames(), rate=FPS, options=encoder_options | {"crf": "-1"}
    )

    def count_frames_and_points(store_name):
        """Extract into a new store, and return the frame count and each GOP's point count."""
        footage = inline.extract_footage(path, tmp_path / store_name)
        table = read_points(footage.store, footage.segments[0])
        gop_indices = table["frame"].to_numpy() // FRAMES_PER_GOP
        points_per_frame = np.diff(Points.from_table(table).frame_offsets)
        return len(table), np.bincount(gop_indices, points_per_frame).tolist()

    with mock.patch(
        "tasks.pipeline.extraction.frame_stream.to_greyscale", wraps=to_greyscale
    ) as conversion_spy:
        frame_count, points_per_gop = count_frames_and_points("a")
        selective_decode_count = conversion_spy.call_count
        with mock.patch(
            "tasks.pipeline.extraction.selective_decoding.find_static_frames",
            side_effect=lambda *_: {},
        ):
            expected_frame_count, expected_points_per_gop = count_frames_and_points("b")
    full_decode_count = conversion_spy.call_count - selective_decode_count
    assert (frame_count, points_per_gop) == (expected_frame_count, expected_points_per_gop)
    assert np.flatnonzero(expected_points_per_gop).tolist() == list(PEDESTRIANS_BY_GOP)
    assert selective_decode_count < 0.6 * full_decode_count
