"""Ranks n-best lists by the weighted sum of their features."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from os import PathLike

import numpy as np

from agree_decode.runtime.datatypes.nbest import (
    MISSING_TOTAL_MESSAGE,
    TOTAL_FEATURE,
    Candidate,
    FeatureValues,
    NBest,
    build_feature_table,
    get_sparse_names,
)
from agree_decode.runtime.errors import InputError
from agree_decode.runtime.formats.feature_weights import SPARSE_SECTION, read_weights
from agree_decode.runtime.formats.files import TextFile
from agree_decode.runtime.validation import validate_iterable


@dataclass(frozen=True)
class RankedList[NBestT: NBest]:
    """An n-best list and its ranking under some feature weights."""

    nbest_list: NBestT
    totals: list[float]  # the weighted feature sum of each candidate, in input order
    order: list[int]  # candidate indices in descending order of total
    feature_names: list[str]  # those that occur in the list

    @property
    def best_index(self) -> int:
        """The index of the top-ranked candidate, or 0 for an empty list."""
        return self.order[0] if self.order else 0

    @property
    def candidates(self) -> list[Candidate]:
        """The candidates in descending order of total."""
        return [self.nbest_list.candidates[index] for index in self.order]


class Reranker:
    """Computes weighted feature sums. A feature that a candidate lacks has the value 0.

    `weight_locations` maps a feature name to the `FILE:LINE` of its weight, for error messages.
    """

    def __init__(
        self, weights: FeatureValues, weight_locations: Mapping[str, str] | None = None
    ) -> None:
        self.weights = weights
        self._weight_locations = weight_locations or {}
        sparse_names = get_sparse_names(weights)
        # Moses has a weight for UnknownWordPenalty, but never writes it to an n-best list.
        self.required_names = [
            name
            for name in weights
            if name not in sparse_names and not name.startswith("UnknownWordPenalty")
        ]

    def rank_list[NBestT: NBest](self, nbest_list: NBestT) -> RankedList[NBestT]:
        """Rank the candidates by their totals. Ties keep the input order."""
        table, row_count = build_feature_table(nbest_list), len(nbest_list.candidates)
        if TOTAL_FEATURE in self.weights:
            row = table.find_row_without(TOTAL_FEATURE, row_count)
            if row is not None:
                raise nbest_list.error(row, MISSING_TOTAL_MESSAGE)
        weight_groups = [self.weights.get(name, ()) for name in table.names]
        group_widths = np.fromiter(map(len, weight_groups), np.int64)
        widths = group_widths[table.name_indices]
        is_weighted = widths > 0
        for index in np.flatnonzero(is_weighted & (widths != table.widths))[:1]:
            name = table.names[table.name_indices[index]]
            reason = f"has {widths[index]} weights, but the list has {table.widths[index]} values"
            raise nbest_list.error(table.rows[index], self._describe_weight(name, reason))
        columns = (group_widths.cumsum() - group_widths)[table.name_indices] + table.positions
        weights = np.fromiter(chain(*weight_groups), np.float64)[columns[is_weighted]]
        with np.errstate(over="ignore", invalid="ignore"):
            products = weights * table.values[is_weighted]
        totals = np.bincount(table.rows[is_weighted], products, row_count)
        for index in np.flatnonzero(~np.isfinite(totals))[:1]:
            raise nbest_list.error(int(index), "the weighted sum of the features is not finite")
        order = np.argsort(-totals, kind="stable")
        return RankedList(nbest_list, totals.tolist(), order.tolist(), table.names)

    def make_unmatched_error(self, name: str) -> InputError:
        reason = "has a weight, but no hypothesis has that feature"
        hint = f"if it is sparse, move its weight below a line `{SPARSE_SECTION}`"
        return InputError(self._describe_weight(name, f"{reason}: {hint}"))

    def _describe_weight(self, name: str, reason: str) -> str:
        return f"{self._weight_locations.get(name, 'weights')}: {name} {reason}"


def rerank_stream[NBestT: NBest, ResultT](
    lists: Iterable[NBestT],
    reranker: Reranker,
    convert: Callable[[RankedList[NBestT]], ResultT],
    is_awaited: Callable[[NBestT], bool] = lambda _: False,
) -> Iterator[ResultT]:
    """Rank each list lazily, and yield `convert(ranked_list)`.

    Results are buffered until every required weight has matched a feature, so that a misspelled
    feature name raises `InputError` before any output. If `is_awaited(nbest_list)`, no further
    list arrives until that one is answered, so the error is raised at once.
    """
    unmatched_names = dict.fromkeys(reranker.required_names)
    pending_results, has_candidates = [], False
    for nbest_list in lists:
        ranked_list = reranker.rank_list(nbest_list)
        pending_results.append(convert(ranked_list))
        has_candidates |= bool(ranked_list.order)
        for name in unmatched_names.keys() & ranked_list.feature_names:
            del unmatched_names[name]
        if not unmatched_names or (is_awaited(nbest_list) and not has_candidates):
            yield from pending_results
            pending_results.clear()
        elif is_awaited(nbest_list):
            break
    if unmatched_names:
        raise reranker.make_unmatched_error(next(iter(unmatched_names)))


def rerank(
    lists: Iterable[NBest], weights: FeatureValues | str | PathLike[str]
) -> list[list[Candidate]]:
    """Sort each n-best list by the weighted sum of its candidates' features.

    Args:
        lists: N-best lists, as returned by `read_lists` or `rescore`.
        weights: One weight for each value of a feature, keyed by feature name, as in
            `Tuning.weights`, or the path of a weights file. A feature that has no weight is
            ignored, and a feature that a candidate lacks has the value 0.

    Returns:
        The candidates of each list in descending order of score. Ties keep the input order.

    Raises:
        InputError: A weighted feature that is not marked as sparse occurs in no candidate, the
            numbers of weights and values differ, `total` has a weight and a candidate has no
            total, or the weights file is malformed.
        TypeError: `lists` is a string or a table.
    """
    lists = validate_iterable(lists, "lists")
    if isinstance(weights, str | PathLike):
        reranker = Reranker(*read_weights(TextFile(weights)))
    else:
        reranker = Reranker(weights)
    return list(rerank_stream(lists, reranker, lambda ranked_list: ranked_list.candidates))
