"""The manifest (`ledger/`): what is published for a camera-day, and the inputs that produced it.

Timestamps are in microseconds: since the Unix epoch, or since the start of an undated recording.
"""

from collections.abc import Iterable
from datetime import date
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field

from countcore.detection.tiling import TILES
from countcore.frozen_model import FrozenModel, compute_digest
from countcore.signal.intervals import Interval, IntervalSet
from countcore.signal.timeline import Timeline
from countcore.vision.image_size import Size
from countcore.vision.points import PointKind
from tasks.detector.specification import DetectorSpec
from tasks.footage.recording import Recording
from tasks.store.store import CameraStore, load_json_model
from tasks.store.views import ViewIds
from tasks.timestamps import UNDATED

RestatementCause = Literal[
    "recount", "count", "redo", "moved", "withdraw", "restore", "repair", "undo"
]


class PointsFileRef(FrozenModel):
    """A reference to a file in `points/`, with every parameter needed to extract it again."""

    key: str
    day: date
    stream: str
    """The undated recording to which `start` and `end` are relative. Empty for dated footage."""
    start: int
    end: int
    inputs: list[str]
    """The cache keys of all recordings that were read."""
    rate: float
    """The sampling rate, in frames per second."""
    kind: PointKind
    extractor: int
    """The version of the extractor."""


class DetectionBatch(FrozenModel):
    """A reference to the file `<id>.parquet` in `detections/`, with all needed to recreate it."""

    points_key: str = Field(alias="points")
    """The key of the points file that contains the batch's frames."""
    timestamps_us: list[int] = Field(alias="clocks")
    """The timestamps of the batch's frames as they were extracted, before any shift."""
    is_tiled: bool
    detector: DetectorSpec
    detection_version: int = Field(alias="looker")
    is_for_calibration: bool = Field(default=False, alias="calibrates")

    @property
    def inference_count(self) -> int:
        """The number of detector inferences: one for each frame, or for each tile of each frame."""
        return len(self.timestamps_us) * (len(TILES) if self.is_tiled else 1)


class RecountRef(FrozenModel):
    """A reference to `<commit_id>.parquet` in `undo/`, the rows that a recount replaced."""

    commit_id: str
    time: int
    superseded_by: RestatementCause | None = None
    """The cause of a later change that makes those rows inapplicable, or None if there is none."""


class Segment(FrozenModel):
    """Footage of one day whose points are in one file, with the inputs of its prediction."""

    day: date
    intervals: list[Interval] = Field(alias="spans")
    """The footage, in order. A day's published segments never overlap, so nothing counts twice."""
    points_file: PointsFileRef | None = Field(alias="points")
    """The segment's points file, or None if both the file and the reference to it were lost."""
    shift_us: int = Field(default=0, alias="shift")
    """The change in its recordings' start times since the points were extracted."""
    renamed_sources: dict[str, str] = Field(default={}, alias="renamed")
    """The current source of each renamed recording, keyed by its source in the points file."""
    detection_batches: list[DetectionBatch] = Field(default=[], alias="looks")
    views: ViewIds = []
    predictor_version: int = Field(default=0, alias="weigher")
    """The version that predicted its frame counts, or 0 if that is unknown."""
    publisher_version: int = Field(default=0, alias="publisher")
    legacy_frame_counts_key: str = Field(default="", alias="inherited_tallies")
    """The key that store format 1 gave its frame counts file, or empty."""
    last_recount: RecountRef | None = Field(default=None, exclude_if=lambda ref: ref is None)
    """The last recount that changed its rows, or None if there is none or it was undone."""

    @property
    def start(self) -> int:
        """The start of the first interval, in microseconds."""
        return self.intervals[0].start

    @property
    def end(self) -> int:
        """The exclusive end of the last interval, in microseconds."""
        return self.intervals[-1].end

    @property
    def frame_counts_key(self) -> str:
        """The stem of its file in `tallies/`: the legacy key, or a digest of prediction inputs."""
        points_key = self.points_file and self.points_file.key
        interval_tuples = [tuple(interval) for interval in self.intervals]
        prediction_inputs = (
            points_key,
            interval_tuples,
            self.shift_us,
            self.renamed_sources,
            self.views,
            self.predictor_version,
        )
        return self.legacy_frame_counts_key or compute_digest(
            *prediction_inputs, *(batch.id for batch in self.detection_batches)
        )

    def contains_timestamp(self, timestamp_us: int) -> bool:
        """Return whether `timestamp_us` lies in one of the segment's intervals."""
        return any(interval.start <= timestamp_us < interval.end for interval in self.intervals)

    def replace_fields(self, **changes: Any) -> Self:
        """Return a copy with `changes` applied, or this segment if they change nothing.

        The copy has no legacy key, since the legacy frame counts no longer describe it.
        """
        if all(getattr(self, name) == value for name, value in changes.items()):
            return self
        return self.replace(**changes, legacy_frame_counts_key="")


class RecordingSnapshot(NamedTuple):
    """The fields of a `Recording` at the time it was counted, which identify it in later runs."""

    source: str
    url: str
    id: str
    first_frame_hash: str
    packet_size_hash: str
    start: int | None
    duration_us: int
    frame_count: int
    width: int
    height: int
    fps: float | None
    mtime_seconds: float
    overrides_timestamps: bool = False
    corrected_width: int = 0

    @property
    def coded_size(self) -> Size:
        """The width and height of the encoded frames, in pixels."""
        return self.width, self.height

    @property
    def display_size(self) -> Size:
        """The width and height after aspect ratio correction, in pixels."""
        return self.corrected_width or self.width, self.height

    @classmethod
    def from_recording(cls, recording: Recording) -> Self:
        """Copy the fields of the same names from `recording`."""
        return cls(*(getattr(recording, name) for name in cls._fields))


class Failure(FrozenModel):
    """A row of the `failures` table."""

    time: int | None
    source: str
    cause: str
    is_partial: bool


class Withdrawal(NamedTuple):
    """An interval of whole minutes whose counts a user has withdrawn. `end` is exclusive."""

    start: int
    end: int


class AssumedUptime(FrozenModel):
    """The intervals in which a motion-triggered camera is assumed to have been online.

    Within them, time without footage is imputed as zero people.
    """

    interval_bounds: list[tuple[int, int]] = Field(default=[], alias="stretches")
    zones: list[str] = []
    """The zone names for a day without frames. Otherwise a gap has those of the preceding frame."""
    lines: list[str] = []
    """The line names for a day without frames. Otherwise a gap has those of the preceding frame."""

    @property
    def intervals(self) -> list[Interval]:
        """The `interval_bounds` as intervals with an empty source."""
        return [Interval("", *bounds_us) for bounds_us in self.interval_bounds]


class Restatement(FrozenModel):
    """A row of the `restatements` table."""

    time: int
    cause: RestatementCause
    reason: str
    old_weights: str
    new_weights: str
    old_person_seconds: float
    new_person_seconds: float
    old_observed_seconds: float
    new_observed_seconds: float
    old_crossings: float
    new_crossings: float


class Manifest(FrozenModel):
    """The record of one camera-day: its published segments, their recordings and its history."""

    day: date
    timezone: str
    revision: int = 0
    """A counter of the day's commits, which is 0 for a day that has never been published."""
    series_name: str = Field(default="", alias="series")
    """The stem of its file in `series/`. Empty if the manifest was inferred from the tables."""
    table_digests: dict[str, str] = Field(default={}, alias="tables")
    """The digest of each table's file, by table name."""
    is_managed: bool = False
    """Whether a site counts this day. If so, only a site may restate it or add to it."""
    segments: list[Segment] = Field(default=[], alias="parts")
    recordings: list[RecordingSnapshot] = []
    failures: list[Failure] = []
    withdrawals: list[Withdrawal] = []
    assumed_uptime: AssumedUptime = Field(default=AssumedUptime(), alias="watch")
    uptime_before_recount: AssumedUptime | None = Field(
        default=None, exclude_if=lambda uptime: uptime is None
    )
    """The previous `assumed_uptime` if a recount made its last change, and otherwise None."""
    restatements: list[Restatement] = []

    @property
    def is_dated(self) -> bool:
        """Whether `day` is a calendar day, and not the partition of undated footage."""
        return self.day != UNDATED

    @property
    def intervals(self) -> list[Interval]:
        """The intervals of all segments, in segment order."""
        return collect_intervals(self.segments)

    @property
    def timeline(self) -> Timeline:
        """The timeline that orders the frames of all segments."""
        return build_timeline(self.segments)

    def get_recounted_intervals(self, commit_id: str) -> list[Interval]:
        """Return the intervals whose last recount is `commit_id` and can be undone."""
        return collect_intervals(
            segment
            for segment in self.segments
            if (ref := segment.last_recount)
            and ref.commit_id == commit_id
            and not ref.superseded_by
        )

    def build_interval_set(self, intervals: Iterable[Interval]) -> IntervalSet:
        """Return the union of `intervals`, which is kept per source if the day is undated."""
        return IntervalSet(intervals, is_dated=self.is_dated)


def collect_intervals(segments: Iterable[Segment]) -> list[Interval]:
    """Concatenate the intervals of `segments`."""
    return [interval for segment in segments for interval in segment.intervals]


def build_timeline(segments: Iterable[Segment]) -> Timeline:
    """Return the timeline of `segments`, with their undated recordings sorted by source."""
    undated_intervals = collect_intervals(segment for segment in segments if segment.day == UNDATED)
    return Timeline(sorted({interval.source for interval in undated_intervals}))


def get_manifest_url(store: CameraStore, day: date) -> str:
    """Return the URL of the manifest file of `day`."""
    return f"{store.get_directory_url('ledger', day)}/ledger.json"


def read_manifest_file(store: CameraStore, day: date) -> Manifest | None:
    """Read the manifest file of `day`. Return None if it is missing or corrupt.

    `tasks.store.manifest_loading.load_manifest` has fallbacks, and always returns a manifest.
    """
    return load_json_model(get_manifest_url(store, day), Manifest)
