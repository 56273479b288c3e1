import pytest

import flows
from tasks.execution import worker


def test_worker_with_different_code_version_is_rejected():
    with pytest.raises(flows.InputError, match="a worker has code version"):
        worker.check_versions(worker.get_versions() | {"code": "other"})
