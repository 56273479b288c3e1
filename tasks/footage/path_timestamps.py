"""Heuristics that find a date and a time in a path of no known layout."""

import re
import time
from collections.abc import Iterator

TimestampFields = dict[str, str | None]
"""Matched text, keyed by strftime letter. `f` is milliseconds, and `p` is "A" or "P".

`digits` repeats a time that has no separators, and so may really be a counter or an id.
"""

_YEAR_REGEX = r"(?<!\d)(?P<Y>(?:19|20)\d\d)"
_DATE_REGEX = (
    _YEAR_REGEX
    + r"[-_./y年]?/?(?P<m>\d\d|(?<=\D)\d(?=\D))[-_./m月]?/?(?P<d>\d\d|(?<=\D)\d(?=\D))[d日]?"
)
_YEAR_LAST_DATE_REGEX = (
    r"(?<!\d)(?P<first>\d\d?)(?P<date_separator>[-_.])(?P<second>\d\d?)(?P=date_separator)"
    r"(?P<Y>(?:19|20)\d\d)"
)
_SEPARATOR_REGEX = r"(?P<separator>_-_| at | - |, |[-_ T./]|__|--)"  # between date and time
_TIME_REGEX = (
    r"(?P<time>(?P<H>\d\d|(?<!\d)\d(?=[-_.:h時时]))[-_.:h時时]?/?(?P<M>\d\d)[m分]?"
    r"(?:[-_.:/]?(?P<S>\d\d)(?:\.(?P<f>\d{3})(?!\d)|\d{3})?)?)"
    r"(?:[s秒]\d*|(?!\d|(?:p|x\d+|fps|kb\w*)(?![a-z])))"  # excludes 1440p and 1920x1080
    r"(?:[-_ ]?(?P<p>[AP])\.?M(?![a-z]))?"
    r"(?P<z>Z(?![a-z])|[-_ ]?(?:UTC|GMT)(?:[+-]\d\d?(?:[:.]?\d\d)?(?!\d))?|\+\d\d:?\d\d"
    r"|(?:(?<=T\d{6})|(?<=:\d\d)|(?<= - \d\d\.\d\d\.\d\d))-\d\d:?\d\d(?!\d))?"
)


def _compile_ignoring_case(regex: str) -> re.Pattern[str]:
    return re.compile(regex, re.IGNORECASE)


_DATETIME_PATTERN = _compile_ignoring_case(f"{_DATE_REGEX}{_SEPARATOR_REGEX}?{_TIME_REGEX}[^/]*$")
_YEAR_LAST_DATETIME_PATTERN = _compile_ignoring_case(
    f"{_YEAR_LAST_DATE_REGEX}{_SEPARATOR_REGEX}{_TIME_REGEX}"
)
_DATE_PATTERN = _compile_ignoring_case(rf"{_DATE_REGEX}(?!\d)")
_TIME_PATTERN = _compile_ignoring_case(rf"(?<!\d){_TIME_REGEX}")
_DIRECTORY_PER_FIELD_PATTERN = _compile_ignoring_case(
    r"(?:^|/)(?:(?P<Y>(?:19|20)\d\d)|(?P<y>\d\d))/(?P<m>\d\d)/(?P<d>\d\d)"
    r"/(?P<H>\d\d)/(?P<M>\d\d)/(?P<S>\d\d)/[^/]*$"
)
_EPOCH_PATTERN = _compile_ignoring_case(
    r"(?<![a-z\d])[a-z]*(?P<s>1\d{9}(?:\d{3})?)(?:m?s)?(?![a-z\d])"
)
_ID_LABEL_PATTERN = _compile_ignoring_case(r"(?:^|[^a-z])(?:sn|serial|id|no|imei|event)[-_ #.]?$")
_MIN_EPOCH_SECONDS = 1_300_000_000  # in 2011, which excludes counters that start at 1000000000
_MAX_PATH_COMPONENTS = 8  # the file name and its nearest directories
_MONTHS_PER_YEAR = 12


def iter_timestamp_candidates(url: str, source: str) -> Iterator[TimestampFields]:
    """Yield the dates and times that `url` may contain, most reliable first, without range checks.

    `source` is the path relative to the footage directory. The directories above it supply a date
    only for a time that cannot be a counter or an id.
    """
    directory, _, file_name = "/".join(url.split("/")[-_MAX_PATH_COMPONENTS:]).rpartition("/")
    yield from _iter_matches(_DATETIME_PATTERN, file_name)
    yield from filter(
        None, map(_resolve_day_and_month, _iter_matches(_YEAR_LAST_DATETIME_PATTERN, file_name))
    )
    yield from _iter_matches(_DIRECTORY_PER_FIELD_PATTERN, f"{directory}/{file_name}")
    yield from _iter_split_datetimes(directory, file_name, has_separators=True)
    yield from _iter_matches(_DATETIME_PATTERN, source)
    yield from (
        fields
        for fields in _iter_matches(_DATETIME_PATTERN, f"{directory}/{file_name}")
        if fields["S"] and not fields["digits"]
    )
    yield from _iter_epoch_times(file_name)
    yield from _iter_split_datetimes(source.rpartition("/")[0], file_name, has_separators=False)


def _iter_matches(pattern: re.Pattern[str], text: str) -> Iterator[TimestampFields]:
    """Yield each match's fields. `digits` is set for an all-digit time not joined to its date."""
    for match in pattern.finditer(text):
        fields = match.groupdict()
        is_ambiguous = fields.get("time", "").isdecimal() and fields.get("separator", "/")
        yield fields | {"digits": fields["time"] if is_ambiguous else None}


def _resolve_day_and_month(fields: TimestampFields) -> TimestampFields | None:
    """Add `d` and `m` to the `fields` of a year-last date, or return None if they are ambiguous.

    Dots imply that the day is first, and UniFi's comma that the month is. Otherwise one of the
    numbers must exceed 12, or both must be equal.
    """
    first_number, second_number = fields["first"] or "", fields["second"] or ""
    if fields["date_separator"] == "." or int(first_number) > _MONTHS_PER_YEAR:
        return fields | {"d": first_number, "m": second_number}
    if (
        fields["separator"] == ", "
        or int(second_number) > _MONTHS_PER_YEAR
        or first_number == second_number
    ):
        return fields | {"m": first_number, "d": second_number}
    return None


def _iter_split_datetimes(
    directory: str, file_name: str, *, has_separators: bool
) -> Iterator[TimestampFields]:
    """Yield the last date in `directory`, combined with each time with seconds in `file_name`.

    `has_separators` selects times such as `12.30.00`, or else times such as `123000`.
    """
    for date_fields in list(_iter_matches(_DATE_PATTERN, directory))[-1:]:
        for match in _TIME_PATTERN.finditer(file_name):
            time_text = match["time"]
            is_well_formed = re.fullmatch(
                r"\d\d?([-_.:])\d\d\1[\d.]+|.*[h時时].*|\d{6}", time_text, re.I
            )
            if match["S"] and is_well_formed and time_text.isdecimal() != has_separators:
                yield (
                    date_fields
                    | match.groupdict()
                    | {"digits": None if has_separators else time_text}
                )


def _iter_epoch_times(file_name: str) -> Iterator[TimestampFields]:
    """Yield the Unix times in `file_name` from 2011 to tomorrow, unless labelled as an id."""
    max_epoch_seconds = time.time() + 86_400
    for match in _EPOCH_PATTERN.finditer(file_name):
        is_id = _ID_LABEL_PATTERN.search(file_name[: match.start("s")])
        if not is_id and _MIN_EPOCH_SECONDS <= int(match["s"][:10]) <= max_epoch_seconds:
            yield {"s": match["s"], "digits": match["s"]}
