"""A corrupt or missing store file is rebuilt if its inputs remain, and is reported otherwise."""

import os
import shutil
from datetime import timedelta
from itertools import cycle, repeat
from pathlib import Path

import pytest

import flows
from tests.support import fault_injection, inline
from tests.support.counted_footage import SHAPES_TOML
from tests.support.site_fixture import NOON, encode_video_segment, write_recording

pytestmark = pytest.mark.usefixtures("without_reports")

STORE_DIRECTORIES = [
    *inline.COMPARED_TABLES[:-1],  # `failures` has no files
    "restatements",
    "ledger",
    "series",
    "recordings",
    "points",
    "tallies",
    "weights",
    "views",
    "cameras",
    "_locks",
]
TOTALS_SQL = """SELECT sum(person_seconds), sum(observed_seconds),
    (SELECT sum(person_seconds) FROM heat), (SELECT sum(person_seconds) FROM zone_summary),
    (SELECT sum(forward) FROM crossings) FROM summary"""
INTERMEDIATE_ROW_COUNTS_SQL = (
    "SELECT (SELECT count(*) FROM points), (SELECT count(*) FROM tallies), count(*) FROM recordings"
)


def count_and_recount(site):
    site.write_site_file(camera_toml=SHAPES_TOML, weights="b.json")
    site.add_recordings(0, 1)
    site.run_nightly()
    site.write_site_file(camera_toml=SHAPES_TOML)
    flows.recount(site.site_file)
    flows.prune(site.site_file, delete=True)


@pytest.fixture
def site(prepared_site_factory):
    """Yield a site with two recordings, counted with `b.json` and then recounted with `a.json`."""
    site = prepared_site_factory(count_and_recount)
    with fault_injection.shorten_lease_timeout():
        yield site


def run_nightly_for_messages(site):
    """Run `nightly` and return its problems and notes as text, even if the run fails."""
    try:
        result = site.run_nightly()
    except flows.RunFailedError as error:
        result = error.result
    return "\n".join([*result.problems, *result.notes])


def delete_footage(site):
    for path in list(site.directory.glob("nas/*/*/*/*")):
        path.unlink()


@pytest.mark.parametrize(
    ("directory", "corruption_mode"),
    [
        *zip(STORE_DIRECTORIES, repeat("removed")),
        *zip(STORE_DIRECTORIES, cycle(["truncated", "zeroed"])),
    ],
)
def test_nightly_rebuilds_any_single_store_directory(site, directory, corruption_mode):
    tables_before = site.read_tables(*inline.COMPARED_TABLES, "restatements")
    fault_injection.corrupt_store_files(site.store, directory, mode=corruption_mode)
    site.run_nightly()
    assert site.read_tables(*inline.COMPARED_TABLES, "restatements") == tables_before
    assert site.query_single_row(INTERMEDIATE_ROW_COUNTS_SQL) == (56, 56, 2)
    assert site.run_nightly().notes == []


@pytest.mark.parametrize("content", [b"", b"{", b"[]", b'{"format": "one"}', None])
def test_nightly_rewrites_invalid_or_missing_format_file(site, content):
    format_path = site.store / "format.json"
    if content is None:
        format_path.unlink()
    else:
        format_path.write_bytes(content)
    assert site.query_single_row("SELECT count(*) FROM counts") == 56
    site.run_nightly()
    assert format_path.read_text() == '{"format": 3}'


@pytest.mark.parametrize("other_directories", [[], ["series"]])
def test_missing_manifest_neither_applies_new_weights_nor_loses_points(site, other_directories):
    tables_before = site.read_tables()
    fault_injection.corrupt_store_files(site.store, "ledger", *other_directories, mode="removed")
    site.write_site_file(camera_toml=SHAPES_TOML, weights="b.json")
    flows.prune(site.site_file, delete=True)
    site.run_nightly()
    flows.prune(site.site_file, delete=True)
    assert site.read_tables() == tables_before

    shutil.rmtree(site.directory / "nas")
    person_seconds = site.query_single_row(TOTALS_SQL)[0]
    flows.recount(site.site_file)
    assert site.query_single_row(TOTALS_SQL)[0] == pytest.approx(2 * person_seconds, abs=1e-3)


@pytest.mark.parametrize(
    ("other_directories", "are_counts_recoverable"),
    [
        (["ledger"], True),
        (["tallies"], True),
        (["ledger", "tallies", "points", "recordings"], True),
        (["series", "tallies"], True),
        (["series", "ledger"], False),
        (["series", "tallies", "points"], False),
        (["series", "ledger", "tallies", "points"], False),
    ],
)
def test_summary_survives_loss_of_footage_and_counts_and_late_recording_extends_it(
    site, other_directories, are_counts_recoverable
):
    control_store = shutil.copytree(site.store, site.directory / "control")
    peaks_sql = "SELECT people_peak, peak_time FROM summary WHERE people_peak > 0"
    summary_before = site.read_tables("summary")
    peaks_before = site.query_rows(peaks_sql)
    delete_footage(site)
    fault_injection.corrupt_store_files(site.store, "counts", *other_directories)
    messages = run_nightly_for_messages(site)
    assert site.query_rows(peaks_sql) == peaks_before
    assert ("has lost rows of counts" in messages) == (not are_counts_recoverable)
    assert site.read_tables("summary") == summary_before

    site.add_recordings(2)
    site.run_nightly()
    totals = site.query_single_row(TOTALS_SQL)
    expected_row_count = 84 if are_counts_recoverable else 28
    assert site.query_single_row("SELECT count(*) FROM counts") == expected_row_count
    site.write_site_file(camera_toml=SHAPES_TOML, store=control_store.name)
    site.run_nightly()
    assert totals == pytest.approx(site.query_single_row(TOTALS_SQL), rel=0.02)


def test_recount_rebuilds_rows_from_points_alone(site):
    tables_before = site.read_tables()
    fault_injection.corrupt_store_files(site.store, "counts", "series", "ledger", "tallies")
    run_nightly_for_messages(site)
    flows.recount(site.site_file)
    assert site.read_tables() == tables_before


def test_nightly_rebuilds_day_from_summary_manifest_and_footage(site):
    tables_before = site.read_tables()
    fault_injection.corrupt_store_files(
        site.store, "counts", "heat", "series", "tallies", "points", "recordings"
    )
    site.run_nightly()
    assert site.read_tables() == tables_before


@pytest.mark.parametrize("directories", [["cameras"], ["cameras", "ledger", "series"]])
def test_timezone_change_is_rejected_even_without_camera_record(site, directories):
    tables_before = site.read_tables()
    fault_injection.corrupt_store_files(site.store, *directories, mode="removed")
    site.write_site_file(camera_toml=SHAPES_TOML, timezone="Pacific/Auckland")
    with pytest.raises(flows.RunFailedError, match="keep that time zone"):
        site.run_nightly()
    assert site.read_tables() == tables_before


def test_corrupt_table_outside_lookback_is_reported_by_query_and_repaired_by_nightly(site):
    tables_before = site.read_tables()
    site.write_site_file("lookback_days = 0", SHAPES_TOML)
    fault_injection.corrupt_store_files(site.store, f"counts/camera=gate/date={NOON.date()}")
    with pytest.raises(
        flows.PeoplecountError, match=f"date={NOON.date()}/part.parquet is damaged.*repair"
    ):
        site.query_single_row("SELECT avg(people) FROM counts")
    assert f"counts of {NOON.date()} had been damaged" in run_nightly_for_messages(site)
    assert site.read_tables() == tables_before


def test_report_names_corrupt_table_and_renders_other_sections(site):
    fault_injection.corrupt_store_files(site.store, "zone_summary")
    html = Path(flows.report(site.site_file, first=NOON.date(), last=NOON.date())).read_text()
    for expected_text in ("Incomplete", "zone_summary/camera=gate", "<h3>Lines"):
        assert expected_text in html


def test_repair_detects_corruption_that_preserves_size_and_mtime(site_fixture):
    video_path = write_recording(site_fixture.directory / "a.mp4", encode_video_segment(0))
    flows.count(video_path, weights="a.json", store="store")
    tables_before = site_fixture.read_tables()
    for path in [
        *site_fixture.store.glob("counts/*/*/*"),
        *site_fixture.store.glob("points/*/*/*"),
    ]:
        original_stat = path.stat()
        fault_injection.CORRUPTION_MODES["zeroed"](path)
        os.utime(path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    assert flows.repair(store="store").cameras[0].frames == 28
    assert site_fixture.read_tables() == tables_before
    assert site_fixture.query_single_row(INTERMEDIATE_ROW_COUNTS_SQL) == (28, 28, 1)
    assert flows.repair(store="store").notes == ["a: every file is intact"]


def test_nightly_reports_unrecoverable_files_and_preserves_tables(site):
    tables_before = site.read_tables()
    delete_footage(site)
    fault_injection.corrupt_store_files(site.store, "points", "recordings", "weights")
    site.write_site_file(camera_toml=SHAPES_TOML, weights="b.json")
    messages = run_nightly_for_messages(site)
    for expected_text in (f"the points of {NOON.date()}", "/recordings/", "/weights/"):
        assert expected_text in messages
    assert site.read_tables() == tables_before


@pytest.mark.parametrize("file_change_count", range(0, 26, 2))
def test_move_to_another_day_is_atomic_when_run_is_killed(site, file_change_count):
    moved_path = fault_injection.move_file(
        site.get_recording_path(NOON), site.get_recording_path(NOON + timedelta(days=1))
    )
    with fault_injection.kill_after_file_changes(file_change_count):
        site.run_nightly()
    moved_path.unlink()
    site.run_nightly()
    row_count, total_seconds = site.query_single_row("SELECT count(*), sum(duration) FROM counts")
    assert (row_count, total_seconds) == (56, pytest.approx(8))
    restatement_count_sql = "SELECT count(*) FROM restatements WHERE cause = 'moved'"
    assert site.query_single_row(restatement_count_sql) in (0, 2)
