"""Roman numerals: World War I, Henry VIII, Rocky IV, Super Bowl XLII, (iii)."""

import re

from agree_decode.runtime.pronouncing.normalization.grammar import (
    DETERMINERS,
    FUNCTION_WORDS,
    starts_sentence,
)
from agree_decode.runtime.pronouncing.normalization.number_words import (
    verbalize_cardinal,
    verbalize_ordinal,
)
from agree_decode.runtime.pronouncing.normalization.rule import (
    WORD_END,
    RuleMatch,
    define_rule,
    get_last_word,
    join_alternatives,
    make_word_set,
)

_VALUES = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100, "D": 500, "M": 1000}
_NUMERAL = r"(?=[IVXLCDM])M{0,3}(?:C[MD]|D?C{0,3})(?:X[CL]|L?X{0,3})(?:I[XV]|V?I{0,3})"
_NUMBERED_NOUNS = make_word_set(
    """act annex appendix article book bowl canto category chapter class division episode figure
    grade level mark part phase plate psalm round scene schedule section series stage table tier
    title type vatican vol volume war"""
)
_LETTERED_NOUNS = make_word_set("annex appendix class series type")  # Series X
_CLINICAL_NOUNS = make_word_set("class grade phase stage type")  # type I diabetes
_REGNAL_NAMES = make_word_set(
    """Abdullah Adrian Afonso Ahmed Albert Alexander Alfonso Amenhotep Antiochus Baldwin Benedict
    Boniface Carl Carlos Casimir Catherine Charles Christian Clement Conrad Constantine Cyrus
    Darius David Edward Elizabeth Felipe Ferdinand Francis Franz Frederick Friedrich George Gregory
    Gustaf Gustav Haakon Harald Harold Hassan Henri Henry Innocent Isabella Ivan James John Joseph
    Julius Justinian Leo Leopold Louis Ludwig Malcolm Manuel Margaret Mary Maximilian Mehmed
    Michael Mohammed Muhammad Murad Napoleon Nicholas Olaf Otto Paul Pedro Peter Philip Philippe
    Pius Ptolemy Rama Rameses Ramesses Ramses Richard Robert Rudolf Selim Sigismund Sixtus Stephen
    Thutmose Urban Victor Vladimir Wilhelm Willem William Xerxes"""
)
_REGNAL_TITLES = make_word_set(
    "Czar Duke Emperor Empress King Pharaoh Pope Prince Queen Sultan Tsar"
)
_ADDRESSEE_VERBS = make_word_set("ask asked assured dear promised said tell telling told")
_FIRST_PERSON_VERBS = make_word_set(
    "am believe can don't feel guess have hope know love mean need think want will wish"
)
_LOWERCASE_NUMERALS = make_word_set("ii iii iv vii viii ix xii xiii xiv")
TRIGGER_WORDS = _LOWERCASE_NUMERALS
# These are more often letters or words, so they are numerals only after a noun that is numbered.
_AMBIGUOUS_NUMERALS = make_word_set("XX XXX XI")


@define_rule("[IVXLCDM]", rf"{_NUMERAL}(?<=[IVXLCDM]){WORD_END}(?!'[a-rt-z]|\.[A-Z]\.|&)")
def _verbalize_uppercase_numeral(match: RuleMatch) -> str | None:
    numeral, before = match[0], match.before
    if before[-1:].isalnum():
        return None
    previous_word = get_last_word(before.replace("Vol. ", "Vol "))
    number = str(_parse_numeral(numeral))
    if _follows_numbered_noun(match, previous_word):
        return verbalize_cardinal(number)
    if set(numeral) - set("IVX"):
        # XLII and MCMXCIV, but not DC, XL, MIX or CDC.
        is_numeral = len(numeral) > 3 or (len(numeral) == 3 and numeral[0] in "XL")
        return verbalize_cardinal(number) if is_numeral else None
    if previous_word[:1].isupper() and _follows_personal_name(match):
        return f"the {verbalize_ordinal(number)}"
    if len(numeral) == 1 or numeral in _AMBIGUOUS_NUMERALS:
        return None
    if numeral == "IV":  # an IV drip
        is_sequel = previous_word[:1].isupper() and previous_word.lower() not in FUNCTION_WORDS
        if not (is_sequel or (not previous_word and match.after[:1] in (".", ")"))):
            return None
    return verbalize_cardinal(number)


def _follows_numbered_noun(match: RuleMatch, noun: str) -> bool:
    numeral = match[0]
    if noun.lower() not in _NUMBERED_NOUNS or numeral in ("C", "D", "L", "M", "CD", "DC", "MD"):
        return False
    if numeral == "X":
        return noun.lower() not in _LETTERED_NOUNS
    if numeral != "I":
        return True
    if match.next_word.lower() in _FIRST_PERSON_VERBS - {"will", "can"}:
        return False
    word_before_noun = get_last_word(match.before.removesuffix(f"{noun} ")).lower()
    if noun.islower():  # the book I read
        is_clause = word_before_noun in (DETERMINERS | {"what", "which"}) - {"a"}
        return noun in _CLINICAL_NOUNS and not is_clause
    return True


def _follows_personal_name(match: RuleMatch) -> bool:
    """Return whether the numeral is a regnal number or a generational suffix."""
    names = re.search(r"(?:[A-Z][\w.]* ){1,4}$", match.before)
    words = names[0].split() if names else [""]
    has_title = not _REGNAL_TITLES.isdisjoint(words[:-1])
    is_regnal = has_title or words[-1].title() in _REGNAL_NAMES
    if len(match[0]) > 1:
        has_first_name = any(word in _REGNAL_NAMES or word.endswith(".") for word in words[:-1])
        return is_regnal or has_first_name
    if match[0] == "X" and words[-1] == "Malcolm":
        return False
    if re.match(r"\. [A-Z][a-z]", match.after) and not starts_sentence(match.after[1:]):
        return has_title  # a middle initial: Henry V. Poor
    if match[0] == "I" and not has_title:  # tell Mary I am here
        word_before_name = get_last_word(match.before.removesuffix(f"{words[-1]} ")).lower()
        if word_before_name in _ADDRESSEE_VERBS or match.next_word in _FIRST_PERSON_VERBS:
            return False
    return is_regnal


@define_rule("[ivx]", rf"{join_alternatives(_LOWERCASE_NUMERALS)}{WORD_END}")
def _verbalize_lowercase_numeral(match: RuleMatch) -> str | None:
    is_list_marker = not match.previous_word and match.after[:1] in (".", ")")
    if match.before[-1:].isalnum() or (match[0] in ("iv", "ix") and not is_list_marker):
        return None
    return verbalize_cardinal(str(_parse_numeral(match[0].upper())))


def _parse_numeral(numeral: str) -> int:
    values = [_VALUES[letter] for letter in numeral]
    return sum(
        -value if value < max(values[index:]) else value for index, value in enumerate(values)
    )


RULES = (_verbalize_uppercase_numeral, _verbalize_lowercase_numeral)
