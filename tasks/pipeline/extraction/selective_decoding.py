"""Decoding a chunk's frames with the least work that leaves its counts unchanged.

A bright scene is decoded without the loop (deblocking) filter. In a dim scene the resulting
artefacts are mistaken for motion. They can only add points, however, so a group of pictures (GOP)
that has no points without the filter is static.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from countcore.vision.background import Background
from countcore.vision.frame_quality import Quality
from countcore.vision.point_extraction import Frame, extract_points
from countcore.vision.points import PointKind, Points
from tasks.pipeline.extraction.frame_stream import FrameStream, GreyFrame
from tasks.pipeline.extraction.static_gops import (
    MAX_STATIC_GOPS,
    StaticFrameImages,
    find_static_frames,
)

# A scene is bright if the contrast of all its backgrounds reaches this. Typical daylight is 1.
_MIN_BRIGHT_CONTRAST = 0.8
# A GOP with points (a miss) is decoded twice, so the search for static GOPs (hits) stops when the
# misses exceed the initial allowance plus the allowance per hit.
_MAX_INITIAL_MISSES = 2
_MAX_MISSES_PER_HIT = 0.25


def decode_frames_selectively(
    stream: FrameStream, positions: np.ndarray, backgrounds: Sequence[Background], kind: PointKind
) -> Iterator[GreyFrame]:
    """Yield a `GreyFrame` for each of the ascending `positions`, as `stream.decode_frames` does.

    Each frame of a static GOP is given the GOP's first image instead of its own.
    """
    static_images = find_static_frames(stream, positions, backgrounds)
    is_bright = min(background.contrast for background in backgrounds) >= _MIN_BRIGHT_CONTRAST
    if not is_bright and stream.can_skip_loop_filter:
        static_images |= _find_frames_without_points(
            stream, np.setdiff1d(positions, list(static_images)), backgrounds, kind
        )
    decoded_frames = stream.decode_frames(
        np.setdiff1d(positions, list(static_images)), allow_skip_loop_filter=is_bright
    )
    for position in positions.tolist():
        yield (
            (position, static_images[position], False)
            if position in static_images
            else next(decoded_frames)
        )


def _find_frames_without_points(
    stream: FrameStream, positions: np.ndarray, backgrounds: Sequence[Background], kind: PointKind
) -> StaticFrameImages:
    """Decode `positions` without the loop filter, and return the frames of GOPs without points."""

    def get_gop_key(frame: GreyFrame) -> tuple[int, int]:
        return stream.recording_indices[frame[0]], stream.keyframe_indices[frame[0]]

    static_images: StaticFrameImages = {}
    hit_count = miss_count = 0
    for _, unfiltered_frames in groupby(
        stream.decode_frames(positions, allow_skip_loop_filter=True), get_gop_key
    ):
        gop = list(unfiltered_frames)
        valid_frames = [
            Frame(image, int(stream.timestamps_us[position]), metadata={"frame": position})
            for position, image, is_damaged in gop
            if image is not None and not is_damaged
        ]
        if len(valid_frames) == len(gop) and _are_frames_static(valid_frames, backgrounds, kind):
            static_images |= {position: valid_frames[0].image for position, _, _ in gop}
            hit_count += 1
        else:
            miss_count += 1
        if (
            miss_count > _MAX_INITIAL_MISSES + _MAX_MISSES_PER_HIT * hit_count
            or hit_count == MAX_STATIC_GOPS
        ):
            break
    return static_images


def _are_frames_static(
    frames: Sequence[Frame], backgrounds: Sequence[Background], kind: PointKind
) -> bool:
    """Return whether all `frames` have OK quality, a motion reference frame, and no points."""
    table = extract_points(frames, backgrounds, kind)
    is_measured = (table["quality"].to_numpy() == Quality.OK) & (table["lookback"].to_numpy() != 0)
    return bool(is_measured.all()) and not len(Points.from_table(table))
