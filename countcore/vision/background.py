"""Background estimation: the scene without people, from sample frames spread over some minutes."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from countcore.time_units import MICROSECONDS_PER_SECOND
from countcore.vision.alignment import AlignmentReference, measure_brightness
from countcore.vision.frame_faults import find_largest_component, is_flat
from countcore.vision.image_size import (
    blur_image,
    compute_cell_means,
    compute_gradient,
    dilate_mask,
    downsample_by_two,
)
from countcore.vision.motion import pad_image

BACKGROUND_WINDOW_US = 300 * MICROSECONDS_PER_SECOND
"""The length of the windows of camera time within which all frames share their backgrounds."""

# How far the samples of a background extend beyond its window. An object that has been stationary
# since the first sample is background, so no stationary object is counted for over ten minutes.
SAMPLE_MARGIN_BEFORE_US = 290 * MICROSECONDS_PER_SECOND
SAMPLE_MARGIN_AFTER_US = 60 * MICROSECONDS_PER_SECOND

BACKGROUND_SAMPLE_COUNT = 24

_MIN_GROUP_SAMPLE_COUNT = 3
_MAX_BRIGHTNESS_RATIO = 1.5  # beyond it, in either direction, a group is a lighting outlier

_UNIT_CONTRAST_GRADIENT_LEVELS = 17.0  # the mean gradient of a scene of contrast 1
_GRADIENT_RATIO_RANGE = (0.25, 2)
_CONTRAST_EXPONENT = 0.7  # below 1, so that thresholds follow the scene's contrast only in part

# Two samples match in a cell if they differ by at most base * contrast + factor * noise, where
# noise is the median difference between consecutive samples.
_MATCH_TOLERANCE_BASE_LEVELS = 6.0
_MATCH_TOLERANCE_NOISE_FACTOR = 1.5

# Terms of the score that selects a cell's samples, relative to a last match that is 1 sample later.
_EARLY_MATCH_WEIGHT = 1.3  # content from before the window outranks content that arrives in it
_MATCH_COUNT_WEIGHT = 0.2
# The mean scores over these two neighbourhoods are added to a cell's score.
_NEAR_KERNEL_CELLS = (3, 3)
_FAR_KERNEL_CELLS = (15, 15)
_FAR_SCORE_WEIGHT = 2

# Flicker is change without displacement, as of a clock or a flag. A cell's change rate is the
# fraction of consecutive sample pairs that do not match in it.
_MIN_FLICKER_SAMPLE_COUNT = 9  # with fewer, flicker is indistinguishable from passers-by
_MIN_FLICKER_CHANGE_RATE = 0.6
_MIN_FLICKER_QUARTER_CHANGE_RATE = 0.5  # in every quarter of the samples
_MAX_FLICKER_AREA_FRACTION = 0.04  # of the image
# The surroundings of flicker are static: this quantile of their change rates is below the maximum.
_MAX_STATIC_CHANGE_RATE = 0.12
_STATIC_CHANGE_RATE_QUANTILE = 0.7


@dataclass(frozen=True)
class Background:
    """A background model. Images are half-resolution; masks and `stability` are per cell."""

    half_image: np.ndarray
    blurred_image: np.ndarray
    """`half_image` with the blur that frames get before they are compared with it."""
    padded_image: np.ndarray
    """`half_image` with the border that `motion.pad_image` adds."""
    edge_tolerance: np.ndarray
    """The per-pixel difference that compression and residual shake cause at edges."""
    alignment_reference: AlignmentReference
    contrast: float
    """The factor by which thresholds are scaled: 1 for a typical daylight scene."""
    flicker_mask: np.ndarray
    """The cells of objects that keep changing without moving away, such as a clock or a flag."""
    dilated_flicker_mask: np.ndarray
    """`flicker_mask`, widened to include slowly changing parts such as a clock's minute digits."""
    stability: np.ndarray
    """The fraction of samples that match the background in each cell; low where people sit."""
    ghost_mask: np.ndarray
    """The cells of objects that leave during the window. The scene behind is not foreground."""
    last_sample: np.ndarray
    """The last sample, blurred, which shows the scene behind the objects in `ghost_mask`."""


def estimate_backgrounds(sample_groups: Sequence[dict[int, np.ndarray]]) -> list[Background]:
    """Return a background for each group from `group_samples_by_mode`, largest group first.

    A group with too few samples is skipped, unless it is the largest. Featureless backgrounds come
    last, because any image can be aligned to them.
    """
    groups_by_size = sorted(sample_groups, key=len, reverse=True)
    backgrounds = [
        _estimate_background(list(group.values()))
        for rank, group in enumerate(groups_by_size)
        if rank == 0 or len(group) >= _MIN_GROUP_SAMPLE_COUNT
    ]
    return sorted(
        backgrounds, key=lambda background: is_flat(compute_cell_means(background.half_image))
    )


def group_samples_by_mode(samples: Sequence[np.ndarray]) -> list[dict[int, np.ndarray]]:
    """Group the half-resolution `samples`, given in time order, that align with each other.

    Each group maps a sample's index to its image, aligned to the group's first. There are several
    groups if the camera turned, was covered or switched to infrared, or the lights came on.
    """
    groups: list[tuple[AlignmentReference, dict[int, np.ndarray]]] = []
    for sample_index, sample in enumerate(samples):
        for reference, members in groups:
            if aligned := reference.align_image(sample):
                members[sample_index] = aligned.half_image
                break
        else:
            groups.append((AlignmentReference(sample), {sample_index: sample}))
    return [members for _, members in groups]


def find_lighting_outliers(sample_groups: Sequence[dict[int, np.ndarray]]) -> list[list[int]]:
    """Return the sample indices of each group that is much brighter or darker than the largest."""
    brightnesses = [measure_brightness(next(iter(group.values()))) for group in sample_groups]
    dominant = max(zip(map(len, sample_groups), brightnesses, strict=True), default=(0, 1))[1]
    ratios = (max(brightness / dominant, dominant / brightness) for brightness in brightnesses)
    return [
        list(group)
        for group, ratio in zip(sample_groups, ratios, strict=True)
        if ratio > _MAX_BRIGHTNESS_RATIO
    ]


def _estimate_background(samples: list[np.ndarray]) -> Background:
    """Build a background from aligned half-resolution `samples` in time order."""
    blurred_samples = [blur_image(sample) for sample in samples]
    matches = _match_sample_pairs(blurred_samples, _measure_contrast(blurred_samples[0]))
    is_selected = _select_persistent_samples(matches)
    half_image = _average_selected_samples(samples, is_selected)
    blurred_image = blur_image(half_image)
    flicker_mask = _find_flicker_cells(matches)
    return Background(
        half_image=half_image,
        blurred_image=blurred_image,
        padded_image=pad_image(half_image),
        edge_tolerance=compute_gradient(blurred_image) // 6,
        alignment_reference=AlignmentReference(half_image),
        contrast=_measure_contrast(blurred_image),
        flicker_mask=flicker_mask,
        dilated_flicker_mask=dilate_mask(flicker_mask, 1, 8),
        stability=is_selected.mean(0),
        ghost_mask=_find_ghost_cells(blurred_samples, matches, blurred_image),
        last_sample=blurred_samples[-1],
    )


def _measure_contrast(blurred_image: np.ndarray) -> float:
    """Return the contrast of `blurred_image`, which is 1 for a typical daylight scene.

    The image is halved again first, so that noise and compression hardly affect the gradient. The
    result is sublinear in it, because sunlight raises the scene's contrast more than the people's.
    """
    mean_gradient = compute_gradient(downsample_by_two(blurred_image)).mean()
    return float(
        np.clip(mean_gradient / _UNIT_CONTRAST_GRADIENT_LEVELS, *_GRADIENT_RATIO_RANGE)
        ** _CONTRAST_EXPONENT
    )


def _match_sample_pairs(samples: list[np.ndarray], contrast: float) -> np.ndarray:
    """Return whether each two samples match in each cell: (samples, samples, rows, columns)."""
    sample_count = len(samples)
    differences = np.zeros(
        (sample_count, sample_count, *compute_cell_means(samples[0]).shape), np.uint8
    )
    for i in range(sample_count):
        for j in range(i):
            differences[i, j] = differences[j, i] = compute_cell_means(
                cv2.absdiff(samples[i], samples[j])
            )
    noise_level = np.median(np.diagonal(differences, 1)) if sample_count > 1 else 0
    return np.asarray(
        differences
        <= int(
            _MATCH_TOLERANCE_BASE_LEVELS * contrast + _MATCH_TOLERANCE_NOISE_FACTOR * noise_level
        )
    )


def _select_persistent_samples(matches: np.ndarray) -> np.ndarray:
    """Mark the samples that show each cell's longest-lived content: (samples, rows, columns).

    A temporal median would absorb a person who stands still for half the time. Content that is
    visible both before and after that person spans a longer time, however briefly it is visible.
    """
    ranks = np.arange(1, len(matches) + 1, dtype=np.uint8)[:, None, None]
    last_match, first_match_from_end = (matches * ranks).max(1), (matches * ranks[::-1]).max(1)
    scores = (
        last_match
        + np.float32(_EARLY_MATCH_WEIGHT) * first_match_from_end
        + _MATCH_COUNT_WEIGHT * matches.sum(1, dtype=np.float32)
    )
    # A sample that shows the background all around a cell is more likely to show it in the cell.
    scores = np.stack(
        [
            score_map
            + cv2.blur(score_map, _NEAR_KERNEL_CELLS)
            + _FAR_SCORE_WEIGHT * cv2.blur(score_map, _FAR_KERNEL_CELLS)
            for score_map in scores
        ]
    )
    # A large occluder, such as a train, can stand for most of a short recording. A sample that
    # shows it has a large region that matches neither the first sample nor the last.
    is_occluded = [
        find_largest_component(~(sample_matches[0] | sample_matches[-1])) is not None
        for sample_matches in matches
    ]
    scores[is_occluded] = 0
    return np.take_along_axis(matches, scores.argmax(0)[None, None], 0)[0]


def _average_selected_samples(samples: list[np.ndarray], is_selected: np.ndarray) -> np.ndarray:
    """Return the uint8 image that averages, in each cell, the samples that `is_selected` marks."""
    mean = np.zeros(samples[0].shape, np.float32)
    for sample, weights in zip(samples, is_selected / is_selected.sum(0, np.float32), strict=True):
        mean += sample * cv2.resize(weights, sample.shape[::-1], interpolation=cv2.INTER_NEAREST)
    return np.rint(mean).astype(np.uint8)


def _find_flicker_cells(matches: np.ndarray) -> np.ndarray:
    """Return a mask of the small regions that change throughout, amid static surroundings."""
    flicker_mask = np.zeros(matches.shape[2:], bool)
    if len(matches) < _MIN_FLICKER_SAMPLE_COUNT:
        return flicker_mask
    is_changed = ~np.diagonal(matches, 1)
    change_rates = is_changed.mean(-1)
    min_quarter_rates = np.min(
        [quarter.mean(-1) for quarter in np.array_split(is_changed, 4, -1)], 0
    )
    seed_mask = (change_rates >= _MIN_FLICKER_CHANGE_RATE) & (
        min_quarter_rates >= _MIN_FLICKER_QUARTER_CHANGE_RATE
    )
    label_count, labels = cv2.connectedComponents(dilate_mask(seed_mask, 1, 1).view(np.uint8))
    for label in range(1, label_count):
        component = dilate_mask(labels == label, 1, 1)
        border = dilate_mask(component, 2, 2) & ~component
        if component.mean() < _MAX_FLICKER_AREA_FRACTION and _is_static(change_rates[border]):
            flicker_mask |= component | (border & dilate_mask(change_rates > 0, 1, 1))
    return flicker_mask


def _is_static(change_rates: np.ndarray) -> bool:
    return bool(np.quantile(change_rates, _STATIC_CHANGE_RATE_QUANTILE) < _MAX_STATIC_CHANGE_RATE)


def _find_ghost_cells(
    blurred_samples: list[np.ndarray], matches: np.ndarray, blurred_background: np.ndarray
) -> np.ndarray:
    """Return a mask of the cells of background objects that have left by the last sample.

    An object that arrives and stays changes its cells too, but adds edges instead of removing them.
    """
    empty_mask = np.zeros(matches.shape[2:], bool)
    if len(matches) < 2 * _MIN_GROUP_SAMPLE_COUNT:
        return empty_mask
    is_changed = ~matches[-1, : len(matches) // 3].any(0) & matches[-1, -2]
    background_gradient = compute_cell_means(compute_gradient(blurred_background)).astype(int)
    gradient_loss = background_gradient - compute_cell_means(compute_gradient(blurred_samples[-1]))
    label_count, labels = cv2.connectedComponents(dilate_mask(is_changed, 1, 1).view(np.uint8))
    cell_labels = labels.astype(int)
    has_lost_edges = np.bincount(cell_labels.ravel(), gradient_loss.ravel(), label_count) > 0
    return np.asarray(has_lost_edges.take(cell_labels) & (cell_labels > 0))
