"""The resolutions at which images are analysed, and basic image filters.

Every frame is scaled to one working size, so that a view gives the same points at any resolution.
Points are detected at that size. Everything else uses the half-resolution image, which has a
quarter of the pixels and half the noise. A cell is 8 x 8 working pixels.
"""

import cv2
import numpy as np

from countcore.jit import compile_kernel
from countcore.vision.surf import CELL_SIZE_PIXELS

LONG_SIDE_PIXELS = 768
"""The longer side of the working size."""

_MIN_HALVING_RATIO = 1.9  # an image is halved while it is this many times the target size
_MAX_MEDIAN_SAMPLES_PER_AXIS = 16

Size = tuple[int, int]
"""Width and height, in pixels."""


def compute_working_size(source_size: Size) -> Size:
    """Scale `source_size` to a long side of LONG_SIDE_PIXELS, keeping its aspect ratio.

    Each side is rounded to a multiple of two cells, and is at least eight cells long.
    """
    unit_pixels = 2 * CELL_SIZE_PIXELS
    width, height = (
        max(4, round(side * LONG_SIDE_PIXELS / max(source_size) / unit_pixels)) * unit_pixels
        for side in source_size
    )
    return width, height


def downsample_by_two(image: np.ndarray) -> np.ndarray:
    """Return the rounded mean of each 2 x 2 block of a greyscale uint8 `image`."""
    return _average_2x2_blocks(np.ascontiguousarray(image))


def resize_image(image: np.ndarray, size: Size) -> np.ndarray:
    """Resize a greyscale or colour `image` to `size`, or return it as it is if it has that size.

    Repeated halving and then bilinear interpolation is several times faster than one area resize.
    """
    while (
        image.shape[1] >= _MIN_HALVING_RATIO * size[0]
        and image.shape[0] >= _MIN_HALVING_RATIO * size[1]
    ):
        height, width = image.shape[0] // 2, image.shape[1] // 2
        even_crop = image[: 2 * height, : 2 * width]
        image = cv2.resize(even_crop, (width, height), interpolation=cv2.INTER_AREA)
    return image if image.shape[1::-1] == size else cv2.resize(image, size)


def compute_cell_means(half_image: np.ndarray) -> np.ndarray:
    """Return the uint8 mean of `half_image` over each cell, which is 4 x 4 of its pixels."""
    return downsample_by_two(downsample_by_two(half_image))


def blur_image(image: np.ndarray) -> np.ndarray:
    """Return the 3 x 3 Gaussian blur of a greyscale uint8 `image`, with reflected borders."""
    return _apply_gaussian_3x3(np.ascontiguousarray(image))


def compute_gradient(image: np.ndarray) -> np.ndarray:
    """Return the morphological gradient (3 x 3 maximum minus minimum) of a uint8 `image`."""
    return _compute_range_3x3(np.ascontiguousarray(image))


@compile_kernel
def estimate_median(image: np.ndarray) -> float:
    """Return the median of a uint8 `image`, estimated from a grid of at most 16 x 16 pixels."""
    histogram = np.zeros(256, np.int64)
    for row in range(0, image.shape[0], -(-image.shape[0] // _MAX_MEDIAN_SAMPLES_PER_AXIS)):
        for column in range(0, image.shape[1], -(-image.shape[1] // _MAX_MEDIAN_SAMPLES_PER_AXIS)):
            histogram[image[row, column]] += 1
    level, cumulative_count, half_count = 0, histogram[0], histogram.sum() // 2
    while cumulative_count <= half_count:
        level += 1
        cumulative_count += histogram[level]
    return float(level)


def translate_image(image: np.ndarray, dx: float, dy: float) -> np.ndarray:
    """Return a greyscale `image` shifted by (dx, dy) pixels, with its border replicated."""
    return cv2.warpAffine(
        image, np.array([[1, 0, dx], [0, 1, dy]], float), image.shape[::-1],
        borderMode=cv2.BORDER_REPLICATE,
    )  # fmt: skip


def dilate_mask(mask: np.ndarray, row_radius: int, column_radius: int) -> np.ndarray:
    """Return a boolean `mask` dilated by `row_radius` rows and `column_radius` columns each way."""
    kernel = np.ones((2 * row_radius + 1, 2 * column_radius + 1), np.uint8)
    return cv2.dilate(mask.view(np.uint8), kernel).view(bool)


@compile_kernel
def _average_2x2_blocks(image: np.ndarray) -> np.ndarray:
    downsampled = np.empty((image.shape[0] // 2, image.shape[1] // 2), np.uint8)
    for row in range(len(downsampled)):
        upper, lower, output = image[2 * row], image[2 * row + 1], downsampled[row]
        for j in range(len(output)):
            output[j] = (upper[2 * j] + upper[2 * j + 1] + lower[2 * j] + lower[2 * j + 1] + 2) >> 2
    return downsampled


@compile_kernel
def _apply_gaussian_3x3(image: np.ndarray) -> np.ndarray:
    last_row, width = len(image) - 1, image.shape[1]
    blurred, sums = np.empty(image.shape, np.uint8), np.empty(width + 2, np.uint16)
    for row in range(len(image)):
        above = image[abs(row - 1)]
        centre = image[row]
        below = image[last_row - abs(last_row - row - 1)]
        for j in range(width):
            sums[j + 1] = above[j] + 2 * centre[j] + below[j]
        sums[0], sums[-1] = sums[2], sums[-3]
        output = blurred[row]
        for j in range(width):
            output[j] = np.uint16(sums[j] + 2 * sums[j + 1] + sums[j + 2] + 8) >> 4
    return blurred


@compile_kernel
def _compute_range_3x3(image: np.ndarray) -> np.ndarray:
    height, width = image.shape
    ranges = np.empty((height, width), np.uint8)
    high, low = np.empty(width + 2, np.uint8), np.empty(width + 2, np.uint8)
    for row in range(height):
        above, centre, below = image[max(row - 1, 0)], image[row], image[min(row + 1, height - 1)]
        for j in range(width):
            high[j + 1] = max(above[j], centre[j], below[j])
            low[j + 1] = min(above[j], centre[j], below[j])
        high[0], high[-1], low[0], low[-1] = high[1], high[-2], low[1], low[-2]
        output = ranges[row]
        for j in range(width):
            output[j] = max(high[j], high[j + 1], high[j + 2]) - min(low[j], low[j + 1], low[j + 2])
    return ranges
