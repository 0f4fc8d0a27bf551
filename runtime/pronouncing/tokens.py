"""Splits chunks into tokens (words, punctuation marks and runs of other characters)."""

import re
import unicodedata
from collections.abc import Callable
from itertools import groupby
from typing import Literal, NamedTuple

from agree_decode.runtime.pronouncing.lazy_pattern import compile_lazily
from agree_decode.runtime.pronouncing.normalization.rule import LETTERS, WORD
from agree_decode.runtime.text.confusables import APOSTROPHES

Source = Literal[
    "inline", "lexicon", "dictionary", "rule", "model", "punctuation", "silent", "unread"
]
PAUSE = ","  # a spoken word with no phones, between the groups of a telephone number

_ELISION = rf"(?<![^(\"“])['’](?:em|til|tis|twas|n)(?![{LETTERS}])|[a-z]{{2,}}in['’](?![{LETTERS}])"
_TOKEN = compile_lazily(
    rf"(?P<candidate>{_ELISION}|{WORD}(?:-{WORD}){{1,3}}+(?!-[{LETTERS}]))"
    rf"|{WORD}|\.{{2,}}|-{{2,}}|(?P<non_latin>[^\0-\x7f{LETTERS}]+)|.",
    re.DOTALL,
)
_CANDIDATE_PART = compile_lazily(rf"{WORD}|.")
_PUNCTUATION_SYMBOLS = "<>^`|~" + APOSTROPHES
# Combining marks, arrows, shapes, and the emoji planes with their unassigned code points.
_DECORATION = compile_lazily(
    "[\u0300-\u036f\u2190-\u21ff\u25a0-\u25ff\u2900-\u297f\U0001f000-\U0001faffℹ•‣⁃∙]"
)
_UNREADABLE_SYMBOLS = compile_lazily("[\u2800-\u28ff\ufffc\ufffd]")  # braille, lost characters


class Replacement(NamedTuple):
    """A substring whose reading depends on its line: a normalizer span, or a homograph."""

    text: str
    spoken: str
    source: Source
    phones: tuple[str, ...] = ()  # if empty, the words of `spoken` are resolved


type TokenKey = str | Replacement


class Token(NamedTuple):
    text: str
    source: Source
    words: tuple[str, ...] = ()  # as spoken
    phones: tuple[str, ...] = ()  # ARPAbet for each of `words`


def split_tokens(text: str, has_entry: Callable[[str], bool]) -> list[str]:
    """Split `text`, which has no whitespace. A compound or elision is one token if `has_entry`."""
    tokens: list[str] = []
    for match in _TOKEN.finditer(text):
        token = match[0]
        if match.lastgroup == "candidate" and not has_entry(token):
            tokens += _CANDIDATE_PART.findall(token)
        elif match.lastgroup == "non_latin":
            for source, group in groupby(token, classify_character):
                run = "".join(group)
                tokens += run if source == "punctuation" else [run]
        else:
            tokens.append(token)
    return tokens


def classify_character(character: str) -> Source:
    """Return the source of a character that is not a Latin letter and that no rule has read."""
    category = unicodedata.category(character)
    if not character.isascii() and _DECORATION.match(character):
        return "silent"
    if category[0] == "P" or character in _PUNCTUATION_SYMBOLS:
        return "punctuation"
    is_decoration = category in ("So", "Sk") and not _UNREADABLE_SYMBOLS.match(character)
    return "silent" if is_decoration else "unread"
