"""Abbreviations and informal spellings: Dr., No. 5, etc., w/o, dont, file(s)."""

import re
from typing import NamedTuple

from agree_decode.runtime.pronouncing.normalization.rule import (
    WORD_END,
    RuleMatch,
    define_rule,
)
from agree_decode.runtime.pronouncing.resources import read_table


class Abbreviation(NamedTuple):
    spoken: str
    context: str  # what must follow it: "name", "number", or "" for anything


def _load_abbreviations() -> dict[str, Abbreviation]:
    """A form that is listed without a final period is also accepted with one."""
    return {
        variant: Abbreviation(spoken, context)
        for forms, spoken, context in read_table("normalization/abbreviations")
        for written in forms.split(",")
        for variant in (written, written.rstrip(".") + ".")
    }


_ABBREVIATIONS = _load_abbreviations()
TRIGGER_WORDS = frozenset(written.rstrip(".") for written in _ABBREVIATIONS)
_CANDIDATE = (
    rf"(?:[a-z]/[a-z]?|&c|[A-Za-z]{{1,8}}(?:\.[A-Za-z]){{0,2}}){WORD_END}(?![-'][a-rt-z])\.?"
)


@define_rule("[A-Za-z]", _CANDIDATE, may_end_sentence=False)
def _verbalize_title(match: RuleMatch) -> str | None:
    abbreviation = _ABBREVIATIONS.get(match[0])
    if not abbreviation or abbreviation.context != "name":
        return None
    precedes_name = re.match(r"(?: \.)? [A-ZÀ-Þ]", match.after)
    return abbreviation.spoken if precedes_name else None


@define_rule("[A-Za-z&]", _CANDIDATE)
def _verbalize_abbreviation(match: RuleMatch) -> str | None:
    abbreviation = _ABBREVIATIONS.get(match[0])
    if not abbreviation or abbreviation.context == "name" or match.before[-1:].isalnum():
        return None
    if abbreviation.context == "number" and not re.match(r" ?[#$+(]?\d", match.after):
        return None
    return abbreviation.spoken


@define_rule("[A-Za-z]", rf"([A-Za-z]{{3,30}})\((e?s)\){WORD_END}", required_marks="(")
def _verbalize_optional_plural(match: RuleMatch) -> str:
    return match[1] + match[2]


RULES = (_verbalize_title, _verbalize_abbreviation, _verbalize_optional_plural)
