"""Reading the manifests of store format 1, which combined extraction and prediction in a record."""

from datetime import date
from typing import get_args

from pydantic import ConfigDict, Field

from countcore.frozen_model import FrozenModel, compute_digest
from countcore.vision.points import PointKind
from tasks import files
from tasks.store.intermediates import PRUNED_MARKER_NAME, get_points_url
from tasks.store.manifest import Manifest, PointsFileRef, Segment
from tasks.store.store import CameraStore, load_json_model
from tasks.store.views import ViewIds


class _LegacySegment(FrozenModel):
    """A chunk as format 1 recorded it. `views` is empty if no counts were predicted for it."""

    stream: str
    start: int
    end: int
    sources: dict[str, str]
    points: str
    inputs: list[str]
    rate: float
    extractor: int
    views: ViewIds = []


class _LegacyManifest(FrozenModel):
    """The fields of a format 1 manifest that the migration needs."""

    model_config = ConfigDict(extra="ignore")
    is_managed: bool = False
    segments: list[_LegacySegment] = Field(default=[], alias="parts")


def _get_legacy_manifest_urls(store: CameraStore, day: date) -> dict[PointKind, str]:
    """Return the URL that the format 1 manifest of `day` would have, for each kind of points."""
    return {
        kind: f"{store.get_directory_url('ledger', day)}/{kind}.json"
        for kind in get_args(PointKind)
    }


def list_legacy_manifest_urls(store: CameraStore, day: date) -> list[str]:
    """Return the URLs of the format 1 manifests that `day` still has."""
    return [url for url in _get_legacy_manifest_urls(store, day).values() if files.stat_file(url)]


def mark_pruned_points(store: CameraStore, manifest: Manifest) -> None:
    """Write the marker of pruned points, which format 1 lacked, if the day has no points left."""
    points_urls = {entry.url for entry in store.list_files("points", manifest.day).values()}
    if not any(
        segment.points_file and get_points_url(store, segment.points_file) in points_urls
        for segment in manifest.segments
    ):
        files.touch_file(f"{store.get_directory_url('points', manifest.day)}/{PRUNED_MARKER_NAME}")


def read_legacy_segments(store: CameraStore, day: date) -> tuple[dict[str, list[Segment]], bool]:
    """Return the predicted format 1 segments of `day` by source, and whether a site manages it.

    The segments have no intervals, which format 1 did not record.
    """
    segments_by_source: dict[str, list[Segment]] = {}
    is_managed = False
    for kind, url in _get_legacy_manifest_urls(store, day).items():
        manifest = load_json_model(url, _LegacyManifest) or _LegacyManifest()
        is_managed |= manifest.is_managed
        for legacy_segment in manifest.segments:
            if legacy_segment.views:
                segment = _convert_segment(legacy_segment, day, kind)
                for source in legacy_segment.sources:
                    segments_by_source.setdefault(source, []).append(segment)
    return segments_by_source, is_managed


def _convert_segment(legacy_segment: _LegacySegment, day: date, kind: PointKind) -> Segment:
    shared_fields = legacy_segment.model_dump(
        include={"stream", "start", "end", "inputs", "rate", "extractor"}
    )
    return Segment(
        day=day,
        intervals=[],
        points_file=PointsFileRef(key=legacy_segment.points, day=day, kind=kind, **shared_fields),
        views=[(0, legacy_segment.views[0][1]), *legacy_segment.views[1:]],
        predictor_version=1,
        publisher_version=1,
        legacy_frame_counts_key=compute_digest(
            legacy_segment.points, sorted(legacy_segment.sources), legacy_segment.views
        ),
    )
