"""`nightly` with footage, weights and store on S3, and with a cluster that shares only S3."""

import subprocess
import sys
import threading
from contextlib import ExitStack
from contextvars import Context
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
import polars as pl
import pytest
from distributed import Client

import flows
from tasks import files
from tests.support import command, inline
from tests.support.s3 import find_free_port
from tests.support.site_fixture import NOON

pytestmark = pytest.mark.slow


@pytest.fixture
def reference_tables(site_fixture):
    """Add three recordings to the site, and return the tables of a run on the local disk."""
    site_fixture.add_recordings(0, 1, 2)
    return site_fixture.compute_reference_tables()


@pytest.fixture
def s3_site(site_fixture, reference_tables, bucket):
    """Return the site of `reference_tables`, with its footage, weights and store in `bucket`."""
    for path in [*site_fixture.directory.rglob("*.mp4"), site_fixture.directory / "a.json"]:
        files.write_file(f"{bucket}/{path.relative_to(site_fixture.directory)}", path.read_bytes())
    site_fixture.write_site_file(
        store=f"{bucket}/store", footage=f"{bucket}/nas", weights=f"{bucket}/a.json"
    )
    return site_fixture


def download_store_tables(bucket, site):
    """Copy the store in `bucket` to the directory of `site`, and return its published tables."""
    download_directory = site.directory / "copy"
    files.get_filesystem(bucket).get(f"{bucket}/store", str(download_directory), recursive=True)
    return inline.read_store_tables(download_directory)


def test_s3_tables_equal_local_tables_and_open_in_every_reader(
    s3_site, reference_tables, bucket, proxy
):
    s3_site.run_nightly()
    assert download_store_tables(bucket, s3_site) == reference_tables

    row_counts_sql = "SELECT count(*), (SELECT count(*) FROM points) FROM counts"
    assert s3_site.query_single_row(row_counts_sql) == (84, 84)
    url = f"{bucket}/store/counts"
    assert len(pd.read_parquet(url, storage_options={"endpoint_url": proxy.url})) == 84
    assert len(dd.read_parquet(url).compute(scheduler="sync")) == 84
    polars_options = {"aws_endpoint_url": proxy.url, "aws_allow_http": "true"}
    polars_frame = pl.read_parquet(
        f"{url}/", hive_partitioning=True, storage_options=polars_options
    )
    assert len(polars_frame) == 84


def test_footage_moved_to_s3_is_not_extracted_again(s3_site, bucket):
    s3_site.write_site_file()
    s3_site.run_nightly()
    s3_site.write_site_file(footage=f"{bucket}/nas")
    assert s3_site.run_nightly().cameras[0].frames == 0


def test_s3_store_supports_withdraw_restore_rename_and_repair(s3_site, reference_tables, bucket):
    s3_site.run_nightly()
    withdrawal_options = {"camera": "gate", "first": NOON.date(), "reason": "test"}
    flows.withdraw(s3_site.site_file, **withdrawal_options)
    assert s3_site.query_single_row("SELECT count(*), count(people) FROM counts") == (84, 0)
    flows.restore(s3_site.site_file, **withdrawal_options)

    flows.rename("gate", "door", store=s3_site.site_file)
    assert s3_site.query_single_row("SELECT list(DISTINCT camera) FROM counts") == ["door"]
    flows.rename("door", "gate", store=s3_site.site_file)

    for entry in files.list_files_recursively(f"{bucket}/store/counts"):
        files.write_file(entry.url, b"PAR1")
    assert "written again" in flows.repair(s3_site.site_file).notes[0]
    assert download_store_tables(bucket, s3_site) == reference_tables


def test_run_recovers_from_truncated_reads_and_ten_second_s3_outage(
    s3_site, reference_tables, bucket, proxy
):
    def simulate_outage():
        command.wait_until(lambda: proxy.pending_truncation_count == 0)
        proxy.is_down = True
        threading.Timer(10, setattr, (proxy, "is_down", False)).start()

    proxy.pending_truncation_count = 6
    threading.Thread(target=simulate_outage).start()
    s3_site.run_nightly()
    assert (proxy.pending_truncation_count, proxy.is_down) == (0, False)
    assert download_store_tables(bucket, s3_site) == reference_tables


def test_external_cluster_counts_and_worker_with_other_version_is_rejected(
    s3_site, reference_tables, bucket, tmp_path_factory
):
    port = find_free_port()
    dask_executable = Path(sys.executable).with_name("dask")
    worker_directory = tmp_path_factory.mktemp("worker")
    address = f"tcp://127.0.0.1:{port}"
    loopback_arguments = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        for arguments in (
            ["scheduler", "--port", str(port)],
            ["worker", address, "--nthreads", "1", "--no-nanny"],
        ):
            process = stack.enter_context(
                subprocess.Popen(
                    [dask_executable, *arguments, *loopback_arguments],
                    cwd=worker_directory,
                    stderr=subprocess.DEVNULL,
                )
            )
            stack.callback(process.kill)
        # An empty context hides the module's shared cluster, which would override `scheduler`.
        Context().run(s3_site.run_nightly, scheduler=address)
        assert download_store_tables(bucket, s3_site) == reference_tables

        with Client(address, set_as_default=False) as client:
            client.run(exec, "from countcore.vision import points; points.EXTRACTOR_VERSION += 1")
        s3_site.write_site_file()
        with pytest.raises(flows.RunFailedError, match="install the same peoplecount"):
            Context().run(s3_site.run_nightly, scheduler=address)
