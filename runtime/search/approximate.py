"""The vanilla, union and polynomial searches (section 3.2 of the agreement paper)."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from agree_decode.runtime.arrays import (
    FloatArray,
    IntArray,
    build_token_reversal_index,
    compute_group_ranks,
    find_unique_row_indices,
)
from agree_decode.runtime.search.search_space import HypothesisBatch, SearchSpace
from agree_decode.runtime.search.top_hypotheses import TopHypotheses

# Limits for each source, which bound the polynomial search's time and memory on long inputs.
_MAX_AFFIX_COUNT = 1024  # of each direction
_MAX_CONCATENATED_TOKENS = 1 << 18  # concatenations times the maximum output length


class _Affixes(NamedTuple):
    """The distinct prefixes of an l2r beam, or suffixes of an r2l beam, sorted by batch index."""

    batch_indices: IntArray
    tokens: IntArray  # [rows, padded_length], in reading order
    lengths: IntArray
    scores: FloatArray  # in the direction of the beam


def rescore_beams(top_hypotheses: TopHypotheses, beams: Mapping[int, HypothesisBatch]) -> None:
    """Score each beam in the opposite direction, and add it to `top_hypotheses`.

    `beams` is keyed by direction index. The vanilla search passes l2r, and the union search both.
    """
    for direction_index, beam in beams.items():
        opposite_index = 1 - direction_index
        if not top_hypotheses.search_space.backends[opposite_index].stops_early:
            top_hypotheses.add_candidates(beam, unscored_directions=[opposite_index])
            continue
        order = np.lexsort((-beam.scores[:, direction_index], beam.batch_indices))
        is_top = compute_group_ranks(beam.batch_indices[order]) < top_hypotheses.n_best
        # Rescore the top `n_best` hypotheses first. They raise `thresholds`, so forced decoding
        # stops early for most of the remaining hypotheses.
        for rows in (order[is_top], order[~is_top]):
            top_hypotheses.add_candidates(
                beam.take_rows(rows), unscored_directions=[opposite_index]
            )


def rescore_concatenations(
    top_hypotheses: TopHypotheses, beams: Mapping[int, HypothesisBatch]
) -> None:
    """Add the concatenations of l2r beam prefixes and r2l beam suffixes to `top_hypotheses`.

    The prefix's score bounds the l2r score of a concatenation, and the suffix's its r2l score, so
    nearly all pairs are pruned before their tokens are built. Of too many remaining pairs, those
    that are closest in length to the best hypothesis so far are kept.
    """
    search_space, objective = top_hypotheses.search_space, top_hypotheses.objective
    prefixes, suffixes = (_extract_affixes(search_space, index, beams[index]) for index in (0, 1))
    # The cross product of the prefixes and suffixes of each source.
    suffix_starts = np.searchsorted(suffixes.batch_indices, prefixes.batch_indices)
    suffix_stops = np.searchsorted(suffixes.batch_indices, prefixes.batch_indices, side="right")
    prefix_rows = np.arange(len(suffix_starts)).repeat(suffix_stops - suffix_starts)
    suffix_rows = suffix_starts[prefix_rows] + compute_group_ranks(prefix_rows)

    batch_indices = prefixes.batch_indices[prefix_rows]
    lengths = prefixes.lengths[prefix_rows] + suffixes.lengths[suffix_rows]
    upper_bounds = np.stack([prefixes.scores[prefix_rows], suffixes.scores[suffix_rows]], axis=1)
    min_totals = top_hypotheses.thresholds[batch_indices] - objective.tolerance
    max_totals = objective.compute_totals(upper_bounds, lengths)
    feasible_pairs = np.flatnonzero(
        (max_totals >= min_totals)
        & (lengths >= search_space.min_output_lengths[batch_indices])
        & (lengths <= search_space.max_output_lengths[batch_indices])
    )
    feasible_pairs = feasible_pairs[
        _limit_pairs(
            top_hypotheses,
            batch_indices[feasible_pairs],
            lengths[feasible_pairs],
            max_totals[feasible_pairs],
        )
    ]
    chunk_size = search_space.max_hypotheses_per_chunk
    for start in range(0, len(feasible_pairs), chunk_size):
        pairs = feasible_pairs[start : start + chunk_size]
        # Rotate each suffix right by its prefix's length, so that its padding overlaps the prefix.
        columns = np.arange(search_space.padded_length) - prefixes.lengths[prefix_rows[pairs], None]
        suffix_tokens = suffixes.tokens[suffix_rows[pairs, None], columns]
        tokens = prefixes.tokens[prefix_rows[pairs]] + suffix_tokens
        candidates = HypothesisBatch(batch_indices[pairs], tokens, upper_bounds[pairs])
        with search_space.rollback_on_exit():
            top_hypotheses.add_candidates(candidates.drop_duplicates(), unscored_directions=[0, 1])


def _limit_pairs(
    top_hypotheses: TopHypotheses, batch_indices: IntArray, lengths: IntArray, bounds: FloatArray
) -> IntArray:
    """Return the ascending indices of the pairs within `_MAX_CONCATENATED_TOKENS`."""
    max_counts = _MAX_CONCATENATED_TOKENS // top_hypotheses.search_space.max_output_lengths
    best = top_hypotheses.hypotheses
    best_lengths = best.lengths[best.batch_indices.searchsorted(batch_indices)]
    order = np.lexsort((-bounds, abs(lengths - best_lengths), batch_indices))
    ranks = compute_group_ranks(batch_indices[order])
    return np.sort(order[ranks < max_counts[batch_indices[order]]])


def _extract_affixes(
    search_space: SearchSpace, direction_index: int, beam: HypothesisBatch
) -> _Affixes:
    """Return the distinct affixes of `beam`. Those of its best hypotheses have priority."""
    beam = beam.take_rows(np.lexsort((-beam.scores[:, direction_index], beam.batch_indices)))
    scores = search_space.backends[direction_index].score_sequences(beam.batch_indices, beam.tokens)
    decoding_order = build_token_reversal_index(beam.tokens) if direction_index else np.s_[:, :]
    scores, columns = scores[decoding_order], np.arange(search_space.padded_length)
    rows, lengths = np.nonzero(columns <= beam.lengths[:, None])
    tokens = beam.tokens[decoding_order][rows] * (columns < lengths[:, None])
    indices = np.sort(find_unique_row_indices(np.column_stack([beam.batch_indices[rows], tokens])))
    indices = indices[compute_group_ranks(beam.batch_indices[rows[indices]]) < _MAX_AFFIX_COUNT]
    rows, lengths, tokens = rows[indices], lengths[indices], tokens[indices]
    accumulated_scores = scores.cumsum(axis=1) - scores  # exclusive of the token at each position
    return _Affixes(
        batch_indices=beam.batch_indices[rows],
        tokens=tokens[build_token_reversal_index(tokens)] if direction_index else tokens,
        lengths=lengths,
        scores=accumulated_scores[rows, lengths],
    )
