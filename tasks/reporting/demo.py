"""Synthetic footage with ground-truth labels, for the `demo` command."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from countcore.datasets import synthetic_scene
from countcore.datasets.synthetic_scene import Pedestrian
from countcore.geometry.shapes import Shapes
from tasks.config import user_files
from tasks.files import Location
from tasks.reporting.encode import write_mp4

DEMO_FPS = 7

_VIDEO_DURATION_SECONDS = 60
_DEMO_SHAPES = {
    "zones": {
        "west": [(0, 110), (384, 110), (384, 432), (0, 432)],
        "east": [(384, 110), (768, 110), (768, 432), (384, 432)],
    },
    "lines": {"gate": [(500, 130), (500, 430)]},
}


class DemoFiles(NamedTuple):
    """The locations of the demo's input files."""

    directory: Path
    train_paths: tuple[Path, Path]
    """The training video and its labels."""
    test_paths: tuple[Path, Path]
    """The test video and its labels."""
    shapes_url: str


def write_demo_files(output_directory: Location) -> DemoFiles:
    """Write a training and a test video, their labels and a shapes file to `output_directory`.

    The videos show different crowds in the same scene. The directory is created if necessary.
    """
    directory = Path(output_directory).absolute()
    directory.mkdir(parents=True, exist_ok=True)

    def write_split(split_name: str, seed: int) -> tuple[Path, Path]:
        video_path = directory / f"synthetic-{split_name}.mp4"
        pedestrians = synthetic_scene.generate_crowd(seed, _VIDEO_DURATION_SECONDS)
        return video_path, write_scene(video_path, pedestrians, _VIDEO_DURATION_SECONDS)

    with ThreadPoolExecutor() as pool:
        train_paths, test_paths = pool.map(write_split, ("train", "test"), (1, 2))
    shapes_url = user_files.save_json(
        directory / "shapes.json", Shapes.model_validate(_DEMO_SHAPES)
    )
    return DemoFiles(directory, train_paths, test_paths, shapes_url)


def write_scene(
    video_path: Path, pedestrians: Sequence[Pedestrian], duration_seconds: float
) -> Path:
    """Write an MP4 of `pedestrians` and a CSV of their boxes beside it, and return the CSV's path.

    A frame with nobody in it has one row with empty coordinates.
    """
    times_seconds = [index / DEMO_FPS for index in range(round(duration_seconds * DEMO_FPS))]
    frames = (
        (seconds, synthetic_scene.render_scene(pedestrians, seconds)) for seconds in times_seconds
    )
    write_mp4(video_path, frames, DEMO_FPS)
    lines = ["frame,xc,yc,width,height"]
    for frame_index, seconds in enumerate(times_seconds):
        formatted_boxes = [
            ",".join(f"{value:.1f}" for value in box)
            for box in synthetic_scene.compute_visible_boxes(pedestrians, seconds)
        ]
        lines += [f"{frame_index},{box}" for box in formatted_boxes or [",,,"]]
    labels_path = video_path.with_suffix(".csv")
    labels_path.write_text("\n".join(lines) + "\n")
    return labels_path
