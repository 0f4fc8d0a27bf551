"""Symbols: &, #7, ~5, →, Greek letters, and a currency sign without an amount."""

import re
import unicodedata

from agree_decode.runtime.pronouncing.normalization.money import CURRENCIES
from agree_decode.runtime.pronouncing.normalization.rule import (
    RuleMatch,
    define_rule,
)
from agree_decode.runtime.pronouncing.resources import read_table

_SYMBOL_NAMES = {
    **{symbol: currency.plural for symbol, currency in CURRENCIES.items() if len(symbol) == 1},
    **{symbol: name for symbols, name in read_table("normalization/symbols") for symbol in symbols},
}
_GREEK_LETTER = "[Α-ΡΣ-Ωα-ω]"
_GREEK_SCRIPT = "[\u0370-\u03ff\u1f00-\u1fff]"


@define_rule(r"[=#+@$%&]", r"([=#+@$%&])\1{2,}+")
def _verbalize_decoration(match: RuleMatch) -> str:
    return ""


@define_rule("#", "#")
def _verbalize_hash(match: RuleMatch) -> str:
    if re.search(r"\b[A-G]$", match.before):
        return "sharp"
    if re.match(r" ?\d++(?![A-Za-z]+\d)", match.after):
        return "number"
    return "hashtag" if match.after[:1].isalpha() else "hash"


@define_rule("~", r"~(?= ?[$€£]?\.?\d)")
def _verbalize_tilde(match: RuleMatch) -> str:
    return "about"


@define_rule(_GREEK_LETTER, rf"(?<!{_GREEK_SCRIPT}){_GREEK_LETTER}{{1,2}}(?!{_GREEK_SCRIPT})")
def _verbalize_greek_letters(match: RuleMatch) -> str:
    """One or two Greek letters are symbols, and more are a Greek word."""
    names = (unicodedata.name(letter).split()[-1].lower() for letter in match[0])
    return " ".join(names).replace("lamda", "lambda")


@define_rule(r"[^A-Za-z\d]", ".")
def _verbalize_symbol(match: RuleMatch) -> str | None:
    if match[0] in "→⟶⇒" and not match.before.strip():
        return ""  # a bullet
    return _SYMBOL_NAMES.get(match[0])


RULES = (
    _verbalize_decoration,
    _verbalize_hash,
    _verbalize_tilde,
    _verbalize_greek_letters,
    _verbalize_symbol,
)
