import numpy as np
import pyarrow as pa
import pytest

from benchmarks.surf import load_frames_and_backgrounds
from countcore.datasets import synthetic_scene
from countcore.vision.point_extraction import extract_points
from countcore.vision.points import VECTOR_STEP_PIXELS, Points
from tests.support import videos


def test_gating_does_not_change_points_of_synthetic_footage(tmp_path):
    crowd = synthetic_scene.generate_crowd(3, 8)
    video = videos.write_video(tmp_path / "a.mp4", videos.render_scene_frames(crowd, 8))
    frames, backgrounds = load_frames_and_backgrounds(video)
    gated = extract_points(frames, backgrounds)
    assert len(Points.from_table(gated)) > 1000
    assert gated == extract_points(frames, backgrounds, use_gate=False)


def test_gating_does_not_change_points_of_real_footage(footage):
    frames, backgrounds = load_frames_and_backgrounds(footage / "pets/13-57.mp4")
    gated = extract_points(frames, backgrounds)
    assert gated == extract_points(frames, backgrounds, use_gate=False)


def test_points_have_pedestrian_speed_from_first_frame(tmp_path):
    pedestrian = synthetic_scene.Pedestrian([(0, 100, 300), (10, 520, 300)], 1)
    video = videos.write_video(tmp_path / "a.mp4", videos.render_scene_frames([pedestrian], 10))
    table = extract_points(*load_frames_and_backgrounds(video))
    points = Points.from_table(table)
    speeds = points["dx"] * VECTOR_STEP_PIXELS / table["lookback"].to_numpy()[points.frame_indices]
    assert np.median(speeds) == pytest.approx(42, rel=0.1)
    assert np.median(speeds[points.frame_indices == 0]) == pytest.approx(42, rel=0.25)
    round_tripped = Points.from_table(pa.table({"points": points.to_arrow()}))
    assert round_tripped.columns.tolist() == points.columns.tolist()
