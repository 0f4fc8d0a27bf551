"""Compares two systems by paired bootstrap resampling (Koehn, 2004)."""

from dataclasses import dataclass

import numpy as np

from agree_decode.runtime.arrays import IntArray
from agree_decode.runtime.metrics.base import Metric, Statistics

_RESAMPLE_COUNT = 1000
_SEED = 12345


@dataclass(frozen=True)
class Comparison:
    """The result of a paired bootstrap test.

    Attributes:
        baseline: The baseline's score.
        difference: The system's score minus the baseline's.
        interval: The 95% confidence interval of `difference`.
        p_value: The two-sided p-value of `difference`.
    """

    baseline: float
    difference: float
    interval: tuple[float, float]
    p_value: float


def run_paired_bootstrap(metric: Metric, system: Statistics, baseline: Statistics) -> Comparison:
    """Compare two [items, statistics] arrays of the same items, with a fixed seed."""
    generator = np.random.default_rng(_SEED)
    item_count = len(system)

    def compute_difference(item_weights: IntArray) -> float:
        system_score = metric.compute_score(item_weights @ system)
        return system_score - metric.compute_score(item_weights @ baseline)

    differences = np.empty(_RESAMPLE_COUNT)
    for resample_index in range(_RESAMPLE_COUNT):
        indices = generator.integers(item_count, size=item_count)
        differences[resample_index] = compute_difference(np.bincount(indices, minlength=item_count))
    observed_difference = compute_difference(np.ones(item_count, np.int64))
    lower_bound, upper_bound = np.quantile(differences, [0.025, 0.975])
    # The centered differences estimate the distribution under the null hypothesis.
    null_differences = differences - differences.mean()
    extreme_count = int(np.count_nonzero(abs(null_differences) >= abs(observed_difference)))
    # The bootstrap is overconfident on few items: no permutation test gives a smaller p-value.
    min_p_value = min(1.0, 0.5 ** (np.count_nonzero((system != baseline).any(axis=1)) - 1))
    return Comparison(
        baseline=metric.compute_score(baseline.sum(axis=0)),
        difference=observed_difference,
        interval=(float(lower_bound), float(upper_bound)),
        p_value=float(max(min_p_value, (extreme_count + 1) / (_RESAMPLE_COUNT + 1))),
    )
