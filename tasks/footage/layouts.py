"""Parsing a recording's start time and camera from its path. To add a recorder, extend LAYOUTS."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from functools import cache
from typing import Literal
from zoneinfo import ZoneInfo

from countcore.errors import InputError
from tasks.footage import path_timestamps
from tasks.footage.path_timestamps import TimestampFields
from tasks.timestamps import to_timestamp_us

_REGEX_BY_PATTERN_CODE = {
    "%Y": r"(?P<Y>\d{4})",
    "%y": r"(?P<y>\d\d)",
    **{f"%{code}": rf"(?P<{code}>\d\d)" for code in "mdHMS"},
    **{f"%-{code}": rf"(?P<{code}>\d\d?)" for code in "mdH"},
    **dict.fromkeys(("%I", "%-I"), r"(?P<H>1[0-2]|0?[1-9])"),
    "%p": r"(?P<p>[AP])\.?M\.?",
    "%s": r"(?P<s>\d{13}|\d{10})",
    "%z": r"(?P<z>Z|[+-]\d\d:?\d\d|(?:GMT|UTC)(?:[+-]\d\d?(?:[:.]?\d\d)?)?)",
    "%%": "%",
    "{camera}": r"(?P<camera>[^/]+?)",
    "{name}": r"(?P<name>[^/]+?)",
    "{dst}": r"(?P<dst>DST|)",
    "*": r"[^/]*?",
}


@dataclass(frozen=True)
class Layout:
    """A recorder's convention for the paths of its recordings."""

    patterns: tuple[str, ...]
    """The patterns to try on the end of a path. With none, the path is searched for a time."""
    clock: Literal["local", "utc"] = "local"
    """The time zone of a time in a path that gives no UTC offset."""


LAYOUTS = {
    "generic": Layout(()),
    "frigate": Layout(("%Y-%m-%d/%H/{camera}/%M.%S.*",), "utc"),
    "dahua": Layout(
        (
            "%Y-%m-%d/{name}/dav/%H/*.%M.%S-*.*",
            "%Y-%m-%d/{name}/%H.%M.%S-*.*",
            "{name}/%Y-%m-%d/%H.%M.%S-*.*",
            "{name}_main_%Y%m%d%H%M%S_*.*",
        )
    ),
    "reolink": Layout(("Rec*_{dst}%Y%m%d_%H%M%S_*.*", "{name}_%Y%m%d%H%M%S.*")),
    "blueiris": Layout(
        (
            "{camera}.%Y%m%d_%H%M%S%z*.*",
            "{camera}.%Y%m%d_%H%M%S*.*",
            "%Y%m%d_%H%M%S%z*.{camera}.*",
            "%Y%m%d_%H%M%S*.{camera}.*",
            "{camera} %Y-%m-%d %I.%M.%S %p*.*",
        )
    ),
    "unifi": Layout(
        (
            "{name} - %-m-%-d-%Y, %I.%M.%S%p*.*",
            "{name} %-m-%-d-%Y, %H.%M.%S %z - *.*",
            "{name} - %Y-%m-%d - %H.%M.%S%z*.*",
        )
    ),
    "zoneminder": Layout(
        ("{name}/%y/%m/%d/%H/%M/%S/*-video.*", "{name}/%Y-%m-%d/*/*-video.*"),
    ),
    "viseron": Layout(("{name}/%s.m4s",)),
}


@dataclass(frozen=True)
class PathMatch:
    """The start time and camera name that were parsed from a path."""

    candidate_starts_us: tuple[int, ...]
    """The timestamps that the path may mean: two in the hour that repeats when summer time ends."""
    camera_name: str | None = None
    """The `{camera}` field: the recorder's name for the camera, where cameras share a directory."""
    optional_camera_name: str | None = None
    """The `{name}` field: the recorder's name for the camera, where sharing is only possible."""
    day: date | None = None
    """The date of a path that gives no time of day, and therefore no candidate starts."""
    ambiguous_digits: str = ""
    """The digits of a time without separators, which other files may show to be a counter or id."""


def parse_layout(name: str, clock: Literal["local", "utc"] | None = None) -> Layout:
    """Return the layout for `name`, which is a recorder in `LAYOUTS` or a user's path pattern.

    `clock` overrides the layout's own. Raise InputError for an unknown name or invalid pattern.
    """
    if builtin_layout := LAYOUTS.get(re.sub(r"[-_ ]", "", name.lower())):
        return Layout(builtin_layout.patterns, clock or builtin_layout.clock)
    if "%" not in name:
        raise InputError(f"unknown layout {name!r}: use {', '.join(LAYOUTS)}, or a pattern")
    group_names = set(_compile_pattern(name).groupindex)
    if "s" not in group_names and not (group_names >= set("mdH") and group_names & set("Yy")):
        raise InputError(f"the pattern {name!r} needs %Y, %m, %d and %H, or %s")
    if bool(re.search("%-?I", name)) != ("p" in group_names):
        raise InputError(f"the pattern {name!r} needs both %I and %p for a 12-hour clock")
    return Layout((name,), clock or "local")


def match_layout(
    layout: Layout, url: str, tzinfo: ZoneInfo, source: str | None = None
) -> PathMatch | None:
    """Parse `url` with `layout`, and return the first match with a valid date, or None.

    Local times are in `tzinfo`. `source` is the path relative to the footage directory, which the
    generic layout trusts more than the directories above it; None means all of `url`.
    """
    candidates = (
        _iter_pattern_matches(layout, url)
        if layout.patterns
        else path_timestamps.iter_timestamp_candidates(url, source or url)
    )
    for fields in candidates:
        camera_names = fields.get("camera"), fields.get("name")
        with suppress(ValueError):
            if not fields.get("H") and not fields.get("s"):
                return PathMatch((), *camera_names, day=_to_naive_datetime(fields).date())
            starts_us = _compute_candidate_starts(
                fields, ZoneInfo("UTC") if layout.clock == "utc" else tzinfo
            )
            return PathMatch(starts_us, *camera_names, ambiguous_digits=fields.get("digits") or "")
    return None


def get_directory_camera(layout: Layout, directory_url: str) -> str | None:
    """Return the name of the camera if `directory_url` is a `{camera}` directory of `layout`."""
    for pattern in layout.patterns:
        prefix, has_camera_directory, _ = pattern.partition("{camera}/")
        if (
            has_camera_directory
            and prefix
            and (match := _compile_pattern(prefix + "{camera}").search(directory_url))
        ):
            return match["camera"]
    return None


def _iter_pattern_matches(layout: Layout, url: str) -> Iterator[TimestampFields]:
    matches = (
        _compile_pattern(pattern).search(_get_path_suffix(url, pattern))
        for pattern in layout.patterns
    )
    return (match.groupdict() for match in matches if match)


def _get_path_suffix(url: str, pattern: str) -> str:
    """Return as many trailing components of `url` as `pattern` has, to speed up the search."""
    return "/".join(url.split("/")[-pattern.count("/") - 1 :])


@cache
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    """Translate a layout `pattern` to a regular expression that matches the end of a path.

    Only the first occurrence of a field is captured. Raise InputError for an unknown code.
    """
    fragments = []
    seen_groups = set()
    for token in re.findall(r"%-?.?|\{\w+\}|.", pattern):
        if len(token) > 1 and token not in _REGEX_BY_PATTERN_CODE:
            raise InputError(
                f"the pattern {pattern!r} has {token}; the known codes are "
                f"{' '.join(_REGEX_BY_PATTERN_CODE)}"
            )
        fragment = _REGEX_BY_PATTERN_CODE.get(token, re.escape(token))
        group = re.match(r"\(\?P<\w+>|", fragment)[0]  # type: ignore[index]
        fragments.append(
            fragment.replace(group, "(?:") if group and group in seen_groups else fragment
        )
        seen_groups.add(group)
    return re.compile(f"(?:^|/){''.join(fragments)}$", re.IGNORECASE)


def _to_naive_datetime(fields: TimestampFields) -> datetime:
    """Return the wall-clock time in `fields`. Raise ValueError if a field is out of range."""
    year, month, day, hour, minute, second, millisecond = (
        int(fields.get(code) or 0) for code in "YmdHMSf"
    )
    if meridiem := fields.get("p"):
        hour = hour % 12 + 12 * (meridiem.upper() == "P")
    year = year or 2000 + int(fields.get("y") or 0)
    return datetime(year, month, day, hour, minute, second, 1000 * millisecond)


def _compute_candidate_starts(fields: TimestampFields, tzinfo: ZoneInfo) -> tuple[int, ...]:
    """Return the timestamp in `fields`, or both if the local time is ambiguous in `tzinfo`."""
    if epoch_digits := fields.get("s"):
        return (int(epoch_digits.ljust(16, "0")),)
    wall_time = _to_naive_datetime(fields)
    if offset_text := fields.get("z"):
        return (to_timestamp_us(wall_time.replace(tzinfo=_parse_utc_offset(offset_text)), tzinfo),)
    first_fold_us = to_timestamp_us(wall_time, tzinfo)
    second_fold_us = to_timestamp_us(wall_time.replace(fold=1), tzinfo)
    if second_fold_us <= first_fold_us:
        return (first_fold_us,)
    if (dst_marker := fields.get("dst")) is not None:
        return (first_fold_us if dst_marker else second_fold_us,)
    return first_fold_us, second_fold_us


def _parse_utc_offset(text: str) -> timezone:
    """Parse an offset such as `Z`, `UTC`, `+02:00`, `-0500` or `GMT-5`."""
    match = re.search(r"([+-])(\d\d?)[:.]?(\d\d)?$", text)
    if not match:
        return UTC
    offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
    return timezone(-offset if match[1] == "-" else offset)
