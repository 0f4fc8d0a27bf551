"""Batched beam search on a trie, in one direction (Algorithm 1 of the agreement paper)."""

from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np

from agree_decode.runtime.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    compute_group_ranks,
    mark_group_starts,
)
from agree_decode.runtime.search.protocol import (
    MASKED_TOKEN_COUNT,
    BeamOutput,
    BeamRequest,
    StepOutput,
)
from agree_decode.runtime.search.state_trie import StateTrie
from agree_decode.runtime.text.vocabulary import EOS_ID

# A wider beam keeps the states of one step only. Its later passes then recompute the others.
_MAX_CACHED_BEAM_SIZE = 512
_MAX_NODES_PER_CHUNK = 1 << 16


class TrieBackend:
    """The `SearchBackend` that selects on the host, and computes each distinct prefix once."""

    stops_early = True

    def __init__(self, trie: StateTrie) -> None:
        self._trie, self.max_nodes_per_chunk = trie, _MAX_NODES_PER_CHUNK

    def run_beam_search(self, request: BeamRequest) -> BeamOutput:
        is_cached = request.beam_size <= _MAX_CACHED_BEAM_SIZE
        with nullcontext() if is_cached else self._trie.rollback_on_exit():
            return _run_beam_search(self._trie, request, is_cached=is_cached)

    def score_sequences(
        self, batch_indices: IntArray, tokens: IntArray, min_scores: FloatArray | None = None
    ) -> FloatArray:
        return self._trie.score_sequences(batch_indices, tokens, min_scores)[0]

    def rollback_on_exit(self) -> AbstractContextManager[None]:
        return self._trie.rollback_on_exit()


class _Expansions(NamedTuple):
    """The candidates that enter the beam in one step, by source and then by rank."""

    rows: IntArray  # the prefix that each extends
    tokens: IntArray
    scores: FloatArray
    pruned_scores: FloatArray  # [prefixes]: a bound on the candidates of each prefix that do not


def _run_beam_search(trie: StateTrie, request: BeamRequest, *, is_cached: bool) -> BeamOutput:
    batch_indices, batch_size = request.batch_indices, len(request.max_lengths)
    free_beam_slots = np.full(batch_size, request.beam_size)
    best_pruned_scores = np.full(batch_size, -np.inf, np.float32)
    # These three arrays and `batch_indices` have one row for each unfinished prefix.
    nodes, prefix_scores = trie.roots[batch_indices], np.zeros(len(batch_indices), np.float32)
    entries, entry_count = np.zeros_like(nodes), 0
    first_scratch_node, max_row_count = trie.node_count, len(nodes) * request.beam_size
    steps: list[tuple[IntArray, IntArray, IntArray, FloatArray]] = []
    while len(batch_indices):
        rows, tokens, scores, pruned_scores = _expand_prefixes(
            trie, request, batch_indices, nodes, prefix_scores, free_beam_slots, length=len(steps)
        )
        np.maximum.at(best_pruned_scores, batch_indices, pruned_scores)
        batch_indices = batch_indices[rows]
        steps.append((batch_indices, entries[rows], tokens, scores))
        free_beam_slots -= np.bincount(batch_indices[tokens == EOS_ID], minlength=batch_size)
        unfinished = np.flatnonzero(tokens != EOS_ID)
        entries, entry_count = entry_count + 1 + unfinished, entry_count + len(rows)
        batch_indices, prefix_scores = batch_indices[unfinished], scores[unfinished]
        if is_cached:
            nodes = trie.get_children(nodes[rows[unfinished]], tokens[unfinished])
        elif len(unfinished):  # alternate between two ranges of nodes
            start = first_scratch_node + len(steps) % 2 * max_row_count
            nodes = trie.overwrite_nodes(start, nodes[rows[unfinished]], tokens[unfinished])
    batch_indices, parents, tokens, scores = map(np.concatenate, zip(*steps, strict=True))
    return BeamOutput(batch_indices, parents, tokens, scores, best_pruned_scores)


def _expand_prefixes(
    trie: StateTrie,
    request: BeamRequest,
    batch_indices: IntArray,
    nodes: IntArray,
    prefix_scores: FloatArray,
    free_beam_slots: IntArray,
    *,
    length: int,
) -> _Expansions:
    """Select the expansions of the prefixes at `nodes`, which all have `length` tokens."""

    def select_from(
        step_output: StepOutput, unlisted_bounds: FloatArray, prefixes: IntArray | slice
    ) -> _Expansions:
        """Row i of `step_output` lists tokens that follow the prefix `prefixes[i]`."""
        row_sources, row_scores = batch_indices[prefixes], prefix_scores[prefixes]
        scores, top_k_tokens = step_output
        _mask_step_output(step_output, request.min_lengths[row_sources] > length, request)
        # At the maximum length, only EOS is allowed, even if it is outside the top k.
        rows = np.flatnonzero(request.max_lengths[row_sources] == length)
        if len(rows):
            scores[rows] = unlisted_bounds[rows] = -np.inf
            eos_tokens = np.full(len(rows), EOS_ID)
            scores[rows, EOS_ID] = trie.get_token_scores(nodes[prefixes][rows], eos_tokens)
            if top_k_tokens is not None:
                top_k_tokens[rows, EOS_ID] = EOS_ID
        scores += row_scores[:, None]  # [rows, vocabulary_size or top_k]

        thresholds = _compute_score_thresholds(
            scores, row_sources, free_beam_slots, request.prune_margin
        )
        if request.min_scores is not None:
            inclusive_min_scores = np.nextafter(request.min_scores[row_sources], np.float32(np.inf))
            thresholds = np.maximum(thresholds, inclusive_min_scores)
        rows, columns = _select_expansions(scores, thresholds, row_sources, free_beam_slots)
        selected_scores = scores[rows, columns]
        scores[rows, columns] = -np.inf
        pruned_scores = np.maximum(_compute_row_max(scores), row_scores + unlisted_bounds)
        tokens = columns if top_k_tokens is None else top_k_tokens[rows, columns]
        return _Expansions(rows, tokens, selected_scores, pruned_scores)

    step_output = trie.get_step_output(nodes)
    if step_output.tokens is None:
        return select_from(step_output, np.full(len(nodes), -np.inf, np.float32), np.s_[:])
    expansions = select_from(step_output, step_output.scores[:, -1].copy(), np.s_[:])
    if not trie.has_longer_lists:
        return expansions
    # An unlisted token can enter the beam only if all the valid tokens of its list do.
    min_valid_count = step_output.scores.shape[1] - MASKED_TOKEN_COUNT
    is_exhausted = np.bincount(expansions.rows, minlength=len(nodes)) >= min_valid_count
    if not is_exhausted.any():
        return expansions
    step_output, unlisted_bounds, prefixes = _extend_lists(trie, nodes, is_exhausted)
    expansions = select_from(step_output, unlisted_bounds, prefixes)
    pruned_scores = np.full(len(nodes), -np.inf, np.float32)
    np.maximum.at(pruned_scores, prefixes, expansions.pruned_scores)
    return expansions._replace(rows=prefixes[expansions.rows], pruned_scores=pruned_scores)


def _extend_lists(
    trie: StateTrie, nodes: IntArray, is_exhausted: BoolArray
) -> tuple[StepOutput, FloatArray, IntArray]:
    """Return the step output at `nodes`, in which an exhausted node has its full top-k list.

    That list is wrapped into several rows. Also returns each row's bound on the tokens that its
    node does not list, and each row's index in `nodes`.
    """
    scores, tokens = trie.get_step_output(nodes)
    long_scores, long_tokens = trie.compute_full_lists(nodes[is_exhausted])
    assert tokens is not None and long_tokens is not None  # noqa: PT018
    width, unlisted_bounds = scores.shape[1], scores[:, -1].copy()
    unlisted_bounds[is_exhausted] = long_scores[:, -1]
    padding = ((0, 0), (0, -long_scores.shape[1] % width))
    long_scores = np.pad(long_scores, padding, constant_values=-np.inf)
    prefixes = np.arange(len(nodes)).repeat(
        np.where(is_exhausted, long_scores.shape[1] // width, 1)
    )
    scores, tokens = scores[prefixes], tokens[prefixes]
    scores[is_exhausted[prefixes]] = long_scores.reshape(-1, width)
    tokens[is_exhausted[prefixes]] = np.pad(long_tokens, padding).reshape(-1, width)
    return StepOutput(scores, tokens), unlisted_bounds[prefixes], prefixes


def _mask_step_output(
    step_output: StepOutput, is_too_short: BoolArray, request: BeamRequest
) -> None:
    """Set the scores of the banned token, and of EOS in rows that are too short, to -inf."""
    scores, tokens = step_output
    if tokens is None:
        if request.banned_token is not None:
            scores[:, request.banned_token] = -np.inf
        scores[is_too_short, EOS_ID] = -np.inf
    else:
        if request.banned_token is not None:
            scores[tokens == request.banned_token] = -np.inf
        scores[is_too_short[:, None] & (tokens == EOS_ID)] = -np.inf


def _compute_score_thresholds(
    scores: FloatArray, batch_indices: IntArray, free_beam_slots: IntArray, prune_margin: float
) -> FloatArray:
    """Return each row's minimum score for entering the beam, so that few scores need sorting."""
    row_maxima = _compute_row_max(scores)
    starts = np.flatnonzero(mark_group_starts(batch_indices))
    row_counts = np.diff(starts, append=len(batch_indices))
    # If a source has at least as many rows as free slots, the row maxima suffice to fill its beam.
    can_fill_beam = row_counts >= free_beam_slots[batch_indices[starts]]
    thresholds = np.where(can_fill_beam, np.minimum.reduceat(row_maxima, starts), -np.inf)
    thresholds = np.maximum(thresholds, np.maximum.reduceat(row_maxima, starts) - prune_margin)
    return np.maximum(thresholds, np.finfo(np.float32).min).repeat(row_counts)


def _select_expansions(
    scores: FloatArray, thresholds: FloatArray, batch_indices: IntArray, free_beam_slots: IntArray
) -> tuple[IntArray, IntArray]:
    """Return the rows and columns of the `scores` that enter the beam, by source and then rank."""
    rows, columns = np.divmod(np.flatnonzero(scores >= thresholds[:, None]), scores.shape[1])
    order = np.lexsort((-scores[rows, columns], batch_indices[rows]))
    sorted_batch_indices = batch_indices[rows[order]]
    ranks = compute_group_ranks(sorted_batch_indices)
    selected_indices = order[ranks < free_beam_slots[sorted_batch_indices]]
    return rows[selected_indices], columns[selected_indices]


def _compute_row_max(scores: FloatArray) -> FloatArray:
    # NumPy's argmax is several times faster than its max along short rows.
    maxima: FloatArray = scores[np.arange(len(scores)), scores.argmax(axis=1)]
    return maxima
