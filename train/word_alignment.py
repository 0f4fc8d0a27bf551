"""Word alignment of a parallel corpus, with Thot's fast_align in both directions."""

import logging
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from agree_decode.runtime.datatypes.nbest import AlignmentLinks
from agree_decode.train.interned_texts import InternedTexts, TextInterner

_EM_ITERATIONS = 5
# Thot keeps its corpus and tables in memory, so a larger corpus is aligned in independent shards.
_MAX_SHARD_WORDS = 5_000_000  # source and target words
_PAIRS_PER_BATCH = 10_000
_logger = logging.getLogger("agree_decode")


def align_words(
    sources: Sequence[Sequence[str]], targets: Sequence[Sequence[str]]
) -> list[AlignmentLinks]:
    """Align tokenized sentences that are in memory."""
    source_interner, target_interner = TextInterner(), TextInterner()
    source_interner.add_texts(sources)
    target_interner.add_texts(targets)
    return list(iter_alignments(source_interner.build_texts(), target_interner.build_texts()))


def iter_alignments(
    sources: InternedTexts, targets: InternedTexts, threads: int | None = None
) -> Iterator[AlignmentLinks]:
    """Align each sentence pair, symmetrizing with grow-diag-final. `threads=None` is all cores."""
    import thot.alignment  # noqa: F401  # `threadpool_limits` finds only loaded OpenMP libraries
    from threadpoolctl import threadpool_limits

    if not len(sources):
        return
    # Lowercasing pools the counts, and prevents collisions with Thot's uppercase special tokens.
    sources, targets = (
        InternedTexts([word.lower() for word in side.words], side.rows)
        for side in (sources, targets)
    )
    word_count = sources.rows.lengths.sum() + targets.rows.lengths.sum()
    shard_count = max(1, math.ceil(word_count / _MAX_SHARD_WORDS))
    with threadpool_limits(threads, user_api="openmp"):
        for indices in np.array_split(np.arange(len(sources)), min(shard_count, len(sources))):
            _logger.info(
                "aligning sentence pairs %d to %d of %d",
                indices[0] + 1,
                indices[-1] + 1,
                len(sources),
            )
            rows = indices.tolist()
            yield from _align_shard(
                list(map(sources.get_words, rows)), list(map(targets.get_words, rows))
            )


def _align_shard(sources: list[list[str]], targets: list[list[str]]) -> Iterator[AlignmentLinks]:
    from thot import alignment

    direct_model = _train_fast_align(sources, targets)
    inverse_model = _train_fast_align(targets, sources)
    aligner = alignment.SymmetrizedAligner(direct_model, inverse_model)
    aligner.heuristic = alignment.SymmetrizationHeuristic.GROW_DIAG_FINAL
    for start in range(0, len(sources), _PAIRS_PER_BATCH):
        batch = slice(start, start + _PAIRS_PER_BATCH)
        for _, matrix in aligner.get_best_alignments(sources[batch], targets[batch]):
            source_indices, target_indices = matrix.to_numpy().nonzero()
            yield list(zip(source_indices.tolist(), target_indices.tolist(), strict=True))


def _train_fast_align(sources: Sequence[Sequence[str]], targets: Sequence[Sequence[str]]) -> Any:
    from thot import alignment

    model = alignment.FastAlignModel()
    model.variational_bayes = True
    for source, target in zip(sources, targets, strict=True):
        model.add_sentence_pair(source, target)
    model.start_training()
    for _ in range(_EM_ITERATIONS):
        model.train()
    model.end_training()
    return model
