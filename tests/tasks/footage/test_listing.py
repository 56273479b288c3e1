"""Listing a footage location: which files are recordings, and which have a start time."""

from datetime import date
from zoneinfo import ZoneInfo

import pytest

from tasks import files
from tasks.footage.layouts import parse_layout
from tasks.footage.listing import list_footage
from tasks.footage.location import FootageLocation

LONDON = ZoneInfo("Europe/London")
NEW_YORK = ZoneInfo("America/New_York")


def create_and_list_files(directory, *paths, **location_options):
    """Create empty files at `paths`, and return whether each listed source has a start time."""
    for path in paths:
        files.write_file(str(directory / path), b"")
    listing = list_footage(FootageLocation(str(directory), **location_options), NEW_YORK)
    return {recording.source: bool(starts_us) for recording, starts_us in listing.recordings}


def test_listing_visits_only_requested_dates_and_camera(tmp_path, monkeypatch):
    for path in (
        "2026-07-01/13/gate/05.09.mp4",
        "2026-07-01/13/yard/05.09.mp4",
        "2026-06-01/13/gate/05.09.mp4",
        "2026-07-01/odd.mp4",
    ):
        files.write_file(str(tmp_path / path), b"")
    visited_urls = []
    list_directory = files.list_directory
    monkeypatch.setattr(
        files, "list_directory", lambda url: visited_urls.append(url) or list_directory(url)
    )
    location = FootageLocation(str(tmp_path), parse_layout("frigate"), "gate")
    listing = list_footage(location, LONDON, (date(2026, 7, 1),) * 2)
    sources = [recording.source for recording, _ in listing.recordings]
    assert sources == ["2026-07-01/13/gate/05.09.mp4"]
    assert listing.skipped_file_messages == [f"{tmp_path}/2026-07-01/odd.mp4 matches no layout"]
    assert not [url for url in visited_urls if "yard" in url or "2026-06" in url]


def test_recorder_name_selects_one_camera_in_shared_directory(tmp_path):
    paths = [
        f"{camera} - 2026-12-30 - 23.21.12-0500.mp4" for camera in ("Front 1a2b", "Front Door 3c4d")
    ]
    sources = create_and_list_files(
        tmp_path, *paths, layout=parse_layout("unifi"), recorder_name="front"
    )
    assert list(sources) == paths[:1]


def test_multi_camera_directory_lists_matching_camera_or_requires_recorder_name(tmp_path):
    paths = [
        f"{camera}/2026-12-30/{hour}.00.00-x.dav"
        for camera in ("gate", "yard")
        for hour in (10, 11)
    ]
    layout = parse_layout("dahua")
    assert list(create_and_list_files(tmp_path, *paths, layout=layout, camera="Gate")) == paths[:2]
    listing = list_footage(FootageLocation(str(tmp_path), layout, "door"), NEW_YORK)
    assert listing.recordings == []
    assert listing.errors == [f"{tmp_path} has the cameras gate, yard: set recorder_name"]


@pytest.mark.parametrize(
    "pattern", ["2026-12-30_000{}.mp4", "2026-12-30/00000{}.mp4", "1523456789_{}.mp4"]
)
def test_sequence_numbers_and_shared_digits_are_not_parsed_as_start(tmp_path, pattern):
    is_dated_by_source = create_and_list_files(tmp_path, *map(pattern.format, (1, 2, 3)))
    assert list(is_dated_by_source.values()) == [False] * 3


def test_dated_parent_directory_does_not_make_bare_digits_a_time(tmp_path):
    is_dated_by_source = create_and_list_files(
        tmp_path / "2026-12-30", "123456.mp4", "clip_101112.mp4", "10-11-12.mp4"
    )
    assert is_dated_by_source == {
        "123456.mp4": False,
        "clip_101112.mp4": False,
        "10-11-12.mp4": True,
    }


def test_trash_directory_is_skipped_unless_it_is_a_camera_name(tmp_path):
    trash_directories = (
        ".Trash-1000",
        "#recycle",
        "$RECYCLE.BIN",
        "Trash",
        "RECYCLER",
        "Recycle Bin",
        "trashbox",
    )
    trash_paths = [f"{directory}/b.mp4" for directory in trash_directories]
    assert list(create_and_list_files(tmp_path, "a.mp4", *trash_paths)) == ["a.mp4"]
    assert len(create_and_list_files(tmp_path / "nas", "2026-12-30/23/trash/21.12.mp4")) == 1


def test_large_file_with_unknown_extension_is_reported(tmp_path):
    for name in ("a.xyz", "frigate.db"):
        (tmp_path / name).write_bytes(bytes(2**20))
    listing = list_footage(FootageLocation(str(tmp_path)), NEW_YORK)
    assert listing.skipped_file_messages == [f"{tmp_path}/a.xyz has no known video extension"]


def test_non_utf8_name_is_reported_and_other_files_are_listed(tmp_path):
    for name in (b"caf\xe9.mp4", b"good.mp4"):
        (tmp_path / name.decode(errors="surrogateescape")).touch()
    listing = list_footage(FootageLocation(str(tmp_path)), LONDON)
    assert [recording.source for recording, _ in listing.recordings] == ["good.mp4"]
    assert "rename it" in listing.errors[0]
