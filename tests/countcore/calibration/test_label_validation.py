import numpy as np
import pytest

from countcore.calibration.label_validation import validate_labels
from countcore.datasets.labelled_frames import LabelledFrames
from countcore.detection.person_detections import PersonDetections
from countcore.errors import CalibrationError
from countcore.vision.points import POINT_FIELDS, Points

FRAME_COUNT = 5
PEOPLE_PER_FRAME = 6
TIMES_SECONDS = np.arange(FRAME_COUNT, dtype=float)

# These have one entry per person per frame.
FRAME_INDICES = np.repeat(np.arange(FRAME_COUNT), PEOPLE_PER_FRAME)
PERSON_X = np.tile(60 + 100 * np.arange(PEOPLE_PER_FRAME), FRAME_COUNT)


def build_detections(detected_count=PEOPLE_PER_FRAME):
    """Build a row of people 80 pixels tall, with boxes on the leftmost `detected_count`."""
    field_values = {"x": PERSON_X, "y": 200, "dx": 4, "area": 20}
    columns = [np.broadcast_to(field_values.get(name, 0), len(PERSON_X)) for name in POINT_FIELDS]
    points = Points(np.array(columns, np.int16), np.arange(FRAME_COUNT + 1) * PEOPLE_PER_FRAME)
    boxes_xyxy = np.column_stack(np.broadcast_arrays(PERSON_X - 15, 160, PERSON_X + 15, 240))
    detections = PersonDetections(
        points,
        TIMES_SECONDS,
        FRAME_INDICES,
        boxes_xyxy.astype(float),
        confidence=np.ones(len(PERSON_X)),
        temporal_correlation=np.zeros(len(PERSON_X)),
    )
    return detections.filter_people(100 * detected_count > PERSON_X)


def build_labels(*, x_offset=0, y=200, height=80, person_count=None):
    """Label each person with a box or, given `person_count`, each frame with only that count."""
    annotations = np.column_stack(
        np.broadcast_arrays(FRAME_INDICES, PERSON_X + x_offset, y, height / 3, height)
    )
    annotations = annotations if person_count is None else annotations[:0]
    person_counts = np.full(FRAME_COUNT, person_count or PEOPLE_PER_FRAME, float)
    return LabelledFrames(build_detections().points, person_counts, TIMES_SECONDS, annotations)


@pytest.mark.parametrize(
    ("labels", "expected_message"),
    [
        (build_labels(person_count=1), "1.0 people a frame, and it sees 6.0"),
        (build_labels(person_count=60), "Is everyone marked once"),
        (build_labels(x_offset=50), "only 0% of the people"),
        (build_labels(y=166, height=12), "0.15 times as tall"),
    ],
)
def test_labels_that_contradict_detections_are_rejected(labels, expected_message):
    with pytest.raises(CalibrationError, match=expected_message):
        validate_labels(labels, build_detections())


@pytest.mark.parametrize(
    ("labels", "detected_count"),
    [
        (build_labels(), PEOPLE_PER_FRAME),
        (build_labels(y=166, height=np.nan), PEOPLE_PER_FRAME),
        (build_labels(person_count=9), PEOPLE_PER_FRAME),
        (build_labels(person_count=20), 3),
    ],
)
def test_plausible_labels_are_accepted_even_if_detector_misses_people(labels, detected_count):
    assert validate_labels(labels, build_detections(detected_count)) is None
