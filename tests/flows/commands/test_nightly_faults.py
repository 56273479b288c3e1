"""Fault injection: a rerun gives a clean run's tables, and readers never see an invalid file."""

import random
import resource
import shutil
import signal
import threading
import time
from contextlib import contextmanager
from datetime import timedelta

import psutil
import pyarrow.parquet as pq
import pytest

import flows
from tasks import files
from tests.support import command, fault_injection, videos
from tests.support.site_fixture import NOON, SEGMENT_SECONDS, encode_video_segment, write_recording
from tests.support.worker_plugins import CrashPlugin, install_worker_plugin

pytestmark = pytest.mark.slow

ONE_PM = NOON + timedelta(hours=1)
ZONE_TOML = "zones.west = [[0, 0], [384, 0], [384, 432], [0, 432]]"


@contextmanager
def watch_published_files(store):
    """Poll `counts` and `summary`, and fail on exit if a file was partial or had duplicate rows."""
    errors = []
    stop_event = threading.Event()

    def poll_files():
        while not stop_event.wait(0.02):
            for path in [*store.glob("counts/*/*/*"), *store.glob("summary/*/*/*")]:
                try:
                    parquet_file = pq.ParquetFile(path.open("rb", buffering=0), pre_buffer=False)
                    times = parquet_file.read(["time"])["time"]
                    assert len(times.unique()) == len(times)
                except Exception as error:
                    errors.append(error)

    reader_thread = threading.Thread(target=poll_files)
    reader_thread.start()
    try:
        yield
    finally:
        stop_event.set()
        reader_thread.join()
    assert errors == []


def has_exited(process):
    """Return whether `process` no longer exists or is a zombie, which only awaits reaping."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def site(site_fixture):
    """Yield a site with a zone and four recordings, whose store has a concurrent reader."""
    site_fixture.write_site_file(camera_toml=ZONE_TOML)
    site_fixture.add_recordings(0, 1)
    site_fixture.add_recordings(2, 3, start=ONE_PM)
    with watch_published_files(site_fixture.store):
        yield site_fixture


def test_run_recovers_from_worker_crash_within_a_chunk(site, workers):
    crash_marker_path = site.directory / "crashed"
    crash_once_plugin = CrashPlugin(site.get_recording_path(NOON), crash_marker_path)
    with install_worker_plugin(workers, crash_once_plugin):
        site.run_nightly()
    assert crash_marker_path.exists()
    assert site.read_tables() == site.compute_reference_tables()


def test_corrupt_and_crashing_recordings_are_listed_as_failures_and_others_are_counted(
    site, workers, install_read_spy
):
    expected_tables = site.compute_reference_tables()
    (crashing_path,) = site.add_recordings(2)
    write_recording(site.get_recording_path(ONE_PM), b"not a video" * 99)
    with (
        install_worker_plugin(workers, CrashPlugin(crashing_path)),
        pytest.raises(flows.RunFailedError),
    ):
        site.run_nightly()
    causes = site.query_single_row("SELECT list(cause ORDER BY time) FROM failures")
    assert causes == ["decoding it crashes the worker", "it is not a video in a known format"]
    tables = {path: table for path, table in site.read_tables().items() if "failures" not in path}
    assert tables == expected_tables

    with install_read_spy() as read_spy:
        assert "2 faulty recordings" in site.run_nightly().notes[0]
    assert read_spy.recording_urls == set()


def test_crash_while_comparing_an_anamorphic_recording_fails_only_that_recording(site, workers):
    expected_tables = site.compute_reference_tables()
    frames = videos.render_scene_frames([], 1)
    narrow_frames = ((seconds, image[:, ::2].copy()) for seconds, image in frames)
    encoded = videos.write_video(site.directory / "narrow.mp4", narrow_frames).read_bytes()
    # Its first frame shows the view of the weights, so the worker must crash before that is seen.
    crashing_path = write_recording(site.get_recording_path(ONE_PM), encoded)
    with (
        install_worker_plugin(workers, CrashPlugin(crashing_path, frame_count=0)),
        pytest.raises(flows.RunFailedError),
    ):
        site.run_nightly()
    assert site.query_single_row("SELECT cause FROM failures") == "decoding it crashes the worker"
    tables = {path: table for path, table in site.read_tables().items() if "failures" not in path}
    assert tables == expected_tables


def test_killed_run_leaves_no_child_process_and_next_run_completes_it(site):
    for hour in range(2, 8):
        site.add_recordings(hour, start=NOON + timedelta(hours=hour))
    rng = random.Random(4)
    observed_child_count = 0
    for stage_output_glob in ("recordings/*", "points/*", "tallies/*"):
        cli_process = command.start_cli("nightly", site.site_file, "--workers", 1)
        command.wait_until(lambda: list(site.store.glob(stage_output_glob)))  # noqa: B023
        children = psutil.Process(cli_process.pid).children()
        observed_child_count += len(children)
        time.sleep(rng.uniform(0, 0.15))
        cli_process.kill()
        cli_process.communicate()
        _, remaining_children = psutil.wait_procs(children, 10)
        assert [child for child in remaining_children if not has_exited(child)] == []
    assert observed_child_count > 0

    site.run_nightly()
    assert site.read_tables() == site.compute_reference_tables()


@pytest.mark.parametrize("max_file_bytes", [12_000, 0])
def test_full_disk_prints_one_error_line_and_preserves_counts(site, max_file_bytes):
    site.run_nightly()
    counts_before = site.read_tables("counts")
    site.add_recordings(2)
    limits = max_file_bytes, max_file_bytes
    exit_code, _, stderr = command.run_cli(
        "nightly",
        site.site_file,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limits),
    )
    assert (exit_code, stderr.count("\n")) == (1, 1), stderr
    assert "File too large" in stderr or not max_file_bytes
    assert site.read_tables("counts") == counts_before

    site.run_nightly(redo=True)
    assert site.read_tables() == site.compute_reference_tables()


def test_prune_deletes_points_on_a_full_disk(site):
    site.run_nightly()
    tables_before = site.read_tables()
    exit_code, _, stderr = command.run_cli(
        *("prune", site.site_file, "--points-older-than", 0, "--delete"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
    )
    assert (exit_code, stderr) == (0, "")
    assert list(site.store.glob("points/*/*/*.parquet")) == []
    assert site.run_nightly().cameras[0].frames == 0
    assert site.read_tables() == tables_before


@pytest.mark.parametrize("backend", ["disk", "s3"])
def test_run_resumed_after_losing_its_lease_does_not_overwrite_a_recount(
    site_fixture, backend, request
):
    store_url = request.getfixturevalue("bucket") if backend == "s3" else str(site_fixture.store)
    site_fixture.write_site_file(store=store_url)
    site_fixture.add_recordings(0, 1)
    site_fixture.run_nightly()
    site_fixture.add_recordings(2, 3, start=ONE_PM)

    cli_process = command.start_cli("nightly", site_fixture.site_file, "--workers", 1, "--verbose")
    next(line for line in cli_process.stderr if "extracting" in line)
    cli_process.send_signal(signal.SIGSTOP)
    try:
        site_fixture.write_site_file(store=store_url, weights="b.json")
        with fault_injection.shorten_lease_timeout():
            flows.recount(site_fixture.site_file)
        recounted_files = [
            (entry.url, files.read_file(entry.url))
            for entry in files.list_files_recursively(f"{store_url}/counts")
        ]
    finally:
        cli_process.send_signal(signal.SIGCONT)
    _, stderr = cli_process.communicate()
    assert "took its camera over" in stderr
    assert cli_process.returncode == 1
    assert [(url, files.read_file(url)) for url, _ in recounted_files] == recounted_files

    site_fixture.run_nightly()
    counts_sql = "SELECT count(*), count(DISTINCT weights_id) FROM counts"
    assert site_fixture.query_single_row(counts_sql) == (112, 1)


def test_concurrent_runs_do_not_duplicate_extraction(site):
    first_process = command.start_cli("nightly", site.site_file, "--workers", 1)
    command.wait_until(lambda: list(site.store.glob("recordings/*")))
    assert site.run_nightly().cameras[0].frames == 0
    _, stderr = first_process.communicate()
    assert stderr == ""
    assert site.read_tables() == site.compute_reference_tables()


def test_overwritten_recording_is_counted_again_only_with_redo(site):
    site.run_nightly()
    tables_before = site.read_tables()
    write_recording(site.get_recording_path(NOON), encode_video_segment(9))
    assert "--redo" in site.run_nightly().notes[0]
    assert site.read_tables() == tables_before
    site.run_nightly(redo=True)
    assert tables_before != site.read_tables() == site.compute_reference_tables()


@pytest.mark.parametrize(
    "deleted_directories",
    [
        [],
        ["points"],
        ["points", "tallies"],
        ["points", "tallies", "ledger", "series", "recordings"],
    ],
)
def test_counts_of_deleted_footage_survive_an_adjacent_late_recording(site, deleted_directories):
    site.run_nightly()
    old_rows_sql = (
        "SELECT source, frame, people_raw FROM counts WHERE source NOT LIKE "
        f"'%/00.{2 * SEGMENT_SECONDS:02}.mp4' OR time > '{ONE_PM}' ORDER BY time"
    )
    zone_total_sql = "SELECT sum(person_seconds) FROM zone_summary"
    rows_before = site.query_rows(old_rows_sql)
    zone_total_before = site.query_single_row(zone_total_sql)

    site.get_recording_path(NOON).unlink()
    site.get_recording_path(NOON + timedelta(seconds=SEGMENT_SECONDS)).unlink()
    for directory_name in deleted_directories:
        shutil.rmtree(site.store / directory_name)
    site.add_recordings(2)
    site.run_nightly()

    assert site.query_rows(old_rows_sql) == rows_before
    assert site.query_single_row("SELECT count(*), count(DISTINCT time) FROM counts") == (140, 140)
    observed_seconds = site.query_single_row("SELECT sum(observed_seconds) FROM summary")
    assert observed_seconds == pytest.approx(20, abs=0.01)
    assert site.query_single_row(zone_total_sql) >= zone_total_before


@pytest.mark.parametrize("has_mount_point", [True, False])
def test_unmounted_footage_fails_run_and_preserves_counts(site, has_mount_point):
    site.run_nightly()
    tables_before = site.read_tables()
    (site.directory / "nas").rename(site.directory / "away")
    if has_mount_point:
        (site.directory / "nas").mkdir()
    with pytest.raises(flows.RunFailedError, match="mounted"):
        site.run_nightly()
    assert site.read_tables() == tables_before
