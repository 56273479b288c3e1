from zoneinfo import ZoneInfo

from tasks.setup.camera_discovery import discover_cameras
from tasks.setup.site_session import SiteEditSession
from tests.support.setup.session_edits import edit_state
from tests.support.site_fixture import encode_video_segment, write_recording

CAMERA_NAMES_BY_PATH = {
    "frigate/2026-03-01/10/Front Door/00.00.mp4": "Front-Door",
    "frigate/2026-03-02/11/yard/00.00.mp4": "yard",
    "dahua/hall/2026-03-01/001/dav/10/10.00.00-10.00.04[R][0@0][0].dav": "hall",
    "iris/till.20260301_100000Z.mp4": "till",
    "reolink/2026/03/01/Porch_00_20260301100000.mp4": "Porch_00",
    "plain/lobby/2026/03/2026-03-01 10.00.00.mp4": "lobby",
}


def test_known_layouts_are_discovered_and_their_camera_keys_list_the_footage(tmp_path):
    for path in [*CAMERA_NAMES_BY_PATH, "plain/holiday.mp4"]:
        write_recording(tmp_path / "nas" / path, encode_video_segment(0))
    discovery = discover_cameras(str(tmp_path / "nas"), ZoneInfo("UTC"))
    assert discovery.skipped_file_messages == [
        "plain/holiday.mp4: its path does not tell when it starts"
    ]

    session = SiteEditSession(tmp_path / "site.toml")
    camera_states = {
        camera.name: camera.camera_keys | {"views": {}, "labels": {}}
        for camera in discovery.cameras
    }
    edit_state(session, lambda state: state["cameras"].update(camera_states))
    camera_names_by_url = {
        recording.url: name
        for name in camera_states
        for recording in session.get_recording_cache(name).recordings_by_source.values()
    }
    expected = {f"{tmp_path}/nas/{path}": name for path, name in CAMERA_NAMES_BY_PATH.items()}
    assert camera_names_by_url == expected
