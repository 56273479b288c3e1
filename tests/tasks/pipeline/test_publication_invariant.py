"""New settings, versions and analyses change published counts only on the user's request."""

import json
from datetime import datetime

import pytest

import flows
from countcore.counting import frame_counts, time_series
from countcore.models import crowd
from countcore.signal import smoothing
from countcore.vision import points
from tasks.config.user_files import load_weights
from tasks.store.cameras import lease_camera
from tasks.store.store import Store
from tests.support.counted_footage import (
    SHAPES_TOML,
    STORE_OPTIONS,
    query_source_rows,
)
from tests.support.site_fixture import (
    SEGMENT_SECONDS,
    encode_video_segment,
    write_recording,
)

pytestmark = pytest.mark.usefixtures("without_reports")


@pytest.mark.parametrize(
    "run_analysis",
    [
        lambda: flows.evaluate("a.mp4", weights=["a.json", "b.json"], rate=1, **STORE_OPTIONS),
        lambda: flows.render(
            "a.mp4", out="a.png", weights="b.json", start=datetime(2026, 3, 1), **STORE_OPTIONS
        ),
        lambda: flows.render("a.mp4", out="a.png", **STORE_OPTIONS),
    ],
)
def test_analysis_with_other_settings_does_not_affect_later_counts(
    site_fixture, undated_path, run_analysis
):
    rows_before = query_source_rows(site_fixture, "a.mp4")
    run_analysis()
    new_path = write_recording(site_fixture.directory / "b.mp4", encode_video_segment(1))
    flows.count(new_path, weights="a.json", **STORE_OPTIONS)
    flows.count(undated_path, **STORE_OPTIONS)
    assert len(rows_before) == 28
    assert query_source_rows(site_fixture, "a.mp4") == rows_before
    assert site_fixture.query_single_row("SELECT count(*) FROM restatements") == 0


def test_analysis_commands_do_not_wait_for_camera_lease(site_fixture, undated_path):
    (site_fixture.directory / "totals.csv").write_text("frame,count\n5,5\n20,5")
    new_path = write_recording(site_fixture.directory / "b.mp4", encode_video_segment(1))
    with lease_camera(Store.open_location("store"), "gate") as leased_store:
        flows.calibrate(
            new_path, labels="totals.csv", out="c.json", detector="none", **STORE_OPTIONS
        )
        flows.evaluate(new_path, weights=["a.json", "c.json"], **STORE_OPTIONS)
        flows.render(new_path, out="a.png", **STORE_OPTIONS)
        leased_store.lease.check_ownership()
    assert site_fixture.query_single_row("SELECT list(DISTINCT source) FROM counts") == ["a.mp4"]


def test_count_without_options_reuses_stored_weights_and_shapes(site_fixture, undated_path):
    tables_before = site_fixture.read_tables()
    flows.count(undated_path, **STORE_OPTIONS)
    assert site_fixture.read_tables() == tables_before

    new_path = write_recording(site_fixture.directory / "b.mp4", encode_video_segment(1))
    flows.count(new_path, **STORE_OPTIONS)
    source_count, weights_ids = site_fixture.query_single_row(
        "SELECT count(DISTINCT source), list(DISTINCT weights_id) FROM zone_summary"
    )
    assert (source_count, weights_ids) == (2, [load_weights("a.json").id])


def test_count_with_other_weights_restates_only_given_footage(site_fixture, undated_path):
    new_path = write_recording(site_fixture.directory / "b.mp4", encode_video_segment(1))
    flows.count(new_path, **STORE_OPTIONS)
    person_seconds_a, person_seconds_b = (
        site_fixture.query_single_row(
            f"SELECT person_seconds FROM summary WHERE source = '{stem}.mp4'"
        )
        for stem in "ab"
    )
    result = flows.count(undated_path, weights="b.json", **STORE_OPTIONS)
    ((_, restatement),) = result.cameras[0].restatements
    assert restatement.cause == "count"
    assert restatement.old_person_seconds == pytest.approx(person_seconds_a + person_seconds_b)
    assert restatement.new_person_seconds == pytest.approx(
        2 * person_seconds_a + person_seconds_b, abs=1e-3
    )
    assert site_fixture.query_single_row("SELECT count(person_seconds) FROM zone_summary") == 2


def test_new_rate_applies_only_to_new_footage_until_redo(counted_site):
    rows_before = counted_site.query_rows("FROM counts")
    counted_site.write_site_file("rate = 1", SHAPES_TOML)
    counted_site.add_recordings(3)
    counted_site.run_nightly()
    flows.recount(counted_site.site_file)
    assert counted_site.query_rows("FROM counts")[:-SEGMENT_SECONDS] == rows_before

    counted_site.run_nightly(redo=True)
    row_count, causes = counted_site.query_single_row(
        "SELECT count(*), (SELECT list(cause) FROM restatements) FROM counts"
    )
    assert (row_count, causes) == (16, ["redo"])


def test_late_recording_with_new_extractor_version_adds_rows_without_restatement(
    counted_site, monkeypatch
):
    rows_before = counted_site.query_rows("FROM counts")
    monkeypatch.setattr(points, "EXTRACTOR_VERSION", points.EXTRACTOR_VERSION + 1)
    weights_fields = json.loads((counted_site.directory / "b.json").read_text())
    weights_fields["extraction"]["version"] += 1
    (counted_site.directory / "b.json").write_text(json.dumps(weights_fields))
    counted_site.write_site_file(camera_toml=SHAPES_TOML, weights="b.json")
    counted_site.add_recordings(3)
    assert counted_site.run_nightly().cameras[0].frames > 0
    assert counted_site.query_rows("FROM counts")[:84] == rows_before
    row_count, restatement_count = counted_site.query_single_row(
        "SELECT count(*), (SELECT count(*) FROM restatements) FROM counts"
    )
    assert (row_count, restatement_count) == (112, 0)


def test_calibrated_weights_record_extractor_version_of_their_points(
    site_fixture, undated_path, monkeypatch
):
    stored_version = points.EXTRACTOR_VERSION
    monkeypatch.setattr(points, "EXTRACTOR_VERSION", 7)
    (site_fixture.directory / "totals.csv").write_text("frame,count\n5,5\n20,5")
    options = {"labels": "totals.csv", "out": "c.json", "detector": "none"}
    weights_from_stored_points = flows.calibrate(undated_path, **options, **STORE_OPTIONS)
    assert weights_from_stored_points.extraction.version == stored_version
    weights_from_new_points = flows.calibrate(undated_path, **options)
    assert weights_from_new_points.extraction.version == 7


@pytest.mark.parametrize(
    ("version_attribute", "constant_attribute"),
    [
        ((frame_counts, "PREDICTOR_VERSION"), (crowd, "OCCLUSION_FACTOR")),
        ((time_series, "PUBLISHER_VERSION"), (smoothing, "SIGMA_SECONDS")),
    ],
)
def test_new_algorithm_version_changes_published_counts_only_on_recount(
    counted_site, monkeypatch, version_attribute, constant_attribute
):
    tables_before = counted_site.read_tables()
    monkeypatch.setattr(*version_attribute, getattr(*version_attribute) + 1)
    monkeypatch.setattr(*constant_attribute, getattr(*constant_attribute) / 2)
    counted_site.run_nightly()
    assert counted_site.read_tables() == tables_before
    flows.recount(counted_site.site_file)
    assert tables_before != counted_site.read_tables() == counted_site.compute_reference_tables()
