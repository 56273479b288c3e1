"""Nightly runs on many cameras and files, with low-resolution footage that exposes overheads."""

import os
import shutil
import time
from datetime import timedelta

import cv2
import httpx

from benchmarks.measure import ensure_cached_path, loop_video, measure_command
from benchmarks.speed import write_weights_files
from countcore.datasets import synthetic_scene
from flows.runtime.server import start_prefect_server
from tests.support import videos
from tests.support.site_fixture import NOON, SiteFixture

MIDNIGHT = NOON - timedelta(hours=12)


def encode_small_segment(fps):
    """Return the path of a cached ten-second video of the synthetic scene, at 640x360."""
    frames = (
        (time_seconds, cv2.resize(image, (640, 360)))
        for time_seconds, image in videos.render_scene_frames(
            synthetic_scene.generate_crowd(7, 10), 10, rate=fps
        )
    )
    return ensure_cached_path(
        f"piece-{fps}.mp4",
        lambda path: videos.write_video(path, frames, rate=fps, options={"crf": "26"}),
    )


def build_benchmark_site(
    directory, weights_path, video_path, period_seconds, recording_count, cameras=("gate",)
):
    """Return a SiteFixture in `directory` with `recording_count` recordings for each camera.

    They are hard links to one copy of `video_path`, and start `period_seconds` apart from MIDNIGHT.
    """
    site = SiteFixture(directory, weights_path)
    site.write_site_file(cameras=cameras)
    shutil.copy(video_path, link_target := directory / "original")
    os.utime(link_target, (time.time() - 86_400,) * 2)
    for path in (
        site.get_recording_path(MIDNIGHT + timedelta(seconds=period_seconds * index), camera)
        for index in range(recording_count)
        for camera in cameras
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.hardlink_to(link_target)
    return site


def run_benchmark(footage_directory, work_directory):
    """Yield a table of the time, driver memory and Prefect task runs of each nightly run."""
    weights_path, _ = write_weights_files(footage_directory, work_directory)

    def build_site(name, *arguments):
        return build_benchmark_site(work_directory / name, weights_path, *arguments)

    with start_prefect_server() as wait_for_server:
        api_url = wait_for_server()

        def count_task_runs():
            time.sleep(6)  # the server records task runs in batches
            return httpx.post(f"{api_url}/task_runs/count").json()

        def measure_nightly(name, site, *options):
            previous_task_run_count = count_task_runs()
            usage = measure_command("nightly", *options, site.site_file)
            task_run_count = count_task_runs() - previous_task_run_count
            return [name, f"{usage.seconds:.1f}", f"{usage.driver_mb:.0f}", str(task_run_count)]

        def generate_rows():
            site = build_site("short", encode_small_segment(15), 10, 360)
            yield measure_nightly("an hour at 15 fps in 360 files", site)
            yield measure_nightly("the same, with nothing new", site)
            site = build_site("long", loop_video(encode_small_segment(15), 900), 900, 4)
            yield measure_nightly("the same hour in 4 files", site)
            site = build_site("one", encode_small_segment(15), 10, 360)
            yield measure_nightly("360 files, one worker", site, "--workers", 1)
            cameras = [f"c{index}" for index in range(50)]
            site = build_site("many", encode_small_segment(15), 10, 6, cameras)
            yield measure_nightly("50 cameras, 6 files each", site)
            site = build_site("tenth", encode_small_segment(2), 10, 864)
            yield measure_nightly("864 files at 2 fps", site)
            site = build_site("day", encode_small_segment(2), 10, 8640)
            yield measure_nightly("8,640 files at 2 fps (a day)", site)
            yield measure_nightly("the same, with nothing new", site)

        yield (
            "Nightly runs, start-up included",
            ["run", "seconds", "driver, MB", "Prefect task runs"],
            generate_rows(),
        )
