from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from countcore.vision import motion
from countcore.vision.image_size import blur_image, translate_image
from tests.support.inputs.reference_images import generate_noise_image


def generate_texture(seed):
    return blur_image(generate_noise_image(seed, (48, 64)))


@given(st.integers(0, 99), st.integers(0, 63), st.integers(0, 47))
def test_block_matching_minimises_sum_of_absolute_differences(seed, x, y):
    current = motion.pad_image(generate_texture(seed))
    reference = motion.pad_image(generate_texture(seed + 100))
    block_size = motion.BLOCK_SIZE_PIXELS
    top = y + motion.PADDING_PIXELS - block_size // 2
    left = x + motion.PADDING_PIXELS - block_size // 2
    block = current[top:, left:][:block_size, :block_size].astype(int)

    def compute_cost(dx, dy):
        return np.abs(block - reference[top - dy :, left - dx :][:block_size, :block_size]).sum()

    offsets = range(-motion.SEARCH_RADIUS_PIXELS, motion.SEARCH_RADIUS_PIXELS + 1)
    costs = {shift: compute_cost(*shift) for shift in product(offsets, repeat=2)}
    best_shifts = [shift for shift in costs if costs[shift] == min(costs.values())]
    (vector,) = motion.match_blocks(current, reference, np.array([x]), np.array([y]))
    assert any(np.abs(vector - shift).max() <= 0.5 for shift in best_shifts)


@pytest.mark.parametrize("shift", [(0, 0), (3, -2), (-5.5, 0.25)])
def test_motion_vectors_recover_image_translation(shift):
    x, y = (coordinates.ravel() for coordinates in np.mgrid[16:48:4, 16:32:4])
    current = motion.pad_image(translate_image(generate_texture(0), *shift))
    reference = motion.pad_image(generate_texture(0))
    vectors = motion.match_blocks(current, reference, x, y)
    assert np.median(vectors, 0) == pytest.approx(shift, abs=0.15)
