"""Merges the n-best lists of several decoder runs over the same sentences."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest

from agree_decode.runtime.datatypes.nbest import TOTAL_FEATURE, Candidate, NBest

_SAMPLE_LIST_COUNT = 50
_logger = logging.getLogger("agree_decode")


def merge_lists(runs: Sequence[Iterable[NBest]]) -> Iterator[NBest]:
    """Yield each sentence's distinct candidates, sorted by total as the runs are.

    If the runs give one hypothesis different totals, their weights differed. Then totals cannot be
    compared across runs, and are dropped.
    """
    list_groups = zip_longest(*runs, fillvalue=NBest("", []))
    sample = list(islice(list_groups, _SAMPLE_LIST_COUNT))
    drops_totals = any(_has_conflicting_totals(_join_candidates(lists)) for lists in sample)
    sampled_lists = [nbest.candidates for nbest in chain(*sample) if nbest.candidates]
    total_ranges = (_get_total(lines[0]) - _get_total(lines[-1]) for lines in sampled_lists)
    is_descending = sum(total_ranges) >= 0  # otherwise the totals are costs
    if drops_totals:
        _logger.info("the inputs were decoded with different weights, so `total` is not tuned")
    for candidates in map(_join_candidates, chain(sample, list_groups)):
        distinct_candidates: dict[object, Candidate] = {}
        for candidate in map(_drop_total, candidates) if drops_totals else candidates:
            distinct_candidates.setdefault(_build_key(candidate), candidate)
        yield NBest("", sorted(distinct_candidates.values(), key=_get_total, reverse=is_descending))


def _join_candidates(lists: Iterable[NBest]) -> list[Candidate]:
    return [candidate for nbest_list in lists for candidate in nbest_list.candidates]


def _get_total(candidate: Candidate) -> float:
    return candidate.features.get(TOTAL_FEATURE, [0.0])[0]


def _drop_total(candidate: Candidate) -> Candidate:
    features = dict(candidate.features)
    features.pop(TOTAL_FEATURE, None)
    return replace(candidate, features=features)


def _build_key(candidate: Candidate) -> object:
    features = _drop_total(candidate).features
    return candidate.text, frozenset((name, *values) for name, values in features.items())


def _has_conflicting_totals(candidates: list[Candidate]) -> bool:
    total_by_key: dict[object, list[float] | None] = {}
    for candidate in candidates:
        total = candidate.features.get(TOTAL_FEATURE)
        if total_by_key.setdefault(_build_key(candidate), total) != total:
            return True
    return False
