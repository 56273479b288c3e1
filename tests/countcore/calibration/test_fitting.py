import numpy as np
import pytest

from countcore.geometry.shapes import Shapes
from tests.support import inline


def test_perspective_is_fitted_to_boxes_unless_heights_are_configured(training_clip, weights):
    foot_y = np.array([200, 400])
    assert weights.perspective.compute_height(foot_y) == pytest.approx([66, 110], rel=0.03)
    shapes = Shapes(heights=[((0, 150), (0, 200)), ((0, 300), (0, 400))])
    store = training_clip[0].parent / "store"
    configured = inline.run_calibrate([training_clip], store, shapes=shapes)
    assert configured.perspective.compute_height(foot_y) == pytest.approx([50, 100], rel=0.01)
