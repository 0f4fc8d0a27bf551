"""US addresses: 1101 N. Main St., Apt. 204, Dayton, OH 45402."""

import re

from agree_decode.runtime.pronouncing.normalization.grammar import (
    FUNCTION_WORDS,
    is_plural_noun,
    starts_sentence,
)
from agree_decode.runtime.pronouncing.normalization.number_words import (
    verbalize_digits,
    verbalize_year,
)
from agree_decode.runtime.pronouncing.normalization.rule import (
    WORD_END,
    RuleMatch,
    define_rule,
    get_last_word,
    join_alternatives,
    make_word_set,
)
from agree_decode.runtime.pronouncing.resources import read_table

_STATES = read_table("normalization/states")
_STATE_BY_CODE = {code: name for code, name, _ in _STATES}
_STATE_BY_ABBREVIATION = {abbreviation: name for _, name, abbreviation in _STATES if abbreviation}
# These are also words, degrees or titles, so they are states only before a ZIP code.
_AMBIGUOUS_CODES = make_word_set("AL CO HI ID IN LA MA MD ME MS OH OK OR PA")
_STREET_TYPES = {
    "St": "Street",
    "Ave": "Avenue",
    "Av": "Avenue",
    "Rd": "Road",
    "Blvd": "Boulevard",
    "Dr": "Drive",
    "Ln": "Lane",
    "Ct": "Court",
    "Pl": "Place",
    "Sq": "Square",
    "Ter": "Terrace",
    "Cir": "Circle",
    "Pkwy": "Parkway",
    "Hwy": "Highway",
}
_DIRECTIONS = {
    **{name[0]: name for name in ("North", "South", "East", "West")},
    "NE": "Northeast",
    "NW": "Northwest",
    "SE": "Southeast",
    "SW": "Southwest",
}
_LABEL_CUES = make_word_set("apartment apt box flight highway hwy rm room route rte ste suite unit")
TRIGGER_WORDS = frozenset({*_STREET_TYPES, *map(str.lower, _STREET_TYPES), *_STATE_BY_ABBREVIATION})

_STREET_TYPE = join_alternatives([*_STREET_TYPES, *_STREET_TYPES.values(), "Way", "Plaza"])
_DIRECTION = join_alternatives(_DIRECTIONS)
_STREET_NAME = r"(?:(?:[A-Z][\w']*+(?: ?\.)?|\d++(?:st|nd|rd|th)) ){1,4}"
_STREET = rf"{_STREET_NAME}(?i:{_STREET_TYPE})\b"
_ZIP_CODE = r"\d{5}(?:-\d{4})?(?!\d|[.,]\d)"


@define_rule(r"\d", rf"[1-9]\d{{2,4}}(?=[A-Z]? {_STREET})")
def _verbalize_house_number(match: RuleMatch) -> str:
    return verbalize_year(match[0]) if len(match[0]) < 5 else verbalize_digits(match[0])


@define_rule(r"\d", r"[1-9]\d{2,3}(?!\d|[.,:/-]\d)")
def _verbalize_labeled_number(match: RuleMatch) -> str | None:
    cue = get_last_word(match.before.rstrip(" .#") + " ")
    is_labeled = cue.lower() in _LABEL_CUES and not is_plural_noun(match.next_word)
    return verbalize_year(match[0]) if is_labeled else None


@define_rule(r"\d", _ZIP_CODE)
def _verbalize_zip_code(match: RuleMatch) -> str | None:
    before = match.before.rstrip(" ,")
    states = (*_STATE_BY_CODE.values(), *_STATE_BY_CODE, "DC", "D.C.")
    follows_state = match.previous_span.category == "address" or before.endswith(states)
    if not follows_state or is_plural_noun(match.next_word):
        return None
    return ", ".join(map(verbalize_digits, match[0].split("-")))


@define_rule("[A-W]", rf"[A-Z]{{2}}{WORD_END}")
def _verbalize_state_code(match: RuleMatch) -> str | None:
    code = match[0]
    if code not in _STATE_BY_CODE:
        return None
    if re.match(rf",? {_ZIP_CODE}", match.after) and re.search(r"[A-Za-z],? $", match.before):
        follows_name = match.before.endswith(", ") or match.previous_word[:1].isupper()
        return _STATE_BY_CODE[code] if follows_name else None
    is_in_list = re.match(r",? (?:and |or )?[A-Z]{2,}\b", match.after)
    is_after_city = re.search(r"[A-Z][a-z]+, $", match.before)
    is_unambiguous = code not in _AMBIGUOUS_CODES and not is_in_list
    return _STATE_BY_CODE[code] if is_after_city and is_unambiguous else None


@define_rule("[A-W]", rf"({join_alternatives(_STATE_BY_ABBREVIATION)})\.", required_marks=".")
def _verbalize_state_abbreviation(match: RuleMatch) -> str | None:
    is_after_city = re.search(r"[A-Z][a-z]+, $", match.before)
    return _STATE_BY_ABBREVIATION[match[1]] if is_after_city else None


@define_rule("[NSEW]", rf"({_DIRECTION}){WORD_END}\.?")
def _verbalize_direction(match: RuleMatch) -> str | None:
    precedes_street = match.previous_word.isdecimal() and re.match(rf" {_STREET}", match.after)
    follows_street = re.search(rf"\w {_STREET_TYPE}\.?,? $", match.before)
    is_name_initial = len(match[1]) == 1 and match.next_word.istitle()  # Dr. W. Smith
    return (
        _DIRECTIONS[match[1]]
        if precedes_street or (follows_street and not is_name_initial)
        else None
    )


@define_rule("[A-Ta-t]", rf"((?i:{join_alternatives(_STREET_TYPES)})){WORD_END}(?!')\.?")
def _verbalize_street_type(match: RuleMatch) -> str | None:
    """St. and Dr. follow a street's name, but precede a saint's or a doctor's."""
    abbreviation, name = match[1], match.previous_word
    is_name = name[:1].isdecimal() or (name[:1].isupper() and name.lower() not in FUNCTION_WORDS)
    if not is_name or name.isdecimal():
        return None
    has_house_number = re.search(rf"\b\d+[A-Z]? {_STREET_NAME}$", match.before)
    if abbreviation.isupper() and not (has_house_number and name.isupper()):
        return None
    next_word = match.next_word
    precedes_name = next_word[:1].isupper() and not starts_sentence(match.after)
    is_in_address = has_house_number or next_word in _DIRECTIONS or name[0].isdecimal()
    if abbreviation.title() in ("St", "Dr") and precedes_name and not is_in_address:
        return None
    return _STREET_TYPES[abbreviation.title()]


RULES = (
    _verbalize_house_number,
    _verbalize_labeled_number,
    _verbalize_zip_code,
    _verbalize_state_code,
    _verbalize_state_abbreviation,
    _verbalize_direction,
    _verbalize_street_type,
)
