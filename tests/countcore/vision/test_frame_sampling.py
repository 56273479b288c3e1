import numpy as np
import pytest

from countcore.vision import frame_sampling


@pytest.mark.parametrize(("fps", "expected_step"), [(2, 1), (7, 1), (15, 2), (30, 4)])
def test_default_rate_selects_evenly_spaced_frames(fps, expected_step):
    timestamps_us = np.rint(np.arange(3000) * 1000 / fps).astype(int) * 1000
    analysed_indices = frame_sampling.select_analysed_frames(
        timestamps_us, timestamps_us == 0, frame_sampling.DEFAULT_RATE_FPS
    )
    assert set(np.diff(analysed_indices)) == {expected_step}


def test_low_rate_decodes_only_start_of_each_gop():
    timestamps_us = np.arange(1500) * 40_000 + 700_000
    is_keyframe = np.arange(1500) % 50 == 0
    analysed_indices = frame_sampling.select_analysed_frames(timestamps_us, is_keyframe, 0.5)
    decoded_indices = frame_sampling.add_reference_frames(
        timestamps_us, analysed_indices, 0, 57_000_000
    )
    assert set(decoded_indices % 50) == {0, 3}
