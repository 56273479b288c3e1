"""Occupancy and dwell time, derived from counts of entries and exits."""

import numpy as np

MIN_DWELL_VISITS = 5
"""The minimum number of visits to a zone or a place for which a mean dwell time is reported."""
# An entrance is out if it misses more than so many seconds within so many consecutive minutes.
_MAX_MISSED_SECONDS = 120
_OUTAGE_WINDOW_MINUTES = 15


def compute_occupancy(entries: np.ndarray, exits: np.ndarray, *, ends_empty: bool) -> np.ndarray:
    """Return the non-negative occupancy after each time step of an opening that starts empty.

    `entries` and `exits` are people per step. If `ends_empty`, the imbalance between their totals
    is removed from the steps in proportion to their traffic. Otherwise exits that would make the
    occupancy negative are ignored.
    """
    net_entries, traffic = entries - exits, entries + exits
    if ends_empty and traffic.any():
        return np.asarray(
            np.cumsum(net_entries - net_entries.sum() * traffic / traffic.sum()).clip(min=0)
        )
    running_total = np.cumsum(net_entries)
    return np.asarray(running_total - np.minimum.accumulate(running_total.clip(max=0)))


def find_outage_start(observed_seconds: np.ndarray) -> int:
    """Return the index of the minute in which the first outage begins, or the number of minutes.

    `observed_seconds` has the shape (entrances, minutes). From an outage on, the occupancy is
    unknown, since it depends on everyone who passed unseen.
    """
    missed_seconds = 60 - observed_seconds
    minute_count = missed_seconds.shape[1]
    cumulative_seconds = np.pad(missed_seconds.cumsum(1), [(0, 0), (1, 0)])
    window_ends = np.minimum(np.arange(minute_count) + _OUTAGE_WINDOW_MINUTES, minute_count)
    window_seconds = cumulative_seconds[:, window_ends] - cumulative_seconds[:, :-1]
    is_outage_start = ((window_seconds > _MAX_MISSED_SECONDS) & (missed_seconds > 0)).any(0)
    return int(is_outage_start.argmax()) if is_outage_start.any() else minute_count


def compute_mean_dwell_seconds(person_seconds: float, entries: float, exits: float) -> float:
    """Return the mean dwell time by Little's law, or NaN with under MIN_DWELL_VISITS visits.

    The number of visits is the mean of `entries` and `exits`.
    """
    visit_count = (entries + exits) / 2
    return person_seconds / visit_count if visit_count >= MIN_DWELL_VISITS else np.nan
