"""The four metrics of the NEWS transliteration shared tasks."""

from collections.abc import Callable, Iterable, Sequence

from agree_decode.runtime.metrics.base import Item, RatioMetric

_MAX_RANK = 10


def _build_mean_metric(compute_item_score: Callable[[Item], float]) -> RatioMetric:
    """Average `compute_item_score` over the items, each truncated to `_MAX_RANK` candidates."""

    def compute_item_statistics(item: Item) -> tuple[float, float]:
        normalized_item = Item(
            candidates=_normalize_names(item.candidates[:_MAX_RANK]),
            references=_normalize_names(item.references),
        )
        return compute_item_score(normalized_item), 1

    return RatioMetric(compute_item_statistics)


def _normalize_names(names: Sequence[str]) -> list[str]:
    """Convert to upper case and strip quotation marks, as the shared task does."""
    return [name.strip('" ').upper() for name in names]


def _compute_accuracy(item: Item) -> float:
    return float(item.best in item.references)


def compute_f_score(hypothesis: Sequence[str], references: Iterable[Sequence[str]]) -> float:
    """Return the F-score of the longest common subsequence with the nearest reference."""
    from rapidfuzz.distance import LCSseq

    overlaps = (
        (len(reference), LCSseq.similarity(hypothesis, reference)) for reference in references
    )
    # Up to a constant, the key is the edit distance with insertions and deletions only.
    reference_length, lcs_length = min(overlaps, key=lambda overlap: overlap[0] - 2 * overlap[1])
    return 2 * lcs_length / (reference_length + len(hypothesis)) if lcs_length else 0.0


def _compute_reciprocal_rank(item: Item) -> float:
    for rank, candidate in enumerate(item.candidates, 1):
        if candidate in item.references:
            return 1 / rank
    return 0.0


def _compute_average_precision(item: Item) -> float:
    """Return the mean precision at the ranks from 1 to the number of references."""
    precisions = []
    correct_count = 0
    for rank in range(1, len(item.references) + 1):
        if rank <= len(item.candidates) and item.candidates[rank - 1] in item.references:
            correct_count += 1
        precisions.append(correct_count / rank)
    return sum(precisions) / len(precisions)


ACCURACY = _build_mean_metric(_compute_accuracy)
F_SCORE = _build_mean_metric(lambda item: compute_f_score(item.best, item.references))
RECIPROCAL_RANK = _build_mean_metric(_compute_reciprocal_rank)
AVERAGE_PRECISION = _build_mean_metric(_compute_average_precision)
