"""Builds a scorer's input arrays from token ids, for both training and scoring."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from agree_decode.runtime.arrays import (
    FloatArray,
    IntArray,
    RaggedArray,
    build_row_reversal_index,
    compute_group_ranks,
    pad_sequences,
)
from agree_decode.runtime.bundle.scorer_manifest import ScorerTask
from agree_decode.runtime.datatypes.nbest import AlignmentLinks
from agree_decode.runtime.datatypes.nbest_tables import LinkTable
from agree_decode.runtime.scorer.source_tables import SourceTables
from agree_decode.runtime.text.vocabulary import EOS_ID, UNK_ID


class EncodedNBest(NamedTuple):
    """A source and some of its translations, as token ids in reading order."""

    source: list[int]
    targets: Sequence[list[int]]
    alignments: Sequence[AlignmentLinks | None]  # None: align with `SourceTables.align_targets`


class EncodedBatch(NamedTuple):
    """The targets of several sources as arrays, with one row per target, in reading order."""

    sources: Sequence[list[int]]
    batch_indices: IntArray  # [rows]: the index of each target's source, nondecreasing
    targets: RaggedArray
    links: LinkTable  # a row that is not aligned is aligned by `SourceTables.align_targets`

    @classmethod
    def from_lists(cls, lists: Sequence[EncodedNBest]) -> Self:
        list_sizes = [len(nbest_list.targets) for nbest_list in lists]
        targets = [target for nbest_list in lists for target in nbest_list.targets]
        alignments = [alignment for nbest_list in lists for alignment in nbest_list.alignments]
        return cls(
            sources=[nbest_list.source for nbest_list in lists],
            batch_indices=np.arange(len(lists)).repeat(list_sizes),
            targets=RaggedArray.from_sequences(targets),
            links=LinkTable.from_alignments(alignments),
        )

    def take_rows(self, rows: IntArray) -> EncodedBatch:
        """Return the ascending `rows`, with only their sources."""
        source_indices, batch_indices = np.unique(self.batch_indices[rows], return_inverse=True)
        new_rows = np.full(len(self.batch_indices), -1)
        new_rows[rows] = np.arange(len(rows))
        is_aligned, link_rows, *positions = self.links
        keep_mask = new_rows[link_rows] >= 0
        return EncodedBatch(
            sources=[self.sources[index] for index in source_indices.tolist()],
            batch_indices=batch_indices,
            targets=self.targets.take_rows(rows),
            links=LinkTable(
                is_aligned[rows],
                new_rows[link_rows[keep_mask]],
                *(side_positions[keep_mask] for side_positions in positions),
            ),
        )


class ScorerInputs(NamedTuple):
    """A batch with one row per target, and steps in the scorer's direction.

    The context vector of a step is `scales * (source features - removed_tokens)`.
    """

    features: IntArray | FloatArray  # [sources, width]: see `build_source_features`
    batch_indices: IntArray  # [rows]: the index of each target's source
    targets: IntArray  # [rows, steps], padded with EOS_ID
    lengths: IntArray  # [rows]: the number of steps, including EOS
    removed_tokens: IntArray  # [rows, steps, max_removed]: distinct source tokens, padded with 0
    scales: FloatArray  # [rows, steps]


def build_source_features(
    task: ScorerTask, tables: SourceTables, sources: Sequence[list[int]]
) -> IntArray | FloatArray:
    """Return [sources, width]: token ids, distinct token ids for a bag, or topic posteriors."""
    if task.has_bag:
        sources = [sorted(set(source)) for source in sources]
    elif task.context == "attention":  # the attention softmax needs at least one position
        sources = [source or [UNK_ID] for source in sources]
    source_ids = pad_sequences(sources, max(1, *map(len, sources)))
    return tables.compute_topic_posteriors(source_ids) if task.context == "topics" else source_ids


def compute_bag_scales(bag_sizes: IntArray) -> FloatArray:
    """Return the weight of a word in each bag: 1 / size, or 0 for an empty bag."""
    return np.where(bag_sizes > 0, 1 / np.maximum(bag_sizes, 1), 0).astype(np.float32)


def build_scorer_inputs(
    task: ScorerTask, tables: SourceTables, lists: Sequence[EncodedNBest]
) -> ScorerInputs:
    return build_batch_inputs(task, tables, EncodedBatch.from_lists(lists))


def build_batch_inputs(task: ScorerTask, tables: SourceTables, batch: EncodedBatch) -> ScorerInputs:
    """Pad the targets of `batch`, and compute the source context of each step."""
    features = build_source_features(task, tables, batch.sources)
    batch_indices, lengths = batch.batch_indices, batch.targets.lengths
    targets = np.zeros((len(lengths), lengths.max() + 1), np.int64)
    targets[:, :-1] = batch.targets.to_padded()
    aligned_tokens = np.zeros((*targets.shape, 0), np.int64)
    if task.context == "less-one":
        aligned_tokens = _gather_aligned_tokens(tables, batch, targets)
    if task.direction == "r2l":
        reversal_index = build_row_reversal_index(targets, lengths)
        targets, aligned_tokens = targets[reversal_index], aligned_tokens[reversal_index]

    removed_tokens = aligned_tokens
    if aligned_tokens.size:
        removed_tokens = _compute_removed_tokens(aligned_tokens)
    scales = np.ones(targets.shape, np.float32)
    if task.has_bag:
        full_bag_sizes = np.count_nonzero(features, axis=1)[batch_indices, None]
        bag_sizes = full_bag_sizes - np.count_nonzero(removed_tokens, axis=2)
        if task.empties_bag:
            bag_sizes[targets == EOS_ID] = 0
        scales = compute_bag_scales(bag_sizes)
    return ScorerInputs(
        features=features,
        batch_indices=batch_indices,
        targets=targets,
        lengths=lengths + 1,
        removed_tokens=removed_tokens,
        scales=scales,
    )


def _gather_aligned_tokens(
    tables: SourceTables, batch: EncodedBatch, targets: IntArray
) -> IntArray:
    """Return [rows, steps, max_links]: the source tokens that each target token is aligned to."""
    sources, batch_indices = batch.sources, batch.batch_indices
    is_aligned, link_rows, source_positions, target_positions = batch.links
    source_ids = pad_sequences(sources, max(map(len, sources)))
    link_tokens = source_ids[batch_indices[link_rows], source_positions]
    flat_indices = link_rows * targets.shape[1] + target_positions
    order = flat_indices.argsort()
    ranks = compute_group_ranks(flat_indices[order])
    aligned_tokens = np.zeros((*targets.shape, ranks.max(initial=0) + 1), np.int64)
    aligned_tokens.reshape(targets.size, -1)[flat_indices[order], ranks] = link_tokens[order]

    needs_alignment = ~is_aligned
    for batch_index in np.unique(batch_indices[needs_alignment]).tolist():
        if source := sources[batch_index]:
            row_mask = needs_alignment & (batch_indices == batch_index)
            aligned_tokens[row_mask, :, 0] = tables.align_targets(
                np.array(source), targets[row_mask]
            )
    return aligned_tokens


def _compute_removed_tokens(aligned_tokens: IntArray) -> IntArray:
    """Return [rows, steps, max_removed]: the tokens aligned to each step or to the previous one.

    Nothing is removed at an unaligned step, whose context is therefore the full bag.
    """
    rows, steps = np.nonzero(aligned_tokens[:, :, 0])
    # Step 0 reads column -1. That is EOS or padding, which has no links.
    tokens = np.sort(np.hstack([aligned_tokens[rows, steps], aligned_tokens[rows, steps - 1]]))
    tokens[:, :-1][tokens[:, :-1] == tokens[:, 1:]] = 0
    tokens.sort()
    max_removed = max(1, int(np.count_nonzero(tokens.any(axis=0))))
    removed_tokens = np.zeros((*aligned_tokens.shape[:2], max_removed), np.int64)
    removed_tokens[rows, steps] = tokens[:, -max_removed:]
    return removed_tokens
