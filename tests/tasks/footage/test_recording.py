"""Probing and decoding: in every format, random access matches a sequential decode."""

from unittest import mock
from zoneinfo import ZoneInfo

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tasks import files
from tasks.footage import video
from tasks.footage.frame_conversion import to_greyscale
from tasks.footage.index import RecordingIndex
from tasks.footage.listing import list_footage
from tasks.footage.location import FootageLocation
from tasks.footage.recording import decode_frames, probe_recording
from tasks.store.intermediates import read_points
from tests.support import inline, videos
from tests.support.inputs import numbered_clips


def probe_single_recording(url, fps=numbered_clips.FRAME_RATE):
    """List `url`, which must hold exactly one recording, and return that recording probed."""
    location = FootageLocation(files.resolve_url(url), fps=fps)
    ((recording, _),) = list_footage(location, ZoneInfo("UTC")).recordings
    return probe_recording(recording)


def decode_images(recording, frame_indices):
    """Return the greyscale images at `frame_indices`, asserting that each decodes undamaged."""
    index = RecordingIndex.from_bytes(recording.packed_index)
    decoded_frames = list(decode_frames(recording, index, np.array(frame_indices, int)))
    statuses = [(frame_index, is_damaged) for frame_index, _, is_damaged in decoded_frames]
    assert statuses == [(frame_index, False) for frame_index in frame_indices]
    return [to_greyscale(frame, (160, 96)).copy() for _, frame, _ in decoded_frames]


@pytest.fixture(scope="module", params=numbered_clips.CLIP_WRITERS)
def clip(request, tmp_path_factory):
    """Return (path, probed recording, sequentially decoded images) for each clip format."""
    write_clip = numbered_clips.CLIP_WRITERS[request.param]
    path = write_clip(tmp_path_factory.mktemp("format") / request.param)
    recording = probe_single_recording(path)
    assert (recording.failure_message, recording.truncation_message) == (None, None)
    return path, recording, decode_images(recording, range(recording.frame_count))


def test_decoded_frames_and_timestamps_match_encoded_ones(clip):
    path, recording, images = clip
    first_frame_index = numbered_clips.FIRST_FRAME_INDEX_BY_CLIP.get(path.name, 0)
    times_seconds = np.array(
        numbered_clips.TIMES_SECONDS_BY_CLIP.get(path.name, numbered_clips.UNIFORM_TIMES_SECONDS)
    )[first_frame_index:]
    frame_indices = [numbered_clips.decode_frame_index(image) for image in images]
    assert frame_indices == list(range(first_frame_index, numbered_clips.FRAME_COUNT))
    offsets_seconds = RecordingIndex.from_bytes(recording.packed_index).frame_offsets_us / 1e6
    assert offsets_seconds == pytest.approx(times_seconds - times_seconds[0], abs=0.002)
    assert recording.width > recording.height


def test_frame_near_end_is_reached_by_seeking(clip, monkeypatch):
    path, recording, _ = clip
    if path.name == "one-keyframe.mp4":
        return
    assert len(RecordingIndex.from_bytes(recording.packed_index).keyframe_packet_indices) >= 5
    # The frames of an MPEG program stream have no byte offsets of their own.
    if path.name not in ("program-stream.mp4", "mpeg2.mpg"):
        # Disable the fallback, which skips packets from the start of the file.
        monkeypatch.setattr(video, "islice", None)
        decode_images(recording, [recording.frame_count - 3])


def test_grey_levels_are_independent_of_colour_range_and_bit_depth(clip):
    _, _, images = clip
    dark_level, bright_level = images[0][72, [10, 30]]
    expected = (16 + 40 * 219 / 255, 16 + 210 * 219 / 255)
    assert (dark_level, bright_level) == pytest.approx(expected, abs=4)


@settings(max_examples=8)
@given(st.lists(st.integers(0, numbered_clips.FRAME_COUNT), max_size=5), st.integers(1, 40))
def test_chunked_and_strided_decodes_match_sequential_decode(clip, split_indices, stride):
    _, recording, expected = clip
    chunks = np.split(np.arange(recording.frame_count), sorted(split_indices))
    chunked_images = [image for chunk in chunks for image in decode_images(recording, chunk)]
    assert np.array_equal(chunked_images, expected)
    strided_images = decode_images(recording, range(stride, recording.frame_count, stride))
    assert np.array_equal(strided_images, expected[stride::stride])


def test_large_keyframe_is_fetched_in_one_read(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (6, 480, 640, 3), np.uint8)
    path = videos.write_video(tmp_path / "a.mp4", enumerate(noise), rate=1, options={"g": "1"})
    recording = probe_single_recording(path, fps=None)
    index = RecordingIndex.from_bytes(recording.packed_index)
    offset, size_bytes = index.keyframe_byte_offsets[4], index.keyframe_sizes[4]
    with mock.patch.object(files, "read_file", wraps=files.read_file) as read_spy:
        decode_images(recording, [4])
    byte_ranges = [call.args[1:] for call in read_spy.call_args_list]
    assert size_bytes > 200_000
    assert sum(start < offset + size_bytes and end > offset for start, end in byte_ranges) == 1


def test_recording_on_s3_matches_local_copy(clip, bucket):
    path, local_recording, expected = clip
    for file_path in path.iterdir() if path.is_dir() else [path]:
        files.write_file(f"{bucket}/{file_path.relative_to(path.parent)}", file_path.read_bytes())
    remote_recording = probe_single_recording(f"{bucket}/{path.name}")
    assert remote_recording.id == local_recording.id
    assert remote_recording.packed_index == local_recording.packed_index
    assert np.array_equal(decode_images(remote_recording, range(31, 50)), expected[31:50])


@pytest.mark.parametrize(
    "name",
    [
        "EnterExitCrossingPaths1cor.mpg",
        "signed_vendor_axis.h264",
        "test_h264.mp4",
        "test_h265.mp4",
        "video02.avi",
    ],
)
def test_chunked_decode_of_real_camera_file_matches_sequential_decode(footage, name):
    with av.open(str(footage / "cameras" / name)) as container:
        expected = [to_greyscale(frame, (160, 96)).copy() for frame in container.decode(video=0)]
    recording = probe_single_recording(footage / "cameras" / name, fps=None)
    chunks = np.array_split(np.arange(recording.frame_count), 7)
    assert recording.truncation_message is None
    chunked_images = [image for chunk in chunks for image in decode_images(recording, chunk)]
    assert np.array_equal(chunked_images, expected)


@pytest.mark.parametrize("name", ["index-first.mp4", "plain.mkv", "h264.avi", "fragmented.mp4"])
def test_truncated_recording_is_reported_and_its_remaining_frames_decode(tmp_path, name):
    path = numbered_clips.CLIP_WRITERS[name](tmp_path / name)
    path.write_bytes(path.read_bytes()[: -path.stat().st_size // 4])
    recording = probe_single_recording(path)
    assert "cut short" in recording.truncation_message
    assert 30 < recording.frame_count < numbered_clips.FRAME_COUNT
    images = decode_images(recording, range(24))
    assert [numbered_clips.decode_frame_index(image) for image in images] == list(range(24))


@pytest.mark.parametrize(
    ("build_content", "expected_cause"),
    [
        (lambda path: b"", "empty"),
        (lambda path: path.read_bytes()[:3000], "no index"),
        (lambda path: b"Dear diary,\n" * 500, "not a video"),
        (lambda path: f"ffconcat version 1.0\nfile {path.name}\n".encode(), "not a video"),
        (
            lambda path: (
                f"#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{path}\n#EXT-X-ENDLIST\n".encode()
            ),
            "not a video",
        ),
    ],
)
def test_invalid_file_fails_with_its_cause(tmp_path, monkeypatch, build_content, expected_cause):
    monkeypatch.chdir(tmp_path)
    valid_path = numbered_clips.encode_numbered_clip(tmp_path / "good.mp4")
    (tmp_path / "bad.mp4").write_bytes(build_content(valid_path))
    assert expected_cause in probe_single_recording(tmp_path / "bad.mp4").failure_message


def test_image_sequence_requires_fps(tmp_path):
    directory = numbered_clips.CLIP_WRITERS["png-folder"](tmp_path / "frames")
    assert "--fps" in probe_single_recording(directory, fps=None).failure_message


def test_system_files_and_thumbnails_are_ignored(tmp_path):
    numbered_clips.encode_numbered_clip(tmp_path / "clip.mp4")
    (tmp_path / "thumbs").mkdir()
    for ignored_name in (
        ".DS_Store",
        "._clip.mp4",
        "Thumbs.db",
        "clip.jpg",
        "thumbs/1.jpg",
        "thumbs/2.jpg",
    ):
        (tmp_path / ignored_name).write_bytes(b"stray")
    assert probe_single_recording(tmp_path).source == "clip.mp4"


def test_8k_frames_are_extracted_and_larger_frames_are_rejected(tmp_path):
    clip_options = {"times": [0, 0.2], "options": {"preset": "ultrafast"}}
    path_8k = numbered_clips.encode_numbered_clip(
        tmp_path / "8k.mp4", size=(7680, 4320), **clip_options
    )
    footage = inline.extract_footage(path_8k, tmp_path / "store")
    assert [len(read_points(footage.store, segment)) for segment in footage.segments] == [2]

    oversized_path = numbered_clips.encode_numbered_clip(
        tmp_path / "huge.mp4", size=(9600, 7200), **clip_options
    )
    assert "8192x8192" in probe_single_recording(oversized_path).failure_message
