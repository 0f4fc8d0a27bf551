"""Minimum risk training: maximizes the metric of the expected statistics, which is smooth."""

import numpy as np
from scipy import optimize

from agree_decode.runtime.reranking.tuning.model_selection import Regularization
from agree_decode.runtime.reranking.tuning.tuning_set import TuningSet, Vector

# L2 penalties on the scaled weights, in the order of trial. A weaker dense penalty sharpens the
# softmax, which long lists need. A sparse penalty is divided by the number of lists.
DENSE_PENALTIES = (1e-4, 1e-5, 1e-6)
SPARSE_PENALTIES = (0.3, 0.1, 0.03, 0.01, 0.003)
# The first step of bounded L-BFGS is at most the gradient, and too small a gain ends the search.
_LOSS_SCALE = 1000
_MAX_ITERATIONS = 100
_MIN_GAIN = 1e-7


def maximize_expected_score(
    tuning_set: TuningSet, start_weights: Vector | None, regularization: Regularization
) -> Vector:
    """Optimize the weights under a softmax over the totals of each list, by L-BFGS."""
    offsets, list_sizes = tuning_set.list_offsets, tuning_set.list_sizes
    dense_count = tuning_set.feature_values.shape[1]
    scales = tuning_set.feature_scales[: None if regularization.sparse else dense_count]
    penalties = np.full(len(scales), regularization.sparse / len(list_sizes))
    penalties[:dense_count] = regularization.dense

    def compute_loss(point: Vector) -> tuple[float, Vector]:
        totals = tuning_set.compute_totals(point * scales)
        posteriors = np.exp(totals - np.maximum.reduceat(totals, offsets).repeat(list_sizes))
        posteriors /= np.add.reduceat(posteriors, offsets).repeat(list_sizes)
        log_score, statistics_gradient = tuning_set.compute_log_score(
            posteriors @ tuning_set.statistics
        )
        gains = tuning_set.statistics @ statistics_gradient
        gains -= np.add.reduceat(posteriors * gains, offsets).repeat(list_sizes)
        gradient = scales * tuning_set.sum_features(posteriors * gains, len(scales))
        loss = float(penalties @ point**2) - log_score
        return _LOSS_SCALE * loss, _LOSS_SCALE * (2 * penalties * point - gradient)

    point = tuning_set.scale_weights(start_weights, len(scales))
    result = optimize.minimize(
        compute_loss,
        point,
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(*tuning_set.compute_scaled_bounds(len(scales))),
        options={"maxiter": _MAX_ITERATIONS, "ftol": _MIN_GAIN, "gtol": _MIN_GAIN},
    )
    weights: Vector = result.x * scales
    return weights
