"""Aggregating per-frame values into one-minute bins."""

import numpy as np

from countcore.time_units import MICROSECONDS_PER_SECOND, MINUTE_US

_DURATION_TOLERANCE_SECONDS = 1e-4  # durations are stored in single precision


class MinuteBins:
    """An assignment of frames to minutes. A frame that straddles two is split between them."""

    def __init__(
        self,
        minute_starts_us: np.ndarray,
        timestamps_us: np.ndarray,
        durations_seconds: np.ndarray,
        *,
        is_excluded: np.ndarray | None = None,
    ) -> None:
        """Bin the frames that start at `timestamps_us` and last `durations_seconds`.

        `minute_starts_us` are ascending whole minutes on the frames' clock. Minutes marked in
        `is_excluded` receive no frames, and time outside the listed minutes is dropped.
        """
        self.minute_count = len(minute_starts_us)
        first_minutes_us = timestamps_us // MINUTE_US * MINUTE_US
        first_minute_seconds = np.minimum(
            durations_seconds,
            (first_minutes_us + MINUTE_US - timestamps_us) / MICROSECONDS_PER_SECOND,
        )
        overflow_seconds = durations_seconds - first_minute_seconds
        split_indices = np.flatnonzero(overflow_seconds > _DURATION_TOLERANCE_SECONDS)
        frame_indices = np.concatenate([np.arange(len(timestamps_us)), split_indices])
        minutes_us = np.concatenate([first_minutes_us, first_minutes_us[split_indices] + MINUTE_US])
        bin_indices = np.searchsorted(minute_starts_us, minutes_us)
        is_binned = np.append(minute_starts_us, -1)[bin_indices] == minutes_us
        if is_excluded is not None:
            is_binned &= ~np.append(is_excluded, False)[bin_indices]

        # These arrays have one entry per overlap of a frame with a bin.
        self._frame_indices = frame_indices[is_binned]
        self._bin_indices = bin_indices[is_binned]
        self._overlap_seconds = np.concatenate(
            [first_minute_seconds, overflow_seconds[split_indices]]
        )[is_binned]

    def sum_observed_seconds(self, is_counted: np.ndarray) -> np.ndarray:
        """Return the seconds of each minute, at most 60, covered by the frames in `is_counted`."""
        observed_seconds = np.bincount(
            self._bin_indices,
            self._overlap_seconds * is_counted[self._frame_indices],
            self.minute_count,
        )
        return np.minimum(observed_seconds.astype(float), 60)

    def integrate_values(self, values: np.ndarray) -> np.ndarray:
        """Integrate per-frame `values` over each minute, in value-seconds.

        NaN values are skipped, and a minute with no other values gives NaN.
        """
        products = self._overlap_seconds * np.nan_to_num(values)[self._frame_indices]
        integrals = np.bincount(self._bin_indices, products, self.minute_count)
        return np.where(self.sum_observed_seconds(~np.isnan(values)) > 0, integrals, np.nan)

    def find_peak_frames(self, values: np.ndarray) -> np.ndarray:
        """Return the index of the first frame with each minute's maximum of `values`.

        NaN and negative values are skipped, and a minute with no other values gives -1.
        """
        binned_values = np.nan_to_num(values, nan=-1)[self._frame_indices]
        maxima = np.zeros(self.minute_count)
        np.maximum.at(maxima, self._bin_indices, binned_values.astype(float))
        is_peak = binned_values == maxima[self._bin_indices]
        peak_indices = np.full(self.minute_count, len(values))
        np.minimum.at(peak_indices, self._bin_indices[is_peak], self._frame_indices[is_peak])
        return np.where(peak_indices < len(values), peak_indices, -1)

    def find_last_frames(self) -> np.ndarray:
        """Return the index of each minute's last frame, or -1 for a minute without frames."""
        last_indices = np.full(self.minute_count, -1)
        np.maximum.at(last_indices, self._bin_indices, self._frame_indices)
        return last_indices
