"""The cache of generated footage, and measurement of time, memory and disk space."""

import multiprocessing
import os
import subprocess
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import av
import psutil

from tests.support.command import CLI_EXECUTABLE

CORE_COUNT = 2


def ensure_cached_path(name, create):
    """Return the path of the file or directory `name` in $BENCHMARK_CACHE.

    If it is missing, `create(temporary_path)` writes it, and it is then renamed atomically.
    """
    path = Path(os.environ["BENCHMARK_CACHE"], name)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        create(temporary_path := path.with_name(f"draft-{path.name}"))
        temporary_path.rename(path)
    return path


def loop_video(video_path, duration_seconds):
    """Return the path of a cached video that repeats `video_path`, by stream copy.

    It ends at the first packet whose decoding time is within 0.5 s of `duration_seconds`.
    """

    def copy_packets(path):
        with av.open(str(video_path)) as source, av.open(str(path), "w") as output:
            output_stream = output.add_stream_from_template(source.streams.video[0])
            source_duration_ticks = source.streams.video[0].duration
            for repetition in range(10**6):
                offset_ticks = repetition * source_duration_ticks
                source.seek(0)
                for packet in (packet for packet in source.demux(video=0) if packet.size):
                    if (packet.dts + offset_ticks) * packet.time_base >= duration_seconds - 0.5:
                        return
                    packet.pts, packet.dts = packet.pts + offset_ticks, packet.dts + offset_ticks
                    packet.stream = output_stream
                    output.mux(packet)

    return ensure_cached_path(f"{video_path.stem}-{duration_seconds}s.mp4", copy_packets)


def decode_partition(video_path, partition_index, partition_count):
    """Yield the frames of one of a video's equal time partitions, decoded with one thread.

    Decoding starts at the last keyframe at or before the partition's start.
    """
    with av.open(str(video_path)) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_count = 1
        container.seek(stream.duration * partition_index // partition_count, stream=stream)
        for frame in container.decode(stream):
            if frame.pts >= stream.duration * (partition_index + 1) // partition_count:
                break
            yield frame


def _time_partition_decoding(partition_index, partition_count, path):
    start_time = time.perf_counter()
    if path.is_dir():
        for image_path in sorted(path.iterdir())[partition_index::partition_count]:
            decoder = av.CodecContext.create("mjpeg", "r")
            decoder.thread_count = 1
            decoder.decode(av.Packet(image_path.read_bytes()))
    else:
        for _ in decode_partition(path, partition_index, partition_count):
            pass
    return time.perf_counter() - start_time


def time_on_cores(function, core_count, *arguments):
    """Call `function(partition_index, core_count, *arguments)` in `core_count` processes.

    Each call returns its own elapsed seconds, which excludes process start-up. Return the maximum.
    """
    with ProcessPoolExecutor(core_count, multiprocessing.get_context("spawn")) as pool:
        futures = [
            pool.submit(function, partition_index, core_count, *arguments)
            for partition_index in range(core_count)
        ]
        return max(future.result() for future in futures)


def time_decoding(path, core_count):
    """Return the seconds to decode a video or a directory of JPEGs on `core_count` cores."""
    return time_on_cores(_time_partition_decoding, core_count, path)


@dataclass
class ResourceUsage:
    """A command's elapsed time, and the peak resident memory of its driver and largest worker."""

    seconds: float = 0
    driver_mb: float = 0
    worker_mb: float = 0


def measure_command(*arguments, program=CLI_EXECUTABLE, expected_exit_codes=(0,)):
    """Run `program` with `arguments`, and return its ResourceUsage.

    Raise RuntimeError with its standard error if it exits with a code that is not expected.
    """
    usage = ResourceUsage()
    start_time = time.perf_counter()
    exit_event = threading.Event()
    process = subprocess.Popen(
        [program, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )

    def sample_memory():
        with suppress(psutil.Error):
            driver = psutil.Process(process.pid)
            while not exit_event.wait(0.25):
                usage.driver_mb = max(usage.driver_mb, driver.memory_info().rss / 1e6)
                workers = [
                    child
                    for child in driver.children()
                    if "runtime.worker" in " ".join(child.cmdline())
                ]
                usage.worker_mb = max(
                    [usage.worker_mb, *(worker.memory_info().rss / 1e6 for worker in workers)]
                )

    threading.Thread(target=sample_memory).start()
    stderr = process.communicate()[1]
    usage.seconds = time.perf_counter() - start_time
    exit_event.set()
    if process.returncode not in expected_exit_codes:
        raise RuntimeError(stderr.decode())
    return usage


def time_call(function, *arguments, **options):
    """Call `function`, and return the elapsed seconds."""
    start_time = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start_time


def measure_directory_mb(directory):
    """Return the total size of the files under `directory`, in megabytes."""
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file()) / 1e6
