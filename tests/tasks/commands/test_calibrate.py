import pytest

import flows
from tests.support.site_fixture import encode_video_segment, write_recording


def test_calibrate_rejects_an_implausible_height(site_fixture):
    video_path = write_recording(site_fixture.directory / "a.mp4", encode_video_segment(3))
    with pytest.raises(flows.InputError, match="too short or too slanted"):
        flows.calibrate(video_path, out="w.json", heights=[(200, 3), (400, 90)])
