"""A scorer's corpus as arrays: interned words before encoding, and token ids after it."""

import logging
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import batched, chain
from typing import Self

import numpy as np

from agree_decode.runtime.arrays import BoolArray, IntArray, RaggedArray, mark_group_starts
from agree_decode.runtime.bundle.manifest import compute_json_digest
from agree_decode.runtime.bundle.scorer_manifest import MAX_WORDS, ScorerTask, encode_words
from agree_decode.runtime.datatypes.nbest import AlignmentLinks
from agree_decode.runtime.errors import InputError
from agree_decode.runtime.formats.corpus import Segment
from agree_decode.runtime.scorer.inputs import EncodedNBest
from agree_decode.train.interned_texts import (
    InternedTexts,
    TextInterner,
    build_ragged_array,
    compute_rows_digest,
    get_row,
    iter_blocks_with_progress,
    iter_row_blocks,
)
from agree_decode.train.loop.encoded_corpus import CorpusArrays, pack_rows, unpack_rows
from agree_decode.train.settings import ScorerSettings
from agree_decode.train.word_alignment import iter_alignments

_MAX_PASSAGE_TOKENS = 400  # a longer document is split at the next sentence boundary
_ROW_FIELDS = ("sources", "targets", "links")
_logger = logging.getLogger("agree_decode")


class _LinkAccumulator:
    """Builds rows of alternating source and target positions."""

    def __init__(self) -> None:
        # A position can overflow 16 bits only in a sentence that is skipped as overlong.
        self._positions, self._lengths = array("H"), array("i")

    def add_alignments(self, alignments: Sequence[AlignmentLinks]) -> None:
        self._lengths.extend(2 * len(links) for links in alignments)
        positions = np.fromiter(chain.from_iterable(chain.from_iterable(alignments)), np.int64)
        self._positions.frombytes(positions.astype(np.uint16).tobytes())

    def build_rows(self) -> RaggedArray:
        return build_ragged_array(np.asarray(self._positions), np.asarray(self._lengths))


def _get_links(links: RaggedArray, has_links: BoolArray, index: int) -> AlignmentLinks | None:
    if not has_links[index]:
        return None
    positions = get_row(links, index)
    return list(zip(positions[::2], positions[1::2], strict=True))


@dataclass(frozen=True)
class EncodedPassages:
    """Sentences, grouped into passages across which the hidden state is carried."""

    sources: RaggedArray
    targets: RaggedArray
    links: RaggedArray
    has_links: BoolArray
    passage_bounds: IntArray  # [passage_count + 1]: sentence indices

    def get_passage(self, passage_index: int) -> list[EncodedNBest]:
        return [
            EncodedNBest(
                get_row(self.sources, index)[:MAX_WORDS],
                [get_row(self.targets, index)],
                [_get_links(self.links, self.has_links, index)],
            )
            for index in range(*self.passage_bounds[passage_index : passage_index + 2])
        ]

    def to_arrays(self, prefix: str) -> CorpusArrays:
        arrays = {f"{prefix}_has_links": self.has_links, f"{prefix}_bounds": self.passage_bounds}
        for name in _ROW_FIELDS:
            arrays |= pack_rows(f"{prefix}_{name}", getattr(self, name))
        return arrays

    @classmethod
    def from_arrays(cls, prefix: str, arrays: CorpusArrays) -> Self:
        return cls(
            **{name: unpack_rows(f"{prefix}_{name}", arrays) for name in _ROW_FIELDS},
            has_links=arrays[f"{prefix}_has_links"],
            passage_bounds=arrays[f"{prefix}_bounds"],
        )


@dataclass(frozen=True)
class InternedSegments:
    sources: InternedTexts
    targets: InternedTexts
    links: RaggedArray
    has_links: BoolArray
    document_indices: IntArray  # 0 for a sentence without a document id

    @classmethod
    def from_segments(cls, segments: Iterable[Segment]) -> Self:
        source_interner, target_interner, links = TextInterner(), TextInterner(), _LinkAccumulator()
        index_by_document: dict[str | None, int] = {None: 0}
        has_links, document_indices = array("b"), array("q")
        for block in iter_blocks_with_progress(segments):
            sources, targets, alignments, documents = zip(*block, strict=True)
            source_interner.add_texts(sources)
            target_interner.add_texts(targets)
            links.add_alignments([alignment or [] for alignment in alignments])
            has_links.extend([alignment is not None for alignment in alignments])
            document_indices.extend(
                [index_by_document.setdefault(name, len(index_by_document)) for name in documents]
            )
        return cls(
            source_interner.build_texts(),
            target_interner.build_texts(),
            links.build_rows(),
            np.asarray(has_links, np.bool_),
            np.asarray(document_indices),
        )

    def take_rows(self, indices: IntArray) -> InternedSegments:
        return InternedSegments(
            self.sources.take_rows(indices),
            self.targets.take_rows(indices),
            self.links.take_rows(indices),
            self.has_links[indices],
            self.document_indices[indices],
        )

    def get_segment(self, index: int) -> Segment:
        links = _get_links(self.links, self.has_links, index)
        return Segment(self.sources.get_words(index), self.targets.get_words(index), links)

    def compute_digest(self) -> str:
        documents = build_ragged_array(self.document_indices, np.ones_like(self.document_indices))
        digests = [self.sources.compute_digest(), self.targets.compute_digest()]
        return compute_json_digest([*digests, *map(compute_rows_digest, (self.links, documents))])

    def align(self, threads: int | None) -> InternedSegments:
        """Return a copy whose links are those of fast_align."""
        links = _LinkAccumulator()
        alignments = iter_alignments(self.sources, self.targets, threads)
        for block in batched(alignments, 1000, strict=False):
            links.add_alignments(block)
        return replace(self, links=links.build_rows(), has_links=np.ones_like(self.has_links))

    def group_passages(self, settings: ScorerSettings) -> tuple[InternedSegments, IntArray]:
        """Return the valid sentences, and the index of each one's passage.

        A passage is consecutive sentences of a document, or else a single sentence.
        """
        max_length = settings.max_length
        sides = [self.targets] if settings.context == "none" else [self.targets, self.sources]
        lengths = np.stack([side.rows.lengths for side in sides])
        indices = np.flatnonzero(((lengths > 0) & (lengths <= max_length)).all(axis=0))
        if not len(indices):
            raise InputError(f"no sentence has between 1 and max_length ({max_length}) words")
        if skipped_count := len(self.targets) - len(indices):
            _logger.warning(
                "skipped %d sentences: empty, or over %d words", skipped_count, max_length
            )
        segments = self.take_rows(indices)
        documents = segments.document_indices
        if settings.context == "attention" or not documents.any():
            return segments, np.arange(len(indices))
        is_start = mark_group_starts(documents) | (documents == 0)
        token_count = 0
        for index, length in enumerate(segments.targets.rows.lengths.tolist()):
            if is_start[index] or token_count >= _MAX_PASSAGE_TOKENS:
                is_start[index], token_count = True, 0
            token_count += length + 1
        return segments, is_start.cumsum()

    def encode(self, task: ScorerTask, passage_indices: IntArray) -> EncodedPassages:
        link_positions = np.concatenate([block.ids for block in iter_row_blocks(self.links)])
        passage_starts = np.flatnonzero(mark_group_starts(passage_indices))
        return EncodedPassages(
            sources=self.sources.encode(lambda word: task.encode_source([word])),
            targets=self.targets.encode(lambda word: encode_words(task.target_vocabulary, [word])),
            links=build_ragged_array(link_positions, self.links.lengths),
            has_links=self.has_links,
            passage_bounds=np.append(passage_starts, len(passage_indices)),
        )
