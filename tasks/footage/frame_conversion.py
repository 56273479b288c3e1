"""Conversion of decoded frames to upright NumPy images."""

import hashlib

import av
import cv2
import numpy as np

from countcore.vision.frame_faults import is_flat
from countcore.vision.image_size import Size, resize_image

_LIMITED_COLOUR_RANGE = 1  # FFmpeg's AVCOL_RANGE_MPEG
_FULL_COLOUR_RANGE = 2  # FFmpeg's AVCOL_RANGE_JPEG
_HASH_IMAGE_SIZE = (96, 72)


def get_quarter_turns(frame: av.VideoFrame) -> int:
    """Return the number of anticlockwise quarter turns, 0 to 3, that make `frame` upright."""
    return round(frame.rotation / 90) % 4


def get_upright_size(frame: av.VideoFrame) -> Size:
    """Return the (width, height) of `frame` after its rotation is applied."""
    return (
        (frame.height, frame.width) if get_quarter_turns(frame) % 2 else (frame.width, frame.height)
    )


def to_greyscale(frame: av.VideoFrame, size: Size) -> np.ndarray:
    """Return the upright luma of `frame` at `size` (width, height), as uint8 in limited range.

    Limited range is 16 to 235. Of an interlaced frame, only one field is used.
    """
    pixel_format, colour_range = frame.format.name, frame.color_range
    if not pixel_format.startswith(("yuv", "nv12", "nv21", "gray")) or pixel_format.endswith("be"):
        frame = frame.reformat(format="gray")
        pixel_format = "gray"
        colour_range = _FULL_COLOUR_RANGE
    plane, bit_depth = frame.planes[0], frame.format.components[0].bits
    rows = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)
    luma = (rows.view("<u2") if bit_depth > 8 else rows)[: frame.height, : frame.width]
    if frame.interlaced_frame:  # the two fields are captured at different times
        luma = luma[::2]
    luma = _resize_and_rotate(luma, frame, size)
    is_full_range = colour_range == _FULL_COLOUR_RANGE or pixel_format.startswith("yuvj")
    is_full_range |= pixel_format.startswith("gray") and colour_range != _LIMITED_COLOUR_RANGE
    if is_full_range or bit_depth > 8:
        scale = 2.0 ** (8 - bit_depth) * (219 / 255 if is_full_range else 1)
        return cv2.convertScaleAbs(luma, alpha=scale, beta=16 * is_full_range)
    return luma


def hash_frame(frame: av.VideoFrame) -> str:
    """Return a hash of `frame`'s downscaled luma, which is independent of the container.

    A blank frame gives "", because unrelated recordings would share its hash.
    """
    thumbnail = np.ascontiguousarray(to_greyscale(frame, _HASH_IMAGE_SIZE))
    return "" if is_flat(thumbnail) else hashlib.sha256(thumbnail.tobytes()).hexdigest()[:16]


def to_bgr(frame: av.VideoFrame, size: Size) -> np.ndarray:
    """Return `frame` as a new, upright, uint8 BGR image of `size` (width, height)."""
    return _resize_and_rotate(frame.to_ndarray(format="bgr24"), frame, size).copy()


def _resize_and_rotate(image: np.ndarray, frame: av.VideoFrame, size: Size) -> np.ndarray:
    """Return `image` with `frame`'s rotation applied, at the upright `size`."""
    quarter_turns = get_quarter_turns(frame)
    image = resize_image(image, (size[1], size[0]) if quarter_turns % 2 else size)
    return np.ascontiguousarray(np.rot90(image, quarter_turns)) if quarter_turns else image
