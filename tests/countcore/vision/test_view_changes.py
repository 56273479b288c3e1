import numpy as np
import pytest

from countcore.datasets import synthetic_scene
from countcore.vision import thumbnail
from countcore.vision.image_size import downsample_by_two
from countcore.vision.view_changes import assign_view_indices


def render_thumbnail(background_seed):
    image = synthetic_scene.render_scene([], 0, background_seed=background_seed)
    return thumbnail.encode_thumbnail(downsample_by_two(image[..., 1].copy()))


VIEW_A = render_thumbnail(0)
VIEW_B = render_thumbnail(5)
VIEW_C = render_thumbnail(9)
BLACK = thumbnail.encode_thumbnail(np.zeros((216, 384), np.uint8))


@pytest.mark.parametrize(
    ("timed_thumbnails", "known_views", "expected_indices"),
    [
        ([(VIEW_A, 20), (VIEW_B, 16), (VIEW_A, 20)], [], [0, None, 0]),
        ([(VIEW_A, 900), (VIEW_B, 1800), (VIEW_A, 5)], [[VIEW_A]], [0, None, 0]),
        ([(VIEW_A, 900), (VIEW_B, 20)], [[VIEW_A]], [0, None]),
        ([(VIEW_A, 900), (VIEW_C, 9), (VIEW_B, 90), (BLACK, 9000)], [[VIEW_A]], [0, None, 1, None]),
        ([(VIEW_A, 30), (VIEW_C, 20), (VIEW_B, 30)], [], [0, 1, 2]),
        ([(VIEW_B, 4000), (VIEW_A, 90)], [[VIEW_A]], [1, 0]),
        ([(BLACK, 60), (b"", 0)], [], [0, 0]),
    ],
)
def test_only_persistent_view_gets_new_index(timed_thumbnails, known_views, expected_indices):
    assert assign_view_indices(timed_thumbnails, known_views) == expected_indices
