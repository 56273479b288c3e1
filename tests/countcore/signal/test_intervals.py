"""IntervalSet, compared with Python sets of whole seconds."""

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from countcore.signal.intervals import Interval, IntervalSet
from countcore.time_units import MICROSECONDS_PER_SECOND


def build_intervals_strategy(sources):
    """Return a strategy for lists of intervals of `sources` that have whole-second bounds."""
    interval_strategy = st.builds(
        lambda source, start, length: Interval(
            source, start * MICROSECONDS_PER_SECOND, (start + length) * MICROSECONDS_PER_SECOND
        ),
        st.sampled_from(sources),
        st.integers(0, 20),
        st.integers(1, 6),
    )
    return st.lists(interval_strategy, max_size=6)


def expand_to_seconds(intervals, is_dated):
    """Return a (source, timestamp_us) pair for each second. Dated footage has one source, ""."""
    return {
        ("" if is_dated else interval.source, timestamp_us)
        for interval in intervals
        for timestamp_us in range(interval.start, interval.end, MICROSECONDS_PER_SECOND)
    }


@given(build_intervals_strategy("ab"), build_intervals_strategy("abc"), st.booleans())
def test_intersection_difference_and_membership_match_python_sets(covered, queries, is_dated):
    interval_set = IntervalSet(covered, is_dated=is_dated)
    covered_seconds = expand_to_seconds(covered, is_dated)
    query_seconds = expand_to_seconds(queries, is_dated)

    intersection = interval_set.intersect_intervals(queries)
    assert expand_to_seconds(intersection, is_dated) == query_seconds & covered_seconds
    difference = interval_set.find_uncovered_intervals(queries)
    assert expand_to_seconds(difference, is_dated) == query_seconds - covered_seconds

    rows = [(source, second * MICROSECONDS_PER_SECOND) for source in "abc" for second in range(28)]
    frames = pa.table(list(zip(*rows, strict=True)), ["source", "clock"])
    assert interval_set.contains_frames(frames).tolist() == [
        ("" if is_dated else source, timestamp_us) in covered_seconds
        for source, timestamp_us in rows
    ]
