"""Signs, operators and exponents: –5, 7 - 3 = 4, 2x4, 3e-4, 10⁹, x ≥ 2."""

import re
import unicodedata

from agree_decode.runtime.pronouncing.lazy_pattern import compile_lazily
from agree_decode.runtime.pronouncing.normalization.grammar import (
    is_in_equation,
)
from agree_decode.runtime.pronouncing.normalization.number_words import (
    verbalize_cardinal,
    verbalize_ordinal,
)
from agree_decode.runtime.pronouncing.normalization.rule import (
    NUMBER,
    WORD_END,
    RuleMatch,
    define_rule,
    join_alternatives,
)

SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻"
_COMPARISONS = {
    "<=": "less than or equal to",
    ">=": "greater than or equal to",
    "!=": "not equal to",
    "==": "equals",
    "===": "equals",
    "+/-": "plus or minus",
    "->": "to",
    "=>": "to",
    "<": "less than",
    ">": "greater than",
}
_OPERATOR_NAMES = {"-": "minus", "–": "minus", "*": "times", "·": "times", "/": "divided by"}
_LEFT_OPERAND = compile_lazily(rf"(?:[\d)%{SUPERSCRIPTS}]|(?<![A-Za-z'])[A-Za-z]) ?$")
_RIGHT_OPERAND = r"(?= ?(?:[-−(]|[$€£]?\.?\d|[A-Za-z]\b))"


@define_rule(r"\d", rf"(\d{{1,3}}(?:\.\d{{1,15}})?)[eE]([-+−]?\d{{1,3}}){WORD_END}")
def _verbalize_scientific_notation(match: RuleMatch) -> str | None:
    if match.before[-1:].isalpha():
        return None
    return f"{verbalize_cardinal(match[1])} times ten {_verbalize_exponent(match[2])}"


@define_rule(
    f"[{SUPERSCRIPTS}^]",
    rf"[{SUPERSCRIPTS}]++|\^(?:[-−]?{NUMBER}|[a-z]\b|\([-−]?{NUMBER}\)|\{{[-−]?{NUMBER}\}})",
)
def _verbalize_power(match: RuleMatch) -> str | None:
    exponent = unicodedata.normalize("NFKC", match[0]).strip("^(){}")
    before = match.before
    if exponent[-1] in "+−" or not re.fullmatch(r"[-+−]?[\w.,]+", exponent):  # a charge: Ca²⁺
        return " ".join(
            {"+": "plus", "−": "minus"}.get(part) or verbalize_cardinal(part)
            for part in re.findall(r"\d+|.", exponent)
        )
    has_base = re.search(r"(?:[\d)]|(?<![A-Za-z])[A-Za-z]{1,2}|π)$", before)
    if has_base or (match[0][0] == "^" and before[-1:].isalpha()):
        return _verbalize_exponent(exponent)
    # A footnote mark or a mass number.
    return verbalize_cardinal(exponent) if exponent.isdecimal() else None


def _verbalize_exponent(exponent: str) -> str:
    if exponent in ("2", "3"):
        return "squared" if exponent == "2" else "cubed"
    magnitude = exponent.lstrip("-+−")
    if magnitude.isalpha():
        return f"to the {magnitude.upper()}"
    if magnitude.isdecimal():
        magnitude = magnitude.lstrip("0") or "0"
    if exponent[0] in "-−":
        return f"to the minus {verbalize_cardinal(magnitude)}"
    if "." in magnitude or magnitude == "0":
        return f"to the power of {verbalize_cardinal(magnitude)}"
    return f"to the {verbalize_ordinal(magnitude)}"


@define_rule("[-–*·/]", rf"[-–*·/]{_RIGHT_OPERAND}")
def _verbalize_operator(match: RuleMatch) -> str | None:
    """A dash or a slash is an operator only in an equation."""
    before, after = match.before, match.after
    if not _LEFT_OPERAND.search(before):
        return None
    is_product = match[0] == "*" and before.endswith(" ") == after.startswith(" ")
    return _OPERATOR_NAMES[match[0]] if is_product or is_in_equation(before, after) else None


@define_rule("[-–]", rf"[-–]{_RIGHT_OPERAND}", follows_number=True)
def _verbalize_subtraction(match: RuleMatch) -> str | None:
    """Take precedence over a range in 7 - 3 = 4, and in "what is 7 - 3"."""
    before = match.before
    is_question = re.search(r"(?i)\b(?:what is|what's|calculate|compute) [\d. ]+$", before)
    return "minus" if is_question or is_in_equation(before, match.after) else None


@define_rule("[-–]", r"(?<![^\s(\[{=<>≤≥≈~+*/×,:;$\"“])[-–](?=[$€£¥₹]?\.?\d|[∞π])")
def _verbalize_negative_sign(match: RuleMatch) -> str:
    return "minus"


@define_rule("[-–]", r"-(?=[$€£¥₹]?\.?\d)")
def _verbalize_negative_bound(match: RuleMatch) -> str | None:
    """The second sign of -10–-5."""
    return "minus" if re.search(r"\d–$", match.before) else None


@define_rule("[xX×]", rf"[xX×](?= ?\.?\d)|(?<=\d)[x×]{WORD_END}", follows_number=True)
def _verbalize_multiplication(match: RuleMatch) -> str | None:
    before, after = match.before, match.after
    is_equation = is_in_equation(before, after)
    if not re.match(r" ?\.?\d", after):  # 2x faster, but 2x + 3
        return None if is_equation or re.match(r" ?[-+^²]", after) else "times"
    if re.search(r"(?<![\d.])0$", before):  # 0x1F
        return None
    return "times" if is_equation or re.match(r" ?10[\^⁰¹²³⁴⁵⁶⁷⁸⁹⁻]", after) else "by"


@define_rule("[-<>!=+]", rf"(?<![-<>=]){join_alternatives(_COMPARISONS)}(?![<>=])")
def _verbalize_comparison(match: RuleMatch) -> str | None:
    if len(match[0]) == 1:  # not the brackets of List<String>
        before, after = match.before, match.after
        is_spaced = before.endswith(" ") and after.startswith(" ")
        precedes_number = re.match(r" ?[-−$€£]?\.?\d", after)
        is_between_variables = _LEFT_OPERAND.search(before) and re.match(r"[a-z]\b(?!>)", after)
        if not (is_spaced or precedes_number or is_between_variables):
            return None
    return _COMPARISONS[match[0]]


RULES = (
    _verbalize_scientific_notation,
    _verbalize_power,
    _verbalize_subtraction,
    _verbalize_multiplication,
    _verbalize_comparison,
    _verbalize_operator,
    _verbalize_negative_sign,
    _verbalize_negative_bound,
)
