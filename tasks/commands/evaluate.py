"""The `evaluate` command, which scores weights. It publishes nothing and takes no lease."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.compute as pc

from countcore.errors import InputError
from countcore.models.weights import Weights
from countcore.vision.image_size import Size, compute_working_size
from countcore.vision.points import PointKind
from tasks.analysis.evaluation import WeightsCandidate, evaluate_candidates
from tasks.analysis.evaluation_files import save_evaluation_tables
from tasks.analysis.recount_changes import CHANGES_SCHEMA
from tasks.analysis.totals import iter_published_frames
from tasks.config import user_files
from tasks.execution.executor import Executor
from tasks.files import Location
from tasks.pipeline.extracted_footage import ExtractedFootage
from tasks.pipeline.footage_request import FootageRequest
from tasks.pipeline.preparation import predict_labelled_segments, prepare_footage
from tasks.pipeline.view_resolution import check_weights_aspect_ratio
from tasks.reporting.pages.evaluation import (
    build_evaluation_page,
    format_count_scores,
    format_line_scores,
    format_zone_scores,
)
from tasks.reporting.pages.page import Table
from tasks.reporting.pages.recount_preview import format_change_tables
from tasks.store.camera_weights import read_final_view
from tasks.store.store import Store

# The names that an evaluation report gives to candidates that are not weights files.
PUBLISHED_CANDIDATE_NAME = "published"
SITE_CANDIDATE_NAME = "site file"
_CAMERA_CANDIDATE_NAME = "its own"


_create_empty_table = partial(pa.table, {})


@dataclass(frozen=True, kw_only=True)
class EvaluationResult:
    """The result of the `evaluate` command."""

    scores: pa.Table = field(default_factory=_create_empty_table)
    """The count's errors, with a row for each footage and weights. Empty without labels."""
    findings: list[str]
    """The evaluation's conclusions, as sentences."""
    report: str
    """The URL of the HTML report. The tables and `estimates.parquet` are in the same directory."""
    lines: pa.Table = field(default_factory=_create_empty_table)
    """A row for each footage, weights and line. Empty without tracks or a clicker's sheet."""
    zones: pa.Table = field(default_factory=_create_empty_table)
    """A row for each footage, weights and zone. Empty unless the labels have positions."""
    changes: pa.Table = field(default_factory=CHANGES_SCHEMA.empty_table)
    """Each published figure beside that of a recount. Empty with labels, or without a site file."""
    problems: list[str] = field(default_factory=list)
    """The error of each camera whose recount would fail."""

    @property
    def table(self) -> Table:
        """The `scores` table, formatted for display."""
        return format_count_scores(self.scores)

    @property
    def tables(self) -> list[Table]:
        """The non-empty tables among `scores`, `lines`, `zones` and `changes`, for display."""
        all_tables = self.table, format_line_scores(self.lines), format_zone_scores(self.zones)
        change_tables = format_change_tables(self.changes).values()
        return [table for table in (*all_tables, *change_tables) if table.rows]


def load_named_weights(locations: Sequence[Location]) -> dict[str, Weights]:
    """Load the weights at `locations`, keyed by file name, or all by path if a name repeats."""
    names = [PurePosixPath(location).name for location in locations]
    if len(set(names)) < len(names):
        names = list(map(str, locations))
    return dict(zip(names, map(user_files.load_weights, locations), strict=True))


def run_evaluate(
    root: Store,
    executor: Executor,
    requests: Sequence[FootageRequest],
    named_weights: Mapping[str, Weights],
) -> EvaluationResult:
    """Score `named_weights` on the footage of `requests`, and write the evaluation report.

    If `named_weights` is empty, the camera's weights are scored. If the requests have a baseline,
    the published counts are a candidate too. Without labels, candidates are only compared.
    """
    first_request = requests[0]
    has_clicker_sheet = bool(first_request.labels and first_request.labels.clicker_rows)
    candidate_count = len(named_weights) + 2 * first_request.has_baseline + has_clicker_sheet
    if candidate_count < (1 if first_request.labels else 2):
        raise InputError("give --labels and --weights, or several --weights to compare")
    weights_by_name: dict[str, Weights | None] = dict(named_weights) or {
        SITE_CANDIDATE_NAME if first_request.has_baseline else _CAMERA_CANDIDATE_NAME: None
    }
    # Candidates with the same extraction key share their points.
    footage_by_key = {}
    weights_by_key = {_get_extraction_key(weights): weights for weights in weights_by_name.values()}
    for extraction_key, weights in weights_by_key.items():
        candidate_requests = [request.with_weights(weights) for request in requests]
        footage_by_key[extraction_key] = executor.map_concurrently(
            partial(prepare_footage, root, executor, kind=extraction_key[0]), candidate_requests
        )
    report_footage = footage_by_key[max(footage_by_key)]
    candidates = _load_published_candidates(report_footage[0]) if first_request.has_baseline else []
    for name, weights in weights_by_name.items():
        segments_by_footage = []
        for request, footage in zip(
            requests, footage_by_key[_get_extraction_key(weights)], strict=True
        ):
            check_weights_aspect_ratio(
                weights, footage.recordings[-1:] if request.period else footage.recordings
            )
            segments_by_footage.append(
                predict_labelled_segments(executor, footage, request.camera, weights)
            )
        resolved_weights = weights or read_final_view(root, segments_by_footage[0][-1])[0]
        candidates.append(WeightsCandidate(name, resolved_weights, segments_by_footage))
    return executor.run_call(
        _evaluate_and_save, root, report_footage, candidates, label="Writing the report"
    )


def _evaluate_and_save(
    store: Store, footage_list: Sequence[ExtractedFootage], candidates: Sequence[WeightsCandidate]
) -> EvaluationResult:
    """Evaluate `candidates` on `footage_list`, and write the tables and the page to `store`."""
    evaluation = evaluate_candidates(footage_list, candidates)
    report_url = f"{save_evaluation_tables(store, evaluation)}/report.html"
    store.write_file(report_url, build_evaluation_page(evaluation).render_html())
    return EvaluationResult(
        scores=evaluation.build_scores_table(),
        findings=evaluation.describe_findings(),
        report=report_url,
        lines=evaluation.build_shape_scores_table("lines"),
        zones=evaluation.build_shape_scores_table("zones"),
    )


def _get_extraction_key(weights: Weights | None) -> tuple[PointKind, Size]:
    """Return the point kind and working size that `weights` need; ("surf", (0, 0)) for None."""
    return (
        (weights.extraction.kind, compute_working_size(weights.frame_size))
        if weights
        else ("surf", (0, 0))
    )


def _load_published_candidates(footage: ExtractedFootage) -> list[WeightsCandidate]:
    """Return one candidate for the published counts of `footage`, or none if it has no such counts.

    The candidate has the weights of the last published frame.
    """
    days = sorted({segment.day for segment in footage.segments}, reverse=True)
    for frames in iter_published_frames(footage.store, days, footage.recordings):
        if len(frames):
            weights_id = pc.last(frames["weights_id"]).as_py()
            weights = footage.store.root.load_by_hash("weights", weights_id, Weights)
            return [WeightsCandidate(PUBLISHED_CANDIDATE_NAME, weights)]
    return []
