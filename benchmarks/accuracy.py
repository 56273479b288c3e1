"""Error on the public sequences, by protocols in which no sequence is scored on its own labels."""

import csv
import xml.etree.ElementTree as ET
from collections import Counter, defaultdict
from itertools import pairwise
from unittest import mock

import numpy as np

from countcore.geometry.shapes import Shapes
from countcore.models import MODELS_BY_NAME, correction, crowd
from tasks.labels.alignment import Labels
from tests.support import inline

# In pixels of the PETS image, which is 768x576.
HALF_IMAGE_POLYGONS = {
    "left": [(0, 0), (384, 0), (384, 576), (0, 576)],
    "right": [(384, 0), (768, 0), (768, 576), (384, 576)],
}
ROAD_LINE = [(340, 130), (340, 450)]


def get_pets_paths(footage_directory, name):
    """Return the video path and the labels path of the PETS 2009 sequence `name`."""
    directory = footage_directory / "pets"
    return directory / f"{name}.mp4", directory / f"{name}.xml"


def get_mall_paths(footage_directory, name):
    """Return the video path and the labels path of the Mall split `name`, "train" or "test"."""
    directory = footage_directory / "mall"
    return directory / f"{name}.mp4", directory / f"{name}.csv"


def build_protocols(footage_directory, work_directory):
    """Return each protocol by name, as a list of (training sequences, test sequences) splits.

    A sequence is a video path with a labels path or None. The labels of every 40th frame of Mall
    are written to `work_directory`.
    """
    pets_1357 = get_pets_paths(footage_directory, "13-57")
    pets_1359 = get_pets_paths(footage_directory, "13-59")
    pets_1234 = get_pets_paths(footage_directory, "12-34")
    pets_1455 = get_pets_paths(footage_directory, "14-55")
    mall_video_path, mall_labels_path = get_mall_paths(footage_directory, "train")
    mall_test = get_mall_paths(footage_directory, "test")
    sampled_labels_path = work_directory / "twenty.csv"
    with mall_labels_path.open() as input_file, sampled_labels_path.open("w") as output_file:
        csv.writer(output_file).writerows(
            row for row in csv.reader(input_file) if row[0] == "frame" or int(row[0]) % 40 == 20
        )
    return {
        "same light": [([pets_1359], [pets_1357]), ([pets_1357], [pets_1359])],
        "other light": [([pets_1234, pets_1455], [pets_1357, pets_1359])],
        "no labels": [([(pets_1234[0], None)], [pets_1357, pets_1359])],
        "mall": [([(mall_video_path, mall_labels_path)], [mall_test])],
        "mall, 20 frames": [([(mall_video_path, sampled_labels_path)], [mall_test])],
    }


def compute_count_mae(counts, labels_path):
    """Return the mean absolute error, in people, of the `counts` table against a labels file."""
    true_counts = Counter(label.frame_reference for label in Labels(labels_path).rows if label.box)
    return (counts.people - counts.frame.map(true_counts)).abs().mean()


def compute_protocol_maes(protocol, store, model_name):
    """Calibrate on each split of `protocol`, and return the MAE of each test sequence in order.

    Only the model "taught" is calibrated with the detector.
    """
    maes = []
    for training_sequences, test_sequences in protocol:
        weights = inline.run_calibrate(
            training_sequences,
            store,
            model_name,
            detector=None if model_name == "taught" else "none",
        )
        maes += [
            compute_count_mae(inline.count_and_read_table(video_path, weights, store), labels_path)
            for video_path, labels_path in test_sequences
        ]
    return maes


def read_pets_tracks(labels_path):
    """Return a track for each person in a PETS XML file: (frame index, x, y) of the feet."""
    tracks_by_id = defaultdict(list)
    for frame in ET.parse(labels_path).getroot():
        for person in frame.iter("object"):
            box = {key: float(value) for key, value in person.find("box").attrib.items()}
            tracks_by_id[person.get("id")].append(
                (int(frame.get("number")), box["xc"], box["yc"] + box["h"] / 2)
            )
    return list(tracks_by_id.values())


def score_zones_and_line(footage_directory, store, name, weights):
    """Count the PETS sequence `name`, with the image's halves as zones and with ROAD_LINE.

    Return the left half's MAE, the right half's MAE, the counted crossings and the true crossings.
    """
    video_path, labels_path = get_pets_paths(footage_directory, name)
    tracks = read_pets_tracks(labels_path)
    zone_maes = []
    for zone, polygon in HALF_IMAGE_POLYGONS.items():
        # Published zone tables have a row per minute, so per-frame values come from the series.
        shapes = Shapes.model_validate({"zones": {zone: polygon}})
        series = inline.count_and_read_table(
            video_path, weights, store, shapes=shapes, table="series"
        )
        true_counts = Counter(
            frame_index
            for track in tracks
            for frame_index, x, _ in track
            if (x < 384) == (zone == "left")
        )
        zone_maes.append((series[f"zone:{zone}"] - series.frame.map(true_counts)).abs().mean())
    crossings = inline.count_and_read_table(
        video_path, weights, store, shapes=Shapes(lines={"road": ROAD_LINE}), table="crossings"
    )
    (line_x, line_top), (_, line_bottom) = ROAD_LINE
    true_crossing_count = sum(
        (previous[1] < line_x) != (current[1] < line_x) and line_top <= current[2] < line_bottom
        for track in tracks
        for previous, current in pairwise(track)
    )
    return *zone_maes, (crossings.forward + crossings.backward).sum(), true_crossing_count


def _compute_moving_counts(points, perspective, compute_counts=crowd._compute_unscaled_counts):
    """Return the geometric model's unscaled counts as if only the moving `points` existed.

    The default of `compute_counts` binds the original function before this one replaces it.
    """
    point_counts = np.zeros(len(points))
    point_counts[points.is_moving] = compute_counts(
        points.filter_points(points.is_moving), perspective
    )
    return point_counts


ABLATION_PATCHES = {
    "the occlusion factor": mock.patch.object(crowd, "OCCLUSION_FACTOR", 0),
    "standing points": mock.patch.object(crowd, "_compute_unscaled_counts", _compute_moving_counts),
    "foreground area": mock.patch("countcore.vision.points.POINT_BASE_AREA", 1e6),
    "the learnt correction": mock.patch.object(correction, "MIN_TIME_BINS", np.inf),
}
"""For each component of the geometric model, a patch that disables it."""


def run_benchmark(footage_directory, work_directory):
    """Yield tables of each model's MAE, an ablation study, and the error of zones and a line."""
    store = work_directory / "store"
    protocols = build_protocols(footage_directory, work_directory)

    def compute_mae_cells(model_name):
        return [
            f"{mae:.2f}"
            for protocol in protocols.values()
            for mae in compute_protocol_maes(protocol, store, model_name)
        ]

    columns = [
        name if name.startswith("mall") else f"{name}, {video_path.stem}"
        for name, protocol in protocols.items()
        for _, test_sequences in protocol
        for video_path, _ in test_sequences
    ]
    model_rows = ([name, *compute_mae_cells(name)] for name in MODELS_BY_NAME)
    yield "MAE in people", ["model", *columns], model_rows

    def run_ablation(component):
        with ABLATION_PATCHES[component]:
            return [component, *compute_mae_cells("crowd")]

    ablation_rows = map(run_ablation, ABLATION_PATCHES)
    yield "What each part of crowd gives", ["without", *columns], ablation_rows
    weights = inline.run_calibrate(protocols["other light"][0][0], store)

    def score_sequence(name):
        scores = score_zones_and_line(footage_directory, store, name, weights)
        return [name, *(f"{score:.2f}" for score in scores)]

    yield (
        "Zones and a line, other light",
        ["sequence", "left MAE", "right MAE", "crossings", "true crossings"],
        map(score_sequence, ("13-57", "13-59")),
    )
