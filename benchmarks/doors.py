"""Error of crossings and waits without labels, against a tracker that has every frame's boxes."""

import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import peer_tracker
from benchmarks.measure import CORE_COUNT, ensure_cached_path
from benchmarks.unlabelled import read_stored_table
from countcore.geometry.shapes import Shapes
from tasks.config.user_files import load_weights
from tests.support import inline, videos

ROAD_LINES = [((x, 120), (x, 576)) for x in (120, 200, 280, 384, 500, 580, 660)]
ROAD_LINES += [((250, 330), (520, 200))]
BORDER_CROSSING_COUNTS = {10: 36, 40: 35, 728: 15, 758: 15, 768: 15}
"""The true crossings in PETS 13-59 of vertical lines near the image border, by x coordinate.

The labelled tracks end before the border, so the values are those of lines further inside.
"""
PETS_ZONE_POLYGON = [(250, 150), (550, 150), (550, 450), (250, 450)]
STREET_ZONE_POLYGON = [(400, 250), (1000, 250), (900, 550), (200, 550)]


class CrossingCase(NamedTuple):
    """A video with counting lines and their ground truth."""

    name: str
    video_path: Path
    lines: list
    true_crossings: np.ndarray
    """The forward and backward crossings of each line, with shape (lines, 2)."""


def resample_video(video_path, fps):
    """Return the path of a cached copy of a video at the lower rate `fps`, by nearest frame."""

    def encode_video(path):
        frames = list(videos.read_video_frames(video_path))
        index_step = 1 / fps / (frames[1][0] - frames[0][0])
        source_indices = np.arange(0, len(frames) - 1, index_step).round().astype(int)
        resampled_frames = (
            (index / fps, frames[source_index][1])
            for index, source_index in enumerate(source_indices)
        )
        videos.write_video(path, resampled_frames, rate=fps, options={"crf": "16"})

    return ensure_cached_path(f"{video_path.stem}-at-{fps}.mp4", encode_video)


def get_labelled_paths(footage_directory, name):
    """Return the video path and the track labels path of `name`, a PETS or `wild/` sequence."""
    if name[0].isdigit():
        return footage_directory / f"pets/{name}.mp4", footage_directory / f"pets/{name}.xml"
    return footage_directory / f"wild/{name}.mp4", footage_directory / f"wild/{name}.tracks.csv"


def build_crossing_cases(footage_directory, store, rates=(2,)):
    """Return every CrossingCase, with the PETS sequences repeated at each frame rate in `rates`.

    Deriving the ground truth from tracks extracts their footage's points into `store`.
    """

    def build_tracked_case(name, lines, fps=None):
        video_path, labels_path = get_labelled_paths(footage_directory, name)
        shapes = Shapes(lines=dict(zip(map(str, range(len(lines))), lines, strict=True)))
        true_crossings = inline.count_true_crossings(video_path, labels_path, shapes, store)
        title = f"{name}, at {fps} frames a second" if fps else name
        return CrossingCase(
            title, resample_video(video_path, fps) if fps else video_path, lines, true_crossings
        )

    def build_overhead_case(filename, width, height):
        crossings = pd.read_csv(footage_directory / "wild/crossings.csv")
        counts = crossings.direction[crossings.scene == Path(filename).stem].value_counts()
        line = (0, height / 2), (width, height / 2)
        return CrossingCase(
            Path(filename).stem,
            footage_directory / "wild" / filename,
            [line],
            np.array([[counts.up, counts.down]]),
        )

    border_lines = [((x, 120), (x, 576)) for x in BORDER_CROSSING_COUNTS]
    return [
        build_tracked_case("13-57", ROAD_LINES),
        build_tracked_case("13-59", ROAD_LINES),
        build_overhead_case("overhead-path.mp4", 670, 500),
        build_overhead_case("overhead-door.avi", 320, 240),
        CrossingCase(
            "high-street",
            footage_directory / "wild/high-street.mp4",
            [((0, 400), (1280, 400))],
            np.array([[65, 63]]),
        ),
        *(
            build_tracked_case(name, ROAD_LINES, fps)
            for name in ("13-57", "13-59")
            for fps in rates
        ),
        CrossingCase(
            "13-59, at the edges",
            footage_directory / "pets/13-59.mp4",
            border_lines,
            np.array([[forward_count, 0] for forward_count in BORDER_CROSSING_COUNTS.values()]),
        ),
    ]


def compute_relative_errors(crossings, true_crossings):
    """Return each line's absolute error, summed over both directions, over its true total.

    Both arguments have shape (lines, 2).
    """
    return np.abs(crossings - true_crossings).sum(1) / true_crossings.sum(1)


def count_case_crossings(case, store):
    """Count `case` into `store` without weights, and return its crossings with shape (lines, 2)."""
    shapes = Shapes(lines={f"{index:02}": line for index, line in enumerate(case.lines)})
    crossings = inline.count_and_read_table(
        case.video_path, None, store, shapes=shapes, table="crossings"
    )
    return crossings.groupby("line")[["forward", "backward"]].sum().to_numpy()


def compare_with_peer(case):
    """Return the table row of `case`: our errors, the peer's errors, and the CPU times.

    Our time is that of a second count with one line, in a new store, which excludes calibration.
    """
    with (
        tempfile.TemporaryDirectory() as first_store,
        tempfile.TemporaryDirectory() as second_store,
    ):
        our_errors = compute_relative_errors(
            count_case_crossings(case, first_store), case.true_crossings
        )
        weights = load_weights(next(Path(first_store, "weights").iterdir()))
        start_time = time.process_time()
        inline.run_count(
            case.video_path, weights, second_store, shapes=Shapes(lines={"a": case.lines[0]})
        )
        our_seconds = time.process_time() - start_time
        points = read_stored_table(first_store, "points").sort_by("frame")
    peer_crossings, peer_seconds = peer_tracker.count_peer_crossings(
        case.video_path, points, weights.model.is_tiled, case.lines
    )
    peer_errors = compute_relative_errors(peer_crossings, case.true_crossings)
    error_cells = (
        f"{statistic:.0%}"
        for errors in (our_errors, peer_errors)
        for statistic in (errors.mean(), errors.max())
    )
    return [
        case.name,
        str(len(case.lines)),
        *error_cells,
        f"{peer_seconds:.0f} s",
        f"1/{peer_seconds / our_seconds:.0f}",
    ]


def score_mean_wait(footage_directory, store, name, polygon):
    """Return the table row of the sequence `name`: the estimated and true waits in `polygon`."""
    video_path, labels_path = get_labelled_paths(footage_directory, name)
    shapes = Shapes.model_validate({"zones": {"zone": polygon}})
    weights = inline.run_calibrate([(video_path, None)], store, detector=None)
    evaluation = inline.run_evaluate(video_path, labels_path, weights, store, shapes)
    (zone_scores,) = evaluation.zones.to_pylist()
    seconds = zone_scores["wait_seconds"]
    true_seconds = zone_scores["true_wait_seconds"]
    return [name, f"{seconds:.1f}", f"{true_seconds:.1f}", f"{seconds / true_seconds - 1:+z.0%}"]


def run_benchmark(footage_directory, work_directory):
    """Yield tables of the error of line crossings, and of the mean wait in a zone."""
    header = [
        "scene",
        "lines",
        "ours",
        "our worst line",
        "peer",
        "its worst line",
        "its time",
        "our time",
    ]
    with ProcessPoolExecutor(CORE_COUNT) as pool:
        cases = build_crossing_cases(footage_directory, work_directory)
        yield "A line's error", header, pool.map(compare_with_peer, cases)
    polygons_by_sequence = {
        "13-57": PETS_ZONE_POLYGON,
        "13-59": PETS_ZONE_POLYGON,
        "12-34": PETS_ZONE_POLYGON,
        "14-55": PETS_ZONE_POLYGON,
        "high-street": STREET_ZONE_POLYGON,
    }
    rows = (
        score_mean_wait(footage_directory, work_directory, name, polygon)
        for name, polygon in polygons_by_sequence.items()
    )
    yield "The mean wait in a zone, in seconds", ["scene", "ours", "labelled", "difference"], rows
