"""Digit strings and telephone numbers: (202) 555-0143, 123-45-6789, PIN 4821, ISBNs."""

import re

from agree_decode.runtime.pronouncing.normalization.grammar import (
    is_plural_noun,
)
from agree_decode.runtime.pronouncing.normalization.measure import starts_with_unit
from agree_decode.runtime.pronouncing.normalization.number_words import (
    verbalize_cardinal,
    verbalize_digits,
    verbalize_year,
)
from agree_decode.runtime.pronouncing.normalization.rule import (
    RuleMatch,
    define_rule,
    make_word_set,
)

_GROUPS_END = r"(?!\d|[-.,]\d)"
_CODE_CUES = make_word_set(
    """account card code cvv doi ext ext. extension fax id imei oclc otp passcode password phone pin
    pmid postcode serial ssn tel tel. telephone tracking zip"""
)
_CUE_FILLERS = make_word_set("is was number no no.")
_CALL_CUES = make_word_set("call called calling calls dial dialed dialing phone text")
_EMERGENCY_NUMBERS = ("911", "999", "112", "988", "311", "411")
_MIN_UNGROUPED_DIGITS = 7  # a quantity this long is written with separators, or is round
_MAX_LIFESPAN = 150


@define_rule(r"\d", r"\d[\d-]{6,16}(?: ?- ?[Xx]\b|[\dXx](?![a-z]))")
def _verbalize_book_number(match: RuleMatch) -> str | None:
    if not re.search(r"\bIS[BS]N(?:-1[03])? ?:? ?$", match.before):
        return None
    check_letter = " X" if match[0][-1] in "Xx" else ""
    return _verbalize_groups(match[0], zero="oh", allow_hundreds=False) + check_letter


@define_rule(
    r"[\d(+]",
    rf"(?:\+?1[ .-]?)?(?:\(\d{{3}}\) ?|\d{{3}}[ .-])\d{{3}}[ .-]\d{{4}}{_GROUPS_END}"
    rf"|\+[1-9]\d{{0,2}}(?:[ .-]?\(\d{{1,4}}\))?(?:[ .-]?\d){{7,12}}(?!\d)"
    rf"|\(?0[1-9]\d{{0,3}}\)?(?:[ -]\d{{2,6}}){{2,4}}{_GROUPS_END}",
)
def _verbalize_telephone_number(match: RuleMatch) -> str | None:
    if match[0].startswith("+") and re.fullmatch(r"\+\d{1,3}(?:[ .]?000)+", match[0]):
        return None
    return f"{'plus ' if match[0].startswith('+') else ''}{_verbalize_groups(match[0])}"


@define_rule(r"\d", rf"([2-9]\d\d)-(\d{{4}}){_GROUPS_END}", required_marks="-")
def _verbalize_local_number(match: RuleMatch) -> str | None:
    """555-1234 is a telephone number, and 250-1500 or 980-1037 is a range."""
    low, high = match[1], match[2]
    is_round = low.endswith("0") and high.endswith("0")
    is_quantity = is_plural_noun(match.next_word) or starts_with_unit(match.after)
    is_range = high[0] != "0" and (is_round or is_quantity or int(high) - int(low) < _MAX_LIFESPAN)
    return _verbalize_groups(match[0]) if _has_cue(match) or not is_range else None


@define_rule(
    r"\d", rf"1-8\d\d(?=-[A-Z])|\d{{4}}(?: \d{{4}}){{3}}{_GROUPS_END}|\d++(?:-\d++){{2,}}+"
)
def _verbalize_grouped_digits(match: RuleMatch) -> str | None:
    groups = re.findall(r"\d+", match[0])
    if all(len(group) == 4 and "1000" <= group <= "2099" for group in groups):
        return None  # a list of years
    if all(len(group) <= 2 and (group == "0" or group[0] != "0") for group in groups):
        return " ".join(map(verbalize_cardinal, groups))  # a formation or a record: 4-4-2
    return _verbalize_groups(match[0])


@define_rule("[45]", r"(401|403|501)\(?([kKbc])\)?(?<![^(][a-z]\))(?![A-Za-z])")
def _verbalize_tax_code_section(match: RuleMatch) -> str:
    return f"{verbalize_year(match[1])} {match[2].upper()}"


@define_rule(r"\d", r"\d{3,}+(?![.,]\d)")
def _verbalize_code(match: RuleMatch) -> str | None:
    digits = match[0]
    if digits in _EMERGENCY_NUMBERS:
        is_call = match.next_word in ("call", "calls", "operator", "dispatcher", "emergency")
        if is_call or match.previous_word.lower() in _CALL_CUES:
            return verbalize_digits(digits)
    if is_plural_noun(match.next_word) or starts_with_unit(match.after):
        return None
    is_long = len(digits) >= _MIN_UNGROUPED_DIGITS and not digits.endswith("000")
    is_in_code = len(digits) > 4 and (match.before[-1:].isalpha() or match.before.endswith("#"))
    return verbalize_digits(digits) if is_long or is_in_code or _has_cue(match) else None


def _has_cue(match: RuleMatch) -> bool:
    """Return whether a word such as "PIN" introduces the match: "your PIN number is"."""
    words = match.before[-30:].lower().replace("#", " ").replace(":", " ").split()
    while words and words[-1] in _CUE_FILLERS:
        words.pop()
    cue = words[-1].lstrip("(") if words else ""
    return cue in _CODE_CUES or (cue in _CALL_CUES and "-" in match[0])


def _verbalize_groups(text: str, *, zero: str = "zero", allow_hundreds: bool = True) -> str:
    """Verbalize each run of digits, with a pause between runs: 800 is "eight hundred"."""
    return ", ".join(
        verbalize_cardinal(group)
        if allow_hundreds and re.fullmatch("[1-9]000?", group)
        else verbalize_digits(group, zero)
        for group in re.findall(r"\d+", text)
    )


RULES = (
    _verbalize_book_number,
    _verbalize_telephone_number,
    _verbalize_local_number,
    _verbalize_grouped_digits,
    _verbalize_tax_code_section,
    _verbalize_code,
)
