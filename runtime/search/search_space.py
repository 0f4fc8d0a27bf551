"""The search space of one batch of sources, and batches of hypotheses in it."""

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np

from agree_decode.runtime.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    build_token_reversal_index,
    find_unique_row_indices,
)
from agree_decode.runtime.datatypes.direction import DIRECTIONS, Direction
from agree_decode.runtime.search.protocol import BeamOutput, BeamRequest, Decoder, SearchBackend
from agree_decode.runtime.search.state_trie import StateTrie
from agree_decode.runtime.text.vocabulary import EOS_ID


class HypothesisBatch(NamedTuple):
    """Finished hypotheses for any number of sources."""

    batch_indices: IntArray  # [rows]: the source of each hypothesis
    tokens: IntArray  # [rows, padded_length]: in reading order, padded with at least one EOS
    scores: FloatArray  # [rows, 2]: l2r and r2l; an upper bound where not yet computed

    @staticmethod
    def create_empty(padded_length: int) -> HypothesisBatch:
        return HypothesisBatch(
            batch_indices=np.empty(0, np.int64),
            tokens=np.empty((0, padded_length), np.int64),
            scores=np.empty((0, 2), np.float32),
        )

    @property
    def lengths(self) -> IntArray:
        lengths: IntArray = np.count_nonzero(self.tokens, axis=1)
        return lengths

    def take_rows(self, rows: IntArray | BoolArray) -> HypothesisBatch:
        return HypothesisBatch(self.batch_indices[rows], self.tokens[rows], self.scores[rows])

    def concatenate(self, suffix: HypothesisBatch) -> HypothesisBatch:
        return HypothesisBatch(
            batch_indices=np.concatenate([self.batch_indices, suffix.batch_indices]),
            tokens=np.concatenate([self.tokens, suffix.tokens]),
            scores=np.concatenate([self.scores, suffix.scores]),
        )

    def drop_duplicates(self) -> HypothesisBatch:
        """Keep the first occurrence of each (source, tokens) pair. Rows may be reordered."""
        keys = np.column_stack([self.batch_indices, self.tokens])
        return self.take_rows(find_unique_row_indices(keys))


class SearchSpace(NamedTuple):
    """The outputs that are within the length limits and do not contain `banned_token`."""

    backends: Mapping[int, SearchBackend]  # keyed by direction index: 0 is l2r, 1 is r2l
    max_output_lengths: IntArray  # [batch_size], excluding EOS
    min_output_lengths: IntArray  # [batch_size], at least 1
    banned_token: int | None = None

    @property
    def batch_size(self) -> int:
        return len(self.max_output_lengths)

    @property
    def batch_indices(self) -> IntArray:
        return np.arange(self.batch_size)

    @property
    def padded_length(self) -> int:
        return int(self.max_output_lengths.max()) + 1

    @property
    def max_hypotheses_per_chunk(self) -> int:
        """The number of hypotheses to expand between rollbacks, which bounds memory use."""
        node_count = min(backend.max_nodes_per_chunk for backend in self.backends.values())
        return max(1, node_count // self.padded_length)

    @contextmanager
    def rollback_on_exit(self) -> Iterator[None]:
        """Release the states that any backend computes inside the `with` block."""
        with ExitStack() as stack:
            for backend in self.backends.values():
                stack.enter_context(backend.rollback_on_exit())
            yield

    def run_beam_search(
        self,
        direction_index: int,
        batch_indices: IntArray,
        beam_size: int,
        *,
        min_scores: FloatArray | None = None,
        prune_margin: float = math.inf,
    ) -> tuple[HypothesisBatch, FloatArray]:
        """Find up to `beam_size` hypotheses for each source in `batch_indices`. See `BeamRequest`.

        Returns:
            The hypotheses, with a score of 0 in the opposite direction, and each source's best
            pruned score [batch_size], which bounds the score of every output that is not returned.
        """
        request = BeamRequest(
            batch_indices,
            beam_size,
            min_lengths=self.min_output_lengths,
            max_lengths=self.max_output_lengths,
            banned_token=self.banned_token,
            min_scores=min_scores,
            prune_margin=prune_margin,
        )
        output = self.backends[direction_index].run_beam_search(request)
        final_indices = np.flatnonzero(output.tokens == EOS_ID)
        tokens = _backtrack_tokens(output, final_indices, self.padded_length)
        if DIRECTIONS[direction_index] == "l2r":
            tokens = tokens[build_token_reversal_index(tokens)]
        scores = np.zeros((len(final_indices), 2), np.float32)
        scores[:, direction_index] = output.scores[final_indices]
        hypotheses = HypothesisBatch(output.batch_indices[final_indices], tokens, scores)
        return hypotheses, output.best_pruned_scores


def _backtrack_tokens(output: BeamOutput, final_indices: IntArray, padded_length: int) -> IntArray:
    """Return the tokens before each of `final_indices`, last first: [hypotheses, padded_length]."""
    parents, tokens = np.append(0, output.parents), np.append(EOS_ID, output.tokens)
    backtracked_tokens = np.zeros((len(final_indices), padded_length), np.int64)
    entries = output.parents[final_indices]
    for position in range(padded_length):
        if not entries.any():
            break
        backtracked_tokens[:, position], entries = tokens[entries], parents[entries]
    return backtracked_tokens


@contextmanager
def start_state_tries(
    decoders: Mapping[Direction, Decoder], source_ids: IntArray, top_k: int = 1
) -> Iterator[dict[int, StateTrie]]:
    """Encode `source_ids` with each decoder, and yield their tries, keyed by direction index."""
    with ExitStack() as stack:
        yield {
            DIRECTIONS.index(direction): StateTrie(
                stack.enter_context(decoder.start(source_ids, top_k)),
                len(source_ids),
                is_r2l=direction == "r2l",
            )
            for direction, decoder in decoders.items()
        }
