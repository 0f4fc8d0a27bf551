"""Ranges, scores and ratios: 10-20, 9am-5pm, Mon-Fri, 2008-09, 50-50, 16:9."""

import re

from agree_decode.runtime.pronouncing.normalization.date import CALENDAR_NAME
from agree_decode.runtime.pronouncing.normalization.grammar import DETERMINERS
from agree_decode.runtime.pronouncing.normalization.number_words import (
    verbalize_cardinal,
    verbalize_year,
)
from agree_decode.runtime.pronouncing.normalization.rule import (
    DASH,
    WORD_END,
    RuleMatch,
    define_rule,
)

_RATIO_CUES = ("ratio", "scale", "odds", "dilution", "gradient", "mix", "dilute")


@define_rule(r"\d", rf"(1\d{{3}}|20\d\d)(?: ?{DASH} ?|/)(\d\d?)(?![\d%]|[-/.,:]\d){WORD_END}")
def _verbalize_abbreviated_year_range(match: RuleMatch) -> str | None:
    if match.next_word.istitle() and re.fullmatch(CALENDAR_NAME, match.next_word):
        return None  # 1 May 1920 - 3 June 1990
    return f"{verbalize_year(match[1])} to {verbalize_year(match[2])}"


@define_rule(r"\d", rf"(50|20){DASH}\1(?![\d%-]|\.\d)", required_marks="-–")
def _verbalize_even_pair(match: RuleMatch) -> str:
    return f"{verbalize_cardinal(match[1])} {verbalize_cardinal(match[1])}"


@define_rule(
    r"\d",
    r"\d{1,4}(?:\.\d\d?)?(?::\d{1,3}(?:,?\d{3})*+(?:\.\d\d?)?){1,3}(?!\d|:\d)",
    required_marks=":",
)
def _verbalize_ratio(match: RuleMatch) -> str | None:
    is_time = re.fullmatch(r"\d\d?(?::[0-5]\d){1,2}(?:\.\d+)?", match[0])
    context = f"{match.before[-20:]} {match.next_word}".lower()
    has_cue = any(cue in context for cue in _RATIO_CUES)
    if is_time and not has_cue:
        return None
    terms = match[0].split(":")
    # Deuteronomy 21:4 and Smith 2001:149 are citations.
    follows_name = match.previous_word.istitle() and match.previous_word.lower() not in DETERMINERS
    if not has_cue and (follows_name or len(terms[0]) == 4):
        return None
    return " to ".join(map(verbalize_cardinal, terms))


@define_rule(
    "[-–~]",
    rf"(?:(?<! )(?:{DASH}|~)|(?<= ){DASH} |(?<! ){DASH} )"
    rf"(?=[-−]?[$€£¥₹]? ?\.?\d|{CALENDAR_NAME}\b|present\b|noon\b|midnight\b)",
    follows_number=True,
)
def _verbalize_numeric_dash(match: RuleMatch) -> str | None:
    # In a code such as B2-4, the hyphen is silent.
    is_in_code = match.get_text_before(match.previous_span.start)[-1:].isalpha()
    return None if is_in_code and match.previous_span.category == "cardinal" else "to"


@define_rule(DASH, rf"{DASH}(?= ?{CALENDAR_NAME}\b)")
def _verbalize_calendar_dash(match: RuleMatch) -> str | None:
    return "to" if re.search(rf"\b{CALENDAR_NAME}\.? ?$", match.before) else None


RULES = (
    _verbalize_abbreviated_year_range,
    _verbalize_even_pair,
    _verbalize_ratio,
    _verbalize_numeric_dash,
    _verbalize_calendar_dash,
)
