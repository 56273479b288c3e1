"""The labelled scenes of the public footage, and the metric of a scene's error."""

import csv
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tasks.labels.alignment import Labels

VIDEO_PATH_OVERRIDES = {
    "corridor": "cameras/EnterExitCrossingPaths1cor.mpg",
    "motorway": "cameras/video02.avi",
}
"""The videos of the scenes in `wild/counts.csv` that are not in `wild/`."""

EXACT_LABEL_PATHS = {name: f"pets/{name}.xml" for name in ("12-34", "13-57", "13-59", "14-55")}
"""The labels of the scenes in which each person is labelled, so that counts are exact."""
EXACT_LABEL_PATHS["mall"] = "mall/test.csv"


class LabelledScene(NamedTuple):
    """A video with a range for the true count of each labelled frame."""

    name: str
    video_path: Path
    frame_indices: np.ndarray
    min_counts: np.ndarray
    """The number of people who are clearly visible in each labelled frame."""
    max_counts: np.ndarray
    """The number of people in each labelled frame, including ambiguous ones."""

    def compute_error(self, counts):
        """Return the relative error of `counts`, which has a value for each labelled frame.

        It is the mean distance from the labelled range, divided by the range's mean midpoint or
        by 2, whichever is larger. NaN is treated as 0.
        """
        counts = np.nan_to_num(counts)
        distances = np.maximum(self.min_counts - counts, counts - self.max_counts).clip(min=0)
        return distances.mean() / max((self.min_counts + self.max_counts).mean() / 2, 2)

    def select_frames(self, selection):
        """Return a copy with the labelled frames in `selection`, a boolean mask or index array."""
        return self._replace(
            frame_indices=self.frame_indices[selection],
            min_counts=self.min_counts[selection],
            max_counts=self.max_counts[selection],
        )


def load_labelled_scenes(footage_directory):
    """Return the scenes of `wild/counts.csv` in name order, then those of EXACT_LABEL_PATHS."""
    rows_by_scene = defaultdict(list)
    with (footage_directory / "wild/counts.csv").open() as file:
        for row in csv.DictReader(file):
            rows_by_scene[row["scene"]].append(
                [int(row[column]) for column in ("frame", "least", "most")]
            )
    scenes = []
    for name, rows in sorted(rows_by_scene.items()):
        candidate_paths = (
            path for path in footage_directory.glob(f"wild/{name}.*") if path.suffix != ".csv"
        )
        video_path = (
            footage_directory / VIDEO_PATH_OVERRIDES[name]
            if name in VIDEO_PATH_OVERRIDES
            else next(candidate_paths)
        )
        scenes.append(LabelledScene(name, video_path, *np.array(rows).T))
    for name, relative_path in EXACT_LABEL_PATHS.items():
        labels_path = footage_directory / relative_path
        counts_by_frame = Counter(
            label.frame_reference for label in Labels(labels_path).rows if label.box
        )
        frame_indices, counts = np.array(sorted(counts_by_frame.items()), int).T
        scenes.append(
            LabelledScene(name, labels_path.with_suffix(".mp4"), frame_indices, counts, counts)
        )
    return scenes
