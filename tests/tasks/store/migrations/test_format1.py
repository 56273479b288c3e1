"""The store, weights and site file of format 1, which commit 503a54d wrote, remain usable."""

import os
import shutil
from contextlib import suppress
from datetime import datetime

import pandas as pd
import polars as pl
import pytest

import flows
from tasks.config.user_files import load_weights
from tests.support import fault_injection, inline, released
from tests.support.site_fixture import encode_video_segment, write_recording

TOTALS_SQL = """SELECT sum(person_seconds), (SELECT sum(person_seconds) FROM heat),
    (SELECT sum(person_seconds) FROM zone_summary), (SELECT sum(forward + backward) FROM crossings)
    FROM summary"""


@pytest.fixture(autouse=True)
def site_directory(tmp_path, monkeypatch):
    """Unpack the site into the working directory, and yield that directory."""
    monkeypatch.chdir(released.unpack_released_site(tmp_path))
    for path in tmp_path.rglob("*.mp4"):
        os.utime(path, (1_772_500_000,) * 2)
    with inline.patch_flows_inline():
        yield tmp_path


def query_single_row(sql):
    (row,) = flows.query(sql, store="store").to_pylist()
    return tuple(row.values())


def run_nightly():
    """Run `nightly`, assert that only the site's one invalid video fails, and return the result."""
    with pytest.raises(flows.RunFailedError) as raised:
        flows.nightly("site.toml", **released.RELEASED_DATE_RANGE)
    result = raised.value.result
    messages = [problem.partition("/30.00")[2].partition(". ")[0] for problem in result.problems]
    assert messages == [".mp4: it is not a video in a known format"]
    return result


def replace_in_file(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def get_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*")}


def test_query_status_and_report_do_not_modify_the_store(site_directory):
    times_before = get_modification_times(site_directory / "store")
    row_counts_sql = (
        "SELECT count(*), (SELECT count(*) FROM points), (SELECT count(*) FROM tallies) FROM counts"
    )
    assert query_single_row(row_counts_sql) == (140, 140, 140)
    assert flows.status("site.toml").table.rows[0][2] == "2026-03-02 00:00"
    flows.report("site.toml", out="report.html", **released.RELEASED_DATE_RANGE)
    assert get_modification_times(site_directory / "store") == times_before


def test_weights_keep_their_ids():
    (weights_ids,) = query_single_row("SELECT list(DISTINCT weights_id) FROM counts")
    assert weights_ids == [load_weights("crowd.json").id]


def test_rerun_decodes_no_frames_and_changes_no_tables():
    tables_before = inline.read_store_tables("store")
    results = [
        run_nightly(),
        flows.count("clip.mp4", weights="crowd.json", store="store"),
        flows.recount("site.toml"),
    ]
    for result in results:
        camera = result.cameras[0]
        assert (camera.frames, camera.restatements, result.notes) == (0, [], [])
    assert inline.read_store_tables("store") == tables_before


def test_recount_without_footage_round_trips_through_other_weights(site_directory):
    tables_before = inline.read_store_tables("store")
    shutil.rmtree("nas")
    (site_directory / "clip.mp4").unlink()
    flows.prune("site.toml", delete=True)
    for old_model, new_model in (("crowd", "bands"), ("bands", "corners"), ("bands", "crowd")):
        if new_model != "corners":
            replace_in_file(site_directory / "site.toml", old_model, new_model)
            flows.recount("site.toml")
        flows.recount(camera="clip", weights=f"{new_model}.json", store="store")
        (weights_ids,) = query_single_row(
            "SELECT list(DISTINCT weights_id) FROM counts WHERE camera = 'clip'"
        )
        assert weights_ids == [load_weights(f"{new_model}.json").id]
    assert inline.read_store_tables("store") == tables_before
    for restatements in (
        pd.read_parquet("store/restatements"),
        pl.read_parquet("store/restatements/", hive_partitioning=True),
    ):
        assert list(restatements["cause"]) == ["recount"] * (2 + 4 + 3)


@pytest.mark.parametrize(
    "deleted_directories",
    [[], ["points"], ["points", "tallies"], ["ledger"], ["ledger", "recordings"]],
)
def test_late_recording_adds_rows_without_restatement(site_directory, deleted_directories):
    existing_rows_sql = (
        "SELECT list(counts ORDER BY time) FROM counts WHERE source NOT LIKE '%00.08.mp4'"
    )
    rows_before = query_single_row(existing_rows_sql)
    totals_before = query_single_row(TOTALS_SQL)
    for name in deleted_directories:
        shutil.rmtree(site_directory / "store" / name)
    write_recording(site_directory / "nas/2026-03-01/11/gate/00.08.mp4", encode_video_segment(2))
    assert run_nightly().cameras[0].restatements == []
    assert query_single_row(existing_rows_sql) == rows_before
    assert query_single_row("SELECT count(*) FROM counts") == (168,)

    flows.withdraw(
        "site.toml",
        camera="gate",
        first=datetime(2026, 3, 1, 3),
        last=datetime(2026, 3, 1, 4),
        reason="dark",
    )
    (late_person_seconds,) = query_single_row(
        "SELECT sum(people * duration) FROM counts WHERE source LIKE '%00.08.mp4'"
    )
    totals_after = query_single_row(TOTALS_SQL)
    expected_person_seconds = [total + late_person_seconds for total in totals_before[:2]]
    assert totals_after[:2] == pytest.approx(expected_person_seconds, rel=0.01)
    assert all(after >= before for after, before in zip(totals_after, totals_before, strict=True))


@pytest.mark.parametrize(
    "corrupt_directories",
    [["counts"], ["summary", "zone_summary"], ["counts", "ledger"], ["counts", "tallies"]],
)
def test_repair_rebuilds_corrupt_tables_with_the_same_totals(site_directory, corrupt_directories):
    totals_before = query_single_row(TOTALS_SQL)
    shutil.rmtree("nas")
    fault_injection.corrupt_store_files(site_directory / "store", *corrupt_directories)
    with suppress(flows.RunFailedError):
        flows.repair(store="store")
    assert query_single_row(TOTALS_SQL) == pytest.approx(totals_before, abs=0.01)


def test_moved_recording_is_restated_with_the_same_totals(site_directory):
    totals_before = query_single_row(TOTALS_SQL)
    fault_injection.move_file(
        site_directory / "nas/2026-03-01/11/gate/00.00.mp4",
        site_directory / "nas/2026-03-01/12/gate/00.00.mp4",
    )
    restatements = run_nightly().cameras[0].restatements
    assert [restatement.cause for _, restatement in restatements] == ["moved"]
    assert query_single_row(TOTALS_SQL) == pytest.approx(totals_before, abs=0.02)
