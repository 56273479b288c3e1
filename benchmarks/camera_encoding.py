"""Real footage, re-encoded with a surveillance camera's settings and looped for timing."""

from itertools import islice

import cv2
import numpy as np

from benchmarks.accuracy import get_pets_paths
from benchmarks.measure import ensure_cached_path, loop_video
from tests.support import videos

FULL_HD_SIZE = (1920, 1080)
FOOTAGE_SECONDS = 600
CAMERA_FPS = 25
_MAX_ENCODED_SECONDS = 20  # longer footage is looped, which needs no encoding


def encode_camera_clip(
    name,
    read_images,
    size=FULL_HD_SIZE,
    fps=CAMERA_FPS,
    bit_rate="4M",
    codec="libx264",
    **extra_options,
):
    """Encode the first images of `read_images()` as the cached `name`.mp4, and return its path.

    It has a keyframe every two seconds and no B-frames, unless the encoder's `extra_options`
    override that. If `bit_rate` is None, x264 encodes at constant quality.
    """
    options = {"preset": "veryfast", "crf": "26", "g": str(2 * fps), "bf": "0"}
    options |= {"crf": "-1", "b": bit_rate} if bit_rate else {}
    if codec == "libx265":
        x265_parameters = f"keyint={2 * fps}:bframes=0:log-level=none:pools=none"
        options = {"preset": "ultrafast", "b": bit_rate, "x265-params": x265_parameters}

    def encode_video(path):
        indexed_images = enumerate(islice(read_images(), _MAX_ENCODED_SECONDS * fps))
        frames = ((index / fps, cv2.resize(image, size)) for index, image in indexed_images)
        videos.write_video(path, frames, rate=fps, codec=codec, options=options | extra_options)

    return ensure_cached_path(f"{name}.mp4", encode_video)


def make_image_reader(video_path):
    """Return a function that iterates over a video's BGR images, from the start on each call."""
    return lambda: (image for _, image in videos.read_video_frames(video_path))


def make_busy_footage(
    footage_directory, name="street", duration_seconds=FOOTAGE_SECONDS, **encoding
):
    """Return the path of a looped video of a busy street, encoded by `encode_camera_clip`."""
    video_path = encode_camera_clip(
        name, make_image_reader(footage_directory / "wild/high-street-25fps.avi"), **encoding
    )
    return loop_video(video_path, duration_seconds)


def make_night_footage(footage_directory, noise_sigma, bit_rate):
    """Return the path of a looped video of the street, dark and empty, with a burnt-in timestamp.

    `noise_sigma` is the standard deviation of its Gaussian noise, in grey levels.
    """

    def generate_images():
        read_street_images = make_image_reader(footage_directory / "wild/high-street.mp4")
        day_background = np.median(list(islice(read_street_images(), 0, None, 15)), 0)
        night_background = cv2.resize(day_background.mean(2, dtype=np.float32), FULL_HD_SIZE) * 0.45
        rng = np.random.default_rng(0)
        for frame_index in range(_MAX_ENCODED_SECONDS * CAMERA_FPS):
            noise = cv2.resize(
                rng.normal(0, noise_sigma, (540, 960)).astype(np.float32), FULL_HD_SIZE
            )
            image = cv2.cvtColor(cv2.convertScaleAbs(night_background + noise), cv2.COLOR_GRAY2BGR)
            text = f"2026-03-01 02:14:{frame_index // CAMERA_FPS:02}"
            yield cv2.putText(image, text, (40, 60), cv2.FONT_HERSHEY_SIMPLEX, 1.2, (255,) * 3, 2)

    video_path = encode_camera_clip(f"night-{noise_sigma}", generate_images, bit_rate=bit_rate)
    return loop_video(video_path, FOOTAGE_SECONDS)


def make_sparse_footage(footage_directory, duration_seconds=FOOTAGE_SECONDS):
    """Return the path of PETS 12-34, which shows few people, looped without re-encoding."""
    return loop_video(get_pets_paths(footage_directory, "12-34")[0], duration_seconds)
