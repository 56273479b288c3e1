"""The peer for speed: the usual way to count, with a nano YOLO on every analysed frame.

Only its time is measured. That does not depend on its weights, so it is exported untrained.
Ultralytics is under the AGPL, so it has a separate environment, whose interpreter is $YOLO_PYTHON.
"""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import av
import cv2
import numpy as np
import onnxruntime

from benchmarks.measure import decode_partition, ensure_cached_path, time_on_cores
from countcore.vision.frame_sampling import DEFAULT_RATE_FPS

LONG_SIDE_PIXELS = 640
STRIDE_PIXELS = 32  # each side of the model's input is a multiple of this
PADDING_GREY_LEVEL = 114


def time_yolo(video_path, core_count):
    """Return the seconds to decode a video and run YOLO on it, on `core_count` cores.

    Loading the model is not timed.
    """
    with av.open(str(video_path)) as container:
        stream = container.streams.video[0]
        size = stream.width, stream.height
    scaled_size = [round(side * LONG_SIDE_PIXELS / max(size)) for side in size]
    padded_size = [-(-side // STRIDE_PIXELS) * STRIDE_PIXELS for side in scaled_size]
    model_path = _ensure_onnx_model(*padded_size)
    return time_on_cores(
        _time_partition_detection, core_count, video_path, model_path, scaled_size, padded_size
    )


def _ensure_onnx_model(width, height):
    """Return the path of the cached model for an input of `width` by `height` pixels."""

    def export_model(path):
        if "YOLO_PYTHON" not in os.environ:
            raise SystemExit(
                "YOLO_PYTHON must name a Python with Ultralytics: see docs/performance.md"
            )
        arguments = [Path(__file__).with_name("export_yolo.py"), path, str(width), str(height)]
        with tempfile.TemporaryDirectory(dir=path.parent) as directory:
            interpreter = Path(os.environ["YOLO_PYTHON"]).absolute()
            subprocess.run(
                [interpreter, *arguments], cwd=directory, check=True, capture_output=True
            )

    return ensure_cached_path(f"yolo26n-{width}x{height}.onnx", export_model)


def _time_partition_detection(
    partition_index, partition_count, video_path, model_path, scaled_size, padded_size
):
    """Return the seconds to decode one partition and detect at DEFAULT_RATE_FPS, on one thread."""
    cv2.setNumThreads(1)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model_path, options, ["CPUExecutionProvider"])
    letterbox = np.full((padded_size[1], padded_size[0], 3), PADDING_GREY_LEVEL, np.uint8)
    session.run(None, {"images": cv2.dnn.blobFromImage(letterbox)})  # warm-up

    start_time = time.perf_counter()
    last_sample_index = None
    for frame in decode_partition(video_path, partition_index, partition_count):
        if (sample_index := int(frame.time * DEFAULT_RATE_FPS)) != last_sample_index:
            last_sample_index = sample_index
            # Scaling before the colour conversion is the cheapest order.
            scaled_frame = frame.reformat(
                *scaled_size, "rgb24", interpolation="FAST_BILINEAR", threads=1
            )
            letterbox[: scaled_size[1], : scaled_size[0]] = scaled_frame.to_ndarray()
            session.run(None, {"images": cv2.dnn.blobFromImage(letterbox, 1 / 255)})
    return time.perf_counter() - start_time
