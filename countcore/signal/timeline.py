"""A single monotonic time axis for dated and undated footage."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

UNDATED_SPACING_US = 6 * 10**12
"""The length of an undated recording's slot on a timeline: whole minutes, about ten weeks."""


class Timeline:
    """A mapping from the timestamps of recordings to one shared time axis.

    Dated footage keeps its timestamps. Those of an undated recording start at 0, so it is shifted
    to a slot of its own, too far from the others for any filter or minute to combine them.
    """

    def __init__(self, undated_sources: Iterable[str] = (), *, after_us: int = 0) -> None:
        """Assign consecutive slots to `undated_sources`, starting no earlier than `after_us`."""
        self.undated_sources = list(dict.fromkeys(undated_sources))
        self._first_slot = -(-after_us // UNDATED_SPACING_US)
        self._offsets_us = {
            source: (self._first_slot + source_index) * UNDATED_SPACING_US
            for source_index, source in enumerate(self.undated_sources)
        }

    def get_offset_us(self, source: str) -> int:
        """Return the offset added to the timestamps of `source`: 0 unless it has a slot."""
        return self._offsets_us.get(source, 0)

    def get_timestamps_us(self, frames: pa.Table) -> np.ndarray:
        """Return the timeline timestamp of each row of `frames`, from its `source` and `clock`."""
        source_timestamps_us: np.ndarray = frames["clock"].to_numpy()
        if not self.undated_sources:
            return source_timestamps_us
        source_indices = pc.index_in(frames["source"], pa.array(self.undated_sources)).fill_null(
            -self._first_slot
        )
        slots = source_indices.to_numpy().astype(np.int64) + self._first_slot
        return source_timestamps_us + slots * UNDATED_SPACING_US

    def shift_to_timeline(self, frames: pa.Table) -> pa.Table:
        """Return `frames` with the `clock` column converted to timeline timestamps."""
        return replace_column(frames, "clock", self.get_timestamps_us(frames))

    def sort_frames(self, frames: pa.Table) -> pa.Table:
        """Return `frames` stably sorted by timeline timestamp, with `clock` unchanged."""
        timestamps_us = self.get_timestamps_us(frames)
        is_sorted = (np.diff(timestamps_us) >= 0).all()
        return frames if is_sorted else frames.take(np.argsort(timestamps_us, kind="stable"))

    def locate_timestamps(self, timestamps_us: np.ndarray) -> tuple[pa.Array, np.ndarray]:
        """Convert `timestamps_us`, all in undated slots, to sources and timestamps within them."""
        slots, source_timestamps_us = np.divmod(timestamps_us, UNDATED_SPACING_US)
        return (
            pa.array(self.undated_sources, pa.string()).take(slots - self._first_slot),
            source_timestamps_us,
        )


def compute_timeline_offsets(extents_us: Iterable[tuple[int, int]]) -> list[int]:
    """Return the offsets, in microseconds, that concatenate several timelines from 0 on.

    `extents_us` holds the starts of each timeline's first and last recording. After the shift, a
    timeline starts UNDATED_SPACING_US after the start of the previous one's last recording.
    """
    offsets_us, next_start_us = [], 0
    for first_us, last_us in extents_us:
        offsets_us.append(next_start_us - first_us)
        next_start_us += last_us - first_us + UNDATED_SPACING_US
    return offsets_us


def replace_column(table: pa.Table, column_name: str, values: np.ndarray | pa.Array) -> pa.Table:
    """Return `table` with `values` in the column `column_name`, which keeps its index and type."""
    column_index = table.schema.get_field_index(column_name)
    return table.set_column(column_index, table.field(column_index), [values])
