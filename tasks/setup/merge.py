"""Three-way merge of one tab's edit into state that another tab or editor may have changed."""

from itertools import count
from typing import Any

EditorState = dict[str, Any]
"""A JSON object that is exchanged with the set-up page, above all the state that it can edit."""

_MISSING: Any = object()
NAMED_SHAPE_KEYS = ("zones", "lines")  # their values map user-chosen names to shapes
# These are merged item by item.
_SET_VALUED_KEYS = ("masks", "heights", "entrances", "former_entrances", "closed", "cameras")


def merge_states(
    before: EditorState, after: EditorState, current: EditorState, parent_key: str = ""
) -> EditorState:
    """Return `current` with the edit from `before` to `after` applied. The merge is idempotent.

    The edit deletes no shape or table that was concurrently added or changed, but wins if both
    sides changed one value. `parent_key` is the key that holds the three dicts in a recursive call.
    """
    merged = dict(current)
    for key in {**before, **after}:
        old_value, new_value, current_value = (
            state.get(key, _MISSING) for state in (before, after, current)
        )
        if old_value == new_value or new_value == current_value:
            continue
        if new_value is _MISSING:
            # Saving normalises text such as "9am-5pm", so text is removed without a comparison.
            if isinstance(old_value, str) or (
                _drop_empty_values(current_value) == _drop_empty_values(old_value)
            ):
                del merged[key]
        elif (
            parent_key in NAMED_SHAPE_KEYS
            and old_value is _MISSING
            and current_value is not _MISSING
        ):
            # Both sides added a shape with this name, so the edit's shape gets a numbered name.
            if new_value not in current.values():
                numbered_names = (f"{key} {suffix}" for suffix in count(2))
                merged[next(name for name in numbered_names if name not in merged)] = new_value
        elif isinstance(new_value, dict) and isinstance(current_value, dict):
            merged[key] = merge_states(
                old_value if isinstance(old_value, dict) else {}, new_value, current_value, key
            )
        elif parent_key == "labels" or (
            key in _SET_VALUED_KEYS and parent_key not in NAMED_SHAPE_KEYS
        ):
            versions = (old_value, new_value, current_value)
            merged[key] = _merge_as_sets(
                *([] if items is _MISSING else items for items in versions)
            )
        else:
            merged[key] = new_value
    return merged


def _merge_as_sets(before: list[Any], after: list[Any], current: list[Any]) -> list[Any]:
    """Return `current` with the removals and additions that turn `before` into `after`."""
    if current == before:
        return after
    retained = [item for item in current if item in after or item not in before]
    return [*retained, *(item for item in after if item not in before and item not in retained)]


def _drop_empty_values(value: Any) -> Any:
    """Return `value` without the empty dict entries, at any depth, that loading a file fills in."""
    if not isinstance(value, dict):
        return value
    pruned = {key: _drop_empty_values(item) for key, item in value.items()}
    return {key: item for key, item in pruned.items() if item not in (None, "", [], {})}
