"""Stress marks in pronunciations: the digit after an ARPAbet vowel, and `ˈ` and `ˌ` in IPA."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

Stress = Literal["keep", "drop"]

# A digit matches only after an ARPAbet vowel, which excludes tone numbers and X-SAMPA phones.
_STRESS_MARK = re.compile(r"(?i)(?<!\S)(A[AEHOWXY]R?|E[HRY]|I[HXY]|O[WY]|U[HWX])[012](?!\S)|[ˈˌ]")


def drop_stress(phones: str) -> str:
    """Remove the stress marks from space-separated `phones`."""
    return " ".join(filter(None, map(_drop_phone_stress, phones.split())))


@lru_cache(4096)
def _drop_phone_stress(phone: str) -> str:
    return _STRESS_MARK.sub(r"\1", phone)


def demote_primary_stress(phone: str) -> str:
    """Replace primary stress with secondary stress."""
    return _STRESS_MARK.sub(lambda match: match[0].replace("1", "2").replace("ˈ", "ˌ"), phone)


def compute_stressed_fraction(pronunciations: Iterable[str]) -> float:
    """Return the fraction of non-empty `pronunciations` that have a stress mark."""
    has_stress = [bool(_STRESS_MARK.search(phones)) for phones in pronunciations if phones]
    return sum(has_stress) / max(1, len(has_stress))


def has_stress_mismatch(first_fraction: float, second_fraction: float) -> bool:
    """Return whether one result of `compute_stressed_fraction` is 0 and the other is over 0.3."""
    return min(first_fraction, second_fraction) == 0 and max(first_fraction, second_fraction) > 0.3
