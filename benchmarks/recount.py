"""Time of recounting from stored points against the first count, on a running cluster."""

import logging

import flows
from benchmarks.accuracy import get_pets_paths
from benchmarks.measure import CORE_COUNT, loop_video, measure_directory_mb, time_call
from benchmarks.scale import MIDNIGHT, build_benchmark_site, encode_small_segment
from benchmarks.speed import calibrate_without_labels, write_weights_files
from flows.runtime.cluster import cluster
from flows.runtime.server import start_prefect_server
from tasks.config import user_files
from tests.support import inline

ZONE_TOML_TEMPLATE = "zones.west = [[0, 0], [{0}, 0], [{0}, 360], [0, 360]]"
"""A full-height zone at the left of the image, to be formatted with its width in pixels."""


def run_benchmark(footage_directory, work_directory):
    """Yield tables of recount times, without and with the detector, and of intermediates' sizes."""
    logging.disable()
    weights_path, _ = write_weights_files(footage_directory, work_directory)
    date_range = dict.fromkeys(("first", "last"), MIDNIGHT.date())
    site = build_benchmark_site(
        work_directory / "day", weights_path, encode_small_segment(2), 10, 8640
    )
    with start_prefect_server() as wait_for_server, cluster(CORE_COUNT):
        wait_for_server()
        warm_up_site = build_benchmark_site(
            work_directory / "warm", weights_path, encode_small_segment(2), 10, 60
        )
        warm_up_site.write_site_file(camera_toml=ZONE_TOML_TEMPLATE.format(100))
        warm_up_site.run_nightly(**date_range)
        first_count_seconds = time_call(site.run_nightly, **date_range)
        day_rows = [["first count", f"{first_count_seconds:.1f}", ""]]
        for zone_width, flow in ((300, flows.recount), (340, flows.evaluate)):
            # A changed zone forces a new prediction for every segment.
            site.write_site_file(camera_toml=ZONE_TOML_TEMPLATE.format(zone_width))
            seconds = time_call(flow, site.site_file, **date_range)
            day_rows.append([flow.name, f"{seconds:.1f}", f"{first_count_seconds / seconds:.0f}x"])
        hour_rows = list(_measure_recount_with_detector(footage_directory, work_directory))
    yield "A camera-day, less start-up", ["run", "seconds", "faster by"], day_rows
    yield (
        "An hour of 12-34 with no weights, less start-up",
        ["run", "figure", "faster by"],
        hour_rows,
    )
    yield (
        "Intermediates",
        ["footage", "MB for an hour"],
        _measure_intermediate_sizes(footage_directory, work_directory),
    )


def _measure_intermediate_sizes(footage_directory, work_directory):
    """Yield a row for each video, with the size of its intermediates extrapolated to an hour.

    The videos are not looped, because the intermediates of repeated footage compress better.
    """
    video_paths = {name: get_pets_paths(footage_directory, name)[0] for name in ("12-34", "13-57")}
    video_paths["the street"] = footage_directory / "wild/high-street-25fps.avi"
    for name, video_path in video_paths.items():
        store = work_directory / name
        counts = inline.count_and_read_table(
            video_path, user_files.load_weights(calibrate_without_labels(video_path)), store
        )
        size_mb = sum(
            measure_directory_mb(store / directory_name)
            for directory_name in ("points", "detections", "tallies")
        )
        yield [name, f"{size_mb * 3600 / counts.seconds.max():.0f}"]


def _measure_recount_with_detector(footage_directory, work_directory):
    """Yield rows for an hour's first count without weights, and its recount with a new zone."""
    video_path = loop_video(get_pets_paths(footage_directory, "12-34")[0], 3600)
    store = work_directory / "with-detector"
    first_count_seconds = time_call(flows.count, video_path, camera="gate", store=store)
    yield ["first count", f"{first_count_seconds:.1f} s", ""]
    shapes_path = work_directory / "shapes.json"
    shapes_path.write_text('{"zones": {"a": [[0, 0], [300, 0], [300, 576]]}}')
    seconds = time_call(flows.recount, camera="gate", shapes=shapes_path, store=store)
    yield ["recount", f"{seconds:.1f} s", f"{first_count_seconds / seconds:.0f}x"]
