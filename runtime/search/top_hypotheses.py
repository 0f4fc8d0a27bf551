"""The n best hypotheses of each source under an objective."""

import math
from collections.abc import Sequence

import numpy as np

from agree_decode.runtime.arrays import compute_group_ranks
from agree_decode.runtime.search.objective import Objective
from agree_decode.runtime.search.search_space import HypothesisBatch, SearchSpace


class TopHypotheses:
    """Keeps the `n_best` best candidates of each source, and stops scoring the others early."""

    def __init__(self, search_space: SearchSpace, objective: Objective, n_best: int) -> None:
        self.search_space = search_space
        self.objective = objective
        self.n_best = n_best
        # Sorted by batch index, then by rank.
        self.hypotheses = HypothesisBatch.create_empty(search_space.padded_length)
        # [batch_size]: the total of the n-th best hypothesis, or -inf while there are fewer.
        self.thresholds = np.full(search_space.batch_size, -np.inf, np.float32)

    def add_candidates(
        self, candidates: HypothesisBatch, unscored_directions: Sequence[int] = ()
    ) -> None:
        """Merge `candidates`, whose scores in `unscored_directions` must be upper bounds."""
        row_count, chunk_size = len(candidates.tokens), self.search_space.max_hypotheses_per_chunk
        if row_count <= chunk_size or not unscored_directions:
            self._merge_candidates(candidates, unscored_directions)
            return
        for rows in np.array_split(np.arange(row_count), math.ceil(row_count / chunk_size)):
            with self.search_space.rollback_on_exit():
                self._merge_candidates(candidates.take_rows(rows), unscored_directions)

    def _merge_candidates(
        self, candidates: HypothesisBatch, unscored_directions: Sequence[int]
    ) -> None:
        for direction_index in unscored_directions:
            candidates = self._score_candidates(candidates, direction_index)
        if not len(candidates.batch_indices):
            return
        merged = self.hypotheses.concatenate(candidates).drop_duplicates()
        totals = self.objective.compute_totals(merged.scores, merged.lengths)
        order = np.lexsort((-totals, merged.batch_indices))
        ranks = compute_group_ranks(merged.batch_indices[order])
        self.hypotheses = merged.take_rows(order[ranks < self.n_best])
        last_rows = order[ranks == self.n_best - 1]
        self.thresholds[merged.batch_indices[last_rows]] = totals[last_rows]

    def _score_candidates(
        self, candidates: HypothesisBatch, direction_index: int
    ) -> HypothesisBatch:
        """Force-decode in one direction, and drop candidates that cannot reach their threshold."""
        objective = self.objective
        divisors = objective.compute_length_divisors(candidates.lengths)
        min_sums = self.thresholds[candidates.batch_indices] * divisors - objective.tolerance
        is_above_threshold = objective.compute_weighted_sum(candidates.scores) >= min_sums
        candidates = candidates.take_rows(is_above_threshold)
        candidates.scores[:, direction_index] = 0
        min_scores = None
        if weight := objective.weights[direction_index]:
            opposite_sums = objective.compute_weighted_sum(candidates.scores)
            min_scores = (min_sums[is_above_threshold] - opposite_sums) / weight
        token_scores = self.search_space.backends[direction_index].score_sequences(
            candidates.batch_indices, candidates.tokens, min_scores
        )
        candidates.scores[:, direction_index] = token_scores.sum(axis=1)
        return candidates.take_rows(candidates.scores[:, direction_index] > -np.inf)
