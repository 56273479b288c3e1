"""Time of detecting and pruning points, against OpenCV's SURF detection alone, on one thread."""

import os
import subprocess
import time
from dataclasses import replace
from itertools import count
from pathlib import Path

import av
import cv2
import numpy as np
from scipy.spatial import KDTree

from countcore.vision import background, frame_sampling, point_selection, surf
from countcore.vision.image_size import compute_working_size, downsample_by_two
from countcore.vision.point_extraction import Frame, extract_points
from tasks.footage.frame_conversion import to_greyscale


def load_frames_and_backgrounds(video_path):
    """Return all frames of a video, greyscale at working size, and their estimated backgrounds."""
    with av.open(str(video_path)) as container:
        frames = [
            Frame(
                to_greyscale(frame, compute_working_size((frame.width, frame.height))).copy(),
                round(frame.time * 1e6),
                metadata={"frame": frame_index},
            )
            for frame_index, frame in zip(count(), container.decode(video=0))
        ]
    sample_indices = frame_sampling.select_background_samples(np.zeros(len(frames), bool))
    return frames, background.estimate_backgrounds(
        background.group_samples_by_mode(
            [downsample_by_two(frames[index].image) for index in sample_indices]
        )
    )


def run_opencv_surf(images, threshold, work_directory):
    """Return OpenCV's (x, y) keypoints for each of `images`, and its seconds per image.

    It runs under the interpreter $OPENCV_SURF_PYTHON, with files in `work_directory`.
    """
    np.save(work_directory / "images.npy", images)
    script_path = Path(__file__).with_name("opencv_surf.py")
    parameters = map(str, (threshold, surf.OCTAVE_COUNT, surf.LAYERS_PER_OCTAVE))
    subprocess.run(
        [os.environ["OPENCV_SURF_PYTHON"], script_path, work_directory, *parameters], check=True
    )
    with np.load(work_directory / "points.npz") as arrays:
        return [arrays[f"arr_{index}"] for index in range(len(images))], float(arrays["seconds"])


def compute_matched_fractions(images, threshold, opencv_points):
    """Return the fraction of our keypoints within 0.1 px of one of OpenCV's, and the converse.

    `opencv_points` has an array of shape (keypoints, 2) for each of `images`.
    """
    our_keypoints = (surf.detect_surf_keypoints(image, threshold) for image in images)
    our_points = [np.column_stack([keypoints.x, keypoints.y]) for keypoints in our_keypoints]

    def compute_matched_fraction(queries_by_image, references_by_image):
        is_matched = [
            KDTree(references).query(queries)[0] <= 0.1
            for queries, references in zip(queries_by_image, references_by_image, strict=True)
        ]
        return np.concatenate(is_matched).mean()

    return [
        compute_matched_fraction(our_points, opencv_points),
        compute_matched_fraction(opencv_points, our_points),
    ]


def _add_opposing_motion(frames):
    """Return the first 100 `frames` with horizontal strips that move in alternate directions.

    No global translation explains that motion, so the whole image stays in motion once aligned.
    """

    def shift_strips(image, shift_pixels):
        return np.vstack(
            [
                np.roll(strip, shift_pixels * (-1) ** strip_index, 1)
                for strip_index, strip in enumerate(np.split(image, 12))
            ]
        )

    return [
        replace(frame, image=shift_strips(frame.image, 5 * frame_index))
        for frame_index, frame in enumerate(frames[:100])
    ]


def run_benchmark(footage_directory, work_directory):
    """Yield a table of both implementations' time per frame, and their keypoints' agreement."""
    if "OPENCV_SURF_PYTHON" not in os.environ:
        raise SystemExit(
            "OPENCV_SURF_PYTHON must name a Python with OpenCV's SURF: see docs/performance.md"
        )
    cv2.setNumThreads(1)
    cases = {
        name: load_frames_and_backgrounds(footage_directory / "pets" / f"{name}.mp4")
        for name in ("12-34", "13-57", "14-55", "13-57-view2")
    }
    cases["moving everywhere"] = _add_opposing_motion(cases["13-57"][0]), cases["13-57"][1]

    def measure_case(name):
        frames, backgrounds = cases[name]
        images = [frame.image for frame in frames[::10]]
        threshold = point_selection.BASE_RESPONSE_THRESHOLD * backgrounds[0].contrast ** 2
        opencv_points, opencv_seconds = run_opencv_surf(images, threshold, work_directory)
        timings_seconds = []
        for _ in range(3):
            start_time = time.perf_counter()
            extract_points(frames, backgrounds)
            timings_seconds.append((time.perf_counter() - start_time) / len(frames))
        matched_fractions = compute_matched_fractions(images, threshold, opencv_points)
        return [
            name,
            f"{1000 * opencv_seconds:.1f}",
            f"{1000 * min(timings_seconds):.2f}",
            f"{opencv_seconds / min(timings_seconds):.0f}x",
            *(f"{fraction:.2%}" for fraction in matched_fractions),
        ]

    yield (
        "Per frame",
        [
            "footage",
            "OpenCV, ms",
            "ours, ms",
            "faster by",
            "ours that it finds",
            "its that we find",
        ],
        map(measure_case, cases),
    )
