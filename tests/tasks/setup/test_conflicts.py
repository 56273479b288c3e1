from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from countcore.errors import InputError
from tasks.setup.conflicts import check_conflicts
from tasks.setup.merge import merge_states

BASE_LINES = {"a": [0, 0], "b": [1, 0]}  # each is [identity, position]
EDITS = st.tuples(st.sampled_from("ab"), st.sampled_from("abcd"), st.integers(0, 2))


def build_state(lines):
    return {"cameras": {"gate": {"views": {"": {"lines": lines, "masks": list(lines.values())}}}}}


def edit_lines(name, new_name, position):
    """Return `BASE_LINES` with `name` renamed if `new_name` is free, or else moved."""
    lines = dict(BASE_LINES)
    if new_name in lines:
        lines[name] = [lines[name][0], position]
    else:
        lines[new_name] = lines.pop(name)
    return lines


@settings(derandomize=True, deadline=None, max_examples=300)
@given(EDITS, EDITS)
def test_concurrent_moves_and_renames_never_duplicate_or_lose_a_shape(our_edit, their_edit):
    before, after = build_state(BASE_LINES), build_state(edit_lines(*our_edit))
    state = build_state(edit_lines(*their_edit))
    check_conflicts(before, after, before)
    check_conflicts(before, after, after)  # a request that is sent twice
    with suppress(InputError):
        check_conflicts(before, after, state)
        state = merge_states(before, after, state)
    view = state["cameras"]["gate"]["views"][""]
    for shapes in (view["lines"].values(), view["masks"]):
        assert sorted(identity for identity, _ in shapes) == [0, 1]
