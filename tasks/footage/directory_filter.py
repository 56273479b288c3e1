"""Selecting the directories of a recorder that a listing descends into."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime

from tasks.files import FileEntry
from tasks.footage import layouts
from tasks.footage.indexing import MAX_CLOCK_RESET_YEAR
from tasks.footage.layouts import LAYOUTS
from tasks.footage.location import FootageLocation
from tasks.timestamps import ONE_DAY, DateRange

_SYSTEM_NAME_PATTERN = re.compile(r"[.@#$].*|__MACOSX|lost\+found|System Volume Information")
_TRASH_NAME_PATTERN = re.compile(
    r"(network |files_)?trash(es|[-_ ]?(box|bin|can|folder|\d+))?|recycle[dr]?([-_ .]?bin)?"
    r"|deleted( items| files)?",
    re.IGNORECASE,
)
_DATE_SUFFIX_PATTERN = re.compile(r"(?:^|/)((?:19|20)\d\d)[-/_]?(\d\d)(?:[-/_]?(\d\d))?$")


def filter_directories(
    directories: Iterable[FileEntry], location: FootageLocation, period: DateRange | None
) -> list[FileEntry]:
    """Return the sibling `directories` that may contain the recordings of `location`'s camera.

    System directories, trash and other cameras' directories are excluded. With `period` and a
    layout that has patterns, so are those named for other dates, unless they may be misdated.
    """
    candidates = [
        directory for directory in directories if _can_contain_footage(directory, location)
    ]
    # In the generic layout, a directory's date may be that of an export, not of its recordings.
    if not (period and location.layout.patterns):
        return candidates
    path_dates = [
        _parse_path_date(directory.url.removeprefix(location.url)) for directory in candidates
    ]
    sibling_years = {path_date[0] for path_date in path_dates if path_date}
    return [
        directory
        for directory, path_date in zip(candidates, path_dates, strict=True)
        if not path_date
        or _is_near_period(path_date, period)
        or _is_possibly_misdated(directory, path_date, period, sibling_years)
    ]


def _can_contain_footage(directory: FileEntry, location: FootageLocation) -> bool:
    """Return False for a system directory, a trash directory or that of another camera."""
    if _SYSTEM_NAME_PATTERN.fullmatch(directory.name):
        return False
    if _TRASH_NAME_PATTERN.fullmatch(directory.name):  # a camera may also be called "trash"
        is_camera_directory = any(
            layouts.get_directory_camera(layout, directory.url) for layout in LAYOUTS.values()
        )
        if not is_camera_directory and directory.name.lower() != location.name_in_paths:
            return False
    camera_name = layouts.get_directory_camera(location.layout, directory.url)
    return not camera_name or location.has_name(camera_name)


def _parse_path_date(path: str) -> tuple[int, ...]:
    """Return the (year, month) or (year, month, day) that ends `path`, or () if there is none."""
    match = _DATE_SUFFIX_PATTERN.search(path)
    return tuple(int(digits) for digits in match.groups() if digits) if match else ()


def _is_near_period(path_date: tuple[int, ...], period: DateRange) -> bool:
    """Return whether the month or day `path_date` overlaps `period` plus a day at either end."""
    earliest, latest = (
        day.timetuple()[: len(path_date)] for day in (period[0] - ONE_DAY, period[1] + ONE_DAY)
    )
    return earliest <= path_date <= latest


def _is_possibly_misdated(
    directory: FileEntry, path_date: tuple[int, ...], period: DateRange, sibling_years: set[int]
) -> bool:
    """Return whether a recorder with a wrong clock may have put `period`'s footage in `directory`.

    That is so if `path_date` is in a clock reset year or the future, in an old year that none of
    `sibling_years` follows, or in an earlier year although `directory` was modified in `period`.
    """
    tomorrow = (date.today() + ONE_DAY).timetuple()[: len(path_date)]  # noqa: DTZ011
    modification_day = datetime.fromtimestamp(directory.mtime_seconds, UTC).date()
    year = path_date[0]
    is_isolated_year = year + 1 < period[0].year and year + 1 not in sibling_years
    is_modified_in_period = (
        period[0] - ONE_DAY <= modification_day <= period[1] + ONE_DAY and year < period[0].year
    )
    return (
        year <= MAX_CLOCK_RESET_YEAR
        or path_date > tomorrow
        or is_isolated_year
        or is_modified_in_period
    )
