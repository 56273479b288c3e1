"""Registration recovers a camera's nudge, and refuses an unrelated or a featureless view."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from countcore.datasets.synthetic_scene import SCENE_HEIGHT, SCENE_WIDTH, render_scene
from countcore.vision.image_size import compute_working_size, downsample_by_two
from countcore.vision.registration import register_thumbnails
from countcore.vision.thumbnail import encode_thumbnail

SCENE_SIZE = SCENE_WIDTH, SCENE_HEIGHT
IDENTITY_WARP = np.eye(2, 3)


def render_thumbnail(background_seed=0, warp=IDENTITY_WARP):
    image = cv2.cvtColor(render_scene([], 0, background_seed=background_seed), cv2.COLOR_BGR2GRAY)
    image = cv2.warpAffine(image, warp, SCENE_SIZE, borderMode=cv2.BORDER_REPLICATE)
    return encode_thumbnail(downsample_by_two(cv2.resize(image, compute_working_size(SCENE_SIZE))))


@settings(max_examples=12)
@given(dx=st.integers(-80, 80), dy=st.integers(-30, 30), angle_degrees=st.integers(-3, 3))
def test_nudge_is_recovered_within_a_few_pixels(dx, dy, angle_degrees):
    warp = cv2.getRotationMatrix2D((SCENE_WIDTH / 2, SCENE_HEIGHT / 2), angle_degrees, 1)
    warp[:, 2] += dx, dy
    transform = register_thumbnails(render_thumbnail(), render_thumbnail(warp=warp))
    position = np.array([0.5, 0.7, 1])
    expected = warp @ (position * (*SCENE_SIZE, 1))
    assert (transform @ position)[:2] * SCENE_SIZE == pytest.approx(expected, abs=5)


@pytest.mark.parametrize("background_seed", range(1, 7))
def test_another_scene_is_not_registered(background_seed):
    assert register_thumbnails(render_thumbnail(), render_thumbnail(background_seed)) is None


def test_featureless_view_is_not_registered():
    blank_png = render_thumbnail(warp=np.array([[1, 0, 1e4], [0, 1, 1e4]]))
    assert register_thumbnails(render_thumbnail(), blank_png) is None
