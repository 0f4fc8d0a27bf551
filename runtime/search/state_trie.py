"""A prefix trie over the decoder states of one direction.

Beam search and forced decoding on the host go through this trie, so the network runs once for each
distinct prefix, regardless of how many hypotheses or passes share it.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from agree_decode.runtime.arrays import FloatArray, IntArray, build_token_reversal_index
from agree_decode.runtime.search.protocol import DecoderState, StepOutput
from agree_decode.runtime.search.trie import Trie
from agree_decode.runtime.text.vocabulary import EOS_ID


class StateTrie:
    """Nodes are rows of a `DecoderState`. Token matrices are in reading order, padded with EOS."""

    def __init__(self, decoder_state: DecoderState, batch_size: int, *, is_r2l: bool) -> None:
        self._decoder_state = decoder_state
        self._is_r2l = is_r2l
        self.node_count = batch_size
        self.has_longer_lists = decoder_state.has_longer_lists
        self._trie = Trie()
        batch_indices, start_tokens = np.arange(batch_size), np.full(batch_size, EOS_ID)
        # [node_count, 3]: parent, token and batch index. An initial state is its own parent.
        self._backpointers = np.stack([batch_indices, start_tokens, batch_indices], axis=1)
        self._scores = np.empty(0, np.float32)
        self._top_k_tokens = np.empty(0, np.int64)  # stays empty if steps score the full vocabulary
        self.roots = self._expand_nodes(batch_indices, start_tokens)

    def get_children(self, nodes: IntArray, tokens: IntArray) -> IntArray:
        """Return the child of `nodes[i]` for `tokens[i]`, and run the network on new prefixes."""
        return self._trie.get_children(nodes, tokens, self._expand_nodes)

    def overwrite_nodes(self, start: int, parents: IntArray, tokens: IntArray) -> IntArray:
        """Compute children into the nodes from `start` on. `get_children` will not find them."""
        self.node_count = start
        self._decoder_state.seek(start)
        return self._expand_nodes(parents, tokens)

    def get_step_output(self, nodes: IntArray) -> StepOutput:
        """Return a copy of the next-token log-probabilities at `nodes`."""
        tokens = self._top_k_tokens[nodes] if len(self._top_k_tokens) else None
        return StepOutput(self._scores[nodes], tokens)

    def get_token_scores(self, nodes: IntArray, tokens: IntArray) -> FloatArray:
        """Return the log-probability of `tokens[i]` at `nodes[i]`."""
        if len(self._top_k_tokens):
            return self._decoder_state.lookup_scores(nodes, tokens)
        return self._scores[nodes, tokens]

    def compute_full_lists(self, nodes: IntArray) -> StepOutput:
        """Recompute the step output at `nodes`, with the lists that `has_longer_lists` reports."""
        return self._decoder_state.compute_full_lists(*self._backpointers[nodes].T)

    def score_sequences(
        self, batch_indices: IntArray, tokens: IntArray, min_scores: FloatArray | None = None
    ) -> tuple[FloatArray, IntArray]:
        """Force-decode `tokens`, and return each token's log-probability and predicting node.

        Both arrays have the shape of `tokens`, with EOS last in either direction. Row i stops,
        with a token score of -inf, once its accumulated score is below `min_scores[i]`.
        """
        decoding_order = build_token_reversal_index(tokens) if self._is_r2l else np.s_[:, :]
        ordered_tokens = tokens[decoding_order]
        scores = np.zeros(tokens.shape, np.float32)
        visited_nodes = np.zeros(tokens.shape, np.int64)
        row_count = len(batch_indices)
        margins = np.full(row_count, np.inf, np.float32) if min_scores is None else -min_scores
        active_rows, nodes = np.arange(row_count), self.roots[batch_indices]
        for position in range(tokens.shape[1]):
            if not len(active_rows):
                break
            next_tokens = ordered_tokens[active_rows, position]
            token_log_probs = self.get_token_scores(nodes, next_tokens)
            margins = margins + token_log_probs
            is_above_threshold = margins >= 0
            scores[active_rows, position] = np.where(is_above_threshold, token_log_probs, -np.inf)
            visited_nodes[active_rows, position] = nodes
            is_unfinished = is_above_threshold & (next_tokens != EOS_ID)
            active_rows, margins = active_rows[is_unfinished], margins[is_unfinished]
            nodes = self.get_children(nodes[is_unfinished], next_tokens[is_unfinished])
        return scores[decoding_order], visited_nodes[decoding_order]

    @contextmanager
    def rollback_on_exit(self) -> Iterator[None]:
        """Remove the nodes that were added inside the `with` block, which bounds memory use."""
        node_count = self.node_count
        with self._trie.rollback_on_exit():
            yield
        self.node_count = node_count
        self._decoder_state.seek(node_count)

    def _expand_nodes(self, parents: IntArray, tokens: IntArray) -> IntArray:
        batch_indices = self._backpointers[parents, 2]
        step_output = self._decoder_state.step(parents, tokens, batch_indices)
        start = self.node_count
        backpointers = np.stack([parents, tokens, batch_indices], axis=1)
        self._backpointers = _write_rows(self._backpointers, start, backpointers)
        self._scores = _write_rows(self._scores, start, step_output.scores)
        if step_output.tokens is not None:
            self._top_k_tokens = _write_rows(self._top_k_tokens, start, step_output.tokens)
        self.node_count += len(parents)
        return np.arange(start, self.node_count)


def _write_rows[ScalarT: np.generic](
    buffer: NDArray[ScalarT], start: int, rows: NDArray[ScalarT]
) -> NDArray[ScalarT]:
    """Write `rows` at index `start`, and return `buffer`, reallocated if it was too small."""
    stop = start + len(rows)
    if stop > len(buffer):
        resized_buffer = np.empty((4 * stop, *rows.shape[1:]), rows.dtype)
        if len(buffer):
            used_rows = buffer[:start]
            resized_buffer[: len(used_rows)] = used_rows
        buffer = resized_buffer
    buffer[start:stop] = rows
    return buffer
