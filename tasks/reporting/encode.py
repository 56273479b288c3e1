"""Encoding of images and video."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

_TIME_BASE_SECONDS = Fraction(1, 90_000)  # MPEG's 90 kHz clock


def encode_image(image: np.ndarray, file_extension: str = ".jpg") -> bytes:
    """Return the BGR `image` encoded in the format of `file_extension`, which includes its dot."""
    return cv2.imencode(file_extension, image)[1].tobytes()


def write_mp4(path: Path, frames: Iterable[tuple[float, np.ndarray]], fps: float) -> None:
    """Write `frames` to `path` as H.264 that browsers can play, at the nominal frame rate `fps`.

    Each frame is (presentation time in seconds, BGR image). The image's sides must be even.
    """
    options = {"crf": "21", "preset": "veryfast", "g": str(max(2, round(2 * fps)))}
    with av.open(str(path), "w", format="mp4", options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), options)
        encoder = stream.codec_context
        encoder.pix_fmt, encoder.time_base = "yuv420p", _TIME_BASE_SECONDS
        for pts_seconds, image in frames:
            if not encoder.is_open:
                encoder.width, encoder.height = image.shape[1::-1]
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            frame.pts = round(pts_seconds / _TIME_BASE_SECONDS)
            frame.time_base = _TIME_BASE_SECONDS
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
