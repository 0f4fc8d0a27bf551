"""The objective that a search maximizes, and the certificate of its maximum."""

from dataclasses import dataclass

import numpy as np

from agree_decode.runtime.arrays import BoolArray, FloatArray, IntArray
from agree_decode.runtime.datatypes.search_options import SearchOptions

# Slightly above the float32 rounding error of a sum of log-probabilities.
_TOLERANCE = 1e-5
_SINGLE_DIRECTION_WEIGHTS = {"l2r": (1.0, 0.0), "r2l": (0.0, 1.0)}


@dataclass(frozen=True)
class Objective:
    """The weighted sum of the l2r and r2l scores, divided by `(length + 1) ** length_penalty`."""

    weights: tuple[float, float]
    length_penalty: float = 0.0

    @property
    def tolerance(self) -> float:
        """The tolerance of score comparisons. Like rounding error, it scales with the weights."""
        return _TOLERANCE * sum(self.weights) / 2

    def compute_weighted_sum(self, scores: FloatArray) -> FloatArray:
        """Reduce [..., 2] to [...]. A direction of weight 0 is ignored, even at -inf."""
        weighted_sum = np.zeros(scores.shape[:-1], np.float32)
        for direction_index, weight in enumerate(self.weights):
            if weight:
                weighted_sum += weight * scores[..., direction_index]
        return weighted_sum

    def compute_length_divisors(self, lengths: IntArray) -> FloatArray:
        divisors: FloatArray = (lengths + 1).astype(np.float32) ** self.length_penalty
        return divisors

    def compute_totals(self, scores: FloatArray, lengths: IntArray) -> FloatArray:
        """Evaluate the objective on `scores` [rows, 2] and `lengths` [rows]."""
        return self.compute_weighted_sum(scores) / self.compute_length_divisors(lengths)

    def check_certificate(self, upper_bounds: FloatArray, thresholds: FloatArray) -> BoolArray:
        """Return a mask of the sources for which no unvisited output can exceed the threshold.

        `upper_bounds` [batch_size, 2] bounds each direction's score for the outputs that its
        search has not visited. `thresholds` [batch_size] is the total of the n-th best hypothesis.
        The test requires a `length_penalty` of 0.
        """
        return self.compute_weighted_sum(upper_bounds) <= thresholds + self.tolerance


def build_objective(options: SearchOptions) -> Objective:
    weights = (options.l2r_weight, options.r2l_weight)
    return Objective(_SINGLE_DIRECTION_WEIGHTS.get(options.search, weights), options.length_penalty)
