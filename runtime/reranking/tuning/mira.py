"""Batch k-best MIRA (Cherry and Foster, 2012), with averaged weights."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from agree_decode.runtime.reranking.tuning.model_selection import Regularization
from agree_decode.runtime.reranking.tuning.tuning_set import TuningSet, Vector

# In the order of trial: the limit C on a step, and the sparse features' step relative to it.
MAX_STEPS = (0.003, 0.01, 0.03)
SPARSE_STEP_RATIOS = (0.1, 0.3, 1.0)
_EPOCH_COUNT = 10
_MARGIN_PER_POINT = 0.2  # for one point of the metric in one sentence


def run_mira(
    tuning_set: TuningSet, start_weights: Vector | None, regularization: Regularization, seed: int
) -> Vector:
    """Separate each list's hope candidate from its fear candidate by their difference in gain.

    A candidate's gain is the corpus score with the other lists' current best candidates.
    """
    list_count, dense_count = len(tuning_set.list_sizes), tuning_set.feature_values.shape[1]
    scales = tuning_set.feature_scales[: None if regularization.sparse else dense_count]
    step_scales = scales**2
    step_scales[dense_count:] *= regularization.sparse
    weights = scales * tuning_set.scale_weights(start_weights, len(scales))
    lower_bounds, upper_bounds = tuning_set.compute_scaled_bounds(dense_count)
    is_variable = scales[:dense_count] > 0
    bounds = np.array([lower_bounds, upper_bounds]) * np.where(is_variable, scales[:dense_count], 1)
    lists = list(_build_list_matrices(tuning_set, with_sparse=bool(regularization.sparse)))
    best_statistics = tuning_set.select_best_statistics(weights)
    corpus_statistics = best_statistics.sum(axis=0)
    generator = np.random.default_rng(seed)
    # The mean of all iterates is `weights - timed_updates / step_count`.
    timed_updates, step_count = np.zeros_like(weights), 0
    for _ in range(_EPOCH_COUNT):
        for list_index in generator.permutation(list_count):
            rows, columns, sparse_values = lists[list_index]
            dense_values, old_weights = tuning_set.feature_values[rows], weights[columns]
            totals = dense_values @ old_weights[:dense_count]
            if sparse_values is not None:
                totals += sparse_values @ old_weights[dense_count:]
            statistics = tuning_set.statistics[rows]
            corpus_statistics -= best_statistics[list_index]
            scores = tuning_set.metric.compute_scores(corpus_statistics + statistics)
            gains = _MARGIN_PER_POINT * list_count * scores
            best_statistics[list_index] = statistics[totals.argmax()]
            corpus_statistics += best_statistics[list_index]

            hope, fear = (totals + gains).argmax(), (totals - gains).argmax()
            loss = gains[hope] - gains[fear] - (totals[hope] - totals[fear])
            difference = dense_values[hope] - dense_values[fear]
            if sparse_values is not None:
                selector = np.zeros(len(totals))
                selector[hope], selector[fear] = 1, -1
                difference = np.append(difference, selector @ sparse_values)
            direction = step_scales[columns] * difference
            if loss > 0 and (squared_norm := direction @ difference) > 0:
                new_weights = (
                    old_weights + min(regularization.dense, loss / squared_norm) * direction
                )
                new_weights[:dense_count] = new_weights[:dense_count].clip(*bounds)
                weights[columns] = new_weights
                timed_updates[columns] += step_count * (new_weights - old_weights)
            step_count += 1
    mean_weights: Vector = weights - timed_updates / step_count
    return mean_weights


def _build_list_matrices(
    tuning_set: TuningSet, *, with_sparse: bool
) -> Iterator[tuple[slice, Any, Any]]:
    """Yield each list's rows, the indices of the weights that it uses, and its sparse values."""
    dense_count = tuning_set.feature_values.shape[1]
    blocks, block_start, block_stop = iter(tuning_set.sparse_blocks), 0, 0
    for start, size in zip(tuning_set.list_offsets, tuning_set.list_sizes, strict=True):
        rows = slice(start, start + size)
        if not with_sparse:
            yield rows, np.arange(dense_count), None
            continue
        if start == block_stop:
            block = next(blocks)
            block_start, block_stop = start, start + block.shape[0]
        matrix = block[start - block_start : start - block_start + size]
        columns, indices = np.unique(matrix.indices, return_inverse=True)
        arrays = matrix.data, indices.astype(np.int32), matrix.indptr
        values = sparse.csr_array(arrays, (size, len(columns)))
        yield rows, np.append(np.arange(dense_count), dense_count + columns), values
