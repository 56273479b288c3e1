"""The result types that the commands return, and the error of a partly failed run."""

import time
from dataclasses import dataclass, field
from datetime import date
from typing import TYPE_CHECKING, NamedTuple, Self

from countcore.errors import PeoplecountError
from tasks.analysis.totals import CountTotals
from tasks.commands.place_edits import describe_place_restatement
from tasks.formatting import format_number, format_truncated_list
from tasks.pipeline.result import StageResult
from tasks.reporting.pages.page import Table
from tasks.store.manifest import Restatement
from tasks.store.sites.place_restatements import PlaceRestatement
from tasks.timestamps import UNDATED

if TYPE_CHECKING:
    from tasks.commands.evaluate import EvaluationResult


class CountStatistics(NamedTuple):
    """The mean and peak number of people, and the counted fraction of time. None is unknown."""

    mean: float | None = None
    peak: float | None = None
    coverage: float | None = None
    is_unreliable: bool = False


@dataclass
class CameraResult:
    """The statistics and messages of one camera in a run."""

    camera: str
    mean: float | None = None
    """The time-weighted mean number of people, or None if unknown."""
    peak: float | None = None
    """The highest number of people, or None if unknown."""
    coverage: float | None = None
    """The counted fraction: of the expected time for `nightly`, and otherwise of the footage."""
    frames: int = 0
    """The number of frames of footage that this run extracted."""
    seconds: float = 0
    """The wall-clock time that the camera took."""
    problems: list[str] = field(default_factory=list)
    """Messages that fail the run."""
    notes: list[str] = field(default_factory=list)
    """Messages for information only."""
    restatements: list[tuple[date, Restatement]] = field(default_factory=list)
    """A (day, restatement) pair for each change to published rows."""
    warnings: list[str] = field(default_factory=list)
    """Messages that need attention but do not fail the run."""
    is_unreliable: bool = False
    """Whether `mean` and `peak` rest on weights that are not to be trusted."""

    @classmethod
    def from_stage_result(
        cls,
        camera_name: str,
        result: StageResult,
        start_time: float,
        statistics: CountStatistics | CountTotals | None = None,
    ) -> Self:
        """Return a camera's result from `result` and `statistics`, without duplicate messages.

        `start_time` is the value of `time.monotonic()` when work on the camera began.
        """
        statistics = statistics or CountStatistics()
        return cls(
            camera_name,
            statistics.mean,
            statistics.peak,
            statistics.coverage,
            result.frame_count,
            time.monotonic() - start_time,
            list(dict.fromkeys(result.problems)),
            list(dict.fromkeys(result.notes)),
            result.restatements,
            list(dict.fromkeys(result.warnings)),
            statistics.is_unreliable,
        )


@dataclass
class RunResult:
    """The result of a command that publishes counts."""

    store: str
    """The URL of the store."""
    cameras: list[CameraResult]
    pages: list[str] = field(default_factory=list)
    """The URLs of the pages that the run wrote."""
    own_problems: list[str] = field(default_factory=list)
    """Problems of the run as a whole, such as a failed export or notification."""
    place_restatements: list[PlaceRestatement] = field(default_factory=list)
    """The edits of the site file that changed past figures of its places."""

    @property
    def problems(self) -> list[str]:
        """Every camera's problems, prefixed with its name, and then those of the whole run."""
        camera_problems = (
            f"{result.camera}: {problem}" for result in self.cameras for problem in result.problems
        )
        return [*camera_problems, *self.own_problems]

    @property
    def warnings(self) -> list[str]:
        """Every camera's warnings, prefixed with its name, and then each restated place's."""
        camera_warnings = (
            f"{result.camera}: {warning}" for result in self.cameras for warning in result.warnings
        )
        return [*camera_warnings, *map(describe_place_restatement, self.place_restatements)]

    @property
    def notes(self) -> list[str]:
        """Every camera's notes, prefixed with its name."""
        return [f"{result.camera}: {note}" for result in self.cameras for note in result.notes]

    @property
    def table(self) -> Table:
        """A display table with each camera's statistics, throughput and number of problems."""
        rows = [
            [
                result.camera,
                "unreliable" if result.is_unreliable else format_number(result.mean),
                format_number(None if result.is_unreliable else result.peak),
                format_number(result.coverage, ".0%"),
                f"{result.frames:,}",
                format_number(result.frames / result.seconds if result.frames else None, ",.0f"),
                str(len(result.problems)),
            ]
            for result in self.cameras
        ]
        return Table(
            ["camera", "mean people", "peak", "coverage", "new frames", "frames/s", "problems"],
            rows,
        )

    @property
    def restatements(self) -> Table:
        """A display table of the run's restatements, with each day's totals before and after."""

        def format_change(restatement: Restatement, total_name: str) -> str:
            old_total = getattr(restatement, f"old_{total_name}")
            new_total = getattr(restatement, f"new_{total_name}")
            return f"{old_total:,.1f} -> {new_total:,.1f}"

        rows = [
            [
                result.camera,
                "undated" if day == UNDATED else str(day),
                restatement.cause,
                restatement.reason,
                *(
                    format_change(restatement, total_name)
                    for total_name in ("person_seconds", "observed_seconds", "crossings")
                ),
            ]
            for result in self.cameras
            for day, restatement in result.restatements
        ]
        header = [
            "restated",
            "day",
            "cause",
            "reason",
            "person-seconds",
            "observed seconds",
            "crossings",
        ]
        return Table(header, rows, text_column_count=4)


@dataclass
class Findings:
    """The result of `status`, `prune` or `preview`: a row for each camera, and messages."""

    table: Table
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


class RunFailedError(PeoplecountError):
    """A run finished with problems. The rest of the footage was counted; `result` covers both."""

    def __init__(self, result: RunResult | EvaluationResult) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return format_truncated_list(self.result.problems)
