"""Changes to a site's weights, shapes and views, which only `recount` applies to past days."""

from datetime import timedelta

import pytest

import flows
from tests.support.site_fixture import (
    NOON,
    encode_video_segment,
    write_recording,
)

MEAN_PEOPLE_SQL = "SELECT avg(people) FROM counts"


def test_new_weights_apply_to_new_footage_and_only_recount_restates(site_fixture, install_read_spy):
    site_fixture.add_recordings(0, 1)
    site_fixture.run_nightly()
    original_tables = site_fixture.read_tables()
    original_mean = site_fixture.query_single_row(MEAN_PEOPLE_SQL)
    site_fixture.write_site_file(weights="b.json")
    site_fixture.run_nightly()
    assert site_fixture.read_tables() == original_tables

    with install_read_spy() as read_spy:
        flows.recount(site_fixture.site_file)
        assert site_fixture.query_single_row(MEAN_PEOPLE_SQL) == pytest.approx(2 * original_mean)
        site_fixture.write_site_file(weights="a.json")
        site_fixture.run_nightly()
        assert site_fixture.query_single_row(MEAN_PEOPLE_SQL) == pytest.approx(2 * original_mean)
        flows.recount(site_fixture.site_file)
    assert site_fixture.read_tables() == original_tables
    assert read_spy.recording_urls == set()
    restatement, reversal = site_fixture.query_rows(
        "SELECT old_weights, new_weights FROM restatements ORDER BY time"
    )
    assert restatement["old_weights"] == reversal["new_weights"] != reversal["old_weights"]

    site_fixture.write_site_file(weights="b.json")
    site_fixture.add_recordings(2)
    site_fixture.run_nightly()
    weights_ids = site_fixture.query_single_row(
        "SELECT list(w ORDER BY source) FROM (SELECT DISTINCT source, weights_id AS w FROM counts)"
    )
    assert weights_ids == [restatement["old_weights"]] * 2 + [restatement["new_weights"]]


def test_recount_applies_new_shapes_without_reading_recordings(site_fixture, install_read_spy):
    site_fixture.add_recordings(0, 1)
    site_fixture.run_nightly()
    unmasked_mean = site_fixture.query_single_row(MEAN_PEOPLE_SQL)
    site_fixture.write_site_file(
        camera_toml="masks = [[[0, 0], [300, 0], [300, 432], [0, 432]]]\n"
        "zones.all = [[0, 0], [768, 0], [768, 432], [0, 432]]\nlines.door = [[500, 0], [500, 432]]"
    )

    with install_read_spy() as read_spy:
        flows.recount(site_fixture.site_file)
    assert read_spy.recording_urls == set()
    assert 0 < site_fixture.query_single_row(MEAN_PEOPLE_SQL) < 0.9 * unmasked_mean
    zone_total = site_fixture.query_single_row("SELECT sum(person_seconds) FROM zone_summary")
    view_total = site_fixture.query_single_row("SELECT sum(person_seconds) FROM summary")
    assert zone_total == pytest.approx(view_total)
    assert site_fixture.query_single_row("SELECT sum(forward + backward) FROM crossings") > 0.5


def test_moved_camera_fails_run_until_dated_view_is_configured(site_fixture):
    move_time = NOON + timedelta(hours=2)
    site_fixture.add_recordings(0, 1)
    site_fixture.add_recordings(*range(8), start=move_time, background_seed=5)
    site_fixture.write_site_file("detector = 'none'")
    with pytest.raises(flows.RunFailedError) as exc_info:
        site_fixture.run_nightly()
    problems = "\n".join(exc_info.value.result.problems)
    assert f"the view changed at {move_time:%Y-%m-%d %H:%M}" in problems

    labels_path = site_fixture.directory / "totals.csv"
    labels_path.write_text(f"time,count\n{move_time:%F %H:%M}:05,5\n{move_time:%F %H:%M}:20,5")
    flows.calibrate(
        site_fixture.site_file,
        labels=labels_path,
        first=move_time,
        last=move_time.date(),
        out=site_fixture.directory / "new.json",
    )
    site_fixture.write_site_file(
        camera_toml=f"views = [{{from = {move_time:%F %T}, weights = 'new.json'}}]"
    )
    flows.recount(site_fixture.site_file)
    site_fixture.run_nightly()
    quality_sql = "SELECT count(DISTINCT weights_id), bool_and(quality = 'ok') FROM counts"
    assert site_fixture.query_single_row(quality_sql) == (2, True)


def test_evaluate_compares_new_weights_with_published_counts_without_restating(site_fixture):
    site_fixture.add_recordings(0, 1)
    site_fixture.run_nightly()
    tables_before = site_fixture.read_tables()
    site_fixture.write_site_file(weights="b.json")

    result = flows.evaluate(site_fixture.site_file, first=NOON.date(), last=NOON.date())
    finding = result.findings[-1]
    # `b.json` doubles every count, so the difference equals the published mean.
    expected_difference = site_fixture.query_single_row(MEAN_PEOPLE_SQL)
    assert f"site file counts {expected_difference:+.2f} people against published" in finding
    site_fixture.run_nightly()
    assert site_fixture.read_tables() == tables_before


def test_count_and_recount_without_site_file_reject_days_owned_by_a_site(site_fixture):
    site_fixture.add_recordings(0)
    site_fixture.run_nightly()
    video = write_recording(
        site_fixture.directory / f"{NOON:%Y%m%d}_130000.mp4", encode_video_segment(1)
    )
    weights_path = site_fixture.directory / "b.json"
    with pytest.raises(flows.InputError, match="a site file counts"):
        flows.count(video, weights=weights_path, camera="gate", store=site_fixture.store)
    with pytest.raises(flows.InputError, match="a site file counts"):
        flows.recount(weights=weights_path, camera="gate", store=site_fixture.store)
