"""Clips of a synthetic crowd, 20 s long at 7 frames a second, and their ground truth."""

import numpy as np

from countcore.datasets import synthetic_scene
from tests.support import videos

WEST_ZONE = [[0, 0], [384, 0], [384, 432], [0, 432]]
"""The left half of the synthetic scene, as a polygon in pixels."""


def write_crowd_clip(path, crowd_seed, crowd_size, background_seed):
    """Encode a clip at `path`. With a `crowd_size` of 0, the scene is empty."""
    crowd = synthetic_scene.generate_crowd(crowd_seed, 20, crowd_size)
    videos.write_video(path, videos.render_scene_frames(crowd, 20, background_seed=background_seed))


def compute_true_mean(crowd_seed, crowd_size=7):
    """Return the mean count of visible people over the 140 frames of a clip."""
    crowd = synthetic_scene.generate_crowd(crowd_seed, 20, crowd_size)
    frame_counts = [
        len(synthetic_scene.compute_visible_boxes(crowd, frame_index / 7))
        for frame_index in range(140)
    ]
    return np.mean(frame_counts)
