import pytest

from countcore.datasets import synthetic_scene
from countcore.errors import CalibrationError
from tests.support import inline, videos


def test_constant_person_height_gives_flat_perspective(tmp_path, monkeypatch):
    monkeypatch.setattr(synthetic_scene, "compute_person_height", lambda foot_y: 80)
    crowd = synthetic_scene.generate_crowd(4, 30, 5)
    video = videos.write_video(
        tmp_path / "level.mp4", videos.render_scene_frames(crowd, 30, background_seed=9)
    )
    assert inline.run_calibrate([(video, None)], tmp_path).perspective.slope < 0.03


def test_error_for_empty_scene_suggests_count_labels(tmp_path):
    video = videos.write_video(tmp_path / "empty.mp4", videos.render_scene_frames([], 5))
    with pytest.raises(CalibrationError, match="frame,count"):
        inline.run_calibrate([(video, None)], tmp_path)
