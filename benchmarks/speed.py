"""Time of `count` without its start-up, against decoding alone and YOLO, on the same cores."""

import logging
import os
from itertools import count, islice
from unittest import mock

import cv2
import numpy as np

import flows
from benchmarks import camera_encoding, peer_yolo
from benchmarks.accuracy import get_pets_paths
from benchmarks.measure import CORE_COUNT, ensure_cached_path, loop_video, time_call, time_decoding
from countcore.datasets import synthetic_scene
from flows.runtime.cluster import cluster
from flows.runtime.server import start_prefect_server
from tasks import files
from tasks.config import user_files
from tasks.reporting.demo import write_scene
from tests.support import inline, videos
from tests.support.s3 import run_seaweedfs


def build_speed_cases(footage_directory):
    """Return each case by name: ten minutes of footage, a video to calibrate on, and options.

    The options are keyword arguments of `flows.count`.
    """
    street_path = footage_directory / "wild/high-street-25fps.avi"
    pets_path = get_pets_paths(footage_directory, "12-34")[0]
    busy_path = camera_encoding.make_busy_footage(footage_directory)

    def write_image_sequence(directory):
        directory.mkdir()
        frames = videos.read_video_frames(camera_encoding.make_sparse_footage(footage_directory))
        for frame_index, (_, image) in enumerate(islice(frames, 4200)):
            cv2.imwrite(str(directory / f"{frame_index}.jpg"), image)

    def build_night_case(noise_sigma, bit_rate):
        night_path = camera_encoding.make_night_footage(footage_directory, noise_sigma, bit_rate)
        return night_path, street_path, {}

    def build_reencoded_case(name, filename, **encoding):
        read_images = camera_encoding.make_image_reader(footage_directory / "wild" / filename)
        video_path = camera_encoding.encode_camera_clip(name, read_images, **encoding)
        return loop_video(video_path, camera_encoding.FOOTAGE_SECONDS), video_path, {}

    return {
        "a busy street, 1080p25": (busy_path, street_path, {}),
        "the same at --rate 0.5": (busy_path, street_path, {"rate": 0.5}),
        "PETS 12-34": (camera_encoding.make_sparse_footage(footage_directory), pets_path, {}),
        "an empty night, little noise": build_night_case(1, None),
        "an empty night, some noise": build_night_case(2, "1M"),
        "an empty night, much noise": build_night_case(4, "2M"),
        "a reception, 720p15 H.265": build_reencoded_case(
            "reception", "reception.mp4", size=(1280, 720), fps=15, bit_rate="1M", codec="libx265"
        ),
        "a promenade, 1080p30 with B-frames": build_reencoded_case(
            "promenade", "promenade.mov", fps=30, bf="3"
        ),
        "PETS 12-34 as JPEG images": (
            ensure_cached_path("images", write_image_sequence),
            pets_path,
            {"fps": 7},
        ),
    }


def calibrate_without_labels(video_path):
    """Return the path of a cached weights file, calibrated on `video_path` with the detector."""

    def write_weights(path):
        store = path.with_name("calibration-store")
        weights = inline.run_calibrate([(video_path, None)], store, detector=None)
        user_files.save_json(path, weights)

    return ensure_cached_path(f"{video_path.stem}.json", write_weights)


def write_weights_files(footage_directory, work_directory):
    """Calibrate on labels, and return two weights paths: the synthetic scene's, then PETS's."""
    video_path = work_directory / "train.mp4"
    labels_path = write_scene(video_path, synthetic_scene.generate_crowd(1, 40), 40)
    sequences = {
        "synthetic": (video_path, labels_path),
        "pets": get_pets_paths(footage_directory, "13-59"),
    }
    return [
        user_files.save_json(
            work_directory / f"{name}.json",
            inline.run_calibrate([sequence], work_directory / "fit"),
        )
        for name, sequence in sequences.items()
    ]


def run_benchmark(footage_directory, work_directory):
    """Yield tables of each case's time, the overhead of S3, and the error at lower frame rates."""
    logging.disable()
    new_stores = (work_directory / f"store-{index}" for index in count())
    uncalibrated_cases = build_speed_cases(footage_directory)
    cases = {
        name: (footage_path, calibrate_without_labels(calibration_path), options)
        for name, (footage_path, calibration_path, options) in uncalibrated_cases.items()
    }
    decoding_seconds_by_path = {}

    def measure_case(name):
        footage_path, weights_path, options = cases[name]
        if footage_path not in decoding_seconds_by_path:
            decoding_seconds_by_path[footage_path] = time_decoding(footage_path, CORE_COUNT)
        decoding_seconds = decoding_seconds_by_path[footage_path]
        seconds = time_call(
            flows.count, footage_path, weights=weights_path, store=next(new_stores), **options
        )
        peer_cells = ["", ""]
        if not options and "night" not in name:
            yolo_seconds = peer_yolo.time_yolo(footage_path, CORE_COUNT)
            peer_cells = [f"{yolo_seconds:.1f}", f"{yolo_seconds / seconds:.1f}x"]
        ratio = seconds / decoding_seconds
        return [name, f"{seconds:.1f}", f"{decoding_seconds:.1f}", f"{ratio:.2f}x", *peer_cells]

    pets_path, pets_weights_path, _ = cases["PETS 12-34"]
    (work_directory / "s3").mkdir()
    with (
        run_seaweedfs(work_directory / "s3") as port,
        mock.patch.dict(os.environ, AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}"),
        start_prefect_server() as wait_for_server,
        cluster(CORE_COUNT),
    ):
        wait_for_server()
        pets_url = "s3://bucket/a.mp4"
        files.write_file(pets_url, pets_path.read_bytes())
        # This count is not timed: it starts and warms up the workers.
        flows.count(pets_url, weights=pets_weights_path, store="s3://bucket/warm", rate=0.5)
        header = ["footage", "ours, s", "decoding, s", "ours over decoding", "YOLO, s"]
        yield "Ten minutes", [*header, "ours is faster by"], map(measure_case, cases)
        disk_seconds = time_call(
            flows.count, pets_path, weights=pets_weights_path, store=next(new_stores)
        )
        s3_seconds = time_call(
            flows.count, pets_url, weights=pets_weights_path, store="s3://bucket/b"
        )
        row = [f"{disk_seconds:.1f}", f"{s3_seconds:.1f}", f"{s3_seconds / disk_seconds:.2f}x"]
        yield "Footage and store on S3", ["disk, s", "S3, s", "ratio"], [row]
    _, labelled_weights_path = write_weights_files(footage_directory, work_directory)
    yield (
        "The error of a minute's mean",
        ["--rate", "people, on average", "at most"],
        _compare_frame_rates(footage_directory, work_directory, labelled_weights_path),
    )


def _compare_frame_rates(footage_directory, work_directory, weights_path):
    """Yield a row for each lower `--rate`, with its per-minute error against the default rate."""
    video_path = loop_video(get_pets_paths(footage_directory, "12-34")[0], 600)
    minute_means_by_rate = {
        rate_fps: inline.count_and_read_table(
            video_path,
            user_files.load_weights(weights_path),
            work_directory / "rates",
            table="summary",
            rate=rate_fps,
        ).people_mean.to_numpy()
        for rate_fps in (7.5, 2, 0.5, 0.1)
    }
    for rate_fps in (2, 0.5, 0.1):
        errors = np.abs(minute_means_by_rate[rate_fps] - minute_means_by_rate[7.5])
        yield [str(rate_fps), f"{errors.mean():.2f}", f"{errors.max():.2f}"]
