"""Detection of the format of a label file, zip or directory, and dispatch to its reader."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice

from tasks import files
from tasks.labels import bundle, delimited_text, workbook, xml_stream
from tasks.labels.formats import (
    clicker,
    coco,
    cvat,
    cvml,
    label_studio,
    mot,
    table,
    via,
    voc,
    vott,
    yolo,
)
from tasks.labels.formats.clicker import ClickerRow
from tasks.labels.label import (
    MAX_LABEL_BYTES,
    MAX_LABEL_ROWS,
    TOO_MANY_ROWS_MESSAGE,
    Label,
    LabelError,
)

LabelRows = Iterable[Label | ClickerRow]

_JSON_READERS = {"COCO": coco, "Label Studio": label_studio, "VIA": via, "VoTT": vott}
_MAX_JSON_VALUES = 5 * MAX_LABEL_ROWS  # a parsed value takes far more memory than its text


class _UnknownFormatError(LabelError):
    """A file is in no supported format. In a zip or a directory, such a file is skipped."""


def read_label_rows(url: str) -> list[Label | ClickerRow]:
    """Return the rows of the label file, zip or directory at `url`, in any supported format.

    Raise LabelError if the labels are invalid, empty or longer than `MAX_LABEL_ROWS`.
    """
    rows = list(islice(_read_url(url), MAX_LABEL_ROWS + 1))
    if len(rows) > MAX_LABEL_ROWS:
        raise LabelError(0, TOO_MANY_ROWS_MESSAGE)
    if not rows:
        raise LabelError(0, "it holds no labels in a known format")
    return rows


def _read_url(url: str) -> LabelRows:
    """Return the rows at `url`, which is a directory, a zip, a workbook or another single file."""
    entry = files.stat_file(url)
    if entry and entry.is_directory:
        return _parse_bundle(bundle.read_directory_label_files(url), directory_url=url)
    is_zip = entry and entry.size_bytes and files.read_file(url, 0, 4) == bundle.ZIP_SIGNATURE
    if is_zip and not bundle.is_workbook(url):
        return _parse_bundle(bundle.read_zip_label_files(url))
    data = files.read_file_with_limit(url, "labels file", MAX_LABEL_BYTES)
    if is_zip:
        return _parse_table(workbook.find_workbook_table(data, _is_first_table_row), ())
    if yolo.has_format_signature(data):
        raise LabelError(0, "it holds the YOLO labels of one image: give their directory")
    class_files = (
        bundle.read_sibling_files(url, re.compile(re.escape(mot.CLASS_NAMES_FILE_NAME)))
        if url.endswith(".txt")
        else {}
    )
    return _parse_file(data, delimited_text.decode_non_blank_lines(b"".join(class_files.values())))


def _parse_bundle(
    data_by_path: Mapping[str, bytes], directory_url: str = ""
) -> Iterator[Label | ClickerRow]:
    """Yield the rows in the files of a zip or a directory, omitting those of an earlier file.

    Only the first file type that has rows is read, since an export may repeat its labels in
    several formats. YOLO's class list may be one or two levels above `directory_url`, which is
    empty for a zip.
    """
    if any(
        path.endswith(".txt") and yolo.has_format_signature(data)
        for path, data in data_by_path.items()
    ):
        class_files_by_level = (
            bundle.read_sibling_files(url, yolo.CLASS_NAMES_FILE_PATTERN)
            for url in (directory_url, files.get_parent_url(directory_url))
            if directory_url
        )
        outer_class_files = {
            f"../{name}": data
            for class_files in class_files_by_level
            for name, data in class_files.items()
        }
        yield from yolo.read_labels({**data_by_path, **outer_class_files})
        return
    for suffix in (".xml", ".json", "gt.txt", (".csv", ".tsv"), ".txt"):
        paths = sorted(path for path in data_by_path if path.lower().endswith(suffix))
        seen_rows: set[Label | ClickerRow] = set()
        for path in paths:
            rows = _parse_bundle_member(data_by_path, path)
            if suffix == "gt.txt" and len(paths) > 1:  # the layout is `<recording>/gt/gt.txt`
                source = files.get_parent_url(files.get_parent_url(path)).rpartition("/")[2]
                rows = [row._replace(source=source) for row in rows]
            yield from (row for row in rows if row not in seen_rows)
            seen_rows.update(rows)
        if seen_rows:
            return


def _parse_bundle_member(data_by_path: Mapping[str, bytes], path: str) -> list[Label | ClickerRow]:
    """Return the rows of the file at `path`, or an empty list if its format is unknown."""
    class_data = data_by_path.get(
        f"{files.get_parent_url(path)}/{mot.CLASS_NAMES_FILE_NAME}".lstrip("/"), b""
    )
    try:
        return list(
            _parse_file(data_by_path[path], delimited_text.decode_non_blank_lines(class_data))
        )
    except _UnknownFormatError:
        return []
    except LabelError as error:
        raise LabelError(error.args[0], f"in {path}: {error.args[1]}") from None


def _parse_file(data: bytes, mot_class_names: Sequence[str]) -> LabelRows:
    """Parse `data` as Parquet, XML, JSON or delimited text, according to its first bytes."""
    if data.startswith(b"PAR1"):
        return table.read_parquet_labels(data)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise LabelError(0, "it is a legacy .xls workbook: save it as .xlsx or CSV")
    if xml_stream.is_xml(data):
        return _parse_xml(data)
    if re.match(rb"[\xef\xbb\xbf\xff\xfe\s\0]*(\[[\s\0]*[]{]|\{)", data):
        return _parse_json(data)
    return _parse_table(
        delimited_text.find_delimited_table(data, _is_first_table_row), mot_class_names
    )


def _parse_xml(data: bytes) -> Iterator[Label]:
    """Parse `data` as CVAT, Pascal VOC or CVML, according to the root's first child."""
    elements = xml_stream.iter_top_level_elements(data)
    if (first_element := next(elements, None)) is not None:
        reader = (
            cvat
            if first_element.tag in cvat.FIRST_ELEMENT_TAGS
            else voc
            if first_element.tag in voc.FIRST_ELEMENT_TAGS
            else cvml
        )
        yield from reader.read_labels(chain([first_element], elements))


def _parse_json(data: bytes) -> Iterator[Label]:
    """Parse `data` with the first of `_JSON_READERS` that recognises its structure."""
    if (
        data.count(b",") > _MAX_JSON_VALUES
        or data.count(b"[") + data.count(b"{") > 2 * MAX_LABEL_ROWS
    ):
        raise LabelError(0, f"JSON labels may have {_MAX_JSON_VALUES:,} values at most")
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise LabelError(getattr(error, "lineno", 0), "broken JSON") from None
    format_name = next(
        (name for name, reader in _JSON_READERS.items() if reader.has_format_signature(document)),
        None,
    )
    if format_name is None:
        raise _UnknownFormatError(0, f"this JSON is not from {', '.join(_JSON_READERS)}")
    with _translate_format_errors(format_name):
        yield from _JSON_READERS[format_name].read_labels(document)


def _is_first_table_row(row: list[str]) -> bool:
    """Return whether `row` is a known header, or a data row of the headerless MOT format."""
    header_readers = (clicker, via, label_studio, table)
    return mot.is_data_row(row) or any(reader.is_header_row(row) for reader in header_readers)


def _parse_table(
    parsed_table: delimited_text.ParsedTable | None, mot_class_names: Sequence[str]
) -> Iterator[Label | ClickerRow]:
    """Parse `parsed_table` in the format that its first row shows. None is an unknown format."""
    if parsed_table is None:
        raise _UnknownFormatError(
            0, f"{table.MISSING_HEADER_MESSAGE}; or `from` and `to`, with `forward` or `in`"
        )
    first_row, rows, decimal_separator = parsed_table
    if clicker.is_header_row(first_row[1]):
        yield from clicker.read_clicker_rows(*parsed_table)
    elif via.is_header_row(first_row[1]):
        with _translate_format_errors("VIA"):
            yield from via.read_csv_labels(first_row[1], rows)
    elif table.is_header_row(first_row[1]):
        yield from table.read_labels(*parsed_table)
    elif label_studio.is_header_row(first_row[1]):
        with _translate_format_errors("Label Studio"):
            yield from label_studio.read_csv_labels(first_row[1], rows)
    else:
        yield from mot.read_labels(chain([first_row], rows), decimal_separator, mot_class_names)


@contextmanager
def _translate_format_errors(format_name: str) -> Iterator[None]:
    """Turn the exceptions that malformed input causes into LabelError that names `format_name`."""
    try:
        yield
    except KeyError as error:
        raise LabelError(0, f"invalid {format_name} labels: {error} is missing") from None
    except (TypeError, ValueError, IndexError, AttributeError, ArithmeticError) as error:
        raise LabelError(0, f"invalid {format_name} labels: {error}") from None
