"""In-place editing of a TOML document, key by key, which preserves its comments and order."""

from collections.abc import Mapping, MutableMapping
from typing import Any

import tomlkit
from tomlkit.items import InlineTable

TomlTable = MutableMapping[str, Any]

_EMPTY_VALUES: tuple[object, ...] = (None, "", [], {})


def update_toml_table(table: TomlTable, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    """Write the values of `new` that differ from `old` into `table`, recursing into subtables.

    A key whose value has become empty or absent is removed.
    """
    for key in {**old, **new}:
        old_value, new_value = old.get(key), new.get(key)
        if old_value == new_value:
            continue
        if new_value in _EMPTY_VALUES:
            table.pop(key, None)
        elif isinstance(new_value, dict) and isinstance(table.get(key), Mapping):
            update_toml_table(table[key], old_value or {}, new_value)
            if isinstance(table[key], InlineTable):  # rebuilt, since edits leave uneven spacing
                table[key] = _to_toml_value(table[key].unwrap())
        else:
            table[key] = _to_toml_value(new_value)


def ensure_subtable(table: TomlTable, key: str, *, is_super_table: bool = False) -> Any:
    """Return `table[key]`, first inserting an empty table if it is absent.

    The new table is inline if `table` is. `is_super_table` omits its own `[key]` header.
    """
    if key not in table:
        is_inline = isinstance(table, InlineTable)
        table[key] = tomlkit.inline_table() if is_inline else tomlkit.table(is_super_table)
    return table[key]


def _to_toml_value(value: Any) -> Any:
    """Convert dicts in `value` to inline tables without empty values, and whole floats to ints."""
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update(
            {key: _to_toml_value(item) for key, item in value.items() if item not in _EMPTY_VALUES}
        )
        return table
    if isinstance(value, list):
        return list(map(_to_toml_value, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value
