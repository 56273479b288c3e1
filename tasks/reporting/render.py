"""Rendering of annotated video and still images, which show a user what a count consists of."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from countcore.counting.crossing_rates import BACKWARD_PREFIX, FORWARD_PREFIX
from countcore.datasets.ground_truth import find_nearest_indices
from countcore.errors import InputError
from countcore.time_units import MICROSECONDS_PER_SECOND
from tasks import files
from tasks.analysis.time_series import (
    CountSeries,
    ShapeSeries,
    iter_predicted_series,
    predict_frames_by_source,
    read_predicted_counts,
)
from tasks.footage.frame_conversion import to_bgr
from tasks.footage.index import RecordingIndex
from tasks.footage.recording import decode_frames
from tasks.pipeline.extracted_footage import ExtractedFootage
from tasks.reporting import draw, encode
from tasks.store.manifest import Segment
from tasks.timestamps import to_datetime

DEFAULT_VIDEO_SECONDS = 60

_MIN_FRAME_DURATION_SECONDS = 0.001  # keeps the presentation times strictly increasing
_MAX_FRAME_DURATION_SECONDS = 3  # shortens a gap in the footage to a brief pause


@dataclass(frozen=True)
class RenderOutput:
    """The destination and options of a render. Invalid values raise InputError."""

    url: str
    """The .mp4 or .png file to write."""
    max_duration_seconds: float | None = None
    """The length of footage that a video covers. None means DEFAULT_VIDEO_SECONDS."""
    should_blur: bool = False
    direction_names: tuple[str, str] = ("forward", "backward")
    """The captions' names for a line's forward and backward directions."""

    def __post_init__(self) -> None:
        if not self.url.lower().endswith((".mp4", ".png")):
            raise InputError(f"{self.url}: the output must be an .mp4 or a .png file")
        duration_seconds = self.max_duration_seconds
        if self.is_still_image and duration_seconds is not None:
            raise InputError("--seconds does not apply to a .png")
        if duration_seconds is not None and not 0 < duration_seconds < float("inf"):
            raise InputError(f"--seconds must be above 0, not {duration_seconds:g}")

    @property
    def is_still_image(self) -> bool:
        """Whether the output is a PNG image and not a video."""
        return self.url.lower().endswith(".png")


def render_footage(
    footage: ExtractedFootage,
    segments: Sequence[Segment],
    start_us: int | None,
    output: RenderOutput,
) -> None:
    """Write `footage`, annotated with the predictions of `segments`, to `output.url`.

    `start_us` is on the footage's timeline. None means the start for a video, and the frame with
    the highest count for an image. Raise InputError if there is no frame at that time.
    """
    output_url = output.url
    should_blur = output.should_blur
    duration_us = round(
        (output.max_duration_seconds or DEFAULT_VIDEO_SECONDS) * MICROSECONDS_PER_SECOND
    )
    if output.is_still_image:
        image = render_still_image(footage, segments, start_us, should_blur=should_blur)
        files.write_file(output_url, encode.encode_image(image, ".png"))
        return
    start_us = int(footage.recording_starts_us[0]) if start_us is None else start_us
    daily_tables = list(iter_predicted_series(footage, segments))
    format_line_captions = _make_line_caption_formatter(
        ShapeSeries(footage, daily_tables), start_us, output.direction_names
    )
    frames = _iter_annotated_frames(
        footage,
        segments,
        CountSeries.from_daily_tables(footage, daily_tables),
        (start_us, start_us + duration_us),
        should_blur,
        format_line_captions,
    )
    first_frame = next(frames, None)
    if first_frame is None:
        raise InputError(f"{footage.name}: there is no footage at that time")
    fps = next(segment.points_file.rate for segment in segments if segment.points_file)
    with tempfile.TemporaryDirectory() as temporary_directory:
        video_path = Path(temporary_directory, "out.mp4")
        encode.write_mp4(video_path, _assign_presentation_times(chain([first_frame], frames)), fps)
        files.write_file(output_url, video_path.read_bytes())


def render_still_image(
    footage: ExtractedFootage,
    segments: Sequence[Segment],
    timestamp_us: int | None = None,
    *,
    should_blur: bool = False,
) -> np.ndarray:
    """Return the annotated BGR image of the analysed frame nearest to `timestamp_us`.

    `timestamp_us` is on the footage's timeline, and None selects the frame with the highest count.
    Raise InputError if the nearest frame is further away than its duration plus one second.
    """
    counts = read_predicted_counts(footage, segments)
    timestamps_us, durations_seconds, people_counts = counts
    if len(timestamps_us):
        frame_index = (
            np.nan_to_num(people_counts).argmax()
            if timestamp_us is None
            else find_nearest_indices(timestamps_us, np.array(timestamp_us))
        )
        if (
            timestamp_us is None
            or abs(timestamps_us[frame_index] - timestamp_us)
            <= (durations_seconds[frame_index] + 1) * MICROSECONDS_PER_SECOND
        ):
            bounds_us = int(timestamps_us[frame_index]), int(timestamps_us[frame_index]) + 1
            frames = _iter_annotated_frames(footage, segments, counts, bounds_us, should_blur)
            for _, image in frames:
                return image
    raise InputError(f"{footage.name}: there is no footage at that time")


def _make_line_caption_formatter(
    shape_series: ShapeSeries, start_us: int, direction_names: tuple[str, str]
) -> Callable[[int], list[str]]:
    """Return a function from a timestamp to one caption per line, of crossings since `start_us`."""
    included_seconds = shape_series.durations_seconds * (shape_series.timestamps_us >= start_us)
    cumulative_crossings_by_line = {
        name: [
            np.nancumsum(shape_series[prefix + name] * included_seconds)
            for prefix in (FORWARD_PREFIX, BACKWARD_PREFIX)
        ]
        for name in shape_series.list_shape_names(FORWARD_PREFIX)
    }

    def format_line_captions(timestamp_us: int) -> list[str]:
        index = shape_series.timestamps_us[:-1].searchsorted(timestamp_us)
        return [
            f"{name}: {forward[index]:.0f} {direction_names[0]}, "
            f"{backward[index]:.0f} {direction_names[1]}"
            for name, (forward, backward) in cumulative_crossings_by_line.items()
        ]

    return format_line_captions


def _assign_presentation_times(
    frames: Iterator[tuple[int, np.ndarray]],
) -> Iterator[tuple[float, np.ndarray]]:
    """Convert (timestamp_us, image) to (seconds of video, image), shortening long gaps.

    A frame that is not later than its predecessor is dropped.
    """
    pts_seconds, previous_us = 0.0, None
    for timestamp_us, image in frames:
        if previous_us is None or timestamp_us > previous_us:
            if previous_us is not None:
                step_seconds = (timestamp_us - previous_us) / MICROSECONDS_PER_SECOND
                pts_seconds += min(
                    max(step_seconds, _MIN_FRAME_DURATION_SECONDS), _MAX_FRAME_DURATION_SECONDS
                )
            previous_us = timestamp_us
            yield pts_seconds, image


def _iter_annotated_frames(
    footage: ExtractedFootage,
    segments: Sequence[Segment],
    counts: CountSeries,
    bounds_us: tuple[int, int],
    should_blur: bool,
    format_line_captions: Callable[[int], list[str]] = lambda _: [],
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield (timestamp_us, annotated image) for each analysed frame in half-open `bounds_us`."""
    recording_by_source = {recording.source: recording for recording in footage.recordings}
    canvas_size = draw.compute_canvas_size(footage.display_size)
    for frame_table, weights, shapes, predictions in predict_frames_by_source(
        footage, segments, bounds_us
    ):
        recording = recording_by_source[frame_table["source"][0].as_py()]
        timestamps_us = footage.timeline.get_timestamps_us(frame_table)
        frame_indices = frame_table["frame"].to_numpy()
        requested_indices = frame_indices[
            (timestamps_us >= bounds_us[0]) & (timestamps_us < bounds_us[1])
        ]
        for frame_index, frame, _ in decode_frames(
            recording, RecordingIndex.from_bytes(recording.packed_index), requested_indices
        ):
            row_index = int(np.searchsorted(frame_indices, frame_index))
            timestamp_us = int(timestamps_us[row_index])
            image = to_bgr(frame, canvas_size)
            people_count = counts.people[counts.clock[:-1].searchsorted(timestamp_us)]
            count_text = "not counted" if np.isnan(people_count) else f"{people_count:.1f} people"
            time_text = f"{frame_table['seconds'][row_index].as_py():.1f} s"
            if footage.is_dated:
                time_text = f"{to_datetime(timestamp_us, footage.store.tzinfo):%Y-%m-%d %H:%M:%S}"
            image = draw.blur_image(image, weights) if should_blur else image
            captions = [f"{count_text}  |  {time_text}", *format_line_captions(timestamp_us)]
            image = draw.draw_annotations(image, recording.coded_size, weights, shapes, captions)
            image = draw.draw_predictions(image, recording.display_size, predictions, row_index)
            yield timestamp_us, image
