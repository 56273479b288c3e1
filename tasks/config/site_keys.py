"""The schema of the site file. The reference manual is generated from its field descriptions."""

import re
from collections.abc import Callable
from datetime import date, datetime
from functools import cache, partial
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from countcore.detection.detections_table import (
    DEFAULT_INFERENCE_PERIOD_SECONDS,
    MAX_INFERENCE_PERIOD_SECONDS,
    MIN_INFERENCE_PERIOD_SECONDS,
)
from countcore.errors import InputError
from countcore.frozen_model import FrozenModel
from countcore.geometry.shapes import Point2D, Polygon, Shapes, Zone
from countcore.vision.frame_sampling import DEFAULT_RATE_FPS, MAX_RATE_FPS, MIN_RATE_FPS
from tasks.config import user_files
from tasks.config.camera import CAMERA_NAME_PATTERN
from tasks.config.hours import (
    ALWAYS_OPEN,
    OpeningInterval,
    WeeklyHours,
    parse_intervals,
    parse_weekly_hours,
)
from tasks.detector import specification
from tasks.footage.layouts import parse_layout
from tasks.footage.recording import MAX_FPS

_CRON_FIELD_COUNT = 5
_DATE_KEY_PATTERN = re.compile(r"([12]\d{3})[-/.](\d\d?)[-/.](\d\d?)")


@cache
def parse_timezone(name: str) -> ZoneInfo:
    """Return the IANA time zone `name`, ignoring case. Raise InputError if it is unknown."""
    canonical_names = {timezone.lower(): timezone for timezone in available_timezones()}
    if name.strip().lower() not in canonical_names:
        hint = user_files.format_suggestion(name, canonical_names.values())
        raise InputError(f"unknown time zone {name!r}{hint}")
    return ZoneInfo(canonical_names[name.strip().lower()])


def _validate_cron(text: str) -> str:
    """Return `text` if it is a five-field cron schedule that Prefect can run.

    Six fields are ambiguous: Prefect reads seconds from the last, other schedulers from the first.
    """
    if len(text.split()) != _CRON_FIELD_COUNT:
        raise ValueError(
            f"{text!r} is not a cron schedule: give minute, hour, day, month and weekday, as in "
            "'0 2 * * *'"
        )
    if re.search(r"LW|\dL", text, re.IGNORECASE):
        raise ValueError(f"Prefect cannot run {text!r}: it knows no LW, and no L after a weekday")
    try:
        CronSim(text, datetime(2000, 1, 1))
    except CronSimError as error:
        raise ValueError(f"{text!r} is not a cron schedule ({error})") from None
    return text


def _validate_layout(name: str) -> str:
    parse_layout(name)
    return name


def _parse_iso_date(value: Any) -> Any:
    """Parse a quoted date or datetime, and pass a native TOML one through.

    Pydantic's own parser would accept a number as an epoch time.
    """
    if isinstance(value, date):
        return value
    try:
        return datetime.fromisoformat(str(value).strip().replace("/", "-"))
    except ValueError:
        raise ValueError(f"write {value!r} as YYYY-MM-DD, or as YYYY-MM-DD HH:MM:SS") from None


def _parse_date_table[T](parse_value: Callable[[Any], T], table: Any) -> dict[date, T]:
    """Parse the keys of `table` as dates and its values with `parse_value`, and sort it by date."""
    if not isinstance(table, dict):
        raise ValueError(f'write {table!r} as a table, such as {{ 2027-01-08 = "09:00-17:00" }}')
    values_by_date: dict[date, T] = {}
    for key, value in table.items():
        if not (match := _DATE_KEY_PATTERN.fullmatch(str(key).strip())):
            raise ValueError(f"write the date {key!r} as YYYY-MM-DD")
        try:
            day = date(*map(int, match.groups()))
            if day in values_by_date:
                raise ValueError("the date is given twice")
            values_by_date[day] = parse_value(value)
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from None
    return dict(sorted(values_by_date.items()))


def _normalise_keyword(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _ensure_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _normalise_footage_entries(value: Any) -> Any:
    """Return `value` as a list of tables, in which a string stands for its `path`."""
    return [{"path": entry} if isinstance(entry, str) else entry for entry in _ensure_list(value)]


PathString = Annotated[
    str, Field(min_length=1), AfterValidator(lambda text: text.replace("\\", "/"))
]
SamplingRate = Annotated[float, Field(ge=MIN_RATE_FPS, le=MAX_RATE_FPS)]
DetectionPeriodSeconds = Annotated[
    float, Field(ge=MIN_INFERENCE_PERIOD_SECONDS, le=MAX_INFERENCE_PERIOD_SECONDS)
]
StringList = Annotated[list[str], BeforeValidator(_ensure_list)]
DateList = Annotated[
    list[Annotated[date, BeforeValidator(_parse_iso_date)]], BeforeValidator(_ensure_list)
]
UnitFraction = Annotated[float, Field(ge=0, le=1)]


class _RecorderKeys(FrozenModel):
    """The keys that say how to interpret footage, set on a camera or on one `footage` entry."""

    layout: Annotated[str, AfterValidator(_validate_layout)] = Field(
        "generic", description="A recorder's name, or a path pattern."
    )
    clock: Annotated[Literal["local", "utc"], BeforeValidator(_normalise_keyword)] | None = Field(
        None, description="The clock of the times in paths, if not the layout's."
    )
    recorder_name: str | None = Field(
        None, description="The camera's name in the recorder's paths, if not its own."
    )
    fps: PositiveFloat | None = Field(None, description="The rate of footage without timestamps.")
    true_fps: Annotated[float, Field(ge=MIN_RATE_FPS, le=MAX_FPS)] | None = Field(
        None, description="The rate of all its footage, where the stamps are wrong: a time-lapse."
    )


class FootageKeys(_RecorderKeys):
    """One entry of a camera's `footage`. The keys that it sets override the camera's."""

    path: PathString


class ViewKeys(FrozenModel):
    """The keys that give a view's weights and shapes."""

    weights: PathString | None = Field(
        None, description="The weights file. Without one, the camera calibrates itself."
    )
    shapes: PathString | None = Field(
        None, description="A shapes file, as `peoplecount setup` saves it."
    )
    size: tuple[PositiveInt, PositiveInt] | None = Field(
        None, description="The width and height of the picture that its shapes were drawn on."
    )
    masks: list[Polygon] = Field([], description="Polygons in which nothing is counted.")
    zones: dict[str, Zone] = Field(
        {}, description="Named polygons, or tables of `polygon` and `limit`."
    )
    lines: dict[str, tuple[Point2D, Point2D]] = Field({}, description="Named pairs of points.")

    def merge_shapes(self, file_shapes: Shapes) -> Shapes:
        """Return `file_shapes` plus the view's inline shapes, which win where names collide."""
        return file_shapes.replace(
            size=file_shapes.size or self.size,
            masks=file_shapes.masks + self.masks,
            zones=file_shapes.zones | self.zones,
            lines=file_shapes.lines | self.lines,
        )


class DatedViewKeys(ViewKeys):
    """One entry of a camera's `views`, which applies from the time in its `from` key."""

    since: Annotated[datetime | date, BeforeValidator(_parse_iso_date)] = Field(alias="from")


class CameraKeys(ViewKeys, _RecorderKeys):
    """The keys of a `[cameras.NAME]` table."""

    footage: Annotated[
        list[FootageKeys], BeforeValidator(_normalise_footage_entries), Field(min_length=1)
    ] = Field(
        description=(
            "A folder or URL, or a list. An entry may be a table of `path` and its own "
            "`layout`, `clock`, `recorder_name`, `fps` and `true_fps`."
        )
    )
    display_name: str = Field("", description="Shown in reports, in place of the camera's name.")
    tags: list[str] = Field([], description="For grouping cameras in queries.")
    views: list[DatedViewKeys] = Field(
        [], description="Later views: each has `from`, and its own weights and shapes."
    )
    min_coverage: UnitFraction | None = Field(None, description="In place of the site's.")
    rate: SamplingRate | None = Field(None, description="In place of the site's.")
    detector: PathString | None = Field(None, description="In place of the site's.")
    look_every: DetectionPeriodSeconds | None = Field(None, description="In place of the site's.")
    records: (
        Annotated[Literal["continuous", "motion"], BeforeValidator(_normalise_keyword)] | None
    ) = Field(None, description="With `motion`, the time between its clips counts as empty.")
    longest_silence_hours: float = Field(
        24, gt=0, le=168, description="With `motion`, a longer time without a clip is missing."
    )
    retired: date | None = Field(None, description="The first day on which no footage is expected.")


class PlaceKeys(FrozenModel):
    """The keys of a `[places.NAME]` table."""

    entrances: StringList = Field(
        min_length=1,
        description="Each is `CAMERA.LINE:forward` or `CAMERA.LINE:backward`: the way that is in.",
    )
    hours: Annotated[WeeklyHours, BeforeValidator(parse_weekly_hours)] = Field(
        ALWAYS_OPEN, description="A table of days and their opening hours (default: always open)."
    )
    hours_from: Annotated[
        dict[date, WeeklyHours], BeforeValidator(partial(_parse_date_table, parse_weekly_hours))
    ] = Field({}, description="A table of dates, each with the weekly hours that hold from it on.")
    hours_on: Annotated[
        dict[date, list[OpeningInterval]],
        BeforeValidator(partial(_parse_date_table, parse_intervals)),
    ] = Field({}, description="A table of dates, each with the hours of that day alone.")
    closed: DateList = Field([], description="Dates on which it does not open.")
    capacity: PositiveFloat | None = Field(None, description="The most people allowed inside.")
    cameras: StringList = Field(
        [], description="Further cameras that matter only while it is open."
    )
    display_name: str = Field("", description="Shown in messages, for the place's name.")


class ClusterKeys(FrozenModel):
    """The keys of the `[cluster]` table: a local worker count, or a Dask scheduler's address."""

    workers: PositiveInt | None = None
    scheduler: str | None = None


class SiteKeys(FrozenModel):
    """The top-level keys of a site file."""

    store: PathString = Field(description="A folder or an `s3://` URL.")
    timezone: Annotated[str, AfterValidator(lambda name: parse_timezone(name).key)] = Field(
        description="Days and the schedule are in this zone."
    )
    name: str = Field("People counts", description="The reports' title.")
    schedule: Annotated[str, AfterValidator(_validate_cron)] = Field(
        "0 2 * * *", description="When `serve` runs `nightly`, as cron."
    )
    lookback_days: int = Field(
        7, ge=0, le=3660, description="How many days back late uploads are looked for."
    )
    rate: SamplingRate = Field(DEFAULT_RATE_FPS, description="Frames analysed a second.")
    detector: PathString | None = Field(
        None,
        description=f"A name on huggingface.co, a folder, an `.onnx` file or `none` "
        f"(default: `{specification.DEFAULT_DETECTOR}`).",
    )
    look_every: DetectionPeriodSeconds = Field(
        DEFAULT_INFERENCE_PERIOD_SECONDS,
        description="Seconds of footage for each pass of the detector.",
    )
    min_coverage: UnitFraction = Field(
        0.8, description="A day with a smaller counted share fails the run."
    )
    stale_hours: PositiveFloat = Field(
        36, description="`status` fails for a camera not counted for this long."
    )
    cluster: ClusterKeys = Field(
        ClusterKeys(), description="`workers` for a local cluster, or a `scheduler` address."
    )
    cameras: dict[str, CameraKeys] = Field(
        min_length=1, description="A table for each camera, under its name in the store."
    )
    places: dict[str, PlaceKeys] = Field({}, description="A table for each place.")
    export: PathString | None = Field(
        None, description="A folder or URL in which flat files are kept up to date."
    )
    notify: StringList = Field(
        [], description="Apprise URLs to tell when a night needs attention. `${NAME}` is a secret."
    )
    digest: bool = Field(False, description="Whether they also get yesterday's figures each day.")

    @model_validator(mode="after")
    def _check_names_and_digest(self) -> Self:
        """Reject invalid names, names that differ only in case, and `digest` without `notify`."""
        for key, names in (("cameras", self.cameras), ("places", self.places)):
            for name in names:
                if not CAMERA_NAME_PATTERN.fullmatch(name):
                    raise ValueError(
                        f"{key}.{name}: a name is a letter, then letters, digits, - and _; "
                        "put the rest in display_name"
                    )
                if sum(other_name.lower() == name.lower() for other_name in names) > 1:
                    raise ValueError(f"{key}.{name}: another's name differs only in case")
        if self.digest and not self.notify:
            raise ValueError("digest: there is nobody to send it to; set `notify` too")
        return self
