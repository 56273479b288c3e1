import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from countcore.detection.person_detections import PersonDetections
from countcore.vision.points import POINT_FIELDS, Points


@given(st.integers(0, 10**6))
def test_point_targets_of_filled_boxes_sum_to_person_counts(seed):
    rng = np.random.default_rng(seed)
    columns = np.full((len(POINT_FIELDS), 1200), 6, np.int16)
    columns[:2] = rng.integers(0, 100, (2, 1200))
    top_left = rng.uniform(0, 60, (9, 2))
    frame_indices = rng.integers(0, 3, 9)
    confidence = rng.random(9)
    boxes_xyxy = np.hstack([top_left, top_left + 40])
    points = Points(columns, np.arange(4) * 400)
    detections = PersonDetections(
        points, np.arange(3.0), frame_indices, boxes_xyxy, confidence, np.zeros(9)
    )
    targets = detections.compute_point_targets()
    assert points.sum_per_frame(targets) == pytest.approx(detections.person_counts)
    assert not targets[detections.compute_person_probability() == 0].any()
