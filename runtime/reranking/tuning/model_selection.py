"""Selects the regularization by two-fold cross-validation, and estimates the held-out gain."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from agree_decode.runtime.metrics.base import Statistics
from agree_decode.runtime.metrics.significance import Comparison, run_paired_bootstrap
from agree_decode.runtime.reranking.tuning.tuning_set import TuningSet, Vector


class Regularization(NamedTuple):
    """Two settings whose meaning depends on the optimizer."""

    dense: float
    sparse: float = 0.0  # 0 excludes the sparse features


# Takes the weights to start from, or None for the decoder's. It may omit the sparse weights.
type Optimizer = Callable[[TuningSet, Vector | None, Regularization], Vector]


class _Trial(NamedTuple):
    path: tuple[Regularization, ...]  # each fit starts from the result of the previous one
    weights_by_half: Sequence[Vector | None]
    held_out_statistics: Statistics  # [lists, statistics]


def fit_with_cross_validation(
    tuning_set: TuningSet,
    optimize: Optimizer,
    dense_settings: Sequence[float] = (0.0,),
    sparse_settings: Sequence[float] = (),
) -> tuple[Vector, Comparison]:
    """Return the weights of the selected setting, and its held-out gain over the first-best.

    The dense settings are tried in order until the held-out score falls, and then the sparse ones.
    """
    list_count = len(tuning_set.list_sizes)
    half_slices = slice(0, list_count // 2), slice(list_count // 2, list_count)
    halves = list(map(tuning_set.slice_lists, half_slices))
    baseline_statistics = tuning_set.statistics[tuning_set.list_offsets]
    trials: list[_Trial] = []

    def run_trials(trial: _Trial, settings: Sequence[Regularization]) -> None:
        previous_score = -np.inf
        for setting in settings:
            weights = [
                optimize(half, start_weights, setting)
                for half, start_weights in zip(halves, trial.weights_by_half, strict=True)
            ]
            statistics = np.vstack(
                [halves[index].select_best_statistics(weights[1 - index]) for index in (0, 1)]
            )
            trials.append(trial := _Trial((*trial.path, setting), weights, statistics))
            if (score := tuning_set.metric.compute_score(statistics.sum(axis=0))) < previous_score:
                return
            previous_score = score

    def select_trial(lists: slice) -> _Trial:
        return reduce(partial(_select_better_trial, tuning_set, lists), trials)

    run_trials(
        _Trial((), [None] * 2, baseline_statistics), list(map(Regularization, dense_settings))
    )
    if tuning_set.sparse_blocks:
        dense_trial = select_trial(slice(None))
        dense_setting = dense_trial.path[-1].dense
        run_trials(dense_trial, [Regularization(dense_setting, value) for value in sparse_settings])

    first_setting, *later_settings = select_trial(slice(None)).path
    weights = optimize(tuning_set, None, first_setting)
    for setting in later_settings:
        weights = optimize(tuning_set, weights, setting)
    # Each half is scored with the setting that the other half selects, to avoid selection bias.
    held_out_statistics = np.vstack(
        [
            select_trial(half_slices[1 - index]).held_out_statistics[half_slices[index]]
            for index in (0, 1)
        ]
    )
    return weights, run_paired_bootstrap(
        tuning_set.metric, held_out_statistics, baseline_statistics
    )


def _select_better_trial(
    tuning_set: TuningSet, lists: slice, incumbent: _Trial, challenger: _Trial
) -> _Trial:
    """Keep `incumbent`, which is simpler, unless `challenger` wins by one standard error."""
    old_statistics = incumbent.held_out_statistics[lists]
    new_statistics = challenger.held_out_statistics[lists]
    old_score, gradient = tuning_set.compute_log_score(old_statistics.sum(axis=0))
    new_score, _ = tuning_set.compute_log_score(new_statistics.sum(axis=0))
    gains = (new_statistics - old_statistics) @ gradient
    standard_error = gains.std() * len(gains) ** 0.5
    return challenger if new_score - old_score > standard_error else incumbent
