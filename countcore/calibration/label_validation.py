"""Plausibility checks of labels against the detector's output on the same frames.

A detector misses people in dense crowds and in overhead views. Labels with more people than it
finds are therefore rejected only where its boxes already explain the foreground.
"""

import numpy as np

from countcore.datasets.labelled_frames import LabelledFrames
from countcore.detection.person_detections import PersonDetections
from countcore.errors import LabelMismatchError

_MAX_DISAGREEMENT_RATIO = 2.5  # of person counts or of box heights, in either direction
_MIN_PERSON_COUNT = 15  # summed over the common frames; fewer detections are inconclusive
_MIN_EXPLAINED_FRACTION = 0.8  # of the moving points, that lie in a detected box
# Of the detected people. Correct labels match 0.9, and labels of other footage match 0.3.
_MIN_MATCHED_FRACTION = 0.5
_MAX_MATCH_DISTANCE_HEIGHTS = 0.25  # between a detected box and the top of its label


def validate_labels(labels: LabelledFrames, detections: PersonDetections) -> None:
    """Raise LabelMismatchError, with the reason, if `labels` disagree grossly with `detections`.

    Counts, positions and box heights are compared, on the frames that both have.
    """
    detections = detections.filter_frames(np.isin(detections.times_seconds, labels.times_seconds))
    # Mannequins and posters belong to the background, so they are excluded.
    confident = detections.filter_people(
        (detections.confidence >= 1) & ~detections.is_in_background
    )
    label_indices = np.searchsorted(labels.times_seconds, detections.times_seconds)
    reason = _find_count_mismatch(
        labels.person_counts[label_indices], detections, confident
    ) or _find_box_mismatch(labels, label_indices, confident)
    if reason:
        raise LabelMismatchError(
            f"the labels disagree grossly with the detector on {len(label_indices)} frames: "
            f"{reason}"
        )


def _find_count_mismatch(
    labelled_counts: np.ndarray, detections: PersonDetections, confident: PersonDetections
) -> str | None:
    """Describe a gross mismatch between `labelled_counts` and the detected counts, if any."""
    labelled_total = labelled_counts.sum()
    confident_total = len(confident.frame_indices)
    if confident_total >= max(_MIN_PERSON_COUNT, _MAX_DISAGREEMENT_RATIO * labelled_total):
        return (
            f"they have {labelled_counts.mean():.1f} people a frame, "
            f"and it sees {detections.person_counts.mean():.1f}. "
            "Is the class that was counted the person, and are the empty frames really empty?"
        )
    is_in_box = detections.compute_person_probability()[detections.points.is_moving] > 0
    is_explained = len(is_in_box) and is_in_box.mean() >= _MIN_EXPLAINED_FRACTION
    if (
        is_explained
        and confident_total >= _MIN_PERSON_COUNT
        and labelled_total >= _MAX_DISAGREEMENT_RATIO * detections.person_counts.sum()
    ):
        return (
            f"they have {labelled_counts.mean():.1f} people a frame, "
            f"and it sees {detections.person_counts.mean():.1f}. "
            "Is everyone marked once, and are these people in view and not visitors?"
        )
    return None


def _find_box_mismatch(
    labels: LabelledFrames, label_indices: np.ndarray, confident: PersonDetections
) -> str | None:
    """Describe a gross mismatch in position or height between labels and detections, if any.

    `label_indices` maps each frame of `confident` to its frame in `labels`.
    """
    confident = confident.filter_people(
        labels.has_positions[label_indices][confident.frame_indices]
    )
    if len(confident.frame_indices) < _MIN_PERSON_COUNT:
        return None
    is_matched, height_ratios = [], []
    for label_index, (left, top, right, bottom) in zip(
        label_indices[confident.frame_indices], confident.boxes_xyxy, strict=True
    ):
        _, x, y, _, height = labels.annotations[labels.annotations[:, 0] == label_index].T
        # Try the top, centre and bottom of the box: from above, a head is at the centre of its
        # box, and some labels mark the feet.
        anchor_y = np.linspace(top, bottom, 3)[:, None]
        label_top = y - np.nan_to_num(height) / 2
        distances = np.hypot(x - (left + right) / 2, label_top - anchor_y) / max(
            bottom - top, right - left
        )
        is_matched.append((distances < _MAX_MATCH_DISTANCE_HEIGHTS).any(1))
        height_ratios += (
            [height[distances[0].argmin()] / (bottom - top)] if is_matched[-1][0] else []
        )
    if (matched_fraction := np.mean(is_matched, axis=0).max()) < _MIN_MATCHED_FRACTION:
        return (
            f"only {matched_fraction:.0%} of the people whom it sees have a label on them. "
            "Are the labels for this footage, these frames and this size of picture?"
        )
    height_ratio = np.median(height_ratios or [1])
    if height_ratio < 1 / _MAX_DISAGREEMENT_RATIO or height_ratio > _MAX_DISAGREEMENT_RATIO:
        return (
            f"their boxes are {height_ratio:.2f} times as tall as its people. If they mark heads, "
            "name their class `head`."
        )
    return None
