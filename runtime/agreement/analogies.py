"""An index of the training words that share a prefix or suffix with a source, and their alignments.

The network takes these analogies as features of each letter, so it need not memorize stems and
endings. docs/bundles.md defines the arrays and the lookup.
"""

import io
from dataclasses import dataclass, fields
from functools import cache
from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from agree_decode.runtime.arrays import IntArray, build_row_reversal_index, read_npz

ANCHOR_COUNT = 2  # anchor 0 matches prefixes, and anchor 1 matches suffixes
MAX_CHUNK_LENGTH = 5  # the maximum number of target tokens that are aligned to one letter
_KEY_BITS = 60
_OVERFLOW_BITS = 4
# The bucket counts of a context's four features: the match length, the neighbor's and the source's
# unmatched lengths, and the distance from the letter to the end of the match.
_CONTEXT_SHAPE = (10, 4, 3, 5)
CONTEXT_COUNT = 1 + int(np.prod(_CONTEXT_SHAPE))  # per anchor; context 0 is an unmatched letter


class AnalogyFeatures(NamedTuple):
    """Arrays of shape [batch_size, length, anchors, neighbors]. Each anchor has its own ids."""

    labels: NDArray[np.int32]  # the row of `chunks` that the neighbor aligns to this letter
    contexts: NDArray[np.int32]  # the bucketed features of the match at this letter


@dataclass(frozen=True, eq=False)
class Analogies:
    """The analogy index. Its field names are the array names in the `.npz` file."""

    keys: NDArray[np.uint64]  # [anchors, words], sorted; see `compute_word_keys`
    lengths: NDArray[np.uint8]  # [anchors, words]
    labels: NDArray[Any]  # [anchors, words, letters_per_key]
    chunks: IntArray  # [labels, tokens]: the target tokens of each label, padded with EOS
    reach: IntArray  # scalar: the number of neighbors before, and after, a source's key

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        return cls(**read_npz(path))

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez(buffer, **{field.name: getattr(self, field.name) for field in fields(self)})
        return buffer.getvalue()

    def compute_features(self, source_ids: IntArray) -> AnalogyFeatures:
        """Compute the features of zero-padded `source_ids`: [batch_size, length].

        A word is excluded from its own neighbors, both in training and in inference.
        """
        lengths = np.count_nonzero(source_ids, axis=1)
        rows, reversed_columns = build_row_reversal_index(source_ids, lengths)
        shape = (*source_ids.shape, ANCHOR_COUNT, 2 * int(self.reach))
        labels, contexts = np.zeros((2, *shape), np.int32)
        letter_count = min(source_ids.shape[1], self.labels.shape[2])

        prefix_index = np.s_[:, :letter_count, 0]
        labels[prefix_index], contexts[prefix_index] = self._match_neighbors(0, source_ids, lengths)
        suffix_index = rows, reversed_columns[:, :letter_count], 1
        labels[suffix_index], contexts[suffix_index] = self._match_neighbors(
            1, source_ids[rows, reversed_columns], lengths
        )
        labels[:, :, 1] += len(self.chunks)
        contexts[:, :, 1] += CONTEXT_COUNT
        return AnalogyFeatures(labels, contexts)

    def _match_neighbors(
        self, anchor: int, word_ids: IntArray, lengths: IntArray
    ) -> tuple[NDArray[Any], NDArray[np.int32]]:
        """Return the labels and contexts for one anchor: [batch_size, letter_count, neighbors].

        `word_ids` and the results start at the anchor, and so are reversed for suffixes.
        """
        sorted_keys, letters_per_key = self.keys[anchor], self.labels.shape[2]
        letter_count, offsets = min(word_ids.shape[1], letters_per_key), np.arange(int(self.reach))
        keys = compute_word_keys(word_ids, lengths, letters_per_key)[:, None]
        predecessors = sorted_keys.searchsorted(keys) - 1 - offsets
        successors = sorted_keys.searchsorted(keys, "right") + offsets
        neighbors = np.hstack([predecessors, successors])  # [batch_size, neighbors]
        is_out_of_range = (neighbors < 0) | (neighbors >= len(sorted_keys))
        neighbors[is_out_of_range] = 0

        # The highest differing bit of two keys gives the first differing letter.
        ascending_weights = _get_digit_weights(letters_per_key)[::-1]
        mismatch_lengths = ascending_weights.searchsorted(sorted_keys[neighbors] ^ keys, "right")
        match_lengths = np.minimum(letters_per_key - mismatch_lengths, lengths[:, None])
        match_lengths[is_out_of_range] = 0
        contexts = _build_context_table(letters_per_key)[
            match_lengths,
            np.minimum(self.lengths[anchor][neighbors] - match_lengths, _CONTEXT_SHAPE[1] - 1),
            np.minimum((lengths[:, None] - match_lengths) // 2, _CONTEXT_SHAPE[2] - 1),
            :letter_count,
        ].transpose(0, 2, 1)
        labels = self.labels[anchor][neighbors, :letter_count].transpose(0, 2, 1)
        return np.where(contexts > 0, labels, 0), contexts


def compute_letters_per_key(vocabulary_size: int) -> int:
    return _KEY_BITS // (vocabulary_size - 1).bit_length()


def compute_word_keys(
    word_ids: IntArray, lengths: IntArray, letters_per_key: int
) -> NDArray[np.uint64]:
    """Pack each word's first `letters_per_key` ids, then its remaining length, into a sort key."""
    digits = word_ids[:, :letters_per_key].astype(np.uint64)
    overflow = (lengths - letters_per_key).clip(0, (1 << _OVERFLOW_BITS) - 1).astype(np.uint64)
    digit_weights = _get_digit_weights(letters_per_key)[: digits.shape[1]]
    keys: NDArray[np.uint64] = digits @ digit_weights + overflow
    return keys


def get_context_match_lengths() -> IntArray:
    """Return the match length of each context, capped at the last bucket: [CONTEXT_COUNT]."""
    return np.append(0, 1 + np.indices(_CONTEXT_SHAPE)[0].ravel())


@cache
def _get_digit_weights(letters_per_key: int) -> NDArray[np.uint64]:
    """Return the positional weight of each letter in a key, most significant first."""
    shifts = _OVERFLOW_BITS + _KEY_BITS // letters_per_key * np.arange(letters_per_key)[::-1]
    return np.uint64(1) << shifts.astype(np.uint64)


@cache
def _build_context_table(letters_per_key: int) -> NDArray[np.int32]:
    """Return context ids: [match length, neighbor remainder, source remainder, position]."""
    match_lengths, neighbor_remainders, source_remainders, positions = np.indices(
        (letters_per_key + 1, *_CONTEXT_SHAPE[1:3], letters_per_key)
    )
    distances = match_lengths - 1 - positions
    features = (match_lengths - 1, neighbor_remainders, source_remainders, distances)
    context_indices = np.ravel_multi_index(features, _CONTEXT_SHAPE, mode="clip")
    return np.asarray(np.where(distances >= 0, 1 + context_indices, 0), np.int32)
