"""Clips in many containers and codecs, in which each frame shows its index as a binary pattern."""

import struct
from fractions import Fraction

import av
import cv2
import numpy as np

from tests.support import videos

FRAME_COUNT = 90
FRAME_RATE = 25
UNIFORM_TIMES_SECONDS = [index / FRAME_RATE for index in range(FRAME_COUNT)]
_VARIABLE_DURATIONS_SECONDS = np.repeat([1 / 20, 1 / 10, 1 / 30, 1 / 20], 23)
VARIABLE_TIMES_SECONDS = np.cumsum([0, *_VARIABLE_DURATIONS_SECONDS])[:FRAME_COUNT].tolist()
PAUSED_TIMES_SECONDS = [
    seconds + 30 * (index >= 42) for index, seconds in enumerate(UNIFORM_TIMES_SECONDS)
]

_B_FRAME_OPTIONS = {
    "g": "12",
    "bf": "3",
    "preset": "medium",
    "x264-params": "b-adapt=0:scenecut=0",
}
_NO_B_FRAME_OPTIONS = {"g": "12", "bf": "0"}
_OPEN_GOP_OPTIONS = _B_FRAME_OPTIONS | {"x264-params": "open-gop=1:b-adapt=0:scenecut=0"}
_X265_ENCODING = {
    "codec": "libx265",
    "options": {
        "preset": "ultrafast",
        "x265-params": "keyint=12:min-keyint=12:log-level=none:pools=none",
    },
}
_MPEG_ENCODING = {
    "time_base": Fraction(1, FRAME_RATE),
    "options": {"g": "12", "bf": "2", "qmax": "4", "sc_threshold": "1000000000"},
}


def draw_numbered_image(frame_index, size=(160, 96)):
    """Return a BGR image of `size` (width, height) that encodes `frame_index` in 2 x 8 cells.

    The top row holds the bits, least significant first. The bottom row marks the orientation.
    """
    bit_row = [40 + 170 * (frame_index >> bit & 1) for bit in range(8)]
    cells = np.array([bit_row, [40, 210] * 4], np.uint8)
    grey_image = cv2.resize(cells, size, interpolation=cv2.INTER_NEAREST)
    return cv2.cvtColor(grey_image, cv2.COLOR_GRAY2BGR)


def decode_frame_index(grey_image):
    """Return the index that `draw_numbered_image` encoded, and assert that the image is upright."""
    cells = cv2.resize(grey_image, (8, 2), interpolation=cv2.INTER_AREA)
    assert (cells[1] > 125).tolist() == [False, True] * 4, "the image is not upright"
    return sum(1 << bit for bit in range(8) if cells[0, bit] > 125)


def encode_numbered_clip(
    path,
    times=UNIFORM_TIMES_SECONDS,
    *,
    first_frame_index=0,
    size=(160, 96),
    quarter_turns=0,
    **encoding,
):
    """Encode a numbered frame at each of `times`, in seconds, and return `path`.

    The images are rotated anticlockwise by `quarter_turns`. `encoding` is passed to
    `videos.write_video`, and defaults to H.264 with B-frames.
    """
    frames = (
        (seconds, np.rot90(draw_numbered_image(frame_index, size), quarter_turns).copy())
        for frame_index, seconds in enumerate(times, first_frame_index)
    )
    default_encoding = {"rate": FRAME_RATE, "options": _B_FRAME_OPTIONS}
    return videos.write_video(path, frames, **default_encoding | encoding)


def remux_clip(source, path, *, shift=lambda packet_index: 0, skip_count=0, muxer_options=None):
    """Copy the video stream of `source` to `path`, without its first `skip_count` packets.

    `shift` maps a packet's index to the seconds that are added to its timestamps. Return `path`.
    """
    with (
        av.open(str(source)) as input_container,
        av.open(str(path), "w", options=muxer_options or {}) as output_container,
    ):
        stream = output_container.add_stream_from_template(input_container.streams.video[0])
        for packet_index, packet in enumerate(_iter_video_packets(input_container)):
            if packet_index >= skip_count:
                shift_ticks = round(shift(packet_index) / packet.time_base)
                packet.pts += shift_ticks
                packet.dts += shift_ticks
                packet.stream = stream
                output_container.mux(packet)
    return path


def concatenate_files(path, *source_paths):
    """Write the bytes of all `source_paths` to `path`, and return `path`."""
    path.write_bytes(b"".join(source_path.read_bytes() for source_path in source_paths))
    return path


def _iter_video_packets(container):
    """Return an iterator over the video packets, without the empty one that ends the stream."""
    return (packet for packet in container.demux(video=0) if packet.size)


def _write_dahua_clip(path):
    """Write Dahua's DHAV container: a header and a trailer around each frame of raw H.264."""
    raw_path = encode_numbered_clip(path.with_suffix(".h264"), options=_NO_B_FRAME_OPTIONS)
    data = b""
    with av.open(str(raw_path)) as container:
        for frame_index, packet in enumerate(_iter_video_packets(container)):
            extension = bytes([0x80, 0, 160 // 8, 96 // 8, 0x81, 0, 0x08, FRAME_RATE])
            length = 24 + len(extension) + packet.size + 8
            packed_date = 26 << 26 | 3 << 22 | 1 << 17 | frame_index // FRAME_RATE
            frame_type = 0xFD if packet.is_keyframe else 0xFC
            data += struct.pack(
                "<4s4B3IH2B",
                b"DHAV",
                frame_type,
                0,
                0,
                0,
                frame_index,
                length,
                packed_date,
                40 * frame_index,
                len(extension),
                0,
            )
            data += extension + bytes(packet) + struct.pack("<4sI", b"dhav", length)
    path.write_bytes(data)
    return path


def _write_audio_first_clip(path):
    with (
        av.open(str(encode_numbered_clip(path.with_suffix(".mov")))) as input_container,
        av.open(str(path), "w") as output_container,
    ):
        audio_stream = output_container.add_stream("aac", 8000, layout="mono")
        video_stream = output_container.add_stream_from_template(input_container.streams.video[0])
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 32_000), np.float32), "fltp", "mono")
        silence.sample_rate = 8000
        silence.pts = 0
        output_container.mux([*audio_stream.encode(silence), *audio_stream.encode(None)])
        for packet in _iter_video_packets(input_container):
            packet.stream = video_stream
            output_container.mux(packet)
    return path


def _write_wrong_duration_clip(path):
    """Write an MP4 that is valid, except that its `mdhd` box has ten times the true duration."""
    data = bytearray(encode_numbered_clip(path).read_bytes())
    offset = data.rindex(b"mdhd") + 20
    (duration,) = struct.unpack(">I", data[offset : offset + 4])
    data[offset : offset + 4] = struct.pack(">I", duration * 10)
    path.write_bytes(data)
    return path


def _write_latin1_title_clip(path):
    """Write a clip whose title is not valid UTF-8, as a recorder in another locale does."""
    encode_numbered_clip(
        path, prepare=lambda container, _: container.metadata.update(title="cafe bar")
    )
    path.write_bytes(path.read_bytes().replace(b"cafe bar", "café bar".encode("latin-1")))
    return path


def _write_image_directory(path, file_extension):
    """Write an image file for each frame, and some files that are not frames."""
    path.mkdir()
    for index in range(FRAME_COUNT):
        cv2.imwrite(str(path / f"{index + 1}{file_extension}"), draw_numbered_image(index))
    for unrelated_name in (".DS_Store", "Thumbs.db", "._1.jpg", "preview.jpg"):
        (path / unrelated_name).write_bytes(b"stray")
    return path


def _write_spliced_clip(path, jump_seconds, **second_half_options):
    """Concatenate two MPEG-TS halves, with `jump_seconds` added to the second one's timestamps."""
    first_half = encode_numbered_clip(
        path.with_stem("a"), [seconds + 10 for seconds in UNIFORM_TIMES_SECONDS[:45]]
    )
    second_half = encode_numbered_clip(
        path.with_stem("b"),
        [seconds + 10 + jump_seconds for seconds in UNIFORM_TIMES_SECONDS[45:]],
        first_frame_index=45,
        muxer_options={"mpegts_flags": "initial_discontinuity"},
        **second_half_options,
    )
    return concatenate_files(path, first_half, second_half)


def _make_encoder(**options):
    return lambda path: encode_numbered_clip(path, **options)


def _make_remuxer(**options):
    return lambda path: remux_clip(
        encode_numbered_clip(path.with_name("source.mp4")), path, **options
    )


CLIP_WRITERS = {
    "index-last.mp4": _make_encoder(),
    "index-first.mp4": _make_encoder(muxer_options={"movflags": "faststart"}),
    "fragmented.mp4": _make_encoder(muxer_options={"movflags": "frag_keyframe+empty_moov"}),
    "fragments-after-index.mp4": _make_encoder(muxer_options={"movflags": "frag_keyframe"}),
    "plain.mov": _make_encoder(),
    "plain.mkv": _make_encoder(),
    "plain.ts": _make_encoder(),
    "program-stream.mp4": _make_encoder(container_format="vob"),
    "h264.avi": _make_encoder(time_base=Fraction(1, FRAME_RATE)),
    "mpeg4.avi": _make_encoder(codec="mpeg4", **_MPEG_ENCODING),
    "mpeg4.mp4": _make_encoder(codec="mpeg4", **_MPEG_ENCODING),
    "mpeg2.mpg": _make_encoder(codec="mpeg2video", **_MPEG_ENCODING),
    "mjpeg.avi": _make_encoder(
        codec="mjpeg", pixel_format="yuvj420p", time_base=Fraction(1, FRAME_RATE), options={}
    ),
    "vp8.webm": _make_encoder(codec="libvpx", options={"g": "12", "b": "300k", "cpu-used": "8"}),
    "vp9.webm": _make_encoder(codec="libvpx-vp9", options={"g": "12", "cpu-used": "8"}),
    "h265.mp4": _make_encoder(**_X265_ENCODING),
    "h265.ts": _make_encoder(**_X265_ENCODING),
    "dahua.dav": _write_dahua_clip,
    "bare.h264": _make_encoder(options=_NO_B_FRAME_OPTIONS),
    "bare-b-frames.h264": _make_encoder(),
    "bare.h265": _make_encoder(container_format="hevc", **_X265_ENCODING),
    "jpeg-folder": lambda path: _write_image_directory(path, ".JPG"),
    "png-folder": lambda path: _write_image_directory(path, ".png"),
    "varying-rate.mp4": _make_encoder(times=VARIABLE_TIMES_SECONDS),
    "varying-rate.mkv": _make_encoder(times=VARIABLE_TIMES_SECONDS),
    "false-rate.mkv": _make_encoder(rate=60),
    "false-length.mp4": _write_wrong_duration_clip,
    "open-gop.mp4": _make_encoder(options=_OPEN_GOP_OPTIONS),
    "open-gop.ts": _make_encoder(options=_OPEN_GOP_OPTIONS),
    "one-keyframe.mp4": _make_encoder(options=_B_FRAME_OPTIONS | {"g": "1000"}),
    "late-start.ts": _make_remuxer(shift=lambda _: 50_000),
    "late-start.mp4": _make_remuxer(shift=lambda _: 5_000),
    "wrapping.ts": _make_remuxer(shift=lambda _: 2**33 / 90_000 - 1.5),
    "trimmed.mp4": _make_remuxer(shift=lambda _: -17 / FRAME_RATE, skip_count=12),
    "starts-mid-gop.ts": _make_remuxer(skip_count=5),
    "pauses.mkv": _make_remuxer(shift=lambda packet_index: 30 * (packet_index >= 48)),
    "pauses-among-b-frames.mp4": _make_encoder(times=PAUSED_TIMES_SECONDS),
    "jumps-back.ts": lambda path: _write_spliced_clip(path, -1.7),
    "repeated-stamps.mkv": lambda path: remux_clip(
        encode_numbered_clip(path.with_name("source.mp4"), options=_NO_B_FRAME_OPTIONS),
        path,
        shift=lambda packet_index: -(packet_index % 2) / FRAME_RATE,
    ),
    "size-changes.ts": lambda path: _write_spliced_clip(path, 0, size=(320, 240)),
    "rotated.mp4": _make_encoder(
        quarter_turns=-1, prepare=lambda _, stream: stream.set_display_rotation(90)
    ),
    "upside-down.mp4": _make_encoder(
        quarter_turns=2, prepare=lambda _, stream: stream.set_display_rotation(180)
    ),
    "interlaced.ts": _make_encoder(options=_B_FRAME_OPTIONS | {"flags": "+ildct+ilme"}),
    "ten-bit.mkv": _make_encoder(pixel_format="yuv420p10le"),
    "grey.mkv": _make_encoder(
        pixel_format="gray",
        prepare=lambda _, stream: setattr(stream.codec_context, "color_range", 2),
    ),
    "full-range.mp4": _make_encoder(pixel_format="yuvj420p"),
    "odd-size.mkv": _make_encoder(size=(161, 97), pixel_format="yuv444p"),
    "audio-first.mp4": _write_audio_first_clip,
    "latin-title.mp4": _write_latin1_title_clip,
    "Ünï 码 [R][0@0] 100%20 a::b.MP4": lambda path: encode_numbered_clip(
        path.with_name("source.mp4")
    ).rename(path),
}
"""By file name, a function that writes the clip to a path and returns that path.

A clip shows `FRAME_COUNT` frames at `FRAME_RATE`, unless one of the two mappings below lists it.
"""

FIRST_FRAME_INDEX_BY_CLIP = {"trimmed.mp4": 17, "starts-mid-gop.ts": 12}
TIMES_SECONDS_BY_CLIP = {
    "pauses-among-b-frames.mp4": PAUSED_TIMES_SECONDS,
    "varying-rate.mp4": VARIABLE_TIMES_SECONDS,
    "varying-rate.mkv": VARIABLE_TIMES_SECONDS,
    "pauses.mkv": [
        seconds + 30 * (index >= 48) for index, seconds in enumerate(UNIFORM_TIMES_SECONDS)
    ],
}
