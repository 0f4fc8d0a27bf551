"""Dates: May 5, 27 Oct. 2010, 2024-01-31, 3/12, Sat., the 1990s, 743 BC."""

import re

from agree_decode.runtime.pronouncing.normalization.cardinal import is_counted_noun
from agree_decode.runtime.pronouncing.normalization.grammar import (
    FUNCTION_WORDS,
)
from agree_decode.runtime.pronouncing.normalization.measure import starts_with_unit
from agree_decode.runtime.pronouncing.normalization.number_words import (
    pluralize_number,
    verbalize_cardinal,
    verbalize_ordinal,
    verbalize_year,
)
from agree_decode.runtime.pronouncing.normalization.rule import (
    DASH,
    WORD_END,
    RuleMatch,
    define_rule,
    get_last_word,
    join_alternatives,
    make_word_set,
)

_MONTHS = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
]
_WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_FULL_NAMES = {
    **{name[:3]: name for name in _MONTHS + _WEEKDAYS if name != "May"},
    "Sept": "September",
    "Tues": "Tuesday",
    "Weds": "Wednesday",
    **dict.fromkeys(("Thur", "Thurs"), "Thursday"),
}
_AMBIGUOUS_ABBREVIATIONS = make_word_set("Jan Mar Jun Mon Wed Weds Sat Sun")
_MONTH_NAMES = {*_MONTHS, *(short for short, name in _FULL_NAMES.items() if name in _MONTHS)}
_MONTH_NAMES |= {name.upper() for name in _MONTH_NAMES}
_MONTH_NAMES |= {name.lower() for name in _MONTHS if name not in ("March", "May")}
_MONTH = join_alternatives(_MONTH_NAMES)
CALENDAR_NAMES = {*_MONTHS, *_WEEKDAYS, *_FULL_NAMES}
CALENDAR_NAME = join_alternatives(CALENDAR_NAMES)
TRIGGER_WORDS = frozenset(_FULL_NAMES)

_DAY = r"(?:3[01]|[12]\d|0?[1-9])"
_DAY_SUFFIX = r"(?i:st|nd|rd|th)?"
_DAY_RANGE = rf"({_DAY}){_DAY_SUFFIX}(?:( ?{DASH} ?| to | and )({_DAY}){_DAY_SUFFIX})?"
_NUMERIC_DATE_END = r"(?!\d|[-/.]\d)"
_DATE_CUES = make_word_set("after before by date dated deadline due expires from on since until")
_DECADE_CUES = make_word_set("early her high his late low lower mid my our the their upper your")
_ERA = r"(?:B\. ?C|A\. ?D|C\. ?E|BCE?|AD|CE)\b"


@define_rule("[A-Z]", rf"((?i:{join_alternatives(_FULL_NAMES)})){WORD_END}(?!')\.?")
def _verbalize_calendar_abbreviation(match: RuleMatch) -> str | None:
    """Jan, Sun and uppercase forms are also words, so they need a number or a date next to them."""
    name, after = match[1].title(), match.after
    if name in _AMBIGUOUS_ABBREVIATIONS or name != match[1]:
        neighbors = re.findall(r"\w+", match.before)[-1:] + re.findall(r"\w+", after)[:1]
        is_in_date = any(word[0].isupper() and word.title() in CALENDAR_NAMES for word in neighbors)
        has_number = re.match(r"(?: \.|,)? ?\d", after) or (
            name in _MONTH_NAMES and match.previous_word[:1].isdecimal()
        )
        if match.previous_word.lower() == "the" or not (is_in_date or has_number):
            return None
    return _FULL_NAMES[name]


@define_rule(
    r"\d", rf"(\d{{4}})([-/.])(1[012]|0?[1-9])\2({_DAY}){_NUMERIC_DATE_END}", required_marks="-/."
)
def _verbalize_year_first_date(match: RuleMatch) -> str:
    article = "" if match.previous_word.lower() == "the" else "the "
    month = _MONTHS[int(match[3]) - 1]
    return f"{article}{verbalize_ordinal(match[4])} of {month} {verbalize_year(match[1])}"


@define_rule(
    r"\d", rf"({_DAY})([-/.])({_DAY})\2([12]\d{{3}}|\d\d){_NUMERIC_DATE_END}", required_marks="-/."
)
def _verbalize_year_last_date(match: RuleMatch) -> str | None:
    month, separator, day, year = match[1], match[2], match[3], match[4]
    if len(year) == 2 and separator != "/" and not _has_date_cue(match):
        return None  # a version or a score
    if separator == "." and int(day) <= len(_MONTHS):  # periods are a day-first convention
        month, day = day, month
    month_and_day = _verbalize_month_and_day(month, day)
    return month_and_day and f"{month_and_day} {verbalize_year(year)}"


@define_rule(r"\d", rf"({_DAY})/({_DAY}){_NUMERIC_DATE_END}{WORD_END}", required_marks="/")
def _verbalize_yearless_date(match: RuleMatch) -> str | None:
    """3/12 is a date after a word such as "due", unless what follows makes it a fraction."""
    if match[0] == "9/11":
        return "nine eleven"
    next_word = match.next_word
    is_quantity = next_word == "of" or (next_word.islower() and next_word not in FUNCTION_WORDS)
    is_common_fraction = match[0] in ("1/2", "1/3", "2/3", "1/4", "3/4", "24/7")
    if is_common_fraction and match.previous_word in ("by", "from", "after", "on"):
        is_quantity = is_quantity or match.previous_word != "on" or match[0] == "24/7"
    has_leading_zero = "0" in (match[1][0], match[2][0])
    if has_leading_zero or (_has_date_cue(match) and not is_quantity):
        return _verbalize_month_and_day(match[1], match[2])
    return None


def _has_date_cue(match: RuleMatch) -> bool:
    word = get_last_word(match.before.rstrip(" ,.:") + " ")
    if word in ("to", "through"):  # from 3/12 to 3/15
        return match.previous_span.category == "date"
    return word.lower() in _DATE_CUES or word in CALENDAR_NAMES


def _verbalize_month_and_day(month: str, day: str) -> str | None:
    if int(month) > len(_MONTHS):
        month, day = day, month
    if int(month) > len(_MONTHS):
        return None
    return f"{_MONTHS[int(month) - 1]} {verbalize_ordinal(day)}"


@define_rule(r"\d", rf"{_DAY_RANGE}(?= {_MONTH}{WORD_END})")
def _verbalize_day_before_month(match: RuleMatch) -> str | None:
    if _follows_month(match):
        return None
    article = "" if match.previous_word.lower() == "the" else "the "
    return f"{article}{_verbalize_days(match)} of"


@define_rule(r"\d", rf"{_DAY_RANGE}{WORD_END}(?![.:/]\d|,\d{{3}}\b| ?[AaPp]\.?[Mm]\b)")
def _verbalize_day_after_month(match: RuleMatch) -> str | None:
    if not _follows_month(match) or starts_with_unit(match.after):
        return None
    return None if is_counted_noun(match.next_word) else _verbalize_days(match)


def _follows_month(match: RuleMatch) -> bool:
    before = match.before
    word = get_last_word(before.rstrip(" .") + " ")
    # A period after a full name ends the sentence.
    return word in _MONTH_NAMES and (word.title() in _FULL_NAMES or "." not in before[-2:])


def _verbalize_days(match: RuleMatch) -> str:
    first_day = verbalize_ordinal(match[1])
    if not match[3]:
        return first_day
    return f"{first_day} {'and' if 'and' in match[2] else 'to'} {verbalize_ordinal(match[3])}"


@define_rule(r"[\d']", rf"('?)((?:[12]\d)?\d0|[1-9]00)('?)s{WORD_END}")
def _verbalize_decade(match: RuleMatch) -> str | None:
    """30s is "thirties" only where a decade or an age is expected, and seconds elsewhere."""
    digits = match[2]
    is_marked = (
        len(digits) == 4 or digits == "00" or match[1] or match[3] or match.next_word == "of"
    )
    has_cue = match.previous_word.lower() in _DECADE_CUES
    continues_list = match.previous_span.spoken.endswith("ties")
    is_modifier = match.next_word in ("music", "style") or match.before.endswith("mid-")
    if not (is_marked or has_cue or continues_list or is_modifier or int(digits) in (70, 80)):
        return None
    if digits in ("10", "100", "1000") and match.next_word == "of":
        return pluralize_number(verbalize_cardinal(digits).removeprefix("one "))
    return "two thousands" if digits == "00" else pluralize_number(verbalize_year(digits))


@define_rule("'", rf"(?<!\w)'(\d\d){WORD_END}(?!')")
def _verbalize_elided_year(match: RuleMatch) -> str:
    return verbalize_year(match[1])


@define_rule(r"\d", rf"[1-9]\d{{2,3}}(?=(?: ?{DASH} ?\d{{1,4}})? ?{_ERA})")
def _verbalize_era_year(match: RuleMatch) -> str:
    return verbalize_year(match[0])


RULES = (
    _verbalize_calendar_abbreviation,
    _verbalize_year_first_date,
    _verbalize_year_last_date,
    _verbalize_yearless_date,
    _verbalize_day_before_month,
    _verbalize_day_after_month,
    _verbalize_decade,
    _verbalize_elided_year,
    _verbalize_era_year,
)
