"""Runs of true values, and proximity to events, in a time series."""

import numpy as np


def find_true_runs(flags: np.ndarray) -> list[tuple[int, int]]:
    """Return the half-open (start, end) indices of each run of true values in `flags`."""
    transitions = np.flatnonzero(np.diff(flags.astype(np.int8), prepend=0, append=0)).tolist()
    return list(zip(transitions[::2], transitions[1::2], strict=True))


def is_near_event(times: np.ndarray, event_times: np.ndarray, margin: float) -> np.ndarray:
    """Return whether each of `times` is at most `margin` from one of the sorted `event_times`."""
    return np.searchsorted(event_times, times - margin) < np.searchsorted(
        event_times, times + margin, "right"
    )
