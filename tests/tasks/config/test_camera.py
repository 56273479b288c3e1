import pytest

from tasks.config.camera import derive_camera_name


@pytest.mark.parametrize(
    ("footage_name", "expected_name"),
    [
        ("13-57.mp4", "cam-13-57"),
        ("Front Door.MP4", "Front-Door"),
        ("=1+1.mkv", "cam-1-1"),
        ("gate.v2/", "gate"),
    ],
)
def test_default_camera_name_is_a_valid_partition_value(footage_name, expected_name):
    assert derive_camera_name(footage_name) == expected_name
    assert derive_camera_name("入口.mp4") != derive_camera_name("出口.mp4")
