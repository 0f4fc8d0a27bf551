"""Samples target sentences from a scorer (section 3.2 of the bilingual RNN paper)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from agree_decode.runtime.arrays import BoolArray, IntArray, compute_group_argmax, pad_sequences
from agree_decode.runtime.bundle.scorer_manifest import ScorerTask
from agree_decode.runtime.scorer.graphs import INITIAL_STATE, ScorerState, StepInputs
from agree_decode.runtime.scorer.inputs import build_source_features, compute_bag_scales
from agree_decode.runtime.scorer.source_tables import SourceTables
from agree_decode.runtime.text.vocabulary import EOS_ID, FIRST_SYMBOL_ID, UNK_ID

_MAX_LENGTH = 250
_MIN_LENGTH_FACTOR, _MAX_LENGTH_FACTOR = 0.7, 1.5  # multiples of the sampled length


def sample_sentences(
    task: ScorerTask,
    tables: SourceTables,
    state: ScorerState,
    sources: Sequence[list[int]],
    generator: np.random.Generator,
) -> list[list[int]]:
    """Sample one sentence for each source, in reading order and without unknown words.

    A network with `task.has_eos_leak` predicts EOS only from an empty bag, so it never terminates.
    Its sentences get a length sampled from the corpus's length ratios, and end at the first
    closing token near that length. Less-one needs each word's alignment before the word is
    sampled, and uses the diagonal alignment.
    """
    batch_size = len(sources)
    features = build_source_features(task, tables, sources)
    bag_sizes = np.count_nonzero(features, axis=1)
    log_ratio_mean, log_ratio_std = task.log_length_ratio
    length_ratios = generator.lognormal(log_ratio_mean, log_ratio_std, batch_size)
    sampled_lengths = np.array(list(map(len, sources))) * length_ratios
    if task.direction == "r2l":
        sources = [source[::-1] for source in sources]
    source_ids = pad_sequences(sources, 1 + max(map(len, sources)))
    state.encode_sources(features)

    outputs: list[list[int]] = [[] for _ in sources]
    batch_indices = np.arange(batch_size)  # of the unfinished sentences
    if task.context != "none":  # an empty source gets an empty sentence
        batch_indices = batch_indices[sampled_lengths > 0]
    rows = np.full(len(batch_indices), INITIAL_STATE)
    tokens = np.full(len(batch_indices), EOS_ID)
    for length in range(1, _MAX_LENGTH + 1):
        if not len(batch_indices):
            break
        target_lengths = sampled_lengths[batch_indices]
        removed_tokens = np.zeros((len(batch_indices), 2), np.int64)
        if task.context == "less-one":
            relative_positions = (np.array([length - 1, length]) - 0.5) / target_lengths[:, None]
            removed_tokens = _gather_diagonal_tokens(source_ids[batch_indices], relative_positions)
        scales = np.ones(len(batch_indices), np.float32)
        if task.has_bag:
            removed_counts = np.count_nonzero(removed_tokens, axis=1)
            scales = compute_bag_scales(bag_sizes[batch_indices] - removed_counts)
        rows = state.append_states(
            StepInputs(np.zeros_like(rows), rows, tokens, batch_indices, removed_tokens, scales)
        )
        allow_eos = length > 1 and not task.has_eos_leak
        tokens = _sample_tokens(task, state, rows, generator, allow_eos=allow_eos)
        is_unfinished: BoolArray = tokens != EOS_ID
        for batch_index, token in zip(
            batch_indices[is_unfinished].tolist(), tokens[is_unfinished].tolist(), strict=True
        ):
            outputs[batch_index].append(token)
        if task.has_eos_leak:
            is_unfinished = ~_is_finished_by_length(task, tokens, length, target_lengths)
        batch_indices = batch_indices[is_unfinished]
        rows, tokens = rows[is_unfinished], tokens[is_unfinished]
    return [output[::-1] for output in outputs] if task.direction == "r2l" else outputs


def _is_finished_by_length(
    task: ScorerTask, tokens: IntArray, length: int, target_lengths: NDArray[np.float64]
) -> BoolArray:
    """Return [rows]: whether each sentence ends at `length`, for a network that never emits EOS."""
    if not task.closing_tokens:
        return length >= target_lengths
    has_min_length = length >= _MIN_LENGTH_FACTOR * target_lengths
    has_max_length = length >= _MAX_LENGTH_FACTOR * target_lengths
    return (np.isin(tokens, task.closing_tokens) & has_min_length) | has_max_length


def _gather_diagonal_tokens(
    source_ids: IntArray, relative_positions: NDArray[np.float64]
) -> IntArray:
    """Return [rows, 2]: the tokens at two fractions of each source's length. A duplicate is 0."""
    lengths = np.count_nonzero(source_ids, axis=1)[:, None]
    positions = (relative_positions * lengths).astype(np.int64).clip(0, lengths - 1)
    tokens = np.take_along_axis(source_ids, positions, axis=1)
    tokens[tokens[:, 0] == tokens[:, 1], 0] = 0
    return tokens


def _sample_tokens(
    task: ScorerTask,
    state: ScorerState,
    rows: IntArray,
    generator: np.random.Generator,
    *,
    allow_eos: bool,
) -> IntArray:
    """Sample a word class for each row, and then a token within it, by the Gumbel-max method."""
    class_scores = state.compute_class_scores(rows)
    # EOS and UNK are singleton classes, whose class indices equal their token ids.
    first_masked_class = UNK_ID if allow_eos else EOS_ID
    class_scores[:, first_masked_class:FIRST_SYMBOL_ID] = -np.inf
    classes = (class_scores + generator.gumbel(size=class_scores.shape)).argmax(axis=1)
    order = classes.argsort(kind="stable")
    member_scores = state.compute_member_scores(rows[order], classes[order])
    class_sizes = task.class_sizes[classes[order]]
    member_indices = compute_group_argmax(
        member_scores + generator.gumbel(size=len(member_scores)), class_sizes
    )
    tokens: IntArray = task.class_bounds[classes]
    tokens[order] += member_indices - (class_sizes.cumsum() - class_sizes)
    return tokens
