from hypothesis import given, settings
from hypothesis import strategies as st

from tasks.setup.merge import merge_states

HEADS_BY_FRAME = st.dictionaries(
    st.sampled_from("abc"), st.lists(st.integers(0, 5), unique=True, max_size=4)
)


@settings(derandomize=True, deadline=None)
@given(HEADS_BY_FRAME, HEADS_BY_FRAME, HEADS_BY_FRAME)
def test_merge_keeps_labels_added_by_either_side_and_is_idempotent(base, ours, theirs):
    before, after, current = ({"labels": labels} for labels in (base, ours, theirs))
    merged = merge_states(before, after, current)
    for labels in (ours, theirs):
        for frame, heads in labels.items():
            added_heads = set(heads) - set(base.get(frame, []))
            assert added_heads <= set(merged["labels"].get(frame, []))
    assert merge_states(before, after, merged) == merged


def test_shapes_added_concurrently_under_one_name_are_both_kept():
    merged = merge_states({"lines": {}}, {"lines": {"line": [1]}}, {"lines": {"line": [2]}})
    assert merged == {"lines": {"line": [2], "line 2": [1]}}
