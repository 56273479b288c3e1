"""`evaluate` on a site without labels: `recount`, with its edits staged and never published."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import partial
from itertools import batched

import pyarrow as pa
import pyarrow.parquet as pq

from countcore.errors import InputError
from countcore.frozen_model import compute_digest
from countcore.models.weights import Weights
from tasks.analysis import recount_changes
from tasks.analysis.recount_changes import Figures, PlaceFigures, StagedMinuteSource
from tasks.commands.evaluate import PUBLISHED_CANDIDATE_NAME, SITE_CANDIDATE_NAME, EvaluationResult
from tasks.commands.recount import list_days_to_recount
from tasks.commands.selection import CameraSelection, CommandSettings, select_site_cameras
from tasks.config.camera import Camera
from tasks.config.place import Place
from tasks.config.site import Site, is_site_file
from tasks.execution.executor import Executor
from tasks.files import Locations, to_location_list
from tasks.formatting import format_truncated_list
from tasks.pipeline.publishing.stage import DayEdit
from tasks.pipeline.publishing.staging import open_staging_store, stage_edits
from tasks.pipeline.result import StageResult, summarise_messages
from tasks.pipeline.run import recount_days
from tasks.reporting.pages import recount_preview as preview_page
from tasks.reporting.pages.page import Section
from tasks.reporting.pages.shared_sections import build_calibration_section
from tasks.rollups.month import MinuteSource
from tasks.storage_errors import format_user_error
from tasks.store.cameras import open_camera
from tasks.store.sites.configured_shapes import resolve_places
from tasks.store.sites.records import CameraRules, check_camera_owner
from tasks.store.store import CameraStore, Store, StoreFileError, read_table
from tasks.timestamps import MAX_DAYS_PER_BATCH, UNDATED, check_date_order

_MAX_LISTED_CAMERAS = 10


@dataclass(frozen=True)
class _CameraPreview:
    """What a recount would do to one camera. Its lists start with the published counts."""

    name: str
    result: StageResult
    days: Sequence[date] = ()
    sources: Sequence[MinuteSource] = ()
    figures: Sequence[Figures] = ()
    findings: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    error: Exception | None = None
    """The expected error that prevented the preview, which `result` has as its problem."""


def select_cameras_to_preview(
    footage: Locations,
    camera_name: str | None,
    settings: CommandSettings,
    dates: tuple[date | None, date | None],
    *,
    has_weights: bool,
) -> CameraSelection | None:
    """Return the cameras whose recount `evaluate` previews, or None if it has to read footage.

    That is so unless `footage` is one site file, and for one camera with nothing published between
    `dates` (first, last). `has_weights` tells whether the call has weights of its own.
    """
    locations = to_location_list(footage)
    if len(locations) != 1 or not is_site_file(locations[0]):
        return None
    site = Site(locations[0], needs_weights=not has_weights)
    selection = select_site_cameras(site, camera_name, settings)
    camera_names = [camera.name for camera in selection.cameras]
    if len(camera_names) == 1:
        store = open_camera(Store(selection.store_url), camera_names[0])
        return selection if list_days_to_recount(store, *map(_to_date, dates)) else None
    if has_weights:
        raise InputError(
            f"--weights hold for one camera, so name it with --camera: {', '.join(camera_names)}"
        )
    return selection


def run_recount_preview(
    root: Store,
    executor: Executor,
    selection: CameraSelection,
    named_weights: Mapping[str, Weights],
    dates: tuple[date | None, date | None],
) -> EvaluationResult:
    """Compare the published figures with those of a recount between `dates`, and write the report.

    Each of `named_weights` is a candidate that replaces the site file's weights. If there is none,
    the site file is the candidate. A camera whose recount would fail is a problem in the result,
    unless all would: then the first error is raised.
    """
    assert selection.site
    first, last = map(_to_date, dates)
    check_date_order(first, last)
    weights_by_name: dict[str, Weights | None] = dict(named_weights) or {SITE_CANDIDATE_NAME: None}
    names = [PUBLISHED_CANDIDATE_NAME, *weights_by_name]
    with open_staging_store(root) as staging_store:
        previews = executor.map_concurrently(
            partial(_preview_camera, root, executor, staging_store, weights_by_name, (first, last)),
            selection.cameras,
        )
        errors = [preview.error for preview in previews if preview.error]
        if len(errors) == len(previews):
            raise errors[0]
        place_figures, place_problems = _preview_places(
            root, executor, resolve_places(root, selection.site), previews
        )
        changes = recount_changes.build_changes_table(
            names[1:],
            [
                *([side.figures for side in sides] for _, sides in place_figures),
                *(preview.figures for preview in previews if preview.figures),
            ],
        )
        estimates = _concatenate_estimates(staging_store, previews)
    problems = [
        f"{preview.name}: {text}" for preview in previews for text in preview.result.problems
    ]
    problems += place_problems
    notes = [
        f"{preview.name}: {text}"
        for preview in previews
        for text in [
            *dict.fromkeys(preview.result.warnings),
            *summarise_messages(list(dict.fromkeys(preview.result.notes)), "notes"),
        ]
    ]
    if isinstance(dates[0], datetime):
        notes.append(f"A recount restates whole days, so all of {first} is included.")
    findings = [
        *(
            sentence
            for kind in ("place", "line", "zone", "camera")
            for sentence in preview_page.describe_changes(changes, kind)
        ),
        *(sentence for preview in previews for sentence in preview.findings),
        *preview_page.describe_unchanged_cameras(changes),
    ]
    sections = [
        *(
            preview_page.build_visitors_section(
                place.display_name or place.name,
                [(name, side.daily_rows) for name, side in zip(names, sides, strict=True)],
            )
            for place, sides in place_figures
        ),
        *(section for preview in previews for section in preview.sections),
        *([build_calibration_section(list(named_weights.items()))] if named_weights else []),
    ]
    page = preview_page.build_preview_page(
        _describe_scope(previews), changes, findings, [*problems, *notes], sections
    )
    report_url = _save_report(root, page.render_html(), changes, estimates)
    return EvaluationResult(
        findings=[*findings, *notes], report=report_url, changes=changes, problems=problems
    )


def _preview_camera(
    root: Store,
    executor: Executor,
    staging_store: Store,
    weights_by_name: Mapping[str, Weights | None],
    dates: tuple[date | None, date | None],
    camera: Camera,
) -> _CameraPreview:
    """Stage the recount of `camera` with each candidate, and compare it with what is published."""
    try:
        store = open_camera(root, camera.name, camera.timezone)
        check_camera_owner(root, camera)
        published_days = list_days_to_recount(store, *dates)
        if not (days := [day for day in published_days if day != UNDATED]):
            return _CameraPreview(
                camera.name, StageResult(notes=["nothing is counted on those days"])
            )
        sources = {PUBLISHED_CANDIDATE_NAME: MinuteSource(root, camera.name)}
        undated_note = "its undated footage would be recounted too, and is not shown"
        result = StageResult(notes=[undated_note] if UNDATED in published_days else [])
        for index, (name, weights) in enumerate(weights_by_name.items()):
            candidate_store = Store(staging_store.build_url(str(index)))
            sources[name], candidate_result = _stage_recount(
                store, executor, camera.with_weights(weights), days, candidate_store
            )
            result += candidate_result
        rules = CameraRules.from_camera(camera, store.tzinfo.key)
        figures, findings, sections = executor.run_call(
            _compare_candidates,
            store,
            sources,
            rules,
            days,
            staging_store,
            label="Writing the report",
        )
    except Exception as error:
        if not (message := format_user_error(error)):
            raise
        return _CameraPreview(camera.name, StageResult([message]), error=error)
    return _CameraPreview(
        camera.name, result, days, list(sources.values()), figures, findings, sections
    )


def _stage_recount(
    store: CameraStore,
    executor: Executor,
    camera: Camera,
    days: Sequence[date],
    staging_store: Store,
) -> tuple[MinuteSource, StageResult]:
    """Recount `days` into `staging_store`. Return a reader of the outcome, and the messages."""
    pending_edits: list[DayEdit] = []

    def collect_edits(_: CameraStore, __: Executor, edits: Sequence[DayEdit]) -> StageResult:
        pending_edits.extend(edits)
        return StageResult()

    result = StageResult()
    staged_days: set[date] = set()
    for batch in batched(days, MAX_DAYS_PER_BATCH):
        result += recount_days(store, executor, camera, batch, collect_edits)
        if pending_edits:
            staged_days |= executor.run_stage(stage_edits, store, pending_edits, staging_store)
            pending_edits.clear()
    source = StagedMinuteSource(
        store.root, store.name, staging_store=staging_store, staged_days=frozenset(staged_days)
    )
    return source, result


def _compare_candidates(
    store: CameraStore,
    sources: Mapping[str, MinuteSource],
    rules: CameraRules,
    days: Sequence[date],
    staging_store: Store,
) -> tuple[list[Figures], list[str], list[Section]]:
    """Return the figures of each of `sources`, the findings and the chart, and stage the estimates.

    The first of `sources` is the published counts.
    """
    sides = [
        recount_changes.compute_camera_figures(store, source, rules, days)
        for source in sources.values()
    ]
    named_minutes = [(name, side.minutes) for name, side in zip(sources, sides, strict=True)]
    estimates = pa.concat_tables(
        minutes.add_column(0, "footage", pa.repeat(store.name, len(minutes)))
        .add_column(1, "weights", pa.repeat(name, len(minutes)))
        .append_column("truth", pa.nulls(len(minutes), pa.float64()))
        for name, minutes in named_minutes
    )
    store.root.write_table(_get_estimates_url(staging_store, store.name), estimates)
    findings = [
        sentence
        for name, minutes in named_minutes[1:]
        for sentence in preview_page.describe_minute_differences(
            store.name, name, recount_changes.compute_minute_differences(sides[0].minutes, minutes)
        )
    ]
    sections = preview_page.build_minutes_sections(store.name, named_minutes, store.tzinfo)
    return [side.figures for side in sides], findings, sections


def _preview_places(
    root: Store, executor: Executor, places: Sequence[Place], previews: Sequence[_CameraPreview]
) -> tuple[list[tuple[Place, list[PlaceFigures]]], list[str]]:
    """Return each of `places` with an entrance in `previews`, and its figures for each candidate.

    The published figures come first. An entrance of any other camera keeps its published counts.
    Also return a problem for each place that is omitted because a table is unreadable.
    """
    preview_by_camera = {preview.name: preview for preview in previews if preview.days}
    place_figures, problems = [], []
    for place in places:
        camera_names = {entrance.camera for entrance in place.entrances}
        entrance_previews = [
            preview_by_camera[name] for name in camera_names & {*preview_by_camera}
        ]
        days = {day for preview in entrance_previews for day in preview.days}
        if not days:
            continue
        published_sources = {name: MinuteSource(root, name) for name in camera_names}
        calls = [
            (
                place,
                published_sources | {source.camera: source for source in candidate_sources},
                (min(days), max(days)),
            )
            for candidate_sources in zip(
                *(preview.sources for preview in entrance_previews), strict=True
            )
        ]
        try:
            sides = executor.map_calls(
                recount_changes.compute_place_figures, calls, label="Writing the report"
            )
            place_figures.append((place, sides))
        except StoreFileError as error:
            problems.append(f"{place.name}: {error}")
    return place_figures, problems


def _get_estimates_url(staging_store: Store, camera_name: str) -> str:
    return staging_store.build_url("estimates", f"{camera_name}.parquet")


def _concatenate_estimates(staging_store: Store, previews: Sequence[_CameraPreview]) -> bytes:
    """Return one Parquet file of the staged estimates, reading one camera at a time.

    The result is empty if no camera has any.
    """
    urls = [_get_estimates_url(staging_store, preview.name) for preview in previews if preview.days]
    sink = pa.BufferOutputStream()
    if urls:
        with pq.ParquetWriter(sink, read_table(urls[0]).schema, compression="zstd") as writer:
            for url in urls:
                writer.write_table(read_table(url))
    return sink.getvalue().to_pybytes()


def _save_report(root: Store, html: bytes, changes: pa.Table, estimates: bytes) -> str:
    """Write the page and its tables to a directory named by the page. Return the page's URL."""
    directory_url = root.build_url("evaluations", compute_digest(html, changes.to_pylist()))
    root.write_table(f"{directory_url}/changes.parquet", changes)
    if estimates:
        root.write_file(f"{directory_url}/estimates.parquet", estimates)
    root.write_file(report_url := f"{directory_url}/report.html", html)
    return report_url


def _describe_scope(previews: Sequence[_CameraPreview]) -> str:
    """Return the names of the cameras of `previews`, with the range of their days."""
    names = format_truncated_list([preview.name for preview in previews], _MAX_LISTED_CAMERAS)
    days = sorted({day for preview in previews for day in preview.days})
    period = " to ".join(map(str, dict.fromkeys([*days[:1], *days[-1:]])))
    return f"{names}, {period}" if period else names


def _to_date(value: date | None) -> date | None:
    return value.date() if isinstance(value, datetime) else value
