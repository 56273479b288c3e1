"""Each model's `fit_examples`, on random points."""

from dataclasses import replace

import numpy as np
import pytest

from countcore.datasets.labelled_frames import LabelledFrames
from countcore.geometry.perspective import Perspective
from countcore.models import MODELS_BY_NAME
from countcore.vision.points import POINT_FIELDS, Points

PERSPECTIVE = Perspective(intercept=22, slope=0.22, image_height=432)


def generate_random_examples(seed, frame_count, y_range=(0, 432)):
    """Generate frames 30 seconds apart, each with 30 random points and an unrelated count."""
    rng = np.random.default_rng(seed)
    columns = rng.integers(1, 6, (len(POINT_FIELDS), frame_count * 30)).astype(np.int16)
    columns[0] = rng.integers(0, 768, frame_count * 30)
    columns[1] = np.sort(rng.integers(*y_range, (frame_count, 30))).ravel()
    points = Points(columns, np.arange(frame_count + 1) * 30)
    person_counts = rng.integers(1, 9, frame_count) * 1.0
    return LabelledFrames(points, person_counts, np.arange(frame_count) * 30.0, np.empty((0, 5)))


@pytest.mark.parametrize("model_name", MODELS_BY_NAME)
@pytest.mark.parametrize("seed", range(3))
def test_random_labels_give_finite_non_negative_point_counts(model_name, seed):
    model = MODELS_BY_NAME[model_name].fit_examples(generate_random_examples(seed, 20), PERSPECTIVE)
    test_points = generate_random_examples(seed + 9, 20).points
    point_counts = model.predict_point_counts(test_points, PERSPECTIVE)
    assert np.isfinite(point_counts).all()
    assert point_counts.min() >= 0


def test_band_without_examples_gets_extrapolated_coefficient():
    examples = generate_random_examples(0, 20, y_range=(330, 432))
    model = MODELS_BY_NAME["bands"].fit_examples(examples, PERSPECTIVE)
    assert (np.diff(model.people_per_point[1:]) <= 0).all()
    assert min(model.people_per_point) > 0


def test_correction_suppresses_clutter_region_only_if_labels_cover_enough_time():
    examples = generate_random_examples(0, 200)
    points = examples.points
    examples = replace(examples, person_counts=points.sum_per_frame(points["x"] < 384) / 5)
    model = MODELS_BY_NAME["crowd"].fit_examples(examples, PERSPECTIVE)
    point_counts = model.predict_point_counts(points, PERSPECTIVE)
    assert point_counts[points["x"] > 450].mean() < 0.3 * point_counts[points["x"] < 320].mean()

    short_examples = replace(examples, times_seconds=np.arange(200) / 7)
    assert MODELS_BY_NAME["crowd"].fit_examples(short_examples, PERSPECTIVE).correction is None
