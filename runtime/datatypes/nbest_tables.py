"""The features and word links of one n-best list, as arrays with one row for each candidate."""

from collections.abc import Mapping, Sequence
from itertools import chain, count
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from agree_decode.runtime.arrays import BoolArray, IntArray, compute_group_ranks, mark_group_starts

AlignmentLinks = Sequence[tuple[int, int]]  # (source position, target position)


class FeatureTable(NamedTuple):
    """A sparse matrix in coordinate form. Each array has one element for each feature value."""

    names: list[str]  # in order of first occurrence
    rows: IntArray  # the index of the candidate, ascending
    name_indices: IntArray
    positions: IntArray  # the index of the value within its feature
    widths: IntArray  # the number of values that the feature has in this candidate
    values: NDArray[np.float64]

    @classmethod
    def from_entries(
        cls, names: list[str], rows: IntArray, name_indices: IntArray, values: NDArray[np.float64]
    ) -> Self:
        """Group the values by candidate and name. Values of one group keep their order."""
        keys = rows * len(names) + name_indices
        order = keys.argsort(kind="stable")
        keys = keys[order]
        widths = np.diff(np.flatnonzero(mark_group_starts(keys)), append=len(keys))
        return cls(
            names=names,
            rows=rows[order],
            name_indices=name_indices[order],
            positions=compute_group_ranks(keys),
            widths=widths.repeat(widths),
            values=values[order],
        )

    @classmethod
    def from_mappings(cls, features_by_row: Sequence[Mapping[str, Sequence[float]]]) -> Self:
        entries = [
            (row, name, value)
            for row, features in enumerate(features_by_row)
            for name, values in features.items()
            for value in values
        ]
        rows, names, values = zip(*entries, strict=True) if entries else ((), (), ())
        distinct_names, name_indices = index_strings(names)
        return cls.from_entries(
            distinct_names, np.array(rows, np.int64), name_indices, np.array(values, np.float64)
        )

    def find_row_without(self, name: str, row_count: int) -> int | None:
        """Return the first row that lacks the feature `name`, or None."""
        is_missing = np.ones(row_count, np.bool_)
        if name in self.names:
            is_missing[self.rows[self.name_indices == self.names.index(name)]] = False
        return int(is_missing.argmax()) if is_missing.any() else None


class LinkTable(NamedTuple):
    """The word links of all candidates. Positions are not checked against sentence lengths."""

    is_aligned: BoolArray  # [candidates]: whether the candidate has an alignment
    rows: IntArray  # [links]: the index of the candidate, ascending
    source_positions: IntArray  # [links]
    target_positions: IntArray  # [links]

    @classmethod
    def from_alignments(cls, alignments: Sequence[AlignmentLinks | None]) -> Self:
        links_by_row = [alignment or () for alignment in alignments]
        positions = np.fromiter(chain.from_iterable(chain(*links_by_row)), np.int64)
        return cls(
            is_aligned=np.array([alignment is not None for alignment in alignments], np.bool_),
            rows=np.arange(len(alignments)).repeat(list(map(len, links_by_row))),
            source_positions=positions[::2],
            target_positions=positions[1::2],
        )


def index_strings(strings: Sequence[str]) -> tuple[list[str], IntArray]:
    """Return the distinct strings in order of first occurrence, and the index of each string."""
    index_by_string = dict(zip(dict.fromkeys(strings), count(), strict=False))
    indices = np.fromiter(map(index_by_string.__getitem__, strings), np.int64, len(strings))
    return list(index_by_string), indices
