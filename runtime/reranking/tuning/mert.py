"""Minimum error rate training (Och, 2003), and the bilingual RNN paper's grid search."""

import numpy as np

from agree_decode.runtime.arrays import compute_group_argmax
from agree_decode.runtime.metrics.base import Statistics
from agree_decode.runtime.reranking.tuning.tuning_set import TuningSet, Vector

_MAX_SWEEPS = 6
_MIN_GAIN = 1e-3
_RESTART_NOISE_STD = 0.3
_MIN_INTERVAL_WIDTH = 1e-7  # the midpoint of a narrower interval is lost to rounding
_GRID_STEPS = np.concatenate([[0], np.geomspace(0.01, 10, 61)])


def run_grid_search(tuning_set: TuningSet, initial_weights: Vector, direction: Vector) -> Vector:
    """Add the best non-negative multiple of `direction`. Ties select the smallest multiple."""
    grid_weights: list[Vector] = [initial_weights + step * direction for step in _GRID_STEPS]
    return max(grid_weights, key=tuning_set.compute_corpus_score)


def run_mert(
    tuning_set: TuningSet,
    initial_weights: Vector,
    directions: Vector,
    restarts: int,
    generator: np.random.Generator,
) -> Vector:
    """Run coordinate ascent from `initial_weights` and from `restarts` perturbations of them.

    `directions` is [directions, features]. The optima that improve on `initial_weights` are
    averaged, which generalizes better than the highest optimum, whose score is partly noise.
    """
    baseline_score = tuning_set.compute_corpus_score(initial_weights)
    optima: list[Vector] = []
    for restart_index in range(1 + restarts):
        noise_std = _RESTART_NOISE_STD if restart_index > 0 else 0.0
        weights = initial_weights + generator.normal(0, noise_std, len(directions)) @ directions
        score = tuning_set.compute_corpus_score(weights)
        for _ in range(_MAX_SWEEPS):
            previous_score = score
            for direction in generator.permutation(directions):
                step, step_score = run_line_search(tuning_set, weights, direction)
                if step_score > score + _MIN_GAIN:
                    weights, score = weights + step * direction, step_score
            if score == previous_score:
                break
        if score > baseline_score:
            optima.append(weights / (np.std(tuning_set.feature_values @ weights) or 1))
    if not optima:
        return initial_weights
    mean_weights: Vector = np.mean(optima, axis=0)
    if tuning_set.compute_corpus_score(mean_weights) > baseline_score:
        return mean_weights
    return max(optima, key=tuning_set.compute_corpus_score)


def run_line_search(
    tuning_set: TuningSet, weights: Vector, direction: Vector
) -> tuple[float, float]:
    """Return the step along `direction` with the highest corpus score, and that score.

    The search is exact: it scores every interval between changes of a list's best candidate.
    """
    breakpoints, statistics_deltas = _compute_upper_envelopes(tuning_set, weights, direction)
    if len(breakpoints) == 1:
        return 0.0, tuning_set.compute_corpus_score(weights)
    order = breakpoints.argsort(kind="stable")
    finite_breakpoints = breakpoints[order][1:]
    # The two unbounded intervals are truncated to a width of 1.
    lower_bounds = np.append(finite_breakpoints[0] - 1, finite_breakpoints)
    upper_bounds = np.append(finite_breakpoints, finite_breakpoints[-1] + 1)
    scores = tuning_set.metric.compute_scores(statistics_deltas[order].cumsum(axis=0))
    scores[upper_bounds - lower_bounds < _MIN_INTERVAL_WIDTH] = -np.inf
    midpoints = (lower_bounds + upper_bounds) / 2
    best_index = np.lexsort((abs(midpoints), -scores))[0]
    return float(midpoints[best_index]), float(scores[best_index])


def _compute_upper_envelopes(
    tuning_set: TuningSet, weights: Vector, direction: Vector
) -> tuple[Vector, Statistics]:
    """Return each step at which a list's best candidate changes, and the change in statistics.

    A candidate's total is the line `intercept + step * slope`. The first breakpoint is -inf, with
    the corpus statistics there; the others are unsorted.
    """
    list_sizes, statistics = tuning_set.list_sizes, tuning_set.statistics
    intercepts = tuning_set.feature_values @ weights
    slopes = tuning_set.feature_values @ direction
    has_min_slope = slopes == slopes[compute_group_argmax(-slopes, list_sizes)].repeat(list_sizes)
    best_indices = compute_group_argmax(np.where(has_min_slope, intercepts, -np.inf), list_sizes)
    breakpoints = [np.array([-np.inf])]
    statistics_deltas = [statistics[best_indices].sum(axis=0, keepdims=True)]

    # Sweep all lists from the left in parallel. Only a candidate with a greater slope than its
    # list's current best can intersect the rest of the envelope.
    list_indices = np.arange(len(list_sizes)).repeat(list_sizes)
    candidate_indices = np.arange(len(slopes))
    while True:
        best_slopes = slopes[best_indices[list_indices[candidate_indices]]]
        candidate_indices = candidate_indices[slopes[candidate_indices] > best_slopes]
        if not len(candidate_indices):
            return np.concatenate(breakpoints), np.concatenate(statistics_deltas)
        current_best_indices = best_indices[list_indices[candidate_indices]]
        intersections = (intercepts[current_best_indices] - intercepts[candidate_indices]) / (
            slopes[candidate_indices] - slopes[current_best_indices]
        )
        candidate_counts = np.bincount(list_indices[candidate_indices])
        first_indices = compute_group_argmax(-intersections, candidate_counts[candidate_counts > 0])
        next_best_indices = candidate_indices[first_indices]
        breakpoints.append(intersections[first_indices])
        statistics_deltas.append(
            statistics[next_best_indices] - statistics[current_best_indices[first_indices]]
        )
        best_indices[candidate_counts.nonzero()] = next_best_indices
