"""The peer for doors: ByteTrack and a line counter, fed by our detector on every analysed frame."""

import pickle
import time

import numpy as np

from benchmarks.measure import ensure_cached_path
from benchmarks.unlabelled import detect_frames, iter_person_boxes

# The frames that a track must spend past a line for a crossing to count. Of 1 to 3, and of the
# score thresholds that were tried, the values in this module gave the peer its lowest error.
MIN_CROSSING_FRAMES = 2


def detect_person_boxes(video_path, points, is_tiled):
    """Return (boxes, scores) for each frame in `points`, and the CPU seconds of the detection.

    Both are cached under the stem of `video_path`.
    """

    def write_detections(path):
        start_time = time.process_time()
        frame_boxes = list(
            iter_person_boxes(detect_frames(video_path, points, is_tiled=is_tiled), min_score=0.1)
        )
        path.write_bytes(pickle.dumps((frame_boxes, time.process_time() - start_time)))

    cache_path = ensure_cached_path(f"{video_path.stem}.boxes", write_detections)
    return pickle.loads(cache_path.read_bytes())


def count_peer_crossings(video_path, points, is_tiled, lines):
    """Track people through the frames in the `points` table, and count their crossings of `lines`.

    Return the forward and backward crossings with shape (lines, 2), and the CPU seconds of
    detection and tracking together.
    """
    import supervision as sv
    from trackers import ByteTrackTracker

    frame_boxes, detection_seconds = detect_person_boxes(video_path, points, is_tiled)
    start_time = time.process_time()
    image_size = points["width"][0].as_py(), points["height"][0].as_py()
    min_score = 0.5 if is_tiled else 0.8
    tracker = ByteTrackTracker(
        frame_rate=1 / np.median(points["duration"]),
        track_activation_threshold=min_score,
        high_conf_det_threshold=min_score,
    )
    anchors = [sv.Position.BOTTOM_CENTER]
    counters = [
        sv.LineZone(sv.Point(*start), sv.Point(*end), anchors, MIN_CROSSING_FRAMES)
        for start, end in lines
    ]
    for boxes_xyxy, scores in frame_boxes:
        detections = sv.Detections(
            boxes_xyxy * np.tile(image_size, 2), None, scores, np.zeros(len(scores), int)
        )
        tracked_detections = tracker.update(detections)
        for counter in counters:
            counter.trigger(tracked_detections[tracked_detections.tracker_id >= 0])
    crossings = [(counter.in_count, counter.out_count) for counter in counters]
    return np.array(crossings), detection_seconds + time.process_time() - start_time
