"""Fixtures for sites whose commands run in the test's process."""

import shutil

import pytest

from tests.support.inline import patch_flows_inline
from tests.support.site_fixture import SiteFixture


@pytest.fixture
def site_fixture(tmp_path, weights_file, monkeypatch):
    """Yield a `SiteFixture` in the working directory, whose commands run inline."""
    monkeypatch.chdir(tmp_path)
    with patch_flows_inline():
        yield SiteFixture(tmp_path, weights_file)


@pytest.fixture
def prepared_site_factory(request, tmp_path_factory, weights_file, monkeypatch):
    """Yield a function of `set_up` that returns a site like `site_fixture` after `set_up(site)`.

    `set_up` runs once for each test module, and later tests get a snapshot of its result. A store
    holds the absolute paths of its recordings, so the snapshot is restored to the same directory.
    """

    def prepare_site(set_up):
        directory = tmp_path_factory.getbasetemp() / f"{request.path.stem}-{set_up.__name__}"
        snapshot_directory = directory.with_suffix(".copy")
        shutil.rmtree(directory, ignore_errors=True)
        site = SiteFixture(directory, weights_file)
        monkeypatch.chdir(directory)
        if snapshot_directory.exists():
            shutil.copytree(snapshot_directory, directory, dirs_exist_ok=True)
        else:
            set_up(site)
            shutil.copytree(directory, snapshot_directory)
        return site

    with patch_flows_inline():
        yield prepare_site


@pytest.fixture
def without_reports(monkeypatch):
    """Skip the nightly report, which takes longer than counting a test's footage."""
    monkeypatch.setattr("tasks.commands.nightly.write_site_report", lambda *_: "")
