"""Packs the feature values of streamed n-best lists, so that the lists need not stay in memory."""

from collections import deque
from itertools import repeat
from typing import Any

import numpy as np
from scipy import sparse

from agree_decode.runtime.arrays import IntArray
from agree_decode.runtime.datatypes.nbest import (
    MISSING_TOTAL_MESSAGE,
    TOTAL_FEATURE,
    NBest,
    build_feature_table,
)
from agree_decode.runtime.errors import InputError
from agree_decode.runtime.reranking.tuning.tuning_set import Vector

MAX_FEATURE_MAGNITUDE = 1e15  # its square must fit in float32
_MAX_BLOCK_VALUES = 4_000_000


class FeatureMatrixBuilder:
    """Builds matrices with a row for each candidate, and a row of zeros for each empty list.

    Rows are stored in blocks of consecutive lists, one of which starts at the list `split_index`.
    """

    def __init__(self, split_index: int) -> None:
        self._split_index = split_index
        self.candidate_count = 0
        self._index_by_name: dict[str, int] = {}
        # These three have one element for each name.
        self._widths = self._frequencies = self._first_columns = np.empty(0, np.int64)
        self._errors: dict[str, InputError] = {}  # raised only if the feature is selected
        self._list_count = self._pending_value_count = 0
        self._list_matrices: list[Any] = []  # those that are not in a block yet
        self._blocks: deque[tuple[Any, IntArray]] = deque()  # each with the sizes of its lists

    def add_list(self, nbest_list: NBest) -> NBest:
        """Record the list's feature values, and return the list, for use with `map`."""
        table, row_count = build_feature_table(nbest_list), len(nbest_list.candidates)
        table_widths = np.zeros(len(table.names), np.int64)
        table_widths[table.name_indices[::-1]] = table.widths[::-1]  # the first one is kept
        name_indices = self._register_names(table.names, table_widths)[table.name_indices]
        np.add.at(self._frequencies, name_indices[table.positions == 0], 1)

        is_invalid = table.widths != self._widths[name_indices]
        is_invalid |= ~(abs(table.values) <= MAX_FEATURE_MAGNITUDE)
        for index in np.flatnonzero(is_invalid).tolist():
            if (name := table.names[table.name_indices[index]]) not in self._errors:
                width, expected_width = table.widths[index], self._widths[name_indices[index]]
                reason = f"has {width} values here, and {expected_width} in an earlier hypothesis"
                if width == expected_width:
                    reason = f"is {table.values[index]:g}; the limit is ±{MAX_FEATURE_MAGNITUDE:g}"
                self._errors[name] = nbest_list.error(table.rows[index], f"{name} {reason}")
        if (row := table.find_row_without(TOTAL_FEATURE, row_count)) is not None:
            self._errors.setdefault(TOTAL_FEATURE, nbest_list.error(row, MISSING_TOTAL_MESSAGE))

        columns = self._first_columns[name_indices] + table.positions
        entries = table.rows[~is_invalid], columns[~is_invalid], table.values[~is_invalid]
        shape = max(1, row_count), max(1, int(self._widths.sum()))
        self._list_matrices.append(_build_list_matrix(*entries, shape))
        self.candidate_count += row_count
        self._list_count += 1
        self._pending_value_count += self._list_matrices[-1].nnz
        is_block_full = self._pending_value_count >= _MAX_BLOCK_VALUES
        if is_block_full or self._list_count == self._split_index:
            self._close_block()
        return nbest_list

    def get_feature_widths(self) -> dict[str, int]:
        """Return each feature's number of values: `total` first, then by descending frequency.

        Among equally frequent features, the one that was added last comes first.
        """
        if not self.candidate_count:
            raise InputError("the n-best list is empty")
        frequencies = self.get_frequencies()
        names = sorted(frequencies, key=lambda name: (name == TOTAL_FEATURE, frequencies[name]))
        return {name: int(self._widths[self._index_by_name[name]]) for name in reversed(names)}

    def get_frequencies(self) -> dict[str, int]:
        """Return the number of candidates that have each feature."""
        return dict(zip(self._index_by_name, self._frequencies.tolist(), strict=True))

    def build_matrices(
        self, dense_names: list[str], sparse_names: list[str]
    ) -> tuple[Vector, list[Any]]:
        """Consume the blocks. Return the dense values, centered in each list, and sparse blocks."""
        dense_columns, sparse_columns = map(self._get_columns, (dense_names, sparse_names))
        self._close_block()
        row_count = sum(block.shape[0] for block, _ in self._blocks)
        dense_values = np.empty((row_count, len(dense_columns)))
        sparse_blocks, start = [], 0
        while self._blocks:
            block, sizes = self._blocks.popleft()
            block.resize(block.shape[0], self._widths.sum())
            values = block[:, dense_columns].toarray().astype(np.float64)
            means = np.add.reduceat(values, sizes.cumsum() - sizes) / sizes[:, None]
            dense_values[start : start + len(values)] = values - means.repeat(sizes, axis=0)
            start += len(values)
            if sparse_names:
                sparse_blocks.append(block[:, sparse_columns])
        return dense_values, sparse_blocks

    def _close_block(self) -> None:
        """Stack the pending lists, since many small arrays would fragment the heap."""
        if matrices := self._list_matrices:
            for matrix in matrices:
                matrix.resize(matrix.shape[0], matrices[-1].shape[1])
            sizes = np.array([matrix.shape[0] for matrix in matrices])
            self._blocks.append((sparse.vstack(matrices, "csr"), sizes))
        self._list_matrices, self._pending_value_count = [], 0

    def _register_names(self, names: list[str], widths: IntArray) -> IntArray:
        """Assign columns to the new ones of `names`, and return the index of each name."""
        indices = np.fromiter(map(self._index_by_name.get, names, repeat(-1)), np.int64)
        if len(new_positions := np.flatnonzero(indices < 0)):
            for position in new_positions.tolist():
                indices[position] = self._index_by_name[names[position]] = len(self._index_by_name)
            self._widths = np.append(self._widths, widths[new_positions])
            self._first_columns = self._widths.cumsum() - self._widths
            self._frequencies = np.pad(self._frequencies, (0, len(new_positions)))
        return indices

    def _get_columns(self, names: list[str]) -> IntArray:
        columns: list[int] = []
        for name in names:
            if name in self._errors:
                raise self._errors[name]
            start = self._first_columns[index := self._index_by_name[name]]
            columns += range(start, start + self._widths[index])
        return np.array(columns, np.int64)


def _build_list_matrix(
    rows: IntArray, columns: IntArray, values: Vector, shape: tuple[int, int]
) -> Any:
    """Subtract the first row's value from each column that most rows have, and store float32.

    That preserves the ranking, and cancels the sparse features that most hypotheses share.
    """
    row_count = shape[0]
    is_offset = (rows == 0) & (2 * np.bincount(columns)[columns] > row_count)
    rows = np.append(rows, np.arange(row_count).repeat(is_offset.sum()))
    columns = np.append(columns, np.tile(columns[is_offset], row_count))
    values = np.append(values, np.tile(-values[is_offset], row_count))
    matrix = sparse.csr_array((values, (rows.astype(np.int32), columns.astype(np.int32))), shape)
    matrix.eliminate_zeros()
    return matrix.astype(np.float32)
