"""In a dim scene, only groups of pictures (GOPs) with points are decoded with the loop filter."""

from unittest import mock

import cv2
import numpy as np

from countcore.datasets import synthetic_scene
from countcore.vision.points import Points
from tasks.footage.recording import decode_frames
from tasks.store.intermediates import read_points
from tests.support import inline, videos

FPS = 15
FRAMES_PER_GOP = 15
GOP_COUNT = 14
PEDESTRIANS_BY_GOP = {6: (40, 3), 11: (90, 10)}
"""GOP index to (height in pixels, count of frames in which the pedestrian is visible)."""


def render_dim_frames():
    """Yield (seconds, image) of a dim scene in which low-contrast pedestrians appear briefly."""
    for frame_index in range(GOP_COUNT * FRAMES_PER_GOP):
        image = cv2.convertScaleAbs(
            synthetic_scene.render_scene([], frame_index / FPS), alpha=0.35, beta=10
        )
        gop_index, index_in_gop = divmod(frame_index, FRAMES_PER_GOP)
        height, visible_frame_count = PEDESTRIANS_BY_GOP.get(gop_index, (0, 0))
        if 3 <= index_in_gop < 3 + visible_frame_count:
            x = 300 + index_in_gop * height // 12
            image[200 : 200 + height, x : x + height // 3] -= 16
        yield frame_index / FPS, cv2.resize(image, None, fx=2, fy=2)


def test_dim_scene_skips_loop_filter_in_empty_gops_and_keeps_all_points(tmp_path):
    options = {"bf": "0", "g": str(FRAMES_PER_GOP), "crf": "24"}
    path = videos.write_video(tmp_path / "a.mp4", render_dim_frames(), rate=FPS, options=options)

    def extract_points_table(store_name):
        """Return the points table and the count of frames decoded with the loop filter."""
        with mock.patch(
            "tasks.pipeline.extraction.frame_stream.decode_frames", wraps=decode_frames
        ) as decode_spy:
            footage = inline.extract_footage(path, tmp_path / store_name)
        filtered_frame_count = sum(
            len(call.args[2])
            for call in decode_spy.call_args_list
            if not call.kwargs["skip_loop_filter"]
        )
        return read_points(footage.store, footage.segments[0]), filtered_frame_count

    with mock.patch(
        "tasks.pipeline.extraction.selective_decoding.find_static_frames", side_effect=lambda *_: {}
    ):
        table, filtered_frame_count = extract_points_table("a")
        with mock.patch(
            "tasks.pipeline.extraction.selective_decoding._find_frames_without_points",
            return_value={},
        ):
            expected_table, baseline_filtered_frame_count = extract_points_table("b")
    points = Points.from_table(table)
    assert np.array_equal(points.columns, Points.from_table(expected_table).columns)
    gops_with_points = set(table["frame"].to_numpy()[points.frame_indices] // FRAMES_PER_GOP)
    assert gops_with_points == set(PEDESTRIANS_BY_GOP)
    assert filtered_frame_count < baseline_filtered_frame_count / 2
