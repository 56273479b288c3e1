"""Decoding selected frames of one chunk and running the detector on them."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from countcore.detection import tiling
from countcore.detection.detections_table import DETECTIONS_SCHEMA, MIN_STORED_SCORE, XYXY_FIELDS
from countcore.detection.temporal_correlation import REFERENCE_FRAME_COUNT, ReferenceFrames
from countcore.vision.background import (
    BACKGROUND_WINDOW_US,
    SAMPLE_MARGIN_AFTER_US,
    SAMPLE_MARGIN_BEFORE_US,
)
from countcore.vision.image_size import Size, compute_working_size
from tasks.detector import runtime
from tasks.detector.families import DetectorAdapter
from tasks.footage.frame_conversion import to_bgr, to_greyscale
from tasks.footage.index import RecordingIndex
from tasks.footage.recording import Recording, decode_frames
from tasks.pipeline.extraction.frame_stream import build_frame_streams
from tasks.store.manifest import DetectionBatch

# With fewer keyframes, reference frames are sampled from all frames, which costs more decoding.
_MIN_KEYFRAME_COUNT = 4


def run_detector(
    frames: pa.Table, batch: DetectionBatch, recordings: tuple[Recording, ...]
) -> pa.Table:
    """Run `batch`'s detector on `frames`, and return a DETECTIONS_SCHEMA table in time order.

    `frames` holds POINTS_SCHEMA rows, whose images are decoded from `recordings`. A frame that
    cannot be decoded is omitted.
    """
    detector = runtime.load_detector(batch.detector)
    tables = [DETECTIONS_SCHEMA.empty_table()]
    tiles = tiling.TILES if batch.is_tiled else tiling.FULL_IMAGE_TILES
    for recording in recordings:
        recording_frames = frames.filter(np.asarray(frames["source"]) == recording.source)
        frame_indices = recording_frames["frame"].to_numpy()
        for frame_index, frame, _ in decode_frames(
            recording, RecordingIndex.from_bytes(recording.packed_index), frame_indices
        ):
            row = recording_frames.slice(np.searchsorted(frame_indices, frame_index), 1)
            working_size = compute_working_size(recording.display_size)
            reference_frames = load_reference_frames(
                recordings, row["clock"][0].as_py() // BACKGROUND_WINDOW_US, working_size
            )
            boxes = _detect_boxes(detector, to_bgr(frame, recording.display_size), tiles)
            boxes_xyxy = np.array([[box[name] for name in XYXY_FIELDS] for box in boxes])
            correlations = reference_frames.compute_temporal_correlation(
                to_greyscale(frame, working_size), boxes_xyxy
            )
            for box, correlation in zip(boxes, correlations, strict=True):
                box["stillness"] = correlation
            detector_metadata = (
                batch.detector.display_name,
                batch.detection_version,
                len(tiles),
                detector.score_threshold,
            )
            values = *detector_metadata, reference_frames.duration_seconds, boxes
            for field, value in zip(
                list(DETECTIONS_SCHEMA)[row.num_columns :], values, strict=True
            ):
                row = row.append_column(field, pa.array([value], field.type))
            tables.append(row)
    return pa.concat_tables(tables).sort_by("clock").combine_chunks()


@lru_cache(maxsize=1)
def load_reference_frames(
    recordings: tuple[Recording, ...], window_index: int, working_size: Size
) -> ReferenceFrames:
    """Decode evenly spaced frames of `working_size` from a background window and its margins.

    The window starts at `window_index * BACKGROUND_WINDOW_US`. Damaged frames are omitted.
    """
    window_start_us = window_index * BACKGROUND_WINDOW_US
    streams = build_frame_streams(
        recordings,
        window_start_us - SAMPLE_MARGIN_BEFORE_US,
        window_start_us + BACKGROUND_WINDOW_US + SAMPLE_MARGIN_AFTER_US,
    )
    stream = next(stream for stream in streams if stream.image_size == working_size)
    keyframe_positions = np.flatnonzero(stream.frame_indices == stream.keyframe_indices)
    candidate_positions = (
        keyframe_positions
        if len(keyframe_positions) >= _MIN_KEYFRAME_COUNT
        else np.arange(len(stream.timestamps_us))
    )
    sample_indices = np.unique(
        np.linspace(0, len(candidate_positions) - 1, REFERENCE_FRAME_COUNT).astype(int)
    )
    decoded_frames = stream.decode_frames(candidate_positions[sample_indices])
    return ReferenceFrames(
        {
            int(stream.timestamps_us[position]): image
            for position, image, is_damaged in decoded_frames
            if image is not None and not is_damaged
        }
    )


def _detect_boxes(
    detector: DetectorAdapter, image: np.ndarray, tiles: Sequence[tiling.Tile]
) -> list[dict]:
    """Run `detector` on each tile of a BGR `image`, and return the boxes to store.

    Each box has a class, a score, a tile index, and coordinates as fractions of the whole image.
    """
    boxes = []
    image_scale_xyxy = np.tile(image.shape[1::-1], 2)
    for tile_index, tile in enumerate(tiles):
        left, top, right, bottom = np.rint(np.array(tile) * image_scale_xyxy).astype(int)
        tile_size = right - left, bottom - top
        boxes_xyxy, class_ids, scores = detector.detect_objects(
            image[top:bottom, left:right], tiling.compute_input_size(tile_size)
        )
        boxes_xyxy = (
            boxes_xyxy * np.tile(tile_size, 2) + np.tile((left, top), 2)
        ) / image_scale_xyxy
        for box_index in np.flatnonzero(scores >= MIN_STORED_SCORE):
            class_name = detector.class_names.get(class_ids[box_index], str(class_ids[box_index]))
            attributes = {"class": class_name, "score": scores[box_index], "tile": tile_index}
            boxes.append(
                attributes | dict(zip(XYXY_FIELDS, boxes_xyxy[box_index].clip(0, 1), strict=True))
            )
    return boxes
