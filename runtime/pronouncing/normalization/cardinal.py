"""Cardinals: 1,200, 3.14, 10 000, 2.5m people, and four digits as a year or a count."""

import re

from agree_decode.runtime.pronouncing.lazy_pattern import compile_lazily
from agree_decode.runtime.pronouncing.normalization.grammar import (
    DETERMINERS,
    is_in_equation,
    is_plural_noun,
)
from agree_decode.runtime.pronouncing.normalization.measure import starts_with_unit
from agree_decode.runtime.pronouncing.normalization.number_words import (
    pluralize_number,
    verbalize_cardinal,
    verbalize_year,
)
from agree_decode.runtime.pronouncing.normalization.rule import (
    DASH,
    NUMBER,
    WORD_END,
    RuleMatch,
    define_rule,
    get_first_word,
    get_last_word,
    make_word_set,
)

SCALE_WORDS = {
    **{word: word for word in ("thousand", "million", "billion", "trillion")},
    "k": "thousand",
    **dict.fromkeys(("m", "mm", "mn", "mil", "mln"), "million"),
    **dict.fromkeys(("b", "bn", "bln"), "billion"),
    **dict.fromkeys(("t", "tn", "trn"), "trillion"),
}
_YEAR = compile_lazily(r"1\d{3}|20\d\d")
_RANGE_END = compile_lazily(rf"(?: ?{DASH} ?| to | and | or )\d[\d,]*+")
_YEAR_CUES = make_word_set(
    """after autumn before circa during early fall in late mid of since spring summer the till
    until winter year his her its their"""
)
_QUANTITY_CUES = make_word_set(
    "about almost approximately least nearly only over roughly some than"
)
_COUNTED_NOUNS = make_word_set(
    """acres bytes calories children copies days dollars euros feet hours inches inhabitants items
    kilometers kilometres men meters metres miles minutes pages people pixels points pounds
    residents seconds soldiers students times tokens tonnes tons troops units users votes women
    words yards years"""
)
_FIRST_COMMON_YEAR = 1700


def is_counted_noun(word: str) -> bool:
    return word in _COUNTED_NOUNS


@define_rule(r"\d", r"[1-9]\d{0,2}(?: \d{3})++(?![\d/-]|[,:]\d)(?:\.\d++)?")
def _verbalize_space_grouped(match: RuleMatch) -> str | None:
    """10 000 is one number, but 737 800 may be two."""
    groups = match[0].split()
    is_one_number = len(groups) > 2 or groups[1][0] == "0" or is_plural_noun(match.next_word)
    return verbalize_cardinal(match[0]) if is_one_number else None


@define_rule(r"\d", r"\d{1,4}(?:\.\d{1,6}){2,5}(?!\.?\d)", required_marks=".")
def _verbalize_version(match: RuleMatch) -> str:
    return " point ".join(map(verbalize_cardinal, match[0].split(".")))


@define_rule(r"\d", rf"([1-9]\d{{0,2}})s{WORD_END}")
def _verbalize_model_plural(match: RuleMatch) -> str | None:
    """F-16s and Boeing 747s are not seconds."""
    follows_brand = len(match[1]) == 3 and match.previous_word.istitle()
    is_model = follows_brand or re.search("[A-Z]-?$", match.before)
    return pluralize_number(verbalize_year(match[1])) if is_model else None


@define_rule(r"[\d.]", NUMBER)
def _verbalize_number(match: RuleMatch) -> str:
    number = match[0]
    if not _YEAR.fullmatch(number):
        return verbalize_cardinal(number)
    # 1500 is "fifteen hundred" as a year and as a count.
    if number.endswith("00") or not _is_count(match):
        return verbalize_year(number)
    return verbalize_cardinal(number)


def _is_count(match: RuleMatch) -> bool:
    after, previous_word = match.after, match.previous_word.lower()
    if range_end := _RANGE_END.match(after):
        after = after[range_end.end() :]
    if starts_with_unit(after) or is_in_equation(match.before, after):
        return True
    next_word = get_first_word(after)
    if previous_word in _YEAR_CUES or not is_plural_noun(next_word):
        return False
    is_common_year = int(match[0]) >= _FIRST_COMMON_YEAR
    return is_counted_noun(next_word) or previous_word in _QUANTITY_CUES or not is_common_year


@define_rule(
    "[a-zKMB]",
    rf"(?:thousand|[mb]illion|trillion|[bmt]n|(?<=\d)[kKmMB]){WORD_END}",
    follows_number=True,
)
def _verbalize_scale(match: RuleMatch) -> str | None:
    """A single letter is a scale only before a plural: 2.5m people, but 2.5m long."""
    if len(match[0]) == 1:
        number_prefix = match.get_text_before(match.previous_span.start)
        is_modifier = get_last_word(number_prefix).lower() in DETERMINERS  # the 100m hurdles
        if is_modifier or not is_plural_noun(match.next_word):
            return None
    return SCALE_WORDS[match[0].lower()]


SCALE_RULES = (_verbalize_scale,)
RULES = (_verbalize_space_grouped, _verbalize_version, _verbalize_model_plural, _verbalize_number)
