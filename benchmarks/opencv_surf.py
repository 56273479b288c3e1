"""Time OpenCV's SURF for `surf.py`, under Python 3.7, whose OpenCV wheel is the last with SURF.

Usage: opencv_surf.py DIRECTORY THRESHOLD OCTAVE_COUNT LAYERS_PER_OCTAVE

It reads `images.npy` in DIRECTORY, and writes `points.npz` there: each image's keypoint
coordinates, and the seconds per image of the fastest of three runs.
"""

import sys
import time

import cv2
import numpy as np

directory, threshold, octave_count, layers_per_octave = sys.argv[1:]
cv2.setNumThreads(1)
images = np.load(directory + "/images.npy")
detector = cv2.xfeatures2d.SURF_create(
    float(threshold), int(octave_count), int(layers_per_octave), False, True
)
timings_seconds = []
for _ in range(3):
    start_time = time.perf_counter()
    keypoints_by_image = [detector.detect(image) for image in images]
    timings_seconds.append((time.perf_counter() - start_time) / len(images))
np.savez(
    directory + "/points.npz",
    *([keypoint.pt for keypoint in keypoints] for keypoints in keypoints_by_image),
    seconds=min(timings_seconds),
)
