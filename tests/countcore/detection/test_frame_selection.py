import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from countcore.detection import frame_selection
from countcore.vision.background import BACKGROUND_WINDOW_US


@given(st.integers(0, 10**6), st.integers(0, 90), st.integers(1, 300))
def test_partitions_cover_each_frame_once_within_requested_count(
    seed, partition_count, frame_count
):
    rng = np.random.default_rng(seed)
    partitions = frame_selection.partition_frames(
        rng.random(frame_count), rng.random(frame_count) < 0.5, partition_count
    )
    assert len(partitions) <= partition_count
    frame_indices = [frame_index for partition in partitions for frame_index in partition]
    assert frame_indices == list(range(frame_count * bool(partition_count)))


@given(st.floats(1, 7200), st.booleans())
def test_fully_active_day_stays_within_inference_budget(inference_period_seconds, is_tiled):
    plans = (
        frame_selection.plan_chunk_detection(
            chunk_index * BACKGROUND_WINDOW_US,
            300,
            300,
            inference_period_seconds,
            is_tiled=is_tiled,
        )
        for chunk_index in range(288)
    )
    inference_count = sum(frame_count * (4 if has_tiles else 1) for frame_count, has_tiles in plans)
    assert 0 < inference_count <= 86_400 / inference_period_seconds * 1.02 + 2
