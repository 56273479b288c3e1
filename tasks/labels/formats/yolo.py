"""Reader for YOLO: a text file of normalised coordinates for each image, and a class list."""

import re
from collections.abc import Iterator, Mapping

import yaml

from tasks.labels.delimited_text import decode_non_blank_lines
from tasks.labels.label import (
    FRACTION_SCALE,
    BoxCxcywh,
    Label,
    LabelError,
    make_bounding_box,
    parse_finite_float,
)

CLASS_NAMES_FILE_PATTERN = re.compile(
    r"(classes|_darknet|labels?)\.(txt|labels)|.*\.(names|ya?ml)", re.IGNORECASE
)
_ROW_PATTERN = re.compile(rb"(\xef\xbb\xbf)?\s*\d+(\.0*)?([ \t]+-?[01](\.\d*)?(e-\d+)?){4,}(\s|$)")
_IMAGE_LIST_FILE_PATTERN = re.compile(r"(train|val(id)?(ation)?|test|default)\.txt", re.IGNORECASE)
_MAX_BOX_VALUES = 5  # a score or an id may follow a box; more values are a polygon or a pose


def has_format_signature(data: bytes) -> bool:
    """Return whether `data` starts with a class id and at least four normalised coordinates."""
    return bool(_ROW_PATTERN.match(data))


def read_labels(data_by_path: Mapping[str, bytes]) -> Iterator[Label]:
    """Yield the labels in `data_by_path`, the contents of a YOLO export's files.

    An image that a list such as `train.txt` names, and that has no label file, is an empty frame.
    """
    class_names, is_pose = _parse_class_list(data_by_path)
    lines_by_stem: dict[str, list[str]] = {}
    for path, data in data_by_path.items():
        file_name = path.rpartition("/")[2]
        if _IMAGE_LIST_FILE_PATTERN.fullmatch(file_name) and not has_format_signature(data):
            lines_by_stem |= {
                _get_stem(image_path): []
                for image_path in decode_non_blank_lines(data)
                if _get_stem(image_path) not in lines_by_stem
            }
        elif (
            file_name.endswith(".txt")
            and not CLASS_NAMES_FILE_PATTERN.fullmatch(file_name)
            and not _is_documentation(file_name)
        ):
            lines_by_stem[_get_stem(path)] = decode_non_blank_lines(data)
    for stem, lines in lines_by_stem.items():
        image_label = Label(0, "image", f"{stem}.txt", scale=FRACTION_SCALE)
        yield image_label
        for line in lines:
            try:
                class_id, *values = map(parse_finite_float, line.split())
                box = _make_box(values, is_pose)
                class_name = class_names.get(int(class_id), f"class {class_id:g}")
            except ValueError:
                raise LabelError(0, f"{stem}.txt: {line[:40]!r} is not a class and a box") from None
            yield image_label._replace(box=box, class_name=class_name)


def _get_stem(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2].rpartition(".")[0]


def _is_documentation(file_name: str) -> bool:
    return file_name.lower().startswith(("readme", "licen", "notes"))


def _make_box(values: list[float], is_pose: bool) -> BoxCxcywh:
    """Return the box that `values` start with, or their bounding box if they are a polygon."""
    if is_pose or len(values) <= _MAX_BOX_VALUES:
        x, y, width, height = values[:4]
        return x, y, width, height
    return make_bounding_box(zip(values[::2], values[1::2], strict=False))


def _parse_class_list(data_by_path: Mapping[str, bytes]) -> tuple[dict[int, str], bool]:
    """Return the class names by id, and whether the data set has pose keypoints.

    Without a class list, COCO's ids are assumed, in which 0 is a person.
    """
    for path, data in data_by_path.items():
        if path.lower().endswith((".yaml", ".yml")):
            try:
                config = yaml.safe_load(data)
                names = config["names"]
                id_name_pairs = names.items() if isinstance(names, dict) else enumerate(names)
                return (
                    {int(class_id): _format_class_name(name) for class_id, name in id_name_pairs},
                    "kpt_shape" in config,
                )
            except KeyError, TypeError:  # an unrelated YAML file
                continue
            except yaml.YAMLError, ValueError, RecursionError:
                raise LabelError(0, f"the class names in {path} cannot be read") from None
        if CLASS_NAMES_FILE_PATTERN.fullmatch(path.rpartition("/")[2]):
            return dict(enumerate(decode_non_blank_lines(data))), False
    return {0: "person"}, False


def _format_class_name(value: object) -> str:
    """Return the YAML scalar `value` as text, and raise ValueError for a list or a mapping."""
    if isinstance(value, list | dict):
        raise ValueError
    return str(value)
