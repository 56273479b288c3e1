"""A camera's recordings and their extracted points: input to calibration, scoring and rendering."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from countcore.datasets.ground_truth import GroundTruth, TrueCrossings
from countcore.geometry.shapes import Shapes
from countcore.signal.intervals import Interval, IntervalSet
from countcore.signal.timeline import Timeline
from countcore.time_units import MINUTE_US
from countcore.vision.image_size import Size
from tasks.config.camera import Camera
from tasks.footage.recording import Recording
from tasks.labels.alignment import Labels
from tasks.labels.clicker_alignment import AlignmentContext
from tasks.store.manifest import Segment
from tasks.store.store import CameraStore


@dataclass(frozen=True)
class ExtractedFootage:
    """Recordings of one camera on a shared timeline, with their segments, shapes and labels."""

    name: str
    store: CameraStore
    recordings: Sequence[Recording]
    """The readable recordings, in timeline order."""
    segments: Sequence[Segment]
    """The segments of `recordings`, in timeline order. Each has a points file."""
    shapes: Shapes
    ground_truth: GroundTruth | None = None
    """The frame labels, with timeline timestamps, or None if no frames are labelled."""
    available_recordings: Sequence[Recording] = ()
    """The recordings whose files exist and can be decoded, including adjacent ones."""
    clicker_crossings: Sequence[TrueCrossings] = ()
    """The line crossings counted with a clicker, with timeline timestamps."""

    @classmethod
    def from_recordings(
        cls,
        name: str,
        store: CameraStore,
        recordings: Iterable[Recording],
        segments: Iterable[Segment],
        shapes: Shapes,
    ) -> Self:
        """Build unlabelled footage in timeline order, excluding the `recordings` that failed."""
        readable_recordings = (
            recording for recording in recordings if not recording.failure_message
        )
        sorted_recordings = sorted(
            readable_recordings,
            key=lambda recording: (
                recording.start is None,
                recording.start_or_zero,
                recording.source,
            ),
        )
        footage = cls(name, store, sorted_recordings, [], shapes)
        return replace(footage, segments=sorted(segments, key=footage.get_segment_bounds))

    @cached_property
    def timeline(self) -> Timeline:
        """The shared timeline, on which undated recordings follow the last dated one."""
        undated_sources = (
            recording.source for recording in self.recordings if recording.start is None
        )
        ends_us = (recording.end for recording in self.recordings if recording.start is not None)
        return Timeline(undated_sources, after_us=max(ends_us, default=0))

    @cached_property
    def recording_starts_us(self) -> np.ndarray:
        """The start of each recording on the timeline, as an int64 array."""
        starts_us = [
            recording.start_or_zero + self.timeline.get_offset_us(recording.source)
            for recording in self.recordings
        ]
        return np.array(starts_us, np.int64)

    @property
    def display_size(self) -> Size:
        """The display size of the first recording, to which label coordinates refer."""
        return self.recordings[0].display_size

    @property
    def sized_shapes(self) -> Shapes:
        """The shapes, with the first recording's coded size as their size if they have none."""
        return self.shapes.with_default_size(self.recordings[0].coded_size)

    @property
    def is_dated(self) -> bool:
        """Whether every recording has a start time."""
        return not self.timeline.undated_sources

    def with_labels(self, labels: Labels | None, camera: Camera) -> Self:
        """Return a copy with `labels` aligned to the timeline, or `self` if `labels` is None.

        Clicker rows set `clicker_crossings`. All other labels set `ground_truth`.
        """
        if labels is None:
            return self
        alignment_arguments = self.recordings, self.recording_starts_us.tolist(), self.store.tzinfo
        if labels.clicker_rows:
            return replace(
                self,
                clicker_crossings=labels.align_crossings(
                    AlignmentContext(camera, self.shapes.lines, *alignment_arguments)
                ),
            )
        return replace(self, ground_truth=labels.build_ground_truth(*alignment_arguments))

    def get_segment_bounds(self, segment: Segment) -> tuple[int, int]:
        """Return the start and end of `segment` on the timeline, in microseconds."""
        offset_us = self.timeline.get_offset_us(segment.intervals[0].source)
        return segment.start + offset_us, segment.end + offset_us

    def select_labelled_segments(self) -> list[Segment]:
        """Return the segments that overlap a clicker interval or are within a minute of a label.

        If the footage has no labels, return all segments.
        """
        if self.clicker_crossings:
            clicker_intervals = IntervalSet(
                (Interval("", *crossings[1:3]) for crossings in self.clicker_crossings),
                is_dated=True,
            )
            return [
                segment
                for segment in self.segments
                if clicker_intervals.intersect_intervals(
                    [Interval("", *self.get_segment_bounds(segment))]
                )
            ]
        if self.ground_truth is None:
            return list(self.segments)
        bounds_us = np.array(
            [self.get_segment_bounds(segment) for segment in self.segments]
        ).reshape(-1, 2)
        label_index_bounds = np.searchsorted(
            self.ground_truth.timestamps_us, bounds_us + np.array([-MINUTE_US, MINUTE_US])
        )
        return [
            segment
            for segment, (start_index, end_index) in zip(
                self.segments, label_index_bounds, strict=True
            )
            if start_index < end_index
        ]
