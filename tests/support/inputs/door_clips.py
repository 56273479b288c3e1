"""Clips in which the same three people pass a door, filmed from several camera poses."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from countcore.datasets.synthetic_scene import SCENE_HEIGHT, SCENE_WIDTH, Pedestrian
from tests.support import videos

VISITORS_PER_CLIP = 3
_CLIP_SECONDS = 7
_WALK_SECONDS = 4
_WALK_HALF_LENGTH = 100


@dataclass(frozen=True)
class Pose:
    """Where the camera points. No two poses with different backgrounds can be registered."""

    background_seed: int = 0
    door_x: int = 384
    """The column of the door in the scene, before `shift_x`."""
    shift_x: int = 0

    def get_door_line(self, scale=1):
        """Return the ends of a line through the door, in pixels of a recording at `scale`."""
        x = (self.door_x + self.shift_x) * scale
        return [[x, 200 * scale], [x, SCENE_HEIGHT * scale]]


HOME = Pose()
NUDGED = Pose(shift_x=40)
REAIMED = Pose(background_seed=5, door_x=170)


@cache
def encode_door_clip(pose, scale=1, take=0):
    """Return the bytes of an MP4. Each `take` is a file of other content, for the same people.

    Call it within `patch_detector`, so that the fake detector finds the people.
    """
    pedestrians = [
        Pedestrian(
            [
                (index, pose.door_x - _WALK_HALF_LENGTH, foot_y),
                (index + _WALK_SECONDS, pose.door_x + _WALK_HALF_LENGTH, foot_y),
            ],
            appearance_seed=index + 1,
        )
        for index, foot_y in enumerate((400, 250, 325))
    ]
    transform = np.array([[scale, 0, scale * pose.shift_x], [0, scale, 0]], float)
    size = round(SCENE_WIDTH * scale), round(SCENE_HEIGHT * scale)
    frames = videos.render_scene_frames(
        pedestrians, _CLIP_SECONDS, start_seconds=take / 1000, background_seed=pose.background_seed
    )
    warped_frames = (
        (seconds, cv2.warpAffine(image, transform, size, borderMode=cv2.BORDER_REFLECT))
        for seconds, image in frames
    )
    with TemporaryDirectory() as directory:
        return videos.write_video(Path(directory, "a.mp4"), warped_frames).read_bytes()
