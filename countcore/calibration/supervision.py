"""Building a view's training set and perspective from labels and detections."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from countcore.calibration import self_calibration
from countcore.calibration.label_validation import validate_labels
from countcore.datasets.labelled_frames import LabelledFrames
from countcore.detection import blobs
from countcore.detection.person_detections import PersonDetections
from countcore.detection.postprocessing import BORDER_MARGIN_PIXELS, postprocess_detections
from countcore.detection.tiling import needs_tiles, select_best_detections
from countcore.errors import CalibrationError
from countcore.geometry.perspective import Perspective
from countcore.geometry.shapes import Shapes
from countcore.models.training_set import LabelSource, PerspectiveSource, TrainingSet
from countcore.time_units import MICROSECONDS_PER_SECOND
from countcore.vision.image_size import Size, compute_working_size
from countcore.vision.points import Points

# The default perspective is that of a camera a few metres up, tilted down.
_DEFAULT_INTERCEPT_FRACTION = 0.05  # of the image height
_DEFAULT_SLOPE = 0.2

_MIN_UNTRUNCATED_BOX_COUNT = 5  # with fewer, boxes truncated by the image border are used too
_MAX_BLOB_FRAME_COUNT = 500
_RELIABLE_GAIN_RANGE = (0.5, 2)  # labelled people per detected person
_GAIN_PSEUDOCOUNT = 10  # added to both terms of the gain, so that small samples keep it near 1

# A small labelled set is oversampled by repeating its frames.
_LABEL_REPEAT_COUNT = 3
_MIN_UNREPEATED_FRAME_COUNT = 200


@dataclass(frozen=True)
class CalibrationInputs:
    """The points and detections of one view. `shapes` are in the pixels of `frame_size`."""

    frames: pa.Table
    detections: pa.Table
    shapes: Shapes
    frame_size: Size

    @property
    def working_size(self) -> Size:
        """The width and height at which the frames were analysed."""
        return compute_working_size(self.frame_size)

    @cached_property
    def points(self) -> Points:
        """The points of `frames` that lie outside the masks."""
        return self.shapes.remove_masked_points(Points.from_table(self.frames), self.frame_size)

    def compute_person_detections(self, perspective: Perspective | None = None) -> PersonDetections:
        """Post-process `detections` into people, using only tiled frames if there are enough.

        With a `perspective`, people truncated by the top border get a lower confidence.
        """
        return postprocess_detections(
            select_best_detections(self.detections), self.shapes, self.frame_size, perspective
        )

    def estimate_perspective(
        self,
        *box_sets: tuple[PerspectiveSource, np.ndarray],
        pedestrians: self_calibration.IsolatedPedestrians | None = None,
    ) -> tuple[Perspective, PerspectiveSource]:
        """Return the perspective in working pixels, and the source that it was estimated from.

        The sources, in order of priority, are `shapes.heights`, the first non-empty array of
        xyxy boxes in `box_sets`, isolated `pedestrians` (searched for if None) and a default.
        """
        image_height = self.working_size[1]
        marked_y = self.shapes.scale_coordinates(
            np.reshape(self.shapes.heights, (-1, 2, 2)), self.frame_size
        )[:, :, 1]
        if len(marked_y):
            perspective = Perspective.fit_line(marked_y.max(1), np.ptp(marked_y, 1), image_height)
            return perspective, "given heights"
        for source, boxes_xyxy in box_sets:
            if len(boxes_xyxy):
                top, bottom = boxes_xyxy[:, 1], boxes_xyxy[:, 3]
                return Perspective.fit_line(bottom, bottom - top, image_height), source
        if pedestrians := pedestrians or self_calibration.find_isolated_pedestrians(
            self.points, self.working_size
        ):
            return pedestrians.perspective, "lone walkers"
        intercept = _DEFAULT_INTERCEPT_FRACTION * image_height
        default = Perspective(intercept=intercept, slope=_DEFAULT_SLOPE, image_height=image_height)
        return default, "assumed"

    def select_untruncated_boxes(self, people: PersonDetections) -> np.ndarray:
        """Return the fully confident xyxy boxes of `people` clear of the top and bottom borders.

        If too few are clear of them, return all the fully confident boxes.
        """
        confident = people.boxes_xyxy[people.confidence >= 1]
        untruncated = confident[
            (confident[:, 1] > BORDER_MARGIN_PIXELS)
            & (confident[:, 3] < self.working_size[1] - BORDER_MARGIN_PIXELS)
        ]
        return untruncated if len(untruncated) >= _MIN_UNTRUNCATED_BOX_COUNT else confident


def build_detector_training_set(inputs: CalibrationInputs) -> TrainingSet:
    """Build pseudo-labels from the detections, or from blobs if the detector is unreliable."""
    initial_people = inputs.compute_person_detections()
    if blobs.is_detector_unreliable(
        select_best_detections(inputs.detections), initial_people, inputs.working_size
    ):
        frame_count = len(inputs.frames)
        is_sampled = np.arange(frame_count) % -(-frame_count // _MAX_BLOB_FRAME_COUNT) == 0
        times_seconds = inputs.frames["clock"].to_numpy()[is_sampled] / MICROSECONDS_PER_SECOND
        people = blobs.find_person_blobs(inputs.points.filter_frames(is_sampled), times_seconds)
        perspective, perspective_source = inputs.estimate_perspective(
            ("clumps", inputs.select_untruncated_boxes(people))
        )
        return TrainingSet(
            "clumps",
            people.to_labelled_frames(),
            perspective,
            perspective_source,
            people,
            {"is_detector_unreliable": True},
        )
    perspective, perspective_source = inputs.estimate_perspective(
        ("detected people", inputs.select_untruncated_boxes(initial_people))
    )
    people = inputs.compute_person_detections(perspective)
    detector_settings = {"is_tiled": needs_tiles(inputs.detections)}
    return TrainingSet(
        "detector",
        people.to_labelled_frames(),
        perspective,
        perspective_source,
        people,
        detector_settings,
    )


def build_labelled_training_set(inputs: CalibrationInputs, labels: LabelledFrames) -> TrainingSet:
    """Build a training set from `labels`, supplemented by the detections in `inputs`.

    Detections supply what the labels lack: heights, positions on frames that have only a count,
    and unlabelled frames. Raise CalibrationError if the labelled frames have no people or no
    points, or disagree grossly with the detections.
    """
    if not (labels.person_counts.any() and len(labels.points)):
        raise CalibrationError("the labelled frames show no people that move or stand out")
    _, x, y, _, height = labels.annotations[np.isfinite(labels.annotations[:, 4])].T
    boxes_xyxy = np.column_stack([x, y - height / 2, x, y + height / 2])
    label_source: LabelSource = (
        "boxes" if len(boxes_xyxy) else "heads" if len(labels.annotations) else "counts"
    )
    perspective, perspective_source = inputs.estimate_perspective(
        ("boxes", boxes_xyxy),
        ("detected people", inputs.select_untruncated_boxes(inputs.compute_person_detections())),
    )
    labelled = PersonDetections.from_labels(labels, perspective)
    detected = inputs.compute_person_detections(perspective)
    validate_labels(labels, detected)

    is_labelled = np.isin(detected.times_seconds, labels.times_seconds)
    true_counts = labels.person_counts[
        np.searchsorted(labels.times_seconds, detected.times_seconds[is_labelled])
    ]
    gain = (true_counts.sum() + _GAIN_PSEUDOCOUNT) / (
        detected.person_counts[is_labelled].sum() + _GAIN_PSEUDOCOUNT
    )
    is_detector_unreliable = not _RELIABLE_GAIN_RANGE[0] <= gain <= _RELIABLE_GAIN_RANGE[1]
    batches = [labelled] * (
        _LABEL_REPEAT_COUNT if len(labelled.times_seconds) < _MIN_UNREPEATED_FRAME_COUNT else 1
    )
    if not is_detector_unreliable:
        # Where a frame has only a count, its detections, rescaled to that count, give positions.
        rescaled = detected.filter_frames(is_labelled)
        rescaled = rescaled.scale_confidence(
            (true_counts / rescaled.person_counts.clip(min=1))[rescaled.frame_indices]
        )
        count_only = rescaled.filter_frames(
            ~np.isin(rescaled.times_seconds, labelled.times_seconds)
        )
        batches += [
            *[count_only] * _LABEL_REPEAT_COUNT,
            detected.filter_frames(~is_labelled).scale_confidence(gain),
        ]
    detector_settings = {
        "gain": round(float(gain), 3),
        "is_detector_unreliable": is_detector_unreliable,
        "is_tiled": needs_tiles(inputs.detections),
    }
    return TrainingSet(
        label_source,
        labels,
        perspective,
        perspective_source,
        PersonDetections.from_batches(batches),
        detector_settings,
    )
