"""Word classes and shallow syntactic tests that several rules use."""

from agree_decode.runtime.pronouncing.lazy_pattern import compile_lazily
from agree_decode.runtime.pronouncing.normalization.rule import (
    get_first_word,
    get_last_word,
    make_word_set,
)

DETERMINERS = make_word_set("a an the this that each every my your his her its our their")
FUNCTION_WORDS = DETERMINERS | make_word_set(
    """about above after ago along and apart are around as at away be because been before behind
    below between but by can could deep did do does down during for from had has have he high i if
    in into is it less long may more must near not of off on or out over per plus she should since
    so tall than then there these they thick those through thus to under until up us versus was we
    were what when where which while who wide will with within without would you"""
)
_SENTENCE_OPENERS = make_word_set(
    """A After Also Although An And As At But For From He Her Here His How However I If In It Its
    Let My Next Now On Our Please She So That The Their Then There These They This Those We What
    When While Why You Your"""
)
_IRREGULAR_PLURALS = make_word_set("people men women children feet police staff personnel")
_SINGULAR_ENDINGS = ("ss", "us", "is", "'s")
_CLOSING_MARKS = "\"'”’)]"
_LEADING_DIMENSIONS = compile_lazily(r"(?:\d[\d./]*+ ?[-–x×] ?){1,2}$")  # the 9x of a 9x13 in. pan
_OPERAND = r"(?:[\d.,]++[a-z]?|[A-Za-z])[²³]?"
_EQUATION_AHEAD = compile_lazily(rf"(?:[ ()]*+(?:{_OPERAND}|[-–−+*/×÷^]))*+[ ()]*+[=≈]")
_EQUATION_BEHIND = compile_lazily(rf"[=≈](?:[ ()]*+(?:{_OPERAND}(?![a-z])|[-–−+*/×÷^]))*+[ ()]*+$")


def is_plural_noun(word: str) -> bool:
    if word in _IRREGULAR_PLURALS:
        return True
    is_candidate = len(word) > 3 and word.islower() and word not in FUNCTION_WORDS
    return is_candidate and word.endswith("s") and not word.endswith(_SINGULAR_ENDINGS)


def is_attributive(before: str, after: str) -> bool:
    """Return whether the quantity between `before` and `after` modifies a noun: a 5 km run."""
    next_word = get_first_word(after).lower()
    is_noun = bool(next_word) and next_word not in FUNCTION_WORDS and not next_word.endswith("ed")
    return is_noun and get_last_word(_LEADING_DIMENSIONS.sub("", before)).lower() in DETERMINERS


def starts_sentence(text: str) -> bool:
    """Return whether `text`, which follows an abbreviation's period, starts a new sentence."""
    text = text.lstrip(_CLOSING_MARKS)
    if not text.strip() or text[0] == "\u2029":
        return True
    word = get_first_word(text)
    is_initial = text[1 + len(word) :].startswith(".")
    return word.partition("'")[0] in _SENTENCE_OPENERS and not is_initial


def is_in_equation(before: str, after: str) -> bool:
    """Return whether only operands and operators lie between this position and an equals sign."""
    has_equals_sign = "=" in before or "=" in after or "≈" in before or "≈" in after
    return has_equals_sign and bool(_EQUATION_AHEAD.match(after) or _EQUATION_BEHIND.search(before))
