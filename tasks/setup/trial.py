"""Trial runs of a camera on a short sample of its footage, in a temporary store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from countcore.counting.crossing_rates import BACKWARD_PREFIX, FORWARD_PREFIX
from countcore.counting.frame_counts import ZONE_PREFIX
from countcore.counting.prediction import classify_view_quality
from countcore.errors import InputError
from countcore.frozen_model import compute_digest
from countcore.geometry.shapes import Shapes
from countcore.models.weights import Weights
from countcore.signal.intervals import Interval, IntervalSet
from countcore.time_units import MICROSECONDS_PER_SECOND
from countcore.vision.background import (
    BACKGROUND_WINDOW_US,
    SAMPLE_MARGIN_AFTER_US,
    SAMPLE_MARGIN_BEFORE_US,
)
from countcore.vision.frame_quality import Quality
from countcore.vision.frame_sampling import DEFAULT_RATE_FPS
from countcore.vision.points import THUMBNAIL_COLUMN
from tasks.analysis.time_series import ShapeSeries, iter_predicted_series
from tasks.analysis.totals import compute_totals
from tasks.config.camera import Camera, View
from tasks.config.site import Site
from tasks.execution.executor import Executor
from tasks.footage.start_times import exclude_sub_streams
from tasks.pipeline.calibration import auto_weights
from tasks.pipeline.calibration.quality import describe_calibration_quality
from tasks.pipeline.discovery.aspect_ratio import correct_aspect_ratios
from tasks.pipeline.extracted_footage import ExtractedFootage
from tasks.pipeline.extraction.chunks import SamplingSettings, build_day_chunks
from tasks.pipeline.preparation import predict_labelled_segments
from tasks.pipeline.shape_placement import Placement, place_shapes
from tasks.pipeline.stages import Workload, run_stages
from tasks.pipeline.view_resolution import check_weights_aspect_ratio
from tasks.reporting.render import RenderOutput, render_footage
from tasks.setup.frames import FrameRef, RecordingCache
from tasks.setup.merge import EditorState
from tasks.store.camera_weights import load_calibrated_views
from tasks.store.intermediates import read_points
from tasks.store.manifest import Segment
from tasks.store.store import CameraStore, Store
from tasks.timestamps import list_days_in_interval

TRIAL_DURATION_SECONDS = 120


@dataclass(frozen=True)
class PreviewContext:
    """One view of a site's camera, with what is needed to process samples of its footage."""

    site: Site
    camera: Camera
    view: View
    recording_cache: RecordingCache
    temporary_store: Store
    """The store that receives all output, so that the site's store is only read."""
    inward_directions: Mapping[str, str]
    """The direction that the page's arrow shows, for each line that is or was an entrance."""

    @property
    def site_store(self) -> CameraStore:
        """The camera's partitions of the site's own store, for reading."""
        return CameraStore(Store(self.site.store_url), self.camera.name, self.site.tzinfo)

    def compute_input_digests(self) -> dict[str, str]:
        """Return a digest of each group of inputs to a count, by its name on the page."""
        camera, view = self.camera, self.view
        calibrated_weights = (weights for _, weights in load_calibrated_views(self.site_store))
        shapes = view.shapes or Shapes()
        reversed_lines = [
            name for name in shapes.lines if self.inward_directions.get(name) == "backward"
        ]
        return {
            "shapes": compute_digest(shapes.id, reversed_lines),
            "weights": compute_digest(
                view.weights.id if view.weights else [weights.id for weights in calibrated_weights]
            ),
            "camera's settings": compute_digest(
                [(location.url, location.fps) for location in camera.footage_locations],
                camera.timezone,
                camera.rate,
                camera.detector,
            ),
        }

    def extract_footage(
        self, executor: Executor, frames: Sequence[FrameRef], window_seconds: float
    ) -> ExtractedFootage:
        """Extract `window_seconds` of footage, centred on each of `frames`, to the temporary store.

        Raise InputError if `frames` is empty, or the footage is undated or unreadable.
        """
        store = CameraStore(self.temporary_store, self.camera.name, self.site.tzinfo)
        half_window_us = round(window_seconds * MICROSECONDS_PER_SECOND / 2)
        if any(frame.recording.start is None for frame in frames) or not frames:
            raise InputError("this footage has no start time, so a site cannot count it")
        windows = IntervalSet(
            (
                Interval(
                    "", frame.timestamp_us - half_window_us, frame.timestamp_us + half_window_us
                )
                for frame in frames
            ),
            is_dated=True,
        )
        # The background model also samples the footage before and after each window.
        padded_windows = IntervalSet(
            (
                Interval(
                    "",
                    start_us - BACKGROUND_WINDOW_US - SAMPLE_MARGIN_BEFORE_US,
                    end_us + BACKGROUND_WINDOW_US + SAMPLE_MARGIN_AFTER_US,
                )
                for start_us, end_us in windows.merged_bounds
            ),
            is_dated=True,
        )
        nearby_recordings = (
            recording
            for bounds_us in padded_windows.merged_bounds
            for recording in self.recording_cache.find_recordings(*bounds_us)
        )
        recordings = list({*nearby_recordings, *(frame.recording for frame in frames)})
        recordings = correct_aspect_ratios(
            self.site_store, executor, self.camera, exclude_sub_streams(recordings)
        )
        sampling = SamplingSettings(self.camera.rate or DEFAULT_RATE_FPS)
        trimmed_chunks = (
            replace(chunk, start=max(chunk.start, start_us), end=min(chunk.end, end_us))
            for start_us, end_us in windows.merged_bounds
            for day in list_days_in_interval(start_us, end_us, store.tzinfo)
            for chunk in build_day_chunks(day, store.tzinfo, recordings, sampling)
            if chunk.start < end_us and start_us < chunk.end
        )
        workload = Workload(
            chunks=[chunk for chunk in trimmed_chunks if chunk.overlapping_recordings]
        )
        segments = run_stages(store, executor, workload).extraction.segments
        sources = {interval.source for segment in segments for interval in segment.intervals}
        if not segments:
            raise InputError("none of that footage can be read")
        extracted_recordings = (
            recording for recording in recordings if recording.source in sources
        )
        footage = ExtractedFootage.from_recordings(
            self.camera.name, store, extracted_recordings, segments, self.view.shapes or Shapes()
        )
        return replace(footage, available_recordings=recordings)

    def resolve_weights(self, executor: Executor, footage: ExtractedFootage) -> Weights:
        """Return the weights that a nightly run would use for `footage`, calibrating if necessary.

        The view's configured weights come first, then the latest automatic calibration in the
        site's store that matches the footage's last segment.
        """
        if self.view.weights:
            check_weights_aspect_ratio(self.view.weights, footage.recordings)
            return self.view.weights
        frames = read_points(footage.store, footage.segments[-1])
        for _, weights in reversed(load_calibrated_views(self.site_store) if len(frames) else []):
            if (classify_view_quality(weights, frames) == Quality.OK).any():
                return weights
        return auto_weights.calibrate_new_view(executor, footage, self.camera.detector)[0]

    def predict_segments(
        self, executor: Executor, footage: ExtractedFootage, weights: Weights
    ) -> list[Segment]:
        """Predict counts for `footage` with `weights` and its own shapes; return the segments."""
        camera = replace(self.camera, views=(View(weights, footage.shapes),), owner=None)
        return predict_labelled_segments(executor, footage, camera, weights)


def run_trial(
    context: PreviewContext, executor: Executor, frame: FrameRef, video_url: str
) -> EditorState:
    """Count `TRIAL_DURATION_SECONDS` around `frame`, and write an annotated video to `video_url`.

    Return JSON with `frame`, the counted seconds, the mean and peak count, each zone's mean, each
    line's crossings in both directions (inward first at an entrance), and messages on quality.
    """
    footage = context.extract_footage(executor, [frame], TRIAL_DURATION_SECONDS)
    thumbnails = read_points(footage.store, footage.segments[-1])[THUMBNAIL_COLUMN].to_pylist()
    placement = place_shapes(context.view, thumbnails[-1:])
    inward_directions = context.inward_directions
    # Reversing a line swaps its directions, so that forward is inward at every entrance.
    lines = {
        name: points[::-1] if inward_directions.get(name) == "backward" else points
        for name, points in placement.shapes.lines.items()
    }
    footage = replace(footage, shapes=placement.shapes.replace(lines=lines))
    weights = context.resolve_weights(executor, footage)
    segments = context.predict_segments(executor, footage, weights)
    output = RenderOutput(video_url, TRIAL_DURATION_SECONDS, direction_names=("in", "out"))
    executor.run_call(
        render_footage, footage, segments, segments[0].start, output, label="Drawing the video"
    )
    daily_series = list(iter_predicted_series(footage, segments))
    shape_series = ShapeSeries(footage, daily_series)
    totals = compute_totals(footage.store.root, daily_series)
    return {
        "frame": frame.to_json_dict(context.site.tzinfo),
        "seconds": totals.seconds_by_quality.get(Quality.OK, 0),
        "mean": totals.mean,
        "peak": totals.peak,
        "zones": {
            name: float(np.nanmean(shape_series[ZONE_PREFIX + name]))
            for name in shape_series.list_shape_names(ZONE_PREFIX)
        },
        "lines": {
            name: [
                shape_series.integrate_column(prefix + name)
                for prefix in (FORWARD_PREFIX, BACKWARD_PREFIX)
            ]
            for name in shape_series.list_shape_names(FORWARD_PREFIX)
        },
        "remarks": list(
            filter(
                None,
                [
                    describe_calibration_quality(weights),
                    *_describe_placement(placement),
                    *totals.describe_uncounted_footage(),
                ],
            )
        ),
    }


def _describe_placement(placement: Placement) -> list[str]:
    """Return a message for each shape that was drawn while the camera pointed elsewhere."""
    return [
        *(
            f"{name} was moved to follow the camera, as the video shows"
            for name in placement.transferred_names
        ),
        *(
            f"{name} was drawn on another view, and is left out: redraw it"
            for name in placement.unplaced_names
        ),
    ]
