"""Exact agreement search by branch and bound. docs/exact-search.md has the proof."""

import numpy as np

from agree_decode.runtime.arrays import BoolArray, FloatArray, IntArray
from agree_decode.runtime.search.greedy import GreedyResult
from agree_decode.runtime.search.search_space import HypothesisBatch
from agree_decode.runtime.search.top_hypotheses import TopHypotheses

_BEAM_GROWTH_FACTOR = 8


def run_exact_search(
    top_hypotheses: TopHypotheses,
    max_frontier: int,
    fallback_beam_size: int,
    greedy_result: GreedyResult | None,
) -> BoolArray:
    """Fill `top_hypotheses` with the optimal outputs, and return the mask of certified sources.

    `greedy_result` replaces the first pair of passes. A source that is uncertified at a beam size
    of `max_frontier` also gets unpruned beams of `fallback_beam_size`, so that its result is
    never worse than that of the union search.
    """
    search = _BranchAndBound(top_hypotheses)
    beam_size = min(top_hypotheses.n_best, max_frontier)
    if greedy_result is None:
        search.run_passes(top_hypotheses.search_space.batch_indices, beam_size)
    else:
        search.initialize_from_greedy(greedy_result)
    while beam_size < max_frontier:
        beam_size = min(beam_size * _BEAM_GROWTH_FACTOR, max_frontier)
        search.search_uncertified_sources(beam_size)
    search.search_uncertified_sources(min(fallback_beam_size, max_frontier), use_min_scores=False)
    return search.get_certified_mask()


class _BranchAndBound:
    def __init__(self, top_hypotheses: TopHypotheses) -> None:
        self._top_hypotheses = top_hypotheses
        self._search_space, self._objective = top_hypotheses.search_space, top_hypotheses.objective
        # [batch_size, 2]: bounds on the scores of the outputs that a direction has not visited.
        self._upper_bounds = np.zeros((self._search_space.batch_size, 2), np.float32)

    def get_certified_mask(self) -> BoolArray:
        thresholds = self._top_hypotheses.thresholds
        return self._objective.check_certificate(self._upper_bounds, thresholds)

    def initialize_from_greedy(self, greedy_result: GreedyResult) -> None:
        search_space = self._search_space
        greedy_tokens = greedy_result.tokens[:, : search_space.padded_length]
        tokens = np.zeros((search_space.batch_size, search_space.padded_length), np.int64)
        tokens[:, : greedy_tokens.shape[1]] = greedy_tokens
        candidates = HypothesisBatch(search_space.batch_indices, tokens, greedy_result.scores)
        self._top_hypotheses.add_candidates(candidates.take_rows(greedy_result.has_output))
        self._upper_bounds = greedy_result.upper_bounds.copy()

    def search_uncertified_sources(self, beam_size: int, *, use_min_scores: bool = True) -> None:
        batch_indices = np.flatnonzero(~self.get_certified_mask())
        chunk_size = max(1, self._search_space.max_hypotheses_per_chunk // beam_size)
        for start in range(0, len(batch_indices), chunk_size):
            with self._search_space.rollback_on_exit():
                chunk = batch_indices[start : start + chunk_size]
                self.run_passes(chunk, beam_size, use_min_scores=use_min_scores)

    def run_passes(
        self, batch_indices: IntArray, beam_size: int, *, use_min_scores: bool = True
    ) -> None:
        """Run one beam search in each direction, and tighten the upper bounds after each."""
        for direction_index, opposite_index in ((0, 1), (1, 0)):
            if not self._objective.weights[direction_index]:
                continue
            batch_indices = batch_indices[~self.get_certified_mask()[batch_indices]]
            if not len(batch_indices):
                return
            candidates, best_pruned_scores = self._search_space.run_beam_search(
                direction_index,
                batch_indices,
                beam_size,
                min_scores=self._compute_min_scores(direction_index) if use_min_scores else None,
            )
            opposite_bounds = self._upper_bounds[candidates.batch_indices, opposite_index]
            candidates.scores[:, opposite_index] = opposite_bounds
            self._top_hypotheses.add_candidates(candidates, unscored_directions=[opposite_index])
            bounds = np.minimum(self._upper_bounds[:, direction_index], best_pruned_scores)
            self._upper_bounds[batch_indices, direction_index] = bounds[batch_indices]

    def _compute_min_scores(self, direction_index: int) -> FloatArray:
        """Return the score at or below which a pass may prune a prefix: [batch_size].

        The weighted minimum scores of both directions must sum to the threshold. They are equal,
        unless the opposite direction's upper bound is already below that value.
        """
        weights, thresholds = self._objective.weights, self._top_hypotheses.thresholds
        opposite_index = 1 - direction_index
        min_scores: FloatArray = thresholds / sum(weights)
        if weights[opposite_index]:
            opposite_bounds = weights[opposite_index] * self._upper_bounds[:, opposite_index]
            with np.errstate(invalid="ignore"):  # -inf minus -inf, for an exhausted search space
                remainders = thresholds - opposite_bounds
            min_scores = np.fmax(min_scores, remainders / weights[direction_index])
        return min_scores
