"""Money: $3.50, £11million, $5-10 million, 8,20 €, USD 40, 50p."""

import re
from typing import NamedTuple

from agree_decode.runtime.pronouncing.normalization.cardinal import SCALE_WORDS
from agree_decode.runtime.pronouncing.normalization.grammar import (
    is_attributive,
    is_plural_noun,
)
from agree_decode.runtime.pronouncing.normalization.number_words import (
    remove_separators,
    verbalize_cardinal,
)
from agree_decode.runtime.pronouncing.normalization.rule import (
    DASH,
    NUMBER,
    WORD_END,
    RuleMatch,
    define_rule,
    join_alternatives,
)
from agree_decode.runtime.pronouncing.resources import read_table


class Currency(NamedTuple):
    singular: str
    plural: str
    minor_singular: str
    minor_plural: str


CURRENCIES = {
    symbol: Currency(*names)
    for symbols, *names in read_table("normalization/currencies")
    for symbol in symbols.split()
}
TRIGGER_WORDS = frozenset(filter(str.isalpha, CURRENCIES))
_CURRENCY = join_alternatives(CURRENCIES)
_FIRST_CHARACTERS = f"[{''.join({symbol[0] for symbol in CURRENCIES})}]"
_CONTINENTAL_AMOUNT = r"\d{1,3}(?:[. ]\d{3})*+,\d\d(?!,?\d)|\d{1,3}(?:\.\d{3}){2,}(?!\d)"
_AMOUNT = rf"(?>{_CONTINENTAL_AMOUNT}|\d{{1,3}}(?: \d{{3}})++(?![\d-])(?:\.\d++)?|{NUMBER})"
_SCALE = (
    rf"(?:(?i:[ -]?(?:thousand|[mb]illion|trillion|[bmt]n|[bm]ln|trn)"
    rf"|mm|mil|[kmbt]| m(?!\.?[a-z])){WORD_END})"
)
_RANGE_SEPARATOR = rf"(?P<separator> ?{DASH} ?| to | and | or )"


@define_rule(
    _FIRST_CHARACTERS,
    rf"(?P<currency>{_CURRENCY}) ?(?P<low>{_AMOUNT})(?P<low_scale>{_SCALE})?{_RANGE_SEPARATOR}"
    rf"(?P<repeated>(?P=currency) ?)?(?P<high>{_AMOUNT})(?P<scale>{_SCALE})?(?![%/]\d| ?%)",
)
def _verbalize_amount_range(match: RuleMatch) -> str | None:
    """The currency, and a scale after the second amount, apply to both: $5-10 million."""
    low, high = _parse_amount(match["low"]), _parse_amount(match["high"])
    conjunction = match["separator"].strip(" -–")
    if conjunction and not (match["scale"] and float(low) < float(high)):
        return None
    if not match["low_scale"] and float(low) >= float(high):
        return None
    if conjunction in ("and", "or") and match.previous_word.lower() != "between":
        return None
    if conjunction and not match["repeated"] and is_plural_noun(match.next_word):
        return None  # $5 to 10 million people
    if match["repeated"] and not match["scale"] and "." in low + high:
        return None  # each amount has its own cents
    plural = _get_unit(match, CURRENCIES[match["currency"]], is_singular=False)
    low_words = f"{verbalize_cardinal(low)} {_get_scale_word(match['low_scale'])}"
    high_words = f"{verbalize_cardinal(high)} {_get_scale_word(match['scale'])}"
    return f"{low_words} {conjunction or 'to'} {high_words} {plural}"


@define_rule(
    _FIRST_CHARACTERS,
    rf"(?P<currency>{_CURRENCY}) ?(?P<sign>[-–−])?(?P<amount>{_AMOUNT})(?P<scale>{_SCALE})?"
    r"(?P<name> (?:dollars|euros|pounds)\b)?",
)
def _verbalize_prefixed_amount(match: RuleMatch) -> str:
    return f"{'minus' if match['sign'] else ''} {_verbalize_amount(match)}"


@define_rule(
    r"[\d.]",
    rf"(?P<amount>{_AMOUNT})(?P<scale>{_SCALE})? ?(?P<currency>{_CURRENCY}){WORD_END}(?! ?\.?\d)",
)
def _verbalize_suffixed_amount(match: RuleMatch) -> str:
    return _verbalize_amount(match)


@define_rule(r"\d", rf"([1-9]\d?)p{WORD_END}")
def _verbalize_pence(match: RuleMatch) -> str:
    return f"{verbalize_cardinal(match[1])} {'penny' if match[1] == '1' else 'pence'}"


def _verbalize_amount(match: RuleMatch) -> str:
    currency, amount = CURRENCIES[match["currency"]], _parse_amount(match["amount"])
    major, _, minor = amount.partition(".")
    if match["scale"] or (minor and (len(minor) != 2 or not currency.minor_plural)):
        unit = _get_unit(match, currency, is_singular=False)
        return f"{verbalize_cardinal(amount)} {_get_scale_word(match['scale'])} {unit}"
    unit = _get_unit(match, currency, is_singular=major == "1")
    major_words = f"{verbalize_cardinal(major or '0')} {unit}"
    if not minor.strip("0"):
        return major_words
    is_singular = minor == "01" or is_attributive(match.before, match.after)
    minor_unit = currency.minor_singular if is_singular else currency.minor_plural
    minor_words = f"{verbalize_cardinal(minor.lstrip('0'))} {minor_unit}"
    return f"{major_words} and {minor_words}" if major.strip("0") else minor_words


def _get_unit(match: RuleMatch, currency: Currency, *, is_singular: bool) -> str:
    is_modifier = is_attributive(match.before, match.after)
    return currency.singular if is_singular or is_modifier else currency.plural


def _get_scale_word(scale: str) -> str:
    return SCALE_WORDS[scale.lstrip(" -").lower()] if scale else ""


def _parse_amount(amount: str) -> str:
    """Return `amount` with a decimal point and no group separators."""
    if re.fullmatch(_CONTINENTAL_AMOUNT, amount):
        amount = amount.replace(".", "").replace(",", ".")
    return remove_separators(amount)


RULES = (
    _verbalize_amount_range,
    _verbalize_prefixed_amount,
    _verbalize_suffixed_amount,
    _verbalize_pence,
)
