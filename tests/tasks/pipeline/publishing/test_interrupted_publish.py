"""Recovery from a write error that interrupts the publishing of a day's tables."""

import pandas as pd
import pytest

from countcore.datasets import synthetic_scene
from tasks import files
from tests.support import inline, videos


def test_interrupted_publish_is_repaired_by_run_with_previous_weights(
    weights, tmp_path_factory, tmp_path, monkeypatch
):
    video = videos.write_video(
        tmp_path_factory.mktemp("footage") / "a.mp4",
        videos.render_scene_frames(synthetic_scene.generate_crowd(5, 30), 16, rate=20),
        rate=20,
        options={"x264-params": "open-gop=1"},
    )
    expected = inline.count_and_read_table(video, weights, tmp_path)
    doubled_weights = weights.replace(model=weights.model.replace(scale=2 * weights.model.scale))
    write_file = files.write_file

    def write_or_fail_on_heat(url, *args, **kwargs):
        return 1 / 0 if "/heat/" in url else write_file(url, *args, **kwargs)

    with monkeypatch.context() as patch:
        patch.setattr(files, "write_file", write_or_fail_on_heat)
        with pytest.raises(ZeroDivisionError):
            inline.count_and_read_table(video, doubled_weights, tmp_path)
    counts = inline.count_and_read_table(video, weights, tmp_path)
    pd.testing.assert_frame_equal(counts, expected)
