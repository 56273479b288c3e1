import threading

import pytest

from tasks import files
from tasks.store.cameras import lease_camera
from tasks.store.store import Store

pytestmark = pytest.mark.slow


def test_lease_on_s3_has_one_holder_at_a_time(bucket):
    store = Store.open_location(bucket, "create")
    current_holders = []
    observed_holder_counts = []

    def run_critical_section():
        with lease_camera(store, "gate"):
            current_holders.append(1)
            files.write_file(f"{bucket}/slow", b"...")
            observed_holder_counts.append(len(current_holders))
            current_holders.pop()

    threads = [threading.Thread(target=run_critical_section) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert observed_holder_counts == [1] * 6
