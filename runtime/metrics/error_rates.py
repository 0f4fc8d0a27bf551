"""Word and phone error rates, as defined in the grapheme-to-phoneme literature."""

from agree_decode.runtime.metrics.base import Item, RatioMetric


def _count_word_errors(item: Item) -> tuple[float, float]:
    return float(item.best not in item.references), 1


def _count_phone_errors(item: Item) -> tuple[float, float]:
    """Return the edit distance to the nearest reference (the first on a tie), and its length."""
    from rapidfuzz.distance import Levenshtein

    phones = item.best.split()
    references = [reference.split() for reference in item.references]
    distances_and_lengths = (
        (Levenshtein.distance(phones, reference), len(reference)) for reference in references
    )
    return min(distances_and_lengths, key=lambda pair: pair[0])


WORD_ERROR_RATE = RatioMetric(_count_word_errors)
PHONE_ERROR_RATE = RatioMetric(_count_phone_errors)
