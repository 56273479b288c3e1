import pytest

from tests.support.site_fixture import SiteFixture
from tests.support.worker_plugins import ReadSpy, install_worker_plugin


@pytest.fixture
def site_fixture(tmp_path, weights_file, workers):
    return SiteFixture(tmp_path, weights_file)


@pytest.fixture
def install_read_spy(workers, tmp_path):
    """Return a factory of context managers that each yield a `ReadSpy` installed on the workers."""
    return lambda: install_worker_plugin(workers, ReadSpy(tmp_path / "opened.log"))


@pytest.fixture
def shadowing_directory(tmp_path):
    """Return a directory with a `tasks.py` and a `flows` package that exit when imported."""
    (tmp_path / "flows").mkdir()
    for relative_path in ("tasks.py", "flows/__init__.py"):
        (tmp_path / relative_path).write_text("raise SystemExit('the wrong module')")
    return tmp_path
