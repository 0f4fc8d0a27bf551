"""Detects a data set in which one file separates symbols (`k a t`) and another does not (`kat`)."""

from collections.abc import Sequence


def has_spacing_mismatch(first: Sequence[str], second: Sequence[str]) -> bool:
    """Return whether over 80% of one list's texts have a space, and under 10% of the other's."""
    low_fraction, high_fraction = sorted(map(_compute_spaced_fraction, (first, second)))
    return low_fraction < 0.1 and high_fraction > 0.8


def _compute_spaced_fraction(texts: Sequence[str]) -> float:
    """Return the fraction of texts with a space, or 0.5 if all are too short to have one."""
    has_space = [" " in text for text in map(str.strip, texts) if len(text) > 2]
    return sum(has_space) / len(has_space) if has_space else 0.5
