"""One side of a corpus as word indices, so that each distinct word is tokenized only once."""

import hashlib
import logging
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched, chain, count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agree_decode.runtime.arrays import IntArray, RaggedArray
from agree_decode.runtime.bundle.manifest import compute_json_digest

_ITEMS_PER_BLOCK = 500
_ITEMS_PER_PROGRESS_MESSAGE = 250_000
_ROWS_PER_BLOCK = 20_000  # bounds the size of temporary arrays
_logger = logging.getLogger("agree_decode")


def iter_blocks_with_progress[ItemT](items: Iterable[ItemT]) -> Iterator[tuple[ItemT, ...]]:
    """Group the lines of a corpus into blocks, and log the number read at intervals."""
    for block_number, block in enumerate(batched(items, _ITEMS_PER_BLOCK, strict=False), 1):
        yield block
        if (item_count := block_number * _ITEMS_PER_BLOCK) % _ITEMS_PER_PROGRESS_MESSAGE == 0:
            _logger.info("read %d lines", item_count)


def build_ragged_array(values: NDArray[Any], lengths: NDArray[Any]) -> RaggedArray:
    """Wrap `values`, which are consecutive rows of the given `lengths`, without copying them."""
    lengths = np.asarray(lengths, np.int64)
    return RaggedArray(values, lengths.cumsum() - lengths, lengths)


def get_row(rows: RaggedArray, index: int) -> list[Any]:
    start = rows.starts[index]
    row: list[Any] = rows.ids[start : start + rows.lengths[index]].tolist()
    return row


def flatten_rows(rows: RaggedArray) -> NDArray[Any]:
    """Concatenate the values of `rows`, which may be in any order in `rows.ids`."""
    offsets = rows.starts - (rows.lengths.cumsum() - rows.lengths)
    return rows.ids[offsets.repeat(rows.lengths) + np.arange(rows.lengths.sum())]


def iter_row_blocks(rows: RaggedArray) -> Iterator[RaggedArray]:
    """Yield contiguous copies of consecutive blocks of `rows`."""
    for start in range(0, len(rows.lengths), _ROWS_PER_BLOCK):
        block = rows.take_rows(np.arange(start, min(start + _ROWS_PER_BLOCK, len(rows.lengths))))
        yield build_ragged_array(flatten_rows(block), block.lengths)


def compute_rows_digest(rows: RaggedArray) -> str:
    digest = hashlib.sha256(rows.lengths.astype("<u4").tobytes())
    for block in iter_row_blocks(rows):
        digest.update(block.ids.astype("<u4").tobytes())
    return digest.hexdigest()


def _sum_rows(values: NDArray[Any], block: RaggedArray) -> IntArray:
    """Sum `values`, which are parallel to the ids of the contiguous `block`, over each row."""
    sums = np.append(0, values.cumsum())
    row_sums: IntArray = sums[block.starts + block.lengths] - sums[block.starts]
    return row_sums


@dataclass(frozen=True)
class InternedTexts:
    words: list[str]  # distinct, in order of first occurrence
    rows: RaggedArray  # for each text, indices into `words`

    def __len__(self) -> int:
        return len(self.rows.lengths)

    def take_rows(self, indices: IntArray) -> InternedTexts:
        return InternedTexts(self.words, self.rows.take_rows(indices))

    def get_words(self, index: int) -> list[str]:
        return [self.words[word_index] for word_index in get_row(self.rows, index)]

    def sample_texts(self, max_count: int) -> list[str]:
        """Return at most `max_count` evenly spaced texts."""
        indices = range(0, len(self), 1 + len(self) // (max_count + 1))
        return [" ".join(self.get_words(index)) for index in indices]

    @cached_property
    def _word_frequencies(self) -> IntArray:
        counts = np.zeros(len(self.words), np.int64)
        for block in iter_row_blocks(self.rows):
            counts += np.bincount(block.ids, minlength=len(counts))
        return counts

    @cached_property
    def word_counts(self) -> dict[str, int]:
        """The frequency of each word that occurs in `rows`."""
        counts = self._word_frequencies.tolist()
        return {word: count for word, count in zip(self.words, counts, strict=True) if count}

    def sum_word_values(self, values: IntArray) -> IntArray:
        """Sum `values`, which has one element for each of `words`, over each text."""
        blocks = iter_row_blocks(self.rows)
        return np.concatenate([_sum_rows(values[block.ids], block) for block in blocks])

    def compute_hashes(self, normalize: Callable[[str], str]) -> IntArray:
        """Return a 64-bit hash of each text, with `normalize` applied to its words."""
        word_hashes = np.array([hash(normalize(word)) for word in self.words], np.int64)
        multipliers = np.random.default_rng(0).integers(2**63, size=self.rows.lengths.max()) | 1
        hashes = []
        for block in iter_row_blocks(self.rows):
            positions = np.arange(len(block.ids)) - block.starts.repeat(block.lengths)
            hashes.append(_sum_rows(word_hashes[block.ids] * multipliers[positions], block))
        return np.concatenate(hashes)

    def encode(self, encode_word: Callable[[str], Sequence[int]]) -> RaggedArray:
        """Replace each word with its token ids, in the smallest dtype that holds them."""
        word_counts = self.word_counts
        table = RaggedArray.from_sequences(
            [encode_word(word) if word in word_counts else () for word in self.words]
        )
        token_count = table.lengths @ self._word_frequencies
        token_ids = np.empty(int(token_count), np.min_scalar_type(table.ids.max(initial=0)))
        offset, lengths = 0, []
        for block in iter_row_blocks(self.rows):
            word_tokens = table.take_rows(block.ids)
            block_ids = flatten_rows(word_tokens)
            token_ids[offset : offset + len(block_ids)] = block_ids
            offset += len(block_ids)
            lengths.append(_sum_rows(word_tokens.lengths, block))
        return build_ragged_array(token_ids, np.concatenate(lengths))

    def tokenize_words(self, tokenize: Callable[[str], Sequence[str]]) -> InternedTexts:
        """Return one row of tokens for each of `words`. It is empty for a word not in `rows`."""
        interner, word_counts = TextInterner(), self.word_counts
        for words in batched(self.words, _ITEMS_PER_BLOCK, strict=False):
            interner.add_texts([tokenize(word) if word in word_counts else () for word in words])
        return interner.build_texts()

    def count_tokens(self, word_tokens: InternedTexts) -> dict[str, int]:
        """Count the tokens of all texts, given the result of `tokenize_words`."""
        rows = word_tokens.rows
        counts = np.bincount(rows.ids, weights=self._word_frequencies.repeat(rows.lengths))
        return dict(zip(word_tokens.words, map(int, counts), strict=True))

    def compute_digest(self) -> str:
        return compute_json_digest([self.words, compute_rows_digest(self.rows)])


class TextInterner:
    """Builds `InternedTexts` from blocks of texts that are split into words."""

    def __init__(self) -> None:
        self._index_by_word: defaultdict[str, int] = defaultdict(count().__next__)
        self._word_indices, self._lengths = array("i"), array("i")

    def add_texts(self, texts: Sequence[Sequence[str]]) -> None:
        self._lengths.extend(map(len, texts))
        indices = map(self._index_by_word.__getitem__, chain.from_iterable(texts))
        self._word_indices.frombytes(np.fromiter(indices, np.intc).tobytes())

    def build_texts(self) -> InternedTexts:
        rows = build_ragged_array(np.asarray(self._word_indices), np.asarray(self._lengths))
        return InternedTexts(list(self._index_by_word), rows)
