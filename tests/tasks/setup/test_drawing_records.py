"""The files that the set-up page saves beside a site file."""

import stat
from datetime import timedelta

import numpy as np
import pytest

from tasks import files
from tasks.config.shape_anchors import compute_shape_key, load_drawing_record
from tasks.setup.annotations import format_frame_id
from tasks.setup.edit_session import DrawnOn
from tasks.setup.site_session import SiteEditSession
from tests.support import videos
from tests.support.setup.session_edits import edit_state
from tests.support.setup.site_tab import CAMERA_TOML
from tests.support.site_fixture import NOON, write_recording


@pytest.fixture
def session(site_fixture):
    site_fixture.write_site_file(camera_toml=CAMERA_TOML)
    site_fixture.add_recordings(0)
    return SiteEditSession(site_fixture.site_file)


def move_door(session, x, frame=None):
    """Put the door at `x` as if drawn on `frame`, or by an undo, and return its anchor."""
    line = [[x, 200], [x, 400]]
    frame_id = frame and format_frame_id(frame.recording.source, frame.frame_index)
    edit_state(
        session,
        lambda state: state["cameras"]["gate"]["views"][""]["lines"].update(door=line),
        frame and DrawnOn(camera="gate", frame=frame_id),
    )
    return load_drawing_record(session.url, "gate").anchors.get(compute_shape_key(0, line))


def test_undo_restores_the_first_anchor_after_many_moves_on_another_frame(session):
    first_frame, *_, last_frame = session.get_recording_cache("gate").sample_frames()
    first_anchor = move_door(session, 10, first_frame)
    assert (first_anchor.size, first_anchor.timestamp_us) == ((768, 432), first_frame.timestamp_us)
    for x in range(11, 46):
        assert move_door(session, x, last_frame).timestamp_us == last_frame.timestamp_us
    assert len(load_drawing_record(session.url, "gate").anchors) == 31
    assert move_door(session, 10) == first_anchor
    assert move_door(session, 384) is None  # as it was written by hand


def test_dark_frame_is_neither_the_newest_usable_frame_nor_an_anchor(session, site_fixture):
    frames = ((time, np.zeros_like(image)) for time, image in videos.render_scene_frames([], 1))
    video_bytes = videos.write_video(site_fixture.directory / "a.mp4", frames).read_bytes()
    write_recording(site_fixture.get_recording_path(NOON + timedelta(hours=1)), video_bytes)
    recording_cache = session.get_recording_cache("gate")
    recording, frame_index = recording_cache.find_newest_usable_frame(0, np.inf)
    assert (recording.start, frame_index) == (NOON.timestamp() * 1e6, recording.frame_count - 1)
    assert move_door(session, 10, recording_cache.get_latest_frame()) is None


def test_recording_that_began_before_a_period_is_found_if_it_extends_into_it(session):
    recording_cache = session.get_recording_cache("gate")
    recording = recording_cache.get_latest_frame().recording
    assert recording_cache.find_recordings(recording.end - 1, recording.end + 9) == [recording]
    assert recording_cache.find_recordings(recording.end, recording.end + 9) == []


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_edit_keeps_the_mode_of_the_site_file(session, site_fixture, mode):
    site_fixture.site_file.chmod(mode)
    move_door(session, 10)
    assert stat.S_IMODE(site_fixture.site_file.stat().st_mode) == mode


def test_failed_write_of_the_site_file_restores_the_files_beside_it(
    session, site_fixture, monkeypatch
):
    def mutate_state(state):
        camera = state["cameras"]["gate"]
        camera["labels"]["0:a.mp4"] = [[5, 5]]
        camera["views"][""]["zones"]["till"] = camera["views"][""]["zones"].pop("queue")

    def write_file_unless_toml(url, data, write_file=files.write_file):
        if url.endswith(".toml"):
            raise OSError("disk full")
        write_file(url, data)

    paths = sorted(site_fixture.directory.iterdir())
    monkeypatch.setattr(files, "write_file", write_file_unless_toml)
    with pytest.raises(OSError, match="disk full"):
        edit_state(session, mutate_state)
    assert sorted(site_fixture.directory.iterdir()) == paths
