"""Scanning recorders' output: fragments, stills, sub streams, wrong times and aspect ratios."""

import os
from datetime import timedelta
from fractions import Fraction

import cv2
import pytest

import flows
from countcore.errors import InputError
from countcore.geometry.shapes import Shapes
from tests.support import inline, videos
from tests.support.site_fixture import (
    NOON,
    SEGMENT_SECONDS,
    SITE_CROWD,
    encode_video_segment,
    write_recording,
)

pytestmark = pytest.mark.usefixtures("without_reports")

LEFT_HALF_SHAPES = Shapes(size=(4, 4), zones={"left": [(0, 0), (2, 0), (2, 4), (0, 4)]})


@pytest.fixture(scope="module")
def reference_series(tmp_path_factory, weights):
    """Return the series of the first video segment, counted from an ordinary MP4 file."""
    directory = tmp_path_factory.mktemp("reference")
    video = write_recording(directory / "a.mp4", encode_video_segment(0))
    return inline.count_and_read_table(
        video, weights, directory / "store", shapes=LEFT_HALF_SHAPES, table="series"
    )


def write_resized_video(path, coded_size, *, sample_aspect_ratio=None, background_seed=0):
    """Write the first video segment at `coded_size` (width, height), and return `path`."""

    def set_aspect_ratio(_, stream):
        stream.codec_context.sample_aspect_ratio = sample_aspect_ratio

    frames = videos.render_scene_frames(
        SITE_CROWD, SEGMENT_SECONDS, background_seed=background_seed
    )
    resized_frames = ((seconds, cv2.resize(image, coded_size)) for seconds, image in frames)
    return videos.write_video(
        path, resized_frames, prepare=sample_aspect_ratio and set_aspect_ratio
    )


def write_retimed_video(path, fps):
    """Write the first video segment's frames with timestamps at `fps`, and return `path`."""
    images = (image for _, image in videos.render_scene_frames(SITE_CROWD, SEGMENT_SECONDS))
    frames = ((frame_index / fps, image) for frame_index, image in enumerate(images))
    return videos.write_video(path, frames, rate=fps)


def run_failing_nightly(site_fixture):
    """Run `nightly`, assert that it fails, and return its problems, one to a line."""
    with pytest.raises(flows.RunFailedError) as failure:
        site_fixture.run_nightly()
    return "\n".join(failure.value.result.problems)


def test_mp4_fragments_are_counted_once_their_init_segment_exists(site_fixture, reference_series):
    video_bytes = videos.write_video(
        site_fixture.directory / "whole.mp4",
        videos.render_scene_frames(SITE_CROWD, SEGMENT_SECONDS),
        muxer_options={"movflags": "frag_keyframe+empty_moov+default_base_moof+skip_trailer"},
    ).read_bytes()
    # A fragment starts with the 4-byte size of its `moof` box.
    fragment_offsets = [
        offset - 4 for offset in range(len(video_bytes)) if video_bytes.startswith(b"moof", offset)
    ]
    byte_ranges = zip(fragment_offsets, [*fragment_offsets[1:], None], strict=True)
    for fragment_index, (start, end) in enumerate(byte_ranges):
        name = f"{NOON.timestamp() + 2 * fragment_index:.0f}.m4s"
        write_recording(site_fixture.directory / "nas/gate" / name, video_bytes[start:end])
    site_fixture.write_site_file(layout="viseron")
    assert "no init.mp4 beside it" in run_failing_nightly(site_fixture)

    init_segment = video_bytes[: fragment_offsets[0]]
    write_recording(site_fixture.directory / "nas/gate/init.mp4", init_segment)
    site_fixture.run_nightly()
    start_time, row_count = site_fixture.query_single_row("SELECT min(time), count(*) FROM counts")
    assert (start_time, row_count) == (NOON, len(reference_series))
    mean_count = site_fixture.query_single_row("SELECT avg(people) FROM counts")
    assert mean_count == pytest.approx(reference_series["people"].mean(), rel=0.03)


def test_zoneminder_event_is_dated_by_mtime_unless_it_was_copied_later(site_fixture):
    event_path = write_recording(
        site_fixture.directory / f"nas/1/{NOON:%F}/27/27-video.mp4",
        encode_video_segment(0),
        age_seconds=3600,
    )
    site_fixture.write_site_file(layout="zoneminder")
    assert "tells when it starts" in run_failing_nightly(site_fixture)

    os.utime(event_path, (NOON.timestamp() + SEGMENT_SECONDS,) * 2)
    site_fixture.run_nightly()
    start_time = site_fixture.query_single_row("SELECT min(time) FROM counts")
    assert abs(start_time - NOON) < timedelta(seconds=0.01)


@pytest.mark.parametrize("layout", ["generic", "%Y-%m-%d/%H-%M-%S.jpg"])
def test_timestamped_stills_keep_their_rows_as_files_are_added_and_deleted(site_fixture, layout):
    def write_still(offset_seconds):
        ((_, image),) = videos.render_scene_frames(
            SITE_CROWD, 1, rate=1, start_seconds=20 + offset_seconds
        )
        capture_time = NOON + timedelta(seconds=offset_seconds)
        path = site_fixture.directory / f"nas/{capture_time:%F/%H-%M-%S}.jpg"
        return write_recording(path, cv2.imencode(".jpg", image)[1].tobytes())

    site_fixture.write_site_file(layout=layout, camera_toml="fps = 25")
    paths = [write_still(offset_seconds) for offset_seconds in (-6, -4, -2, 0, 2)]
    site_fixture.run_nightly()
    paths[0].unlink()
    for offset_seconds in (4, 6):
        write_still(offset_seconds)
    site_fixture.run_nightly()
    rows = site_fixture.query_rows(
        "SELECT time, duration FROM counts WHERE people > 0 ORDER BY time"
    )
    timings = [((row["time"] - NOON).total_seconds(), row["duration"]) for row in rows]
    assert timings == [(offset_seconds, 2) for offset_seconds in range(-6, 8, 2)]


@pytest.mark.parametrize("layout", ["generic", "%Y-%m-%d/%H-%M-%S.mp4"])
def test_misdated_new_recording_is_reported_until_it_is_counted(site_fixture, layout):
    site_fixture.write_site_file(layout=layout)
    write_recording(site_fixture.directory / f"nas/{NOON:%F}/12-00-00.mp4", encode_video_segment(0))
    write_recording(site_fixture.directory / "nas/2020-04-17/00-01-10.mp4", encode_video_segment(1))
    assert "2020-04-17/00-01-10.mp4 was written at" in run_failing_nightly(site_fixture)

    day = NOON.date().replace(2020, 4, 17)
    site_fixture.run_nightly(first=day, last=day)
    assert site_fixture.run_nightly().problems == []


def test_proprietary_format_is_reported_unless_a_converted_copy_exists(site_fixture):
    site_fixture.write_site_file(layout="blueiris")
    write_recording(
        site_fixture.directory / f"nas/gate.{NOON:%Y%m%d}_120000.mp4", encode_video_segment(0)
    )
    for time_of_day in ("120000", "130000"):
        write_recording(
            site_fixture.directory / f"nas/gate.{NOON:%Y%m%d}_{time_of_day}.bvr", b"BLUE" * 500
        )
    assert "130000.bvr: the format .bvr cannot be read" in run_failing_nightly(site_fixture)
    assert site_fixture.query_single_row("SELECT count(*) FROM failures") == 1


def test_sub_stream_is_counted_only_where_main_stream_is_absent(
    tmp_path, weights, reference_series
):
    write_recording(tmp_path / "card/RecM_20270102_100001.mp4", encode_video_segment(0))
    for time_of_day in ("100000", "110000"):
        write_resized_video(tmp_path / f"card/RecS_20270102_{time_of_day}.mp4", (320, 320))
    counts = inline.count_and_read_table(tmp_path / "card", weights, tmp_path / "store")
    expected_mean = reference_series["people"].mean()
    assert counts.groupby("source")["people"].mean().to_dict() == {
        "RecM_20270102_100001.mp4": pytest.approx(expected_mean),
        "RecS_20270102_110000.mp4": pytest.approx(expected_mean, rel=0.2),
    }


@pytest.mark.parametrize("sample_aspect_ratio", [None, Fraction(2)])
def test_weights_and_shapes_apply_to_anamorphic_copy_of_their_view(
    tmp_path, weights, reference_series, sample_aspect_ratio
):
    width, height = weights.frame_size
    video = write_resized_video(
        tmp_path / "half.mp4", (width, 2 * height), sample_aspect_ratio=sample_aspect_ratio
    )
    left_half = [(0, 0), (width / 2, 0), (width / 2, 2 * height), (0, 2 * height)]
    shapes = Shapes(zones={"left": left_half})
    series = inline.count_and_read_table(
        video, weights, tmp_path / "store", shapes=shapes, table="series"
    )
    for column in ("people", "zone:left"):
        assert series[column].mean() == pytest.approx(reference_series[column].mean(), rel=0.1)


def test_weights_are_rejected_for_different_view_with_different_aspect_ratio(tmp_path, weights):
    video = write_resized_video(tmp_path / "a.mp4", (400, 400), background_seed=1)
    with pytest.raises(InputError, match="differs in aspect ratio"):
        inline.count_and_read_table(video, weights, tmp_path / "store")


def test_sample_aspect_ratio_applies_to_new_weights_and_rendered_images(tmp_path, weights):
    width, height = weights.frame_size
    video = write_resized_video(
        tmp_path / "half.mp4", (width // 2, height), sample_aspect_ratio=Fraction(2)
    )
    labels_path = tmp_path / "a.csv"
    labels_path.write_text("frame,count\n3,5\n9,5\n20,6")
    new_weights = inline.run_calibrate([(video, labels_path)], tmp_path / "store")
    assert new_weights.frame_size == (width, height)

    flows.render(video, out=tmp_path / "a.png", store=tmp_path / "store", detector="none")
    image_height, image_width, _ = cv2.imread(str(tmp_path / "a.png")).shape
    assert image_width / image_height == pytest.approx(width / height, rel=0.01)


@pytest.mark.parametrize(
    ("name", "encoded_fps", "expected_cause"),
    [("a.mp4", 1000, "1,000 frames a second"), ("Time-Lapse.mp4", 25, "time-lapse")],
)
def test_implausible_timestamps_are_reported_and_fps_overrides_them(
    tmp_path, weights, reference_series, name, encoded_fps, expected_cause
):
    video = write_retimed_video(tmp_path / name, encoded_fps)
    (problem,) = inline.run_count(video, weights, tmp_path / "store").problems
    assert expected_cause in problem
    assert "--fps" in problem

    counts = inline.count_and_read_table(video, weights, tmp_path / "store", fps=7)
    assert counts["duration"].sum() == pytest.approx(SEGMENT_SECONDS, abs=0.01)
    assert counts["people"].mean() == pytest.approx(reference_series["people"].mean(), rel=0.05)


def test_site_key_true_fps_overrides_timestamps_but_fps_does_not(site_fixture):
    duration_sql = "SELECT sum(duration) FROM counts"
    site_fixture.add_recordings(0)
    site_fixture.write_site_file(camera_toml="fps = 2")
    site_fixture.run_nightly()
    assert site_fixture.query_single_row(duration_sql) == pytest.approx(SEGMENT_SECONDS, abs=0.01)

    site_fixture.write_site_file(camera_toml="true_fps = 2")
    site_fixture.run_nightly(redo=True)
    assert site_fixture.query_single_row(duration_sql) == pytest.approx(14, abs=0.01)
