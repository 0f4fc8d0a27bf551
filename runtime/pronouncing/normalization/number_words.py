"""Verbalizes numbers. Each function takes ASCII digits as they were written."""

from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from unicode_rbnf import RbnfEngine

MAX_CARDINAL_DIGITS = 15
_GROUP_SEPARATORS = str.maketrans("", "", ",_ ")


def remove_separators(number: str) -> str:
    return number.translate(_GROUP_SEPARATORS)


def verbalize_digits(text: str, zero: str = "zero") -> str:
    """Name each digit of `text`, and ignore its other characters."""
    digits = filter(str.isdecimal, text)
    return " ".join(zero if digit == "0" else _spell_out(digit, "numbering") for digit in digits)


def verbalize_cardinal(number: str) -> str:
    """Verbalize an integer or a decimal. A leading zero, as in 007, makes it a digit string."""
    integer, _, decimals = remove_separators(number).partition(".")
    if not integer or len(integer) > MAX_CARDINAL_DIGITS or integer[0] == "0":
        words = verbalize_digits(integer)
    else:
        words = _spell_out(integer, "numbering")
    if decimals:
        zero = "zero" if decimals == "0" or "000" in decimals else "oh"
        words += f" point {verbalize_digits(decimals, zero)}"
    return words.lstrip()


def verbalize_ordinal(integer: str) -> str:
    digits = remove_separators(integer)
    if len(digits) > MAX_CARDINAL_DIGITS:
        return verbalize_digits(digits)
    return _spell_out(digits, "ordinal")


def verbalize_year(digits: str) -> str:
    """Verbalize up to four digits in pairs: nineteen oh five, seven forty three, oh nine."""
    if len(digits) == 2 and digits[0] == "0":
        return verbalize_digits(digits, "oh")
    if len(digits) == 3 and digits[1:] != "00":
        return f"{verbalize_digits(digits[0], 'oh')} {verbalize_year(digits[1:])}"
    return _spell_out(digits, "numbering-year")


def pluralize_number(words: str) -> str:
    return (
        f"{words[:-1]}ies" if words.endswith("y") else f"{words}{'es' if words[-1] == 'x' else 's'}"
    )


@lru_cache(1 << 12)
def _spell_out(digits: str, ruleset: str) -> str:
    result = _load_engine().format_number(int(digits), ruleset_names=[f"spellout-{ruleset}"])
    return result.text.replace("-", " ")


@cache
def _load_engine() -> RbnfEngine:
    from unicode_rbnf import RbnfEngine

    return RbnfEngine.for_language("en")
