"""Measures: 5 km, 90 km/h, 50 m², 180 °C, 12.5%, 5'10\", $15/hr."""

import re
from typing import NamedTuple

from agree_decode.runtime.pronouncing.normalization.grammar import (
    is_attributive,
)
from agree_decode.runtime.pronouncing.normalization.number_words import (
    verbalize_cardinal,
)
from agree_decode.runtime.pronouncing.normalization.rule import (
    NUMBER,
    WORD_END,
    RuleMatch,
    define_rule,
    join_alternatives,
)
from agree_decode.runtime.pronouncing.resources import read_table


class Unit(NamedTuple):
    singular: str
    plural: str
    # "number": after a number. "attached": after a number with no space, since the symbol is also
    # a word or a label. "anywhere": without a number too.
    position: str


_UNITS = {
    symbol: Unit(*fields)
    for symbols, *fields in read_table("normalization/units")
    for symbol in symbols.split(",")
}
TRIGGER_WORDS = frozenset(symbol for symbol, unit in _UNITS.items() if unit.position == "anywhere")
_POWER_WORDS = {
    "sq": "square",
    "cu": "cubic",
    "2": "square",
    "3": "cubic",
    "²": "square",
    "³": "cubic",
}
_LENGTH_UNITS = "km|cm|mm|m|ft|in|mi|yd"
_UNIT = (
    rf"(?:(?P<prefix>sq|cu)\.? ?)?(?:(?P<length>{_LENGTH_UNITS})\^?(?P<power>[23²³])|"
    rf"(?P<unit>{join_alternatives(_UNITS)}))(?![A-Za-z&]|'[a-z]|(?<![%°])\d)"
    r"(?P<period>\.(?= [a-z(&\d]|[,;)]))?"
)
_COMPASS_POINTS = {"N": "north", "S": "south", "E": "east", "W": "west"}
_TEMPERATURE_SCALES = {"C": "Celsius", "F": "Fahrenheit"}


def starts_with_unit(text: str) -> bool:
    """Return whether `text`, which follows a number, starts with a unit symbol."""
    match = _verbalize_bare_unit.regex.match(text.removeprefix(" "))
    return bool(match and (match["length"] or _UNITS[match["unit"]].position != "attached"))


@define_rule(r"\S", rf"(?P<hyphen>(?<=\d)-)?{_UNIT}", follows_number=True)
def _verbalize_unit(match: RuleMatch) -> str | None:
    number = match.previous_span
    if number.category not in ("cardinal", "fraction", "math", "range"):
        return None
    number_prefix = match.get_text_before(number.start)
    if number_prefix[-1:].isalpha() and number_prefix[-1] != "x":
        return None  # part of a code: H2S
    is_ambiguous = match["unit"] and _UNITS[match["unit"]].position == "attached"
    is_attached = not (match.before.endswith(" ") or match["hyphen"] or match.after[:1] == "-")
    is_length = match["unit"] == "in" and (
        number_prefix.endswith(("ft ", "ft. ", "feet "))
        or match.after.startswith((")", " x ", " × "))
    )
    if is_ambiguous and not (is_attached or is_length or match["prefix"] or match["period"]):
        return None
    if match["unit"] == "c." and not match.next_word.islower():
        return None  # circa
    is_proper_fraction = number.category == "fraction" and not re.search(
        " (?:and|over|out) ", number.spoken
    )
    is_singular = (
        (number.spoken == "one" and not number_prefix.endswith(("-", "–")))
        or is_proper_fraction
        or bool(match["hyphen"])
        or is_attributive(number_prefix, match.after)
    )
    return _get_unit_name(match, is_singular=is_singular)


@define_rule("/", rf"/ ?(?:{_UNIT}|(?P<noun>[a-z]{{3,}}){WORD_END})", follows_number=True)
def _verbalize_rate(match: RuleMatch) -> str:
    return f"per {match['noun'] or _get_unit_name(match, is_singular=True)}"


@define_rule(
    "/", r"/(?=\d+ ?(?:h|hrs?|hours|min|days|m[lL])\b|100 ?(?:g|km)\b)", follows_number=True
)
def _verbalize_rate_per_quantity(match: RuleMatch) -> str | None:
    """The slash of 250 mg/5 mL."""
    return "per" if match.previous_span.category == "measure" else None


@define_rule("[A-Za-zμ°]", _UNIT)
def _verbalize_bare_unit(match: RuleMatch) -> str | None:
    """A unit without a number: price per kg, a few km."""
    is_unambiguous = match["length"] or _UNITS[match["unit"]].position == "anywhere"
    if not is_unambiguous or (match["power"].isascii() and len(match["length"]) == 1):
        return None
    if match["length"] == "in" or match.before[-1:].isalnum():
        return None
    return _get_unit_name(match, is_singular=match.previous_word in ("per", "a", "one", "each"))


def _get_unit_name(match: RuleMatch, *, is_singular: bool) -> str:
    unit = _UNITS[match["length"] or match["unit"]]
    power = _POWER_WORDS.get(match["prefix"] or match["power"], "")
    return f"{power} {unit.singular if is_singular else unit.plural}"


@define_rule("[CF]", rf"[CF]{WORD_END}", may_end_sentence=False)
def _verbalize_temperature_scale(match: RuleMatch) -> str | None:
    """350 degrees F, and 350F after a preposition."""
    if match.previous_word.lower() in ("degrees", "degree"):
        return _TEMPERATURE_SCALES[match[0]]
    if re.search(r"\b(?:at|to|of|above|below|about|around) -?\d{2,3} ?$", match.before):
        return f"degrees {_TEMPERATURE_SCALES[match[0]]}"
    return None


@define_rule(
    r"\d",
    rf"({NUMBER})° ?(?:({NUMBER})['′] ?(?:({NUMBER})(?:[\"″]|''))?)?(?: ?([NSEW]){WORD_END})?",
    required_marks="°",
)
def _verbalize_angle(match: RuleMatch) -> str | None:
    if not (match[2] or match[4]):
        return None
    amounts = zip((match[1], match[2], match[3]), ("degree", "minute", "second"), strict=True)
    words = [
        f"{verbalize_cardinal(amount)} {unit}{'' if amount == '1' else 's'}"
        for amount, unit in amounts
        if amount
    ]
    return " ".join([*words, _COMPASS_POINTS.get(match[4], "")])


@define_rule(
    r"\d",
    r"(\d{1,3})['′’][ -]?((?:1[01]|\d)(?:\.\d)?)(?:[\"″”]|''|(?![\w.]\w|\w))",
    required_marks="'′’",
)
def _verbalize_feet_and_inches(match: RuleMatch) -> str:
    feet = f"{verbalize_cardinal(match[1])} {'foot' if match[1] == '1' else 'feet'}"
    return f"{feet} {verbalize_cardinal(match[2])} {'inch' if match[2] == '1' else 'inches'}"


@define_rule("[\"″”'′]", rf"(?<=\d)[\"″”'′]{WORD_END}", follows_number=True)
def _verbalize_prime(match: RuleMatch) -> str | None:
    """A quotation mark after a number is feet or inches if no quotation is open."""
    mark, number = match[0], match.previous_span
    if mark not in "′″":
        is_followed_by_word = bool(re.match(r" ?[a-z×]", match.after))
        if not is_followed_by_word or match.is_in_quotation(mark):
            return None
    unit = _UNITS["ft" if mark in "'′" else "in"]
    is_modifier = is_attributive(match.get_text_before(number.start), match.after)
    return unit.singular if number.spoken == "one" or is_modifier else unit.plural


RULES = (
    _verbalize_angle,
    _verbalize_feet_and_inches,
    _verbalize_unit,
    _verbalize_rate,
    _verbalize_rate_per_quantity,
    _verbalize_prime,
    _verbalize_temperature_scale,
    _verbalize_bare_unit,
)
