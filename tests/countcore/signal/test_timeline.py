import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from countcore.signal.timeline import Timeline


@given(st.integers(1, 2 * 10**15), st.integers(1, 400))
def test_undated_timestamps_follow_dated_footage_and_round_trip(dated_end_us, source_count):
    sources = [str(index) for index in range(source_count)]
    timeline = Timeline(sources, after_us=dated_end_us)
    frames = pa.table(
        {"source": ["dated", *sources], "clock": [dated_end_us - 1] + [5] * source_count}
    )
    timestamps_us = timeline.get_timestamps_us(frames)
    assert timestamps_us[0] == dated_end_us - 1
    assert (np.diff(timestamps_us) > 0).all()
    located_sources, offsets_us = timeline.locate_timestamps(timestamps_us[1:])
    assert (located_sources.to_pylist(), set(offsets_us)) == (sources, {5})
