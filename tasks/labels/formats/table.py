"""Reader for generic tables of counts, points or boxes, whose header names the columns."""

import re
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from tasks.labels import cells, classes, label
from tasks.labels.delimited_text import TableRow, is_comment_or_total_row
from tasks.labels.label import (
    FRACTION_SCALE,
    MAX_LABEL_ROWS,
    PERCENT_SCALE,
    TOO_MANY_ROWS_MESSAGE,
    BoxCxcywh,
    CoordinateScale,
    FrameReference,
    Label,
    LabelError,
)

_ALIASES_BY_COLUMN = {
    "frame": "frame frames frameno framenumber framenum frameid frameindex frameidx",
    "time": "time timestamp datetime seconds second secs sec times timesec timeseconds",
    "date": "date day",
    "source": "source file filename video recording",
    "track": "track trackid trackerid personid objectid identity",
    "id": "id",
    "image": "image img imagename imagefile imagepath imageid picture",
    "class": "class label classname labelname category tag",
    "image width": "imagewidth imgwidth imgw framewidth originalwidth",
    "image height": "imageheight imgheight imgh frameheight originalheight",
    "count": "count counts people persons total peoplecount personcount headcount numberofpeople n",
    "x": "x bboxx left bbleft xmin x1 xtl headx",
    "y": "y bboxy top bbtop ymin y1 ytl heady",
    "xc": "xc cx xcenter xcentre centerx centrex",
    "yc": "yc cy ycenter ycentre centery centrey",
    "width": "w width bbwidth bboxwidth",
    "height": "h height bbheight bboxheight",
    "right": "right xmax x2 xbr",
    "bottom": "bottom ymax y2 ybr",
}
_COLUMNS_BY_ALIAS = {
    alias: column for column, aliases in _ALIASES_BY_COLUMN.items() for alias in aliases.split()
}
# The combinations of columns that define a box or a point, in order of preference.
_COORDINATE_COLUMN_SETS = [
    ("x", "y", "right", "bottom"),
    ("x", "y", "width", "height"),
    ("xc", "yc", "width", "height"),
    ("x", "y"),
    ("xc", "yc"),
]
_SCALES_BY_UNIT_REGEX: dict[str, CoordinateScale] = {
    r"%|pct|per ?_?cent": PERCENT_SCALE,
    r"norm(ali[sz]ed)?|frac(tion)?|rel(ative)?": FRACTION_SCALE,
    r"px|pixels?": "pixels",
}
# Rounding may make a box's `width` and `height` differ from its corners by this fraction.
_MAX_SIZE_MISMATCH_FRACTION = 0.1
MISSING_HEADER_MESSAGE = "no header names `frame`, `time` or `image`, with `count`, or `x` and `y`"


def read_parquet_labels(data: bytes) -> Iterator[Label]:
    """Yield the labels in the Parquet file `data`, whose column names serve as the header."""
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        if file.metadata.num_rows > MAX_LABEL_ROWS:
            raise LabelError(0, TOO_MANY_ROWS_MESSAGE)
        names = [name for name in file.schema_arrow.names if _identify_column(name)]
        records = (row for batch in file.iter_batches(columns=names) for row in batch.to_pylist())
        rows = (["" if cell is None else str(cell) for cell in row.values()] for row in records)
        yield from read_labels((0, names), enumerate(rows, 1), ".")
    except pa.ArrowException, OSError:
        raise LabelError(0, "the Parquet file is damaged") from None


def is_header_row(row: list[str]) -> bool:
    """Return whether `row` names a column that identifies a frame, and a count or x column."""
    columns = set(map(_identify_column, row))
    return bool(
        columns & {"frame", "time", "date", "image", "source"} and columns & {"count", "x", "xc"}
    )


def read_labels(
    header_row: TableRow, rows: Iterable[TableRow], decimal_separator: str | None
) -> list[Label]:
    """Return the labels in the `rows` below `header_row`, and raise LabelError for an invalid row.

    A class column, such as `label`, is ignored unless at least one of its values is a known class.
    """
    labels = list(_iter_labels(header_row, rows, decimal_separator))
    if any(map(classes.is_known_class, {row.class_name for row in labels})):
        return labels
    return [row._replace(class_name="") if row.class_name else row for row in labels]


def _identify_column(heading: str) -> str | None:
    """Return the canonical column name for `heading`, ignoring any unit, or None if unknown."""
    units_regex = "|".join([*_SCALES_BY_UNIT_REGEX, "utc", "local"])
    name = re.sub(rf"[(\[](s|{units_regex})[)\]]|[ _]({units_regex})$", "", heading.lower())
    return _COLUMNS_BY_ALIAS.get(re.sub(r"[^a-z0-9]", "", name))


def _parse_header(row_number: int, headings: list[str]) -> list[str | None]:
    """Return the canonical name of each of `headings`, with None for an unknown one.

    Raise LabelError if a column other than `class` or `image` is duplicated, or if there is neither
    `count` nor a complete set of coordinate columns.
    """
    columns = [_identify_column(heading) for heading in headings]
    for column in set(filter(None, columns)) - {"class", "image"}:
        if columns.count(column) > 1:
            duplicates = " and ".join(
                repr(heading) for heading in headings if _identify_column(heading) == column
            )
            raise LabelError(
                row_number, f"{duplicates} both look like the column `{column}`: rename one"
            )
    if not is_header_row(headings) or not (
        "count" in columns
        or any(set(column_set) <= set(columns) for column_set in _COORDINATE_COLUMN_SETS)
    ):
        raise LabelError(row_number, MISSING_HEADER_MESSAGE)
    return columns


def _iter_labels(
    header_row: TableRow, rows: Iterable[TableRow], decimal_separator: str | None
) -> Iterator[Label]:
    """Yield a label for each of `rows`, skipping blanks, comments, totals and repeated headers."""
    columns = _parse_header(*header_row)
    box_columns = next(
        (column_set for column_set in _COORDINATE_COLUMN_SETS if set(column_set) <= set(columns)),
        None,
    )
    x_heading = header_row[1][columns.index(box_columns[0])].lower() if box_columns else ""
    heading_scales: list[CoordinateScale] = [
        scale for regex, scale in _SCALES_BY_UNIT_REGEX.items() if re.search(regex, x_heading)
    ]
    header_scale = heading_scales[0] if heading_scales else "unknown"
    is_keyed_by_image = {"frame", "time", "date"}.isdisjoint(columns)
    for row_number, row in rows:
        fields = {
            column: cell
            for column, cell in zip(columns, row, strict=False)
            if column and cell.lower() not in cells.BLANK_CELL_VALUES
        }
        first_cell = next(filter(None, row), "")
        if (
            not fields
            or is_comment_or_total_row(row)
            or (first_cell[0].isalpha() and is_header_row(row))
        ):
            continue
        try:
            if len(row) > len(columns):
                raise ValueError("it has more cells than the header; is a comma not quoted?")
            frame_label = (
                _make_image_label(row_number, fields)
                if is_keyed_by_image
                else _make_frame_label(row_number, fields, decimal_separator)
            )
            if box_columns:
                yield frame_label._replace(
                    box=_parse_box(box_columns, fields, decimal_separator),
                    track_id=fields.get("track") or fields.get("id", ""),
                    class_name=fields.get("class", ""),
                    scale=_resolve_scale(box_columns, fields, decimal_separator, header_scale),
                )
            elif "count" in fields:
                yield frame_label._replace(
                    person_count=cells.parse_number(fields["count"], decimal_separator)
                )
        except ValueError as error:
            raise LabelError(row_number, str(error)) from None


def _make_image_label(row_number: int, fields: dict[str, str]) -> Label:
    """Return an empty label for the image that `fields` names under `image`, or else `source`."""
    if image_name := fields.get("image") or fields.get("source"):
        return Label(
            row_number, "image", image_name, fields.get("source", "") if "image" in fields else ""
        )
    raise ValueError("it names no image")


def _make_frame_label(
    row_number: int, fields: dict[str, str], decimal_separator: str | None
) -> Label:
    """Return an empty label for the frame index, the seconds or the datetime in `fields`."""
    source = fields.get("source", "").removeprefix("./")
    if "frame" in fields:
        frame_index = int(cells.parse_number(fields["frame"], decimal_separator, is_integer=True))
        return Label(row_number, "frame", frame_index, source)
    time_text = " ".join(fields[column] for column in ("date", "time") if column in fields)
    if not time_text:
        raise ValueError("it has no frame or time")
    seconds: FrameReference | None = cells.parse_elapsed_seconds(time_text)
    if seconds is None and re.fullmatch(r"-?[\d.,e]+", time_text):
        seconds = cells.parse_number(time_text, decimal_separator)
    if seconds is None:
        return Label(row_number, "time", cells.parse_datetime_candidates(time_text), source)
    return Label(row_number, "seconds", seconds, source)


def _parse_box(
    box_columns: tuple[str, ...], fields: dict[str, str], decimal_separator: str | None
) -> BoxCxcywh | None:
    """Return the box or point in the `box_columns` of `fields`, or None if all are blank."""
    missing_columns = [column for column in box_columns if column not in fields]
    if len(missing_columns) == len(box_columns):
        return None
    if missing_columns:
        raise ValueError(f"it has no {missing_columns[0]}")
    x, y, *extent = (
        cells.parse_number(fields[column].rstrip("% "), decimal_separator) for column in box_columns
    )
    if not extent:
        return label.make_point_box(x, y)
    if "xc" in box_columns:
        return x, y, extent[0], extent[1]
    make_box = label.make_box_from_xyxy if "right" in box_columns else label.make_box_from_xywh
    return make_box(x, y, *extent)


def _resolve_scale(
    box_columns: tuple[str, ...],
    fields: dict[str, str],
    decimal_separator: str | None,
    header_scale: CoordinateScale,
) -> CoordinateScale:
    """Return a row's coordinate scale, from a `%` in `fields`, `header_scale` or an image size.

    If a row has a box's corners, and a width and height that differ from the box's, those are the
    image's size.
    """
    if fields.get(box_columns[0], "").endswith("%"):
        return PERCENT_SCALE
    if header_scale in (PERCENT_SCALE, FRACTION_SCALE):
        return header_scale

    def parse_fields(*columns: str) -> list[float]:
        return [cells.parse_number(fields[column], decimal_separator) for column in columns]

    if fields.keys() >= {"image width", "image height"}:
        return label.parse_coordinate_scale(*parse_fields("image width", "image height"))
    if fields.keys() >= {"x", "y", "right", "bottom", "width", "height"}:
        left, top, right, bottom, width, height = parse_fields(
            "x", "y", "right", "bottom", "width", "height"
        )
        size_mismatch = abs(right - left - width) + abs(bottom - top - height)
        if size_mismatch > _MAX_SIZE_MISMATCH_FRACTION * (width + height):
            return label.parse_coordinate_scale(width, height)
    return header_scale
