"""Runs the algorithm that `SearchOptions.search` selects on one batch."""

import numpy as np

from agree_decode.runtime.arrays import BoolArray
from agree_decode.runtime.datatypes.search_options import SearchOptions
from agree_decode.runtime.search.approximate import rescore_beams, rescore_concatenations
from agree_decode.runtime.search.exact import run_exact_search
from agree_decode.runtime.search.greedy import GreedyResult
from agree_decode.runtime.search.objective import build_objective
from agree_decode.runtime.search.protocol import MASKED_TOKEN_COUNT
from agree_decode.runtime.search.search_space import HypothesisBatch, SearchSpace
from agree_decode.runtime.search.top_hypotheses import TopHypotheses

_MIN_EXACT_SEARCH_TOP_K = 64


def compute_top_k(options: SearchOptions, n_best: int) -> int:
    """Return the number of tokens that each step must return for a large vocabulary."""
    min_top_k = _MIN_EXACT_SEARCH_TOP_K if options.search == "exact" else 1
    return MASKED_TOKEN_COUNT + max(options.beam_size, n_best, min_top_k)


def run_search(
    search_space: SearchSpace,
    options: SearchOptions,
    n_best: int,
    greedy_result: GreedyResult | None = None,
) -> tuple[HypothesisBatch, BoolArray]:
    """Return the `n_best` hypotheses of each source by rank, and the mask of certified sources."""
    top_hypotheses = TopHypotheses(search_space, build_objective(options), n_best)
    beam_size = max(options.beam_size, n_best)
    if options.search == "exact":
        max_frontier = max(options.max_frontier, n_best)
        is_certified = run_exact_search(top_hypotheses, max_frontier, beam_size, greedy_result)
        return top_hypotheses.hypotheses, is_certified

    direction_indices = [0] if options.search == "vanilla" else list(search_space.backends)
    beams = {
        index: search_space.run_beam_search(
            index, search_space.batch_indices, beam_size, prune_margin=options.margin
        )[0]
        for index in direction_indices
    }
    if len(search_space.backends) == 1:
        top_hypotheses.add_candidates(beams[direction_indices[0]])
    else:
        rescore_beams(top_hypotheses, beams)
    if options.search == "polynomial":
        rescore_concatenations(top_hypotheses, beams)
    return top_hypotheses.hypotheses, np.zeros(search_space.batch_size, np.bool_)
