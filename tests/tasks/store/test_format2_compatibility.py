"""The store, weights and site file of format 2, which commit c7370ba wrote, keep their content."""

import json
import re
from datetime import datetime
from pathlib import Path

import pytest

import flows
from countcore.models.weights import Weights
from tasks.config.user_files import load_weights
from tasks.store.cameras import CameraRecord
from tasks.store.manifest import Manifest
from tasks.store.sites.records import SiteRecord
from tasks.store.views import StoredView
from tests.support import inline, released

LINE_TOTALS_SQL = "SELECT sum(forward), sum(backward) FROM crossings WHERE line = '{}'"


@pytest.fixture(autouse=True)
def expected(tmp_path, monkeypatch):
    """Unpack the site into the working directory, and yield the results of commit c7370ba."""
    monkeypatch.chdir(released.unpack_released_site(tmp_path, store_format=2))
    with inline.patch_flows_inline():
        yield json.loads(Path("expected.json").read_text())


def query_rows(sql):
    return [list(row.values()) for row in flows.query(sql, store="store").to_pylist()]


def assert_same_totals(expected):
    for sql, expected_rows in expected["queries"].items():
        assert query_rows(f"{sql} ORDER BY ALL") == list(map(pytest.approx, expected_rows)), sql


def get_modification_times():
    return {path: path.stat().st_mtime_ns for path in Path("store").rglob("*")}


def test_query_status_and_report_keep_the_totals_and_do_not_modify_the_store(expected):
    times_before = get_modification_times()
    assert_same_totals(expected)
    assert flows.status("site.toml").table.rows[0][2] == "2026-03-02 12:00"
    flows.report("site.toml", out="report.html", **released.RELEASED_DATE_RANGE)
    assert get_modification_times() == times_before


def test_weights_keep_their_ids(expected):
    assert {name: load_weights(name).id for name in expected["weights_ids"]} == (
        expected["weights_ids"]
    )
    stored_paths = sorted(Path("store/weights").iterdir())
    assert [load_weights(path).id for path in stored_paths] == [path.stem for path in stored_paths]
    assert {load_weights(path).model.name for path in stored_paths} == {"taught", "crowd"}


@pytest.mark.parametrize(
    ("pattern", "model_class"),
    [
        ("weights/*.json", Weights),
        ("views/*.json", StoredView),
        ("ledger/*/*/ledger.json", Manifest),
        ("cameras/*/camera.json", CameraRecord),
        ("sites/*.json", SiteRecord),
    ],
)
def test_stored_json_round_trips_unchanged(pattern, model_class):
    stored_texts = [path.read_text() for path in Path("store").glob(pattern)]
    assert stored_texts
    for text in stored_texts:
        # Anchors replace a calibrated view's ids of shapes, and are derived from the stored views.
        expected = re.sub(r',"shapes":\[[^]]*]', "", text) if model_class is CameraRecord else text
        assert model_class.model_validate_json(text).model_dump_json(exclude_unset=True) == expected


def test_repair_finds_no_corruption_and_changes_no_total(expected):
    tables_before = inline.read_store_tables("store")
    result = flows.repair(store="store")
    assert [camera.notes for camera in result.cameras] == [["every file is intact"]] * 2
    assert inline.read_store_tables("store") == tables_before
    assert_same_totals(expected)


def test_recount_with_the_same_settings_restates_nothing(expected):
    result = flows.recount("site.toml")
    assert [(camera.frames, camera.restatements) for camera in result.cameras] == [(0, [])] * 2
    assert_same_totals(expected)


def test_recount_without_footage_gives_a_reversed_line_the_opposite_totals():
    ((forward, backward),) = query_rows(LINE_TOTALS_SQL.format("door"))
    assert forward != backward
    site_file = Path("site.toml")
    reversed_line = "lines.reversed = [[500, 432], [500, 0]]\nlines.door ="
    site_file.write_text(site_file.read_text().replace("lines.door =", reversed_line))
    flows.recount("site.toml")
    assert query_rows(LINE_TOTALS_SQL.format("door")) == [pytest.approx([forward, backward])]
    assert query_rows(LINE_TOTALS_SQL.format("reversed")) == [pytest.approx([backward, forward])]


def test_stored_withdrawal_can_be_restored():
    withdrawn_count_sql = "SELECT count(*) FROM counts WHERE quality = 'withdrawn'"
    assert query_rows(withdrawn_count_sql) == [[42]]
    flows.restore("site.toml", camera="gate", first=datetime(2026, 3, 2, 12, 10))
    assert query_rows(withdrawn_count_sql) == [[0]]
