"""The change in the mean count under each disturbance, with weights fitted on clean footage."""

import tempfile
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.accuracy import get_pets_paths
from countcore.datasets import synthetic_scene
from tasks.reporting.demo import write_scene
from tests.support import inline, videos
from tests.support.inputs.disturbances import DISTURBANCES, NO_DISTURBANCE


def compute_mean_count_ratio(counts, clean_counts):
    """Return the mean of the `counts` table over that of `clean_counts`.

    `clean_counts` is interpolated at the times at which `counts` is not null.
    """
    baseline = np.interp(counts.seconds, clean_counts.seconds, clean_counts.people)
    return counts.people.mean() / baseline[counts.people.notna()].mean()


def run_benchmark(footage_directory, work_directory):
    """Yield a table with a row for each disturbance and a column for each scene."""
    training_video_path = work_directory / "train.mp4"
    labels_path = write_scene(training_video_path, synthetic_scene.generate_crowd(1, 60), 60)
    pets_video_path, pets_labels_path = get_pets_paths(footage_directory, "13-59")
    synthetic_weights = inline.run_calibrate([(training_video_path, labels_path)], work_directory)
    pets_weights = inline.run_calibrate([(pets_video_path, pets_labels_path)], work_directory)
    blended_weights = inline.run_calibrate([(pets_video_path, None)], work_directory, detector=None)
    sparse_frames = list(
        islice(videos.read_video_frames(get_pets_paths(footage_directory, "12-34")[0]), 280)
    )
    crowded_frames = list(videos.read_video_frames(get_pets_paths(footage_directory, "13-57")[0]))
    scenes = {
        "synthetic": (
            synthetic_weights,
            list(videos.render_scene_frames(synthetic_scene.generate_crowd(2, 30), 30)),
        ),
        "12-34": (pets_weights, sparse_frames),
        "13-57": (pets_weights, crowded_frames),
        "12-34, taught": (blended_weights, sparse_frames),
        "13-57, taught": (blended_weights, crowded_frames),
        "empty": (synthetic_weights, list(videos.render_scene_frames([], 30))),
    }

    def count_scenes(disturbance):
        directory = Path(tempfile.mkdtemp(dir=work_directory))
        return [
            inline.count_and_read_table(
                disturbance.write_video(directory / f"{name}.mp4", frames), weights, directory
            )
            for name, (weights, frames) in scenes.items()
        ]

    def score_disturbance(name):
        *occupied_tables, empty_table = count_scenes(DISTURBANCES[name])
        return [
            name,
            *(
                f"{compute_mean_count_ratio(counts, clean_counts) - 1:+z.0%}"
                for counts, clean_counts in zip(occupied_tables, clean_tables, strict=False)
            ),
            f"{empty_table.people.mean():.2f}",
        ]

    clean_tables = count_scenes(NO_DISTURBANCE)
    yield (
        "Change in the mean count; people in an empty scene",
        ["disturbance", *scenes],
        map(score_disturbance, DISTURBANCES),
    )
