"""Counts are independent of how footage is divided into chunks and files."""

from datetime import datetime
from unittest import mock

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from countcore.datasets import synthetic_scene
from tasks import files
from tasks.pipeline.extraction import chunks
from tests.support import inline, videos

CROWD = synthetic_scene.generate_crowd(5, 30)
BEFORE_MIDNIGHT = datetime(2026, 3, 1, 23, 59, 51)


@pytest.fixture(scope="module")
def open_gop_video(tmp_path_factory):
    path = tmp_path_factory.mktemp("open-gop") / "a.mp4"
    return videos.write_video(
        path,
        videos.render_scene_frames(CROWD, 16, rate=20),
        rate=20,
        options={"x264-params": "open-gop=1"},
    )


def write_lossless_recordings(directory, intervals):
    """Write a recording of `CROWD` per (start, duration) in seconds, and return `directory`."""
    for start_seconds, duration_seconds in intervals:
        videos.write_video(
            directory / f"20260301_1200{start_seconds:02}.mp4",
            videos.render_scene_frames(CROWD, duration_seconds, start_seconds=start_seconds),
            options={"crf": "0", "preset": "ultrafast", "g": "7"},
        )
    return directory


@pytest.mark.parametrize(("rate", "start"), [(7.5, None), (7.5, BEFORE_MIDNIGHT), (0.5, None)])
@settings(max_examples=3)
@given(chunk_seconds=st.integers(2, 15))
def test_tables_are_identical_for_any_chunk_duration(
    open_gop_video, weights, tmp_path_factory, rate, start, chunk_seconds
):
    reference_store = open_gop_video.parent / f"{rate}-{start}"
    chunked_store = tmp_path_factory.mktemp("chunked")
    inline.count_and_read_table(open_gop_video, weights, reference_store, rate=rate, start=start)
    with mock.patch.object(chunks, "CHUNK_DURATION_US", chunk_seconds * 10**6):
        inline.count_and_read_table(open_gop_video, weights, chunked_store, rate=rate, start=start)
    assert len(list(chunked_store.glob("points/*/*/*"))) > 1
    expected = inline.read_store_tables(reference_store, ["counts", "summary"])
    assert inline.read_store_tables(chunked_store, ["counts", "summary"]) == expected


def test_consecutive_or_overlapping_recordings_count_like_one_long_recording(weights, tmp_path):
    intervals_by_camera = {
        "long": [(0, 15)],
        "short": [(0, 5), (5, 5), (10, 5)],
        "overlapping": [(0, 8), (2, 3), (6, 9)],
    }
    expected, *split_counts = (
        inline.count_and_read_table(
            write_lossless_recordings(tmp_path / camera, intervals),
            weights,
            tmp_path,
            camera=camera,
        )
        for camera, intervals in intervals_by_camera.items()
    )
    columns = ["time", "people", "duration"]
    for counts in split_counts:
        pd.testing.assert_frame_equal(counts[columns], expected[columns])


def test_gap_between_recordings_is_excluded_from_observed_seconds(weights, tmp_path):
    directory = write_lossless_recordings(tmp_path / "f", [(0, 5), (20, 5)])
    summary = inline.count_and_read_table(directory, weights, tmp_path, table="summary")
    assert (len(summary), summary.people_mean.count()) == (1440, 1)
    assert summary.observed_seconds.sum() == pytest.approx(10, abs=0.01)


@pytest.mark.parametrize(
    ("extension", "max_read_amplification"), [("mp4", 1.35), ("mkv", 2.35), ("ts", 2.35)]
)
@pytest.mark.slow
def test_s3_read_amplification_is_bounded(
    tmp_path, bucket, proxy, extension, max_read_amplification
):
    high_bitrate_options = {"crf": "12", "preset": "ultrafast", "g": "8"}
    path = videos.write_video(
        tmp_path / f"a.{extension}",
        videos.render_scene_frames(CROWD, 300, rate=2),
        rate=2,
        options=high_bitrate_options,
    )
    url = f"{bucket}/{path.name}"
    files.write_file(url, path.read_bytes())
    initial_byte_count = proxy.received_byte_count
    inline.extract_footage(url, tmp_path / "store")
    read_amplification = (proxy.received_byte_count - initial_byte_count) / path.stat().st_size
    assert 1 <= read_amplification < max_read_amplification


def test_timestamp_jump_in_one_recording_does_not_hide_later_recordings(weights, tmp_path):
    frames_with_jump = (
        (seconds + 600 * (seconds > 2), image)
        for seconds, image in videos.render_scene_frames(CROWD, 5)
    )
    videos.write_video(tmp_path / "f/20260301_120000.mkv", frames_with_jump)
    directory = write_lossless_recordings(tmp_path / "f", [(5, 5), (10, 5)])
    counts = inline.count_and_read_table(directory, weights, tmp_path)
    assert counts.source.value_counts().tolist() == [35, 35, 35]


def test_symlinked_directory_is_followed_and_overlapped_recording_is_reported(weights, tmp_path):
    target_directory = write_lossless_recordings(tmp_path / "disk", [(0, 4), (1, 2)])
    (tmp_path / "root").mkdir()
    (tmp_path / "root/march").symlink_to(target_directory)
    result = inline.run_count(tmp_path / "root", weights, tmp_path / "store")
    counts = inline.count_and_read_table(tmp_path / "root", weights, tmp_path / "store")
    assert "march/20260301_120000.mp4" in counts.source[0]
    assert "march/20260301_120001.mp4, mostly overlap others" in result.notes[0]
