"""The commands that withdraw and restore published counts. They need neither Prefect nor Dask."""

from datetime import date, datetime
from typing import TYPE_CHECKING, Annotated

from flows.commands import options
from flows.commands.options import make_option

if TYPE_CHECKING:
    from tasks.commands.results import RunResult

RequiredCameraOption = Annotated[str, make_option("NAME", "The camera.")]
IntervalStartOption = Annotated[
    datetime | date,
    make_option(
        "TIME", "The first day, or a local time.", options.parse_date_or_datetime, name="--from"
    ),
]
IntervalEndOption = Annotated[
    datetime | date | None,
    make_option(
        "TIME",
        "The last day, or the local time to stop at (default: the end of the first day).",
        options.parse_date_or_datetime,
        name="--to",
    ),
]
ReasonOption = Annotated[str, make_option("TEXT", "Why. It is kept in the `restatements` table.")]


def withdraw(
    site: options.OptionalSite = None,
    *,
    camera: RequiredCameraOption,
    first: IntervalStartOption,
    last: IntervalEndOption = None,
    reason: ReasonOption,
    store: options.Store = None,
) -> "RunResult":
    """Take a camera's hours or days back. Their counts are null until they are restored."""
    from tasks.commands.selection import CommandSettings, select_counted_cameras
    from tasks.commands.withdraw import run_withdraw

    selection = select_counted_cameras(site, camera, CommandSettings(store=store))
    return run_withdraw(selection, (first, last), reason)


def restore(
    site: options.OptionalSite = None,
    *,
    camera: RequiredCameraOption,
    first: IntervalStartOption,
    last: IntervalEndOption = None,
    reason: ReasonOption = "",
    store: options.Store = None,
) -> "RunResult":
    """Publish withdrawn hours or days again."""
    from tasks.commands.selection import CommandSettings, select_counted_cameras
    from tasks.commands.withdraw import run_restore

    selection = select_counted_cameras(site, camera, CommandSettings(store=store))
    return run_restore(selection, (first, last), reason)
