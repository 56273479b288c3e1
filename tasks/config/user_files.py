"""Loading, validating and saving the files that users edit: weights, shapes and site files."""

import json
import re
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ValidationError

from countcore.errors import InputError
from countcore.geometry.shapes import Shapes
from countcore.models import weights
from countcore.models.weights import Weights
from countcore.vision import points
from tasks import files
from tasks.files import Location

MAX_USER_FILE_BYTES = 8 * 2**20
MAX_SHAPES_PER_VIEW = 500
"""The limit on a view's masks, zones and lines together, since each costs time on every frame."""


def load_weights(location: Location) -> Weights:
    """Load a weights file. Raise InputError if it is missing, invalid or from a newer version."""
    url = files.resolve_url(location)
    content = load_json(url, "weights file")
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise InputError(f"{url} is not a weights file: `peoplecount calibrate` makes one")
    if content["format"] > weights.WEIGHTS_FORMAT_VERSION:
        raise InputError(f"{url} has weights format {content['format']}: upgrade peoplecount")
    loaded_weights = validate_content(Weights, content, url)
    if loaded_weights.extraction.version > points.EXTRACTOR_VERSION:
        raise InputError(f"{url} was calibrated with a newer extractor: upgrade peoplecount")
    return loaded_weights


def load_shapes(location: Location) -> Shapes:
    """Load a shapes file. Raise InputError if it is missing or invalid."""
    url = files.resolve_url(location)
    return validate_shapes(load_json(url, "shapes file"), url)


def validate_shapes(content: Any, url: str) -> Shapes:
    """Return the parsed JSON `content` as one view's shapes.

    Raise InputError, prefixed with `url`, if it is invalid or exceeds `MAX_SHAPES_PER_VIEW`.
    """
    shapes = validate_content(Shapes, content, url)
    shape_count = len(shapes.masks) + len(shapes.zones) + len(shapes.lines)
    if shape_count > MAX_SHAPES_PER_VIEW:
        raise InputError(
            f"{url}: a view may have {MAX_SHAPES_PER_VIEW} masks, zones and lines at most, "
            f"not {shape_count:,}"
        )
    return shapes


def save_json(location: Location, model: BaseModel) -> str:
    """Write `model` as indented JSON, each list of numbers on one line, and return the URL."""
    text = model.model_dump_json(indent=2)
    url = files.resolve_url(location)
    text = re.sub(r"\[\n[-+\d\s.,e]+\]", lambda match: json.dumps(json.loads(match[0])), text)
    files.write_file(url, f"{text}\n".encode())
    return url


def validate_content[Model: BaseModel](model_class: type[Model], content: Any, url: str) -> Model:
    """Return `content` validated as `model_class`.

    Raise InputError, prefixed with `url`, for the first unknown key, with a suggested spelling, or
    else for the first invalid one.
    """
    try:
        return model_class.model_validate(content)
    except ValidationError as validation_error:
        error = min(
            validation_error.errors(), key=lambda details: details["type"] != "extra_forbidden"
        )
        key_path = ".".join(str(component) for component in error["loc"])
        message = error["msg"].removeprefix("Value error, ")
        if error["type"] == "extra_forbidden":
            message = "unknown key" + format_suggestion(
                str(error["loc"][-1]), _collect_schema_keys(model_class)
            )
        elif error["type"] == "missing":
            message = "is missing"
        raise InputError(
            f"{url}: {key_path}: {message}" if key_path else f"{url}: {message}"
        ) from None


def format_suggestion(word: str, candidates: Any) -> str:
    """Return "; did you mean 'x'?" for the string in `candidates` closest to `word`, or ""."""
    candidates_by_lower_case = {candidate.lower(): candidate for candidate in candidates}
    matches = get_close_matches(word.lower(), candidates_by_lower_case, 1)
    return f"; did you mean {candidates_by_lower_case[matches[0]]!r}?" if matches else ""


def _collect_schema_keys(model_class: type[BaseModel]) -> set[str]:
    """Return the keys of `model_class` and of every model nested in it."""
    schema = model_class.model_json_schema()
    definitions = [schema, *schema.get("$defs", {}).values()]
    return {key for definition in definitions for key in definition.get("properties", {})}


def load_json(url: str, description: str) -> Any:
    """Parse the JSON file at `url`. An InputError refers to the file by `description`."""
    try:
        return json.loads(files.read_file_with_limit(url, description, MAX_USER_FILE_BYTES))
    except json.JSONDecodeError as error:
        raise InputError(f"{url}, line {error.lineno}: it is not JSON ({error.msg})") from None
    except UnicodeDecodeError, RecursionError:
        raise InputError(f"{url} is not a {description}: it is not JSON") from None
