"""Fractions and ratings: 3/4, 1 1/2, 2½, 4/5 stars, 24/7."""

import re

from agree_decode.runtime.pronouncing.normalization.grammar import (
    is_in_equation,
)
from agree_decode.runtime.pronouncing.normalization.number_words import (
    MAX_CARDINAL_DIGITS,
    remove_separators,
    verbalize_cardinal,
    verbalize_ordinal,
)
from agree_decode.runtime.pronouncing.normalization.rule import (
    INTEGER,
    WORD_END,
    RuleMatch,
    define_rule,
    make_word_set,
)

# Folding turns ½ into 1⁄2 with U+2044, which is a fraction in any context.
_FRACTION_END = r"(?!\d|[/.,]\d)"
_RATING_CUES = make_word_set(
    "gave give gets got grade rate rated rating score scored scores scoring"
)
_RATED_NOUNS = make_word_set("stars star points marks rating score")
_MIXED_DENOMINATORS = (2, 3, 4, 5, 6, 8, 10, 12, 16, 32, 64)
_MAX_DENOMINATOR = 25  # 45/55 is a split
_MAX_UNIT_DENOMINATOR = 100


@define_rule(r"\d", rf"(\d{{1,4}})(?: and | |-)(\d\d?)[/⁄](\d\d?){_FRACTION_END}")
def _verbalize_mixed_number(match: RuleMatch) -> str | None:
    numerator, denominator = int(match[2]), int(match[3])
    if not 0 < numerator < denominator or denominator not in _MIXED_DENOMINATORS:
        return None
    fraction = _verbalize_parts(match[2], match[3])
    if numerator == 1:
        fraction = ("an" if denominator == 8 else "a") + fraction.removeprefix("one")
    return f"{verbalize_cardinal(match[1])} and {fraction}"


@define_rule(r"\d", rf"(\d{{1,3}}(?:\.\d)?) ?/ ?(5|10|20|50|100){_FRACTION_END}")
def _verbalize_rating(match: RuleMatch) -> str | None:
    score, maximum, next_word = match[1], match[2], match.next_word
    has_cue = not _RATING_CUES.isdisjoint(re.findall("[a-z]+", match.before.lower())[-3:])
    is_bare_score = maximum in ("10", "100") and float(score) > 1 and not next_word
    is_rating = has_cue or is_bare_score or next_word in _RATED_NOUNS or "." in score
    if not is_rating or float(score) > int(maximum):
        return None
    return f"{verbalize_cardinal(score)} out of {verbalize_cardinal(maximum)}"


@define_rule(
    r"\d",
    rf"(?<!\d/)(\d{{1,3}})([/⁄])({INTEGER})(?:(?:st|nd|rd|th)s?{WORD_END})?{_FRACTION_END}",
    required_marks="/⁄",
)
def _verbalize_fraction(match: RuleMatch) -> str | None:
    digits = remove_separators(match[3])
    if len(digits) > MAX_CARDINAL_DIGITS:
        return None
    numerator, denominator = int(match[1]), int(digits)
    max_denominator = _MAX_UNIT_DENOMINATOR if numerator == 1 else _MAX_DENOMINATOR
    is_nameable = (
        denominator <= max_denominator
        or denominator in _MIXED_DENOMINATORS
        or digits.rstrip("0") == "1"
    )
    is_small_improper = denominator < numerator < 10 and denominator <= 4
    is_fraction = match[2] == "⁄" or (numerator < denominator and is_nameable) or is_small_improper
    if is_fraction and denominator > 1:
        return _verbalize_parts(match[1], digits)
    is_pair = numerator == denominator or match[0] == "24/7"
    is_spoken_pair = is_pair and not is_in_equation(match.before, match.after)
    separator = " " if is_spoken_pair else " over "
    return f"{verbalize_cardinal(match[1])}{separator}{verbalize_cardinal(digits)}"


def _verbalize_parts(numerator: str, denominator: str) -> str:
    is_plural = int(numerator) != 1
    if int(denominator) == 2:
        return f"{verbalize_cardinal(numerator)} {'halves' if is_plural else 'half'}"
    part = "quarter" if int(denominator) == 4 else verbalize_ordinal(denominator)
    return f"{verbalize_cardinal(numerator)} {part.removeprefix('one ')}{'s' if is_plural else ''}"


RULES = (_verbalize_mixed_number, _verbalize_rating, _verbalize_fraction)
