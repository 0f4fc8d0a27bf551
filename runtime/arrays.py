"""Array types, operations on ragged arrays, and `.npz` reading."""

from collections.abc import Sequence
from itertools import chain
from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

IntArray = NDArray[np.int64]
FloatArray = NDArray[np.float32]
BoolArray = NDArray[np.bool_]


def pad_sequences(sequences: Sequence[Sequence[int]], width: int | np.integer) -> IntArray:
    """Stack `sequences` into a zero-padded matrix: [sequence_count, width]."""
    lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
    matrix = np.zeros((len(sequences), width), np.int64)
    matrix[np.arange(width) < lengths[:, None]] = np.fromiter(chain(*sequences), np.int64)
    return matrix


def mark_group_starts(keys: IntArray) -> BoolArray:
    """Return a mask of the first element in each run of equal `keys`."""
    is_start = np.ones(len(keys), np.bool_)
    np.not_equal(keys[1:], keys[:-1], out=is_start[1:])
    return is_start


def compute_group_ranks(keys: IntArray) -> IntArray:
    """Return each element's zero-based index within its run of equal `keys`."""
    indices = np.arange(len(keys))
    return indices - np.maximum.accumulate(indices * mark_group_starts(keys))


def compute_group_argmax(values: NDArray[np.float64], sizes: IntArray) -> IntArray:
    """Return the index in `values` of the first maximum of each contiguous group of `sizes`."""
    starts = sizes.cumsum() - sizes
    max_indices = np.flatnonzero(values == np.maximum.reduceat(values, starts).repeat(sizes))
    first_indices: IntArray = max_indices[max_indices.searchsorted(starts)]
    return first_indices


def find_unique_rows(matrix: IntArray) -> tuple[IntArray, IntArray]:
    """Return the first index of each unique row, and the inverse indices, as `np.unique` does.

    Unique rows with a common prefix are adjacent in the result.
    """
    int32_matrix = np.ascontiguousarray(matrix, np.int32)
    row_dtype = np.dtype((np.void, int32_matrix.itemsize * int32_matrix.shape[1]))
    rows = int32_matrix.view(row_dtype).ravel()
    return np.unique(rows, return_index=True, return_inverse=True)[1:]


def mark_trie_nodes(labels: IntArray, mask: BoolArray) -> BoolArray:
    """Mark the first occurrence of each distinct prefix within `mask`: [steps, sequences].

    Each column of `labels` is a sequence, in the order that `find_unique_rows` gives.
    """
    is_new = np.ones(labels.shape, np.bool_)
    np.logical_or.accumulate(labels[:, 1:] != labels[:, :-1], out=is_new[:, 1:])
    return is_new & mask


def find_unique_row_indices(matrix: IntArray) -> IntArray:
    return find_unique_rows(matrix)[0]


def build_row_reversal_index(
    matrix: NDArray[np.generic], lengths: IntArray
) -> tuple[IntArray, IntArray]:
    """Return an index into `matrix` that reverses the first `lengths[i]` elements of row i."""
    columns = np.arange(matrix.shape[1])
    reversed_columns = lengths[:, None] - 1 - columns
    rows = np.arange(len(matrix))[:, None]
    return rows, np.where(reversed_columns >= 0, reversed_columns, columns)


def build_token_reversal_index(tokens: IntArray) -> tuple[IntArray, IntArray]:
    """Return an index that reverses each row of zero-padded `tokens`, but not its padding."""
    return build_row_reversal_index(tokens, np.count_nonzero(tokens, axis=1))


class RaggedArray(NamedTuple):
    """Token id sequences in one flat array, so that operations on them are vectorized."""

    ids: IntArray
    starts: IntArray  # [row_count]: offsets into `ids`
    lengths: IntArray  # [row_count]

    @classmethod
    def from_sequences(cls, sequences: Sequence[Sequence[int]]) -> Self:
        lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
        return cls(np.fromiter(chain(*sequences), np.int64), lengths.cumsum() - lengths, lengths)

    def take_rows(self, rows: IntArray) -> RaggedArray:
        return RaggedArray(self.ids, self.starts[rows], self.lengths[rows])

    def concatenate(self, suffix: RaggedArray) -> RaggedArray:
        return RaggedArray(
            ids=np.append(self.ids, suffix.ids),
            starts=np.append(self.starts, suffix.starts + len(self.ids)),
            lengths=np.append(self.lengths, suffix.lengths),
        )

    def join_rows(self, group_sizes: IntArray) -> RaggedArray:
        """Concatenate each group of consecutive rows into one row."""
        offsets = np.append(0, self.lengths.cumsum())
        ids = self.ids[np.arange(offsets[-1]) + (self.starts - offsets[:-1]).repeat(self.lengths)]
        boundaries = offsets[np.append(0, group_sizes.cumsum())]
        return RaggedArray(ids, boundaries[:-1], np.diff(boundaries))

    def to_padded(self, extra_column_count: int = 0) -> IntArray:
        """Return a zero-padded matrix: [row_count, max_length + extra_column_count]."""
        columns = np.arange(self.lengths.max() + extra_column_count)
        if not len(self.ids):
            return np.zeros((len(self.lengths), len(columns)), np.int64)
        ids = self.ids.take(self.starts[:, None] + columns, mode="clip")
        padded: IntArray = ids * (columns < self.lengths[:, None])
        return padded


def read_npz(path: str | PathLike[str]) -> dict[str, Any]:
    """Read every array of an `.npz` file, keyed by name."""
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)
