"""Regenerate the sections of the docs that derive from code: commands, site keys and columns."""

import inspect
import re
from pathlib import Path

import pyarrow as pa

from flows.cli.app import COMMAND_NAMES, build_cli_app
from tasks.config.site_keys import CameraKeys, PlaceKeys, SiteKeys
from tasks.rollups.tables import CAMERA_ROLLUP_SCHEMAS, PLACE_ROLLUP_SCHEMAS
from tasks.store.sites.place_restatements import PLACE_RESTATEMENTS_SCHEMA, PLACE_RESTATEMENTS_TABLE
from tasks.store.tables import TABLE_SCHEMAS

DOCS_DIRECTORY = Path(__file__).parent
_TYPE_NAMES = {
    pa.string(): "text",
    pa.bool_(): "boolean",
    pa.int64(): "integer",
    pa.date32(): "date",
}


def _format_table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _get_description(schema_or_field):
    return schema_or_field.metadata[b"about"].decode()


def _format_argument_row(argument):
    metavar = argument.parameter.metavar or ""
    usage = metavar if argument.is_positional_only() else f"{argument.names[0]} {metavar}".strip()
    return [f"`{usage}`", argument.parameter.help]


def format_commands():
    """Return Markdown with each command's help and arguments, except the options common to all."""
    app = build_cli_app()
    common_options = ("--verbose", "--quiet")

    def format_command(name):
        rows = [
            _format_argument_row(argument)
            for argument in app[name].assemble_argument_collection()
            if argument.names[0] not in common_options
        ]
        description = inspect.cleandoc(app[name].help)
        table = _format_table(["argument", "meaning"], rows)
        return f"### {name}\n\n{description}\n\n{table}"

    return "\n\n".join(map(format_command, COMMAND_NAMES))


def _format_key_table(model):
    def format_default(field):
        is_scalar = isinstance(field.default, str | int | float) and field.default != ""
        return "required" if field.is_required() else f"`{field.default}`" if is_scalar else ""

    rows = (
        [f"`{name}`", format_default(field), field.description]
        for name, field in model.model_fields.items()
    )
    return _format_table(["key", "default", "meaning"], rows)


def format_site_keys():
    """Return Markdown tables of the site file's top-level, camera and place keys."""
    models_by_key = {"cameras": CameraKeys, "places": PlaceKeys}
    sections = (
        f"Each `[{key}.NAME]`:\n\n{_format_key_table(model)}"
        for key, model in models_by_key.items()
    )
    return "\n\n".join([_format_key_table(SiteKeys), *sections])


def _format_rollup_group(schemas):
    """Return a Markdown table of `schemas`, a mapping from table name, and one of their columns.

    Rollups share most columns, so each column is listed once, with the tables that have it.
    """
    table_names_by_column = {}
    for table_name, schema in schemas.items():
        for field in schema:
            column = field.name, _get_description(field)
            table_names_by_column.setdefault(column, []).append(table_name)
    table_rows = ([f"`{name}`", _get_description(schema)] for name, schema in schemas.items())
    column_rows = (
        [
            f"`{name}`",
            description,
            "all" if len(table_names) == len(schemas) else ", ".join(table_names),
        ]
        for (name, description), table_names in table_names_by_column.items()
    )
    return (
        f"{_format_table(['table', 'rows'], table_rows)}\n\n"
        f"{_format_table(['column', 'meaning', 'in'], column_rows)}"
    )


def format_rollups():
    """Return Markdown that describes the rollups of cameras and of places."""
    return (
        f"### For cameras\n\n{_format_rollup_group(CAMERA_ROLLUP_SCHEMAS)}\n\n"
        f"### For places\n\n{_format_rollup_group(PLACE_ROLLUP_SCHEMAS)}"
    )


def format_columns():
    """Return Markdown with each published table's description and columns."""

    def format_column_row(field):
        is_timestamp = pa.types.is_timestamp(field.type)
        type_name = "timestamp" if is_timestamp else _TYPE_NAMES.get(field.type, "float")
        return [f"`{field.name}`", type_name, _get_description(field)]

    return "\n\n".join(
        f"### {name}\n\n{_get_description(schema)}\n\n"
        + _format_table(["column", "type", "meaning"], map(format_column_row, schema))
        for name, schema in (
            TABLE_SCHEMAS | {PLACE_RESTATEMENTS_TABLE: PLACE_RESTATEMENTS_SCHEMA}
        ).items()
    )


def regenerate_page(page_path):
    """Return the text of `page_path` with its generated sections replaced. Nothing is written."""
    formatters = {
        "commands": format_commands,
        "keys": format_site_keys,
        "columns": format_columns,
        "rollups": format_rollups,
    }

    def replace_section(match):
        start_marker, section_name, end_marker = match.groups()
        return f"{start_marker}{formatters[section_name]()}\n{end_marker}"

    pattern = r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)"
    return re.sub(pattern, replace_section, page_path.read_text(), flags=re.DOTALL)


if __name__ == "__main__":
    for path in DOCS_DIRECTORY.glob("*.md"):
        path.write_text(regenerate_page(path))
