"""The greedy passes of the exact search, which run in the graph and need no trie.

Both directions decode greedily. If their outputs differ, each scores the output of the other.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agree_decode.runtime.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    build_row_reversal_index,
)
from agree_decode.runtime.search.objective import Objective
from agree_decode.runtime.search.protocol import NO_FORCED_TOKEN, GreedyDecodeFunction
from agree_decode.runtime.text.vocabulary import EOS_ID


class GreedyResult(NamedTuple):
    """The better of the two greedy outputs of each source, with the bounds for its certificate."""

    tokens: IntArray  # [batch_size, steps], in reading order; all EOS if neither output is valid
    scores: FloatArray  # [batch_size, 2]
    upper_bounds: FloatArray  # [batch_size, 2]: for the outputs that a direction has not visited

    @staticmethod
    def concatenate(results: Sequence[GreedyResult]) -> GreedyResult:
        """Join `results`, which may have different numbers of steps."""
        step_count = max(result.tokens.shape[1] for result in results)
        tokens = np.zeros((sum(len(result.tokens) for result in results), step_count), np.int64)
        start = 0
        for result in results:
            tokens[start : start + len(result.tokens), : result.tokens.shape[1]] = result.tokens
            start += len(result.tokens)
        return GreedyResult(
            tokens,
            scores=np.concatenate([result.scores for result in results]),
            upper_bounds=np.concatenate([result.upper_bounds for result in results]),
        )

    def take_rows(self, rows: IntArray) -> GreedyResult:
        return GreedyResult(self.tokens[rows], self.scores[rows], self.upper_bounds[rows])

    @property
    def has_output(self) -> BoolArray:
        has_output: BoolArray = self.tokens[:, 0] != EOS_ID
        return has_output

    def get_certified_mask(self, objective: Objective) -> BoolArray:
        totals = objective.compute_weighted_sum(self.scores)
        return objective.check_certificate(self.upper_bounds, totals) & self.has_output


def run_greedy_search(
    decode_functions: Sequence[GreedyDecodeFunction],
    objective: Objective,
    step_count: int,
    *,
    max_output_lengths: IntArray,
    min_output_lengths: IntArray,
    banned_token: int | None,
) -> GreedyResult:
    """Decode `step_count` steps with the l2r and r2l `decode_functions`.

    The decoding is unconstrained. An output that is unfinished or outside the search space is
    discarded, and its direction gets the trivial upper bound of 0.
    """
    batch_indices = np.arange(len(max_output_lengths))
    forced_tokens = np.full((len(batch_indices), step_count), NO_FORCED_TOKEN)
    outputs = [decode_greedy(batch_indices, forced_tokens) for decode_greedy in decode_functions]
    tokens, token_scores, second_best_scores = (  # [batch_size, 2, step_count]
        np.stack(arrays, axis=1) for arrays in zip(*outputs, strict=True)
    )
    lengths = (tokens == EOS_ID).argmax(axis=2)  # [batch_size, 2]; 0 without an EOS
    step_mask = np.arange(step_count) <= lengths[..., None]
    tokens[~step_mask] = EOS_ID
    is_valid = (lengths >= min_output_lengths[:, None]) & (lengths <= max_output_lengths[:, None])
    if banned_token is not None:
        is_valid &= (tokens != banned_token).all(axis=2)
    tokens[~is_valid] = EOS_ID
    accumulated_scores = (token_scores * step_mask).cumsum(axis=2)
    # Any other output deviates at some step, where it scores at most the second-best token.
    deviation_scores = accumulated_scores - token_scores + second_best_scores
    upper_bounds = np.where(step_mask, deviation_scores, -np.inf).max(axis=2)

    reversed_tokens = [
        tokens[:, index][build_row_reversal_index(tokens[:, index], lengths[:, index])]
        for index in (0, 1)
    ]
    outputs_differ = (tokens[:, 0] != reversed_tokens[1]).any(axis=1)
    # [batch_size, decoding direction, scoring direction]
    scores = accumulated_scores[:, None, :, -1].repeat(2, axis=1)
    for direction_index, opposite_index in ((0, 1), (1, 0)):
        rows = np.flatnonzero(outputs_differ & is_valid[:, direction_index])
        if len(rows):
            padded_length = lengths[rows, direction_index].max() + 1
            forced_tokens = reversed_tokens[direction_index][rows, :padded_length]
            forced_scores = decode_functions[opposite_index](rows, forced_tokens).scores
            masked_scores = forced_scores * step_mask[rows, direction_index, :padded_length]
            scores[rows, direction_index, opposite_index] = masked_scores.sum(axis=1)
    totals = np.where(is_valid, objective.compute_weighted_sum(scores), -np.inf)
    best_directions = totals.argmax(axis=1)
    return GreedyResult(
        tokens=np.where(best_directions[:, None] == 0, tokens[:, 0], reversed_tokens[1]),
        scores=scores[batch_indices, best_directions],
        upper_bounds=np.where(is_valid, upper_bounds, 0),
    )
