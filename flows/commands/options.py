"""The parameters that commands share, each declared once with its type, flag and help text."""

from collections.abc import Callable, Sequence
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, Token

Location = str | Path
Locations = Location | list[Location]


def make_option(
    metavar: str,
    help: str,
    parse_value: Callable[[str], Any] = str,
    *,
    name: str | None = None,
    is_list: bool = False,
) -> Parameter:
    """Return a Cyclopts parameter that converts each token with `parse_value`.

    If `is_list`, its value is the list of all tokens, and otherwise the last one. `name` overrides
    the flag that is derived from the parameter's name.
    """

    def convert_tokens(_: object, tokens: Sequence[Token]) -> Any:
        values = [parse_value(token.value) for token in tokens]
        return values if is_list else values[-1]

    # A positional list consumes all remaining tokens. A flag takes one per occurrence.
    token_count = -1 if is_list and not (name or "").startswith("-") else 1
    return Parameter(
        name=name,
        metavar=metavar,
        help=help,
        converter=convert_tokens,
        n_tokens=token_count,
        allow_repeating=True,
        accepts_keys=False,
    )


def make_flag(help: str) -> Parameter:
    """Return a Cyclopts parameter for a boolean flag, with the help text `help`."""
    return Parameter(help=help)


def make_value_parser(parse_value: Callable[[str], Any], expected: str) -> Callable[[str], Any]:
    """Wrap `parse_value` so that its ValueError reads "'<text>' is not <expected>"."""

    def parse_text(text: str) -> Any:
        try:
            return parse_value(text)
        except ValueError:
            raise ValueError(f"{text!r} is not {expected}") from None

    return parse_text


def _parse_iso_date_or_datetime(text: str) -> date | datetime:
    try:
        return date.fromisoformat(text)
    except ValueError:
        return datetime.fromisoformat(text)


parse_float = make_value_parser(float, "a number")
parse_integer = make_value_parser(int, "a whole number")
parse_date = make_value_parser(date.fromisoformat, "a date such as 2026-03-01")
parse_datetime = make_value_parser(datetime.fromisoformat, "a time such as 2026-03-01T08:00")
parse_date_or_datetime = make_value_parser(
    _parse_iso_date_or_datetime, "a date such as 2026-03-01, or a time such as 2026-03-01T08:00"
)

FOOTAGE_HELP = "A video, a folder or an s3:// URL"
FOOTAGE_OR_SITE_HELP = f"{FOOTAGE_HELP}; or one site file, with --camera."

FootageOrSite = Annotated[Locations, make_option("FOOTAGE...", FOOTAGE_OR_SITE_HELP, is_list=True)]
Site = Annotated[Location, make_option("SITE", "The site file.")]
OptionalSite = Annotated[
    Location | None, make_option("SITE", "A site file. Without one, give --store.")
]
Store = Annotated[
    Location | None, make_option("STORE", "A folder or an s3:// URL (default: peoplecount-store).")
]
Camera = Annotated[
    str | None,
    make_option("NAME", "The camera (default: the footage's name, or all that there are)."),
]
Labels = Annotated[
    Locations | None,
    make_option(
        "FILE",
        "Labels (a file, a zip or a folder), or a clicker's sheet. Give one for each FOOTAGE.",
        name="--labels",
        is_list=True,
    ),
]
Weights = Annotated[Location | None, make_option("FILE", "A weights file.")]
Shapes = Annotated[
    Location | None, make_option("FILE", "Masks, zones, lines and heights, as `setup` saves them.")
]
Fps = Annotated[
    float | None,
    make_option(
        "N", "The rate at which the footage was filmed, in place of any timestamps.", parse_float
    ),
]
Start = Annotated[
    datetime | None,
    make_option("TIME", "The start of a recording that does not tell its own.", parse_datetime),
]
Timezone = Annotated[
    str | None,
    make_option(
        "ZONE", "The time zone of days, and of times without an offset (default: this machine's)."
    ),
]
Rate = Annotated[
    float | None,
    make_option("N", "How many frames a second to analyse (default: 7.5).", parse_float),
]
FirstDate = Annotated[date | None, make_option("DATE", "The first day.", parse_date, name="--from")]
LastDate = Annotated[date | None, make_option("DATE", "The last day.", parse_date, name="--to")]
FirstDateOrTime = Annotated[
    datetime | date | None,
    make_option(
        "DATE",
        "With a site file: the first day, or a time (default: yesterday).",
        parse_date_or_datetime,
        name="--from",
    ),
]
Redo = Annotated[
    bool,
    make_flag(
        "Extract counted footage again, and restate it, where its points are pruned or would now "
        "differ: by a new version, a new rate, or files that have changed or come late."
    ),
]
Workers = Annotated[
    int | None,
    make_option(
        "N", "How many local Dask workers to start (default: one for each core).", parse_integer
    ),
]
Scheduler = Annotated[
    str | None, make_option("ADDRESS", "A Dask scheduler to use in place of local workers.")
]
StoreOrSite = Annotated[
    Location | None, make_option("STORE", "A store or a site file (default: peoplecount-store).")
]
Detector = Annotated[
    Location | None,
    make_option(
        "DETECTOR",
        "The detector: a name on huggingface.co, a folder, an .onnx file, or none (default: DETR, "
        "which is downloaded once).",
    ),
]
LookEvery = Annotated[
    float | None,
    make_option(
        "SECONDS", "Seconds of footage for each pass of the detector (default: 60).", parse_float
    ),
]
