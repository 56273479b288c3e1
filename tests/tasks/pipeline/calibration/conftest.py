"""Fixtures for calibrating with a fake detector. tests/tasks/detector covers the real one."""

import pytest

from tests.support.detector import patch_detector
from tests.support.inputs.crowd_clips import write_crowd_clip


@pytest.fixture(scope="module")
def fake_detector():
    with patch_detector() as detector:
        yield detector


@pytest.fixture(scope="module")
def clip_factory(fake_detector, tmp_path_factory):
    """Return a function that gives the path of a 20 s clip, drawn for `fake_detector`.

    Each clip is encoded once per test process.
    """
    directory = tmp_path_factory.getbasetemp() / "crowd-clips"
    directory.mkdir(exist_ok=True)

    def get_or_write_clip(crowd_seed, background_seed=0, crowd_size=7):
        path = directory / f"{crowd_seed}-{background_seed}-{crowd_size}.mp4"
        if not path.exists():
            write_crowd_clip(path, crowd_seed, crowd_size, background_seed)
        return path

    return get_or_write_clip
