"""Ordinals: 21st, 1,000th."""

from agree_decode.runtime.pronouncing.normalization.number_words import verbalize_ordinal
from agree_decode.runtime.pronouncing.normalization.rule import (
    INTEGER,
    WORD_END,
    RuleMatch,
    define_rule,
)


@define_rule(r"\d", rf"({INTEGER})(?i:st|nd|rd|th)(s?){WORD_END}")
def _verbalize_suffixed(match: RuleMatch) -> str:
    return verbalize_ordinal(match[1]) + match[2]


RULES = (_verbalize_suffixed,)
