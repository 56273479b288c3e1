"""A camera's name belongs to one site, and its footage to one camera name."""

import shutil

import pytest

import flows
from tests.support.counted_footage import SHAPES_TOML
from tests.support.site_fixture import (
    NOON,
    encode_video_segment,
    write_recording,
)

pytestmark = pytest.mark.usefixtures("without_reports")


def test_camera_renamed_in_site_file_is_rejected_until_renamed_in_store(counted_site):
    rows_before = counted_site.query_rows("SELECT * EXCLUDE (camera) FROM counts")
    counted_site.write_site_file(
        camera_toml=f"recorder_name = 'gate'\n{SHAPES_TOML}", cameras=["entrance"]
    )
    with pytest.raises(flows.RunFailedError, match="peoplecount rename gate entrance"):
        counted_site.run_nightly()
    assert counted_site.query_single_row("SELECT list(DISTINCT camera) FROM summary") == ["gate"]

    flows.rename("gate", "entrance", store=counted_site.site_file)
    assert counted_site.run_nightly().cameras[0].frames == 0
    assert counted_site.query_rows("SELECT * EXCLUDE (camera) FROM counts") == rows_before
    assert counted_site.query_single_row("SELECT list(camera) FROM cameras") == ["entrance"]
    assert not list(counted_site.store.glob("[a-z]*/camera=gate"))
    with pytest.raises(flows.InputError, match="no counts of a camera 'gate'"):
        flows.rename("gate", "entrance", store=counted_site.site_file)


def test_second_site_cannot_use_camera_name_but_owning_site_can_be_moved(counted_site):
    tables_before = counted_site.read_tables()
    other_site_file = counted_site.directory / "other.toml"
    write_recording(
        counted_site.directory / f"other/{NOON:%Y-%m-%d/%H}/gate/00.00.mp4", encode_video_segment(7)
    )
    other_site_file.write_text(
        counted_site.site_file.read_text().replace("'nas'", "'other'").replace("a.json", "b.json")
    )
    for command in (flows.nightly, flows.recount):
        with pytest.raises(flows.RunFailedError, match=r"belongs to the site .*site\.toml"):
            command(other_site_file)
    assert counted_site.read_tables() == tables_before

    flows.nightly(counted_site.site_file.rename(counted_site.directory / "renamed.toml"))
    copied_directory = shutil.copytree(counted_site.directory, counted_site.directory / "copy")
    assert flows.nightly(copied_directory / "renamed.toml").cameras[0].frames == 0
