"""Failures of an external Dask cluster."""

import threading
import time
from contextvars import Context

import pytest
from distributed import LocalCluster

import flows
from flows.runtime import cluster as cluster_module


@pytest.mark.parametrize(
    ("lost_component", "expected_message"), [("workers", "no workers left"), ("all", "was lost")]
)
def test_loss_of_workers_or_scheduler_fails_current_and_later_calls(
    monkeypatch, lost_component, expected_message
):
    monkeypatch.setattr(cluster_module, "_UNRESPONSIVE_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(cluster_module, "_CONNECT_TIMEOUT_SECONDS", 3)
    loopback_options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}

    def run_scenario():
        with (
            LocalCluster(
                n_workers=1, threads_per_worker=1, processes=False, **loopback_options
            ) as dask_cluster,
            cluster_module.cluster(scheduler=dask_cluster.scheduler_address) as cluster,
        ):
            assert cluster.map_capturing_crashes(abs, [(-1,)], label="Testing") == [1]
            inject_fault = (
                dask_cluster.close if lost_component == "all" else lambda: dask_cluster.scale(0)
            )
            threading.Timer(0.3, inject_fault).start()
            for _ in range(2):
                with pytest.raises(flows.PeoplecountError, match=expected_message):
                    cluster.map_capturing_crashes(time.sleep, [(1,)] * 30, label="Testing")

    Context().run(run_scenario)
