"""Detection of edits that a stale tab made to items which have since changed or gone."""

from typing import Any

from countcore.errors import InputError
from tasks.setup.merge import NAMED_SHAPE_KEYS, EditorState

_SECTION_ITEM_NOUNS = {"cameras": "camera", "places": "place", "views": "view"}
_LIST_ITEM_DESCRIPTIONS = {"masks": "that mask", "heights": "that height"}


def check_conflicts(before: EditorState, after: EditorState, current: EditorState) -> None:
    """Raise InputError if merging the edit would duplicate, restore or misname an item.

    The arguments are as for `merge_states`. An edit that has already been merged is no conflict.
    """
    for _, *places in _list_edited_entries("places", before, after, current):
        _check_list("that entrance", *(place.get("entrances", []) for place in places))
    for _, *cameras in _list_edited_entries("cameras", before, after, current):
        labels = [camera.get("labels", {}) for camera in cameras]
        for frame_id in labels[0]:
            _check_list("that mark", *(heads.get(frame_id, []) for heads in labels))
        for _, *views in _list_edited_entries("views", *cameras):
            for key, description in _LIST_ITEM_DESCRIPTIONS.items():
                _check_list(description, *(view.get(key, []) for view in views))
            for key in NAMED_SHAPE_KEYS:
                _check_named_shapes(key.removesuffix("s"), *(view.get(key, {}) for view in views))


def _list_edited_entries(
    section: str, *states: EditorState
) -> list[tuple[str, EditorState, EditorState, EditorState]]:
    """Return (name, before, after, current) for each entry of `section` that the edit modifies."""
    before, after, current = (state.get(section, {}) for state in states)
    names = [name for name in before if name in after and before[name] != after[name]]
    for name in names:
        if name not in current:
            raise _build_conflict_error(f"the {_SECTION_ITEM_NOUNS[section]} {name}".strip())
    return [(name, before[name], after[name], current[name]) for name in names]


def _check_list(description: str, before: list[Any], after: list[Any], current: list[Any]) -> None:
    """Raise InputError if the edit replaces an item that `current` no longer has."""
    is_original_gone = any(item not in after and item not in current for item in before)
    if is_original_gone and any(item not in before and item not in current for item in after):
        raise _build_conflict_error(description)


def _check_named_shapes(
    kind: str, before: EditorState, after: EditorState, current: EditorState
) -> None:
    """Raise InputError if the edit changes, renames or deletes a shape that is not as it saw it."""
    added_names = after.keys() - before.keys()
    for name, shape in before.items():
        if name in after:
            known_vertices = map(_get_vertices, (shape, after[name]))
            has_conflict = shape != after[name] and (
                name not in current or _get_vertices(current[name]) not in known_vertices
            )
        elif name in current:
            has_conflict = current[name] != shape or any(key in current for key in added_names)
        else:
            has_conflict = any(current.get(key) != after[key] for key in added_names)
        if has_conflict:
            raise _build_conflict_error(f"the {kind} {name}")


def _get_vertices(shape: Any) -> Any:
    """Return the vertices of a zone or a line in the page's state."""
    return shape.get("polygon") if isinstance(shape, dict) else shape


def _build_conflict_error(description: str) -> InputError:
    return InputError(
        f"{description} was changed in another tab or in the file. The page now shows it as it is"
    )
