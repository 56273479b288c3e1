"""A small neural network that multiplies each point's count by a bounded factor.

It learns what geometry cannot model: reflections, counters that hide legs, seating areas. A short
recording shows one crowd in one lighting condition, and a network fitted to it generalises badly.
The regularisation toward no correction therefore weakens only as the labels cover more time.
"""

from collections.abc import Callable

import numpy as np

from countcore.datasets.labelled_frames import LabelledFrames
from countcore.frozen_model import FrozenModel
from countcore.geometry.perspective import Perspective
from countcore.vision.image_size import LONG_SIDE_PIXELS

MAX_LOG_FACTOR = 3.0
"""The bound on the absolute value of the factor's natural logarithm."""

# Labels must fall in this many distinct time bins to be diverse enough for a scene-specific fit.
TIME_BIN_SECONDS = 20
MIN_TIME_BINS = 12

_HIDDEN_UNIT_COUNT = 16
_L2_PENALTY = 4.0  # before division by the labels' coverage of time
_TOTAL_LOSS_WEIGHT = 0.2  # of the error in frame totals, relative to that in density maps
_DENSITY_CELL_PIXELS = 32
_DENSITY_SIGMA_CELLS = 1.2  # the tolerance in position between predictions and labels
_MAX_ITERATIONS = 300
_CLIPPED_FRACTION = 0.005  # of each feature's values, at each end of its range
_INITIAL_WEIGHT_STD = 0.2


class CorrectionNetwork(FrozenModel):
    """A perceptron with one hidden tanh layer, which maps a point's features to a factor."""

    low: list[float]
    """The lower bound of each feature's training range. Features are clipped to that range."""
    high: list[float]
    """The upper bound of each feature's training range, which is mapped to [-2, 2]."""
    hidden: list[list[float]]
    """For each hidden unit, one weight per feature followed by the bias."""
    output: list[float]
    """One weight per hidden unit, followed by the bias."""

    def predict_factors(self, features: np.ndarray) -> np.ndarray:
        """Return each point's correction factor, from `features` of shape (features, points)."""
        hidden_weights = np.array(self.hidden, np.float32)
        output_weights = np.array(self.output, np.float32)
        inputs = _normalise_features(features, np.array(self.low), np.array(self.high))
        return np.asarray(
            np.exp(MAX_LOG_FACTOR * _run_forward_pass(inputs, hidden_weights, output_weights)[1])
        )


def fit_correction(
    examples: LabelledFrames,
    perspective: Perspective,
    point_counts: np.ndarray,
    features: np.ndarray,
) -> CorrectionNetwork | None:
    """Fit a network by L-BFGS that corrects the predicted `point_counts` of `examples`.

    `features` has shape (features, points). Return None if `examples` has no people, or covers
    fewer than MIN_TIME_BINS time bins.
    """
    from scipy.optimize import minimize

    time_bin_count = len(np.unique(examples.times_seconds // TIME_BIN_SECONDS))
    if time_bin_count < MIN_TIME_BINS or not examples.person_counts.any():
        return None
    low, high = np.quantile(features, [_CLIPPED_FRACTION, 1 - _CLIPPED_FRACTION], axis=1)
    inputs = _normalise_features(features, low, high)
    point_counts = point_counts.astype(np.float32)
    compute_loss = _build_loss_function(examples, perspective)
    penalty = _L2_PENALTY / (time_bin_count * len(np.unique(examples.times_seconds // 2)))

    def unpack_parameters(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hidden_weights, output_weights = np.split(
            parameters.astype(np.float32), [-_HIDDEN_UNIT_COUNT - 1]
        )
        return hidden_weights.reshape(_HIDDEN_UNIT_COUNT, -1), output_weights

    def compute_objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the regularised loss and its gradient, by backpropagation."""
        hidden_weights, output_weights = unpack_parameters(parameters)
        activations, outputs = _run_forward_pass(inputs, hidden_weights, output_weights)
        corrected_counts = point_counts * np.exp(MAX_LOG_FACTOR * outputs)
        loss, deltas = compute_loss(corrected_counts)
        deltas = deltas.astype(np.float32) * corrected_counts * (1 - outputs**2)
        output_gradient = activations @ deltas
        activations *= activations  # squared in place, for the derivative of tanh
        hidden_gradient = output_weights[:-1, None] * (
            inputs @ deltas - (activations * deltas) @ inputs.T
        )
        penalised = np.append(parameters[:-1], 0)  # the output bias is not regularised
        gradient = np.concatenate([hidden_gradient.ravel(), output_gradient, [deltas.sum()]])
        return loss + penalty * penalised @ penalised, gradient + 2 * penalty * penalised

    initial_parameters = np.random.default_rng(0).normal(
        0, _INITIAL_WEIGHT_STD, _HIDDEN_UNIT_COUNT * (len(inputs) + 1) + 1
    )
    fitted_parameters = minimize(
        compute_objective,
        initial_parameters,
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": _MAX_ITERATIONS},
    ).x
    hidden_weights, output_weights = unpack_parameters(fitted_parameters)
    return CorrectionNetwork(
        low=low.tolist(),
        high=high.tolist(),
        hidden=hidden_weights.tolist(),
        output=output_weights.tolist(),
    )


def _normalise_features(features: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Map `features` from [low, high] to [-2, 2], clip, and append a row of ones for the bias."""
    centre, scale = ((low + high) / 2)[:, None], (4 / (high - low + 1e-6))[:, None]
    inputs = np.ones((len(features) + 1, features.shape[1]), np.float32)
    np.clip((features - centre.astype(np.float32)) * scale.astype(np.float32), -2, 2, inputs[:-1])
    return inputs


def _run_forward_pass(
    inputs: np.ndarray, hidden_weights: np.ndarray, output_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the hidden activations, of shape (units, points), and the outputs in (-1, 1)."""
    activations = np.tanh(hidden_weights @ inputs)
    outputs = np.tanh((output_weights[:-1] @ activations + output_weights[-1]) / MAX_LOG_FACTOR)
    return activations, outputs


def _build_loss_function(
    examples: LabelledFrames, perspective: Perspective
) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
    """Return a function from per-point counts to the squared error per person and its gradient.

    The error is that of frame totals plus, on frames with positions, that of blurred density maps.
    """
    from scipy.ndimage import gaussian_filter1d

    grid_size = LONG_SIDE_PIXELS // _DENSITY_CELL_PIXELS
    blur_matrix = gaussian_filter1d(np.eye(grid_size, dtype=np.float32), _DENSITY_SIGMA_CELLS)

    def find_cell_indices(frame_indices: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        rows, columns = (
            np.clip(coordinates // _DENSITY_CELL_PIXELS, 0, grid_size - 1).astype(int)
            for coordinates in (y, x)
        )
        return np.asarray((frame_indices * grid_size + rows) * grid_size + columns)

    def build_density_maps(cell_indices: np.ndarray, counts: np.ndarray | None) -> np.ndarray:
        sums = np.bincount(cell_indices, counts, len(examples.person_counts) * grid_size**2)
        return sums.reshape(-1, grid_size, grid_size).astype(np.float32)

    *body_samples, sample_weight = examples.sample_body_points(perspective)
    true_density = sample_weight * build_density_maps(find_cell_indices(*body_samples), None)
    person_total = examples.person_counts.sum()
    point_cell_indices = find_cell_indices(
        examples.points.frame_indices, examples.points["x"], examples.points["y"]
    )
    gram_matrix = blur_matrix.T @ blur_matrix
    gram_matrix = gram_matrix / gram_matrix[grid_size // 2, grid_size // 2]
    has_positions = examples.has_positions[:, None, None]

    def compute_loss(point_counts: np.ndarray) -> tuple[float, np.ndarray]:
        density = build_density_maps(point_cell_indices, point_counts)
        total_errors = density.sum((1, 2)) - examples.person_counts
        residuals = (density - true_density) * has_positions
        blurred_residuals = gram_matrix @ residuals @ gram_matrix
        density_loss = (residuals * blurred_residuals).sum(dtype=float)
        loss = density_loss + _TOTAL_LOSS_WEIGHT * total_errors @ total_errors
        cell_gradient = (
            2
            * (blurred_residuals + _TOTAL_LOSS_WEIGHT * total_errors[:, None, None])
            / person_total
        )
        return loss / person_total, cell_gradient.ravel()[point_cell_indices]

    return compute_loss
