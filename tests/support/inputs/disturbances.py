"""Deterministic simulations of camera disturbances that should not change the count.

A transform takes and returns an iterable of frames, each a (seconds, BGR image) pair.
"""

from dataclasses import dataclass, field
from functools import cache

import cv2
import numpy as np

from tests.support import videos


def _make_transform(image_function):
    """Return a transform that replaces each image with `image_function(image, seconds)`."""
    return lambda frames: ((seconds, image_function(image, seconds)) for seconds, image in frames)


def _create_frame_rng(seconds):
    return np.random.default_rng(round(seconds * 1000) + 1)


def _add_shake(image, seconds):
    translation = np.column_stack([np.eye(2), _create_frame_rng(seconds).uniform(-3, 3, 2)])
    return cv2.warpAffine(image, translation, image.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


@cache
def _generate_noise_texture():
    return np.random.default_rng(0).normal(0, 10, (900, 1100, 1)).astype(np.int16).repeat(3, 2)


def _add_sensor_noise(image, seconds):
    top, left = _create_frame_rng(seconds).integers(0, 300, 2)
    noise = _generate_noise_texture()[top : top + image.shape[0], left : left + image.shape[1]]
    return cv2.add(image, noise, dtype=cv2.CV_8U)


def _reduce_contrast(image, _seconds):
    return cv2.convertScaleAbs(image, alpha=0.6, beta=51)


def _scale_brightness(image, seconds):
    return cv2.convertScaleAbs(image, alpha=0.85 + 0.25 * np.sin(seconds / 8))


def _upscale_image(image, _seconds):
    return cv2.resize(image, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)


def _draw_timestamp(image, seconds):
    image = image.copy()
    text = f"2026-03-01 08:{int(seconds + 45) // 60:02}:{int(seconds + 45) % 60:02}"
    for colour, thickness in (((0, 0, 0), 5), ((255, 255, 255), 2)):
        cv2.putText(
            image, text, (30, 50), cv2.FONT_HERSHEY_SIMPLEX, 0.9, colour, thickness, cv2.LINE_AA
        )
    return image


def _draw_flag(image, seconds):
    image = image.copy()
    x = np.linspace(0, 1, 12)  # from the pole to the free end
    wave = 14 * x * np.sin(7 * x - 9 * seconds) + 8 * x * np.sin(2.3 * seconds)
    for stripe_index, colour in enumerate([(30, 30, 160), (245, 245, 245), (120, 30, 20)]):
        vertices = np.column_stack([image.shape[1] - 170 + 70 * x, 30 + 12 * stripe_index + wave])
        cv2.polylines(image, [vertices.astype(np.int32)], False, colour, 12, cv2.LINE_AA)
    return image


def _copy_every_third_frame(frames):
    """Show every third image for three frames."""
    repeated_image = None
    for frame_index, (seconds, image) in enumerate(frames):
        repeated_image = image if frame_index % 3 == 0 else repeated_image
        yield seconds, repeated_image


def _reduce_frame_rate(frames):
    """Drop every second frame from 15 s on."""
    return (frame for index, frame in enumerate(frames) if frame[0] < 15 or index % 2 == 0)


def _make_resampler(rate):
    """Return a transform from 7 frames a second to `rate`, which repeats the nearest frame."""

    def resample_frames(frames):
        output_index = 0
        for seconds, image in frames:
            while output_index / rate < seconds + 1 / 14:
                yield output_index / rate, image
                output_index += 1

    return resample_frames


@cache
def _render_train(height):
    train_image = np.full((height, 1500, 3), (70, 60, 170), np.uint8)
    rng = np.random.default_rng(0)
    left = 20
    while (left := left + int(rng.integers(70, 130))) < 1430:
        cv2.rectangle(train_image, (left, height // 5), (left + 50, height // 2), (45, 35, 30), -1)
    cv2.rectangle(train_image, (0, 2 * height // 3), (1500, 3 * height // 4), (230, 230, 230), -1)
    return train_image


def overlay_train(frames, arrival_seconds=6.0, stop_duration_seconds=10.0):
    """Yield `frames` with a train that brakes for 4 s from `arrival_seconds`, stops and departs."""
    for seconds, image in frames:
        train_image = _render_train(image.shape[0] // 3)
        image = image.copy()
        braking_fraction = np.clip((arrival_seconds + 4 - seconds) / 4, 0, 9)
        seconds_since_departure = max(0, seconds - arrival_seconds - 4 - stop_duration_seconds)
        train_left = round(-400 - 1100 * braking_fraction**2 + 60 * seconds_since_departure**2)
        left = max(train_left, 0)
        right = min(train_left + train_image.shape[1], image.shape[1])
        top = image.shape[0] // 4
        if left < right:
            visible_region = train_image[:, left - train_left : right - train_left]
            image[top : top + len(train_image), left:right] = visible_region
        yield seconds, image


def convert_to_night_image(image):
    """Return the BGR `image` in greyscale at half brightness, as an infrared camera records it."""
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) // 2, cv2.COLOR_GRAY2BGR)


def _draw_streaks(image, endpoint_pairs, width, opacity):
    """Blend in blurred bright lines, as objects near the lens appear under the infrared lamp."""
    alpha = np.zeros(image.shape, np.float32)
    for start, end in np.rint(endpoint_pairs).astype(int).tolist():
        cv2.line(alpha, start, end, (opacity,) * 3, width)
    alpha = cv2.GaussianBlur(alpha, (0, 0), width / 4 + 0.5)
    return (image + alpha * (235 - image.astype(int))).astype(np.uint8)


def _draw_rain(image, seconds):
    starts = _create_frame_rng(seconds).uniform(0, image.shape[1::-1], (50, 2))
    return _draw_streaks(image, np.stack([starts, starts + np.array([-8, 40])], 1), 2, 0.55)


def _draw_moth(image, seconds):
    times = np.array([[seconds], [seconds + 0.06]])
    endpoints = 0.5 + 0.3 * np.sin(times * (2.1, 1.7)) + 0.1 * np.sin(times * (5.3, 7.1))
    return _draw_streaks(image, [endpoints * image.shape[1::-1]], 16, 1)


def _draw_headlights(image, seconds):
    """Brighten `image` with a beam that crosses the ground for 4 s in every 9 s."""
    y, x = np.indices(image.shape[:2]) / np.reshape(image.shape[:2], (2, 1, 1))
    centre_x = 1.3 - 0.4 * ((seconds - 2) % 9)
    beam = np.exp(-(((x - centre_x) / 0.18) ** 2) - ((y - 0.7 + 0.2 * x) / 0.1) ** 2)
    return (image * (1 + 2.5 * beam[..., None])).clip(0, 255).astype(np.uint8)


NIGHT_DISTURBANCES = {
    "rain": _make_transform(_draw_rain),
    "a moth": _make_transform(_draw_moth),
    "headlights": _make_transform(_draw_headlights),
}


@dataclass(frozen=True)
class Disturbance:
    """A transform of frames, and the keyword arguments for `videos.write_video`."""

    transform: object = iter
    encoding: dict = field(default_factory=dict)

    def write_video(self, path, frames):
        """Transform and encode `frames`, and return `path`."""
        return videos.write_video(path, self.transform(frames), **self.encoding)


NO_DISTURBANCE = Disturbance()
DISTURBANCES = {
    "shake of 3 px": Disturbance(_make_transform(_add_shake)),
    "sensor noise": Disturbance(_make_transform(_add_sensor_noise), {"options": {"crf": "25"}}),
    "60% contrast": Disturbance(_make_transform(_reduce_contrast)),
    "slow change of light": Disturbance(_make_transform(_scale_brightness)),
    "heavy compression": Disturbance(encoding={"options": {"crf": "38", "preset": "veryfast"}}),
    "each frame three times": Disturbance(_copy_every_third_frame),
    "15 frames a second": Disturbance(_make_resampler(15), {"rate": 15}),
    "30 frames a second": Disturbance(_make_resampler(30), {"rate": 30}),
    "a rate that halves": Disturbance(_reduce_frame_rate),
    "twice the resolution": Disturbance(_make_transform(_upscale_image)),
    "a burnt-in clock": Disturbance(_make_transform(_draw_timestamp)),
    "a flapping flag": Disturbance(_make_transform(_draw_flag)),
    "a train": Disturbance(overlay_train),
}
