"""A fast fake detector, which finds the synthetic scene's pedestrians by their face colour."""

from contextlib import contextmanager
from unittest import mock

import cv2
import numpy as np

from countcore.datasets import synthetic_scene
from tasks.detector import runtime


class FakeDetector:
    """A detector that puts a person box, sized by the scene's perspective, on each red blob."""

    score_threshold = 0.8
    class_names = {0: "person"}

    def __init__(self):
        self.inference_count = 0

    def detect_objects(self, image, size):
        """Return (xyxy boxes as fractions of the image size, class ids, scores). Ignore `size`."""
        self.inference_count += 1
        face_mask = cv2.inRange(image, (0, 0, 150), (110, 110, 255))
        _, _, stats, centroids = cv2.connectedComponentsWithStats(face_mask)
        x, y = centroids[1:][stats[1:, cv2.CC_STAT_AREA] >= 4].reshape(-1, 2).T
        # The perspective is defined at the feet, which are 0.9 heights below the face.
        height = synthetic_scene.compute_person_height(y) / (1 - 0.22 * 0.9)
        boxes_xyxy = np.column_stack(
            [x - 0.22 * height, y - 0.1 * height, x + 0.22 * height, y + 0.9 * height]
        )
        return (
            boxes_xyxy / np.tile(image.shape[1::-1], 2),
            np.zeros(len(x), int),
            np.full(len(x), 0.99),
        )


@contextmanager
def patch_detector():
    """Yield a `FakeDetector` that replaces the real one, and render pedestrians with red faces."""
    generate_appearance = synthetic_scene._generate_appearance
    detector = FakeDetector()

    def generate_red_faced_appearance(seed):
        colours, trim_positions = generate_appearance(seed)
        colours = colours.copy()
        colours[4] = 20, 20, 235
        return colours, trim_positions

    with (
        mock.patch.object(synthetic_scene, "_generate_appearance", generate_red_faced_appearance),
        mock.patch.multiple(
            runtime, load_detector=lambda _: detector, prefetch_detector=lambda _: None
        ),
    ):
        yield detector
