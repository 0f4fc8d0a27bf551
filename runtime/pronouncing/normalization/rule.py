"""The types and regular expression fragments that the normalization rules share."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from agree_decode.runtime.pronouncing.lazy_pattern import compile_lazily

LETTERS = "A-Za-zÀ-ÖØ-öø-ɏḀ-ỿ"  # the Latin script, for use in a character class
WORD = rf"[{LETTERS}][{LETTERS}\u0300-\u036f]*+(?:'[{LETTERS}][{LETTERS}\u0300-\u036f]*+)*+"
# The normalizer itself rejects a match before a non-ASCII letter, as `LETTERS` is slow to compile.
WORD_END = r"(?![A-Za-z\d])"
INTEGER = r"(?>[1-9]\d{0,2}(?:[,_]\d{3})++(?!\d)|[1-9]\d?(?:,\d\d){1,6},\d{3}(?!\d)|\d++)"
NUMBER = rf"(?>{INTEGER}(?:\.\d++)?|(?<![\w.])\.\d++)"
DASH = "[-–]"

# Rules look no further than this, which keeps normalization linear in the line's length.
_CONTEXT_LENGTH = 60
_MAX_QUOTATION_LENGTH = 1000
_NEXT_WORD = compile_lazily(rf" ({WORD})")


class Span(NamedTuple):
    """A substring of a line and its spoken form.

    In `spoken`, an uppercase word is spelled letter by letter and a comma is a pause. An empty
    `spoken` makes the span silent.
    """

    start: int
    end: int
    spoken: str
    category: str  # the semiotic class, or "lexicon", "inline" or "unread"
    phones: tuple[str, ...] = ()  # ARPAbet for each word, if the user gave it


class RuleMatch:
    """A rule's regular expression match, with the text around it."""

    __slots__ = ("_match", "previous_span")

    def __init__(self, match: re.Match[str], previous_span: Span) -> None:
        self._match = match
        self.previous_span = previous_span

    def __getitem__(self, group: int | str) -> str:
        return self._match[group] or ""

    @property
    def before(self) -> str:
        return self.get_text_before(self._match.start())

    @property
    def after(self) -> str:
        end = self._match.end()
        return self._match.string[end : end + _CONTEXT_LENGTH]

    @property
    def previous_word(self) -> str:
        """The word one space before the match, or ""."""
        return get_last_word(self.before)

    @property
    def next_word(self) -> str:
        """The word one space after the match, or ""."""
        return get_first_word(self.after)

    def is_in_quotation(self, closing_mark: str) -> bool:
        """Return whether the last mark of this type before the match opens a quotation."""
        start = self._match.start()
        text = self._match.string[max(0, start - _MAX_QUOTATION_LENGTH) : start]
        index = max(text.rfind(closing_mark), text.rfind("“") if closing_mark == "”" else -1)
        return index == 0 or (index > 0 and text[index - 1] in " ([:—\u2029")

    def get_text_before(self, offset: int) -> str:
        return self._match.string[max(0, offset - _CONTEXT_LENGTH) : offset]


type Verbalizer = Callable[[RuleMatch], str | None]


@dataclass
class Rule:
    """A pattern, and a function that gives a match's spoken form or returns None to reject it."""

    first_character: str  # a pattern for the first character of a match
    pattern: str
    verbalize: Verbalizer
    required_marks: str  # an optimization: every match has one of these before its first space
    follows_number: bool  # applies only directly after a numeric span, or one space after it
    may_end_sentence: bool  # a final period of the match may also be the sentence's

    @cached_property
    def regex(self) -> re.Pattern[str]:
        # Compiled on first use, since one sentence needs few of the rules.
        return re.compile(self.pattern, re.ASCII)

    @cached_property
    def category(self) -> str:
        return self.verbalize.__module__.rpartition(".")[2]


def define_rule(
    first_character: str,
    pattern: str,
    *,
    required_marks: str = "",
    follows_number: bool = False,
    may_end_sentence: bool = True,
) -> Callable[[Verbalizer], Rule]:
    """Return a decorator that turns a verbalizer into a `Rule`."""
    return lambda verbalize: Rule(
        first_character, pattern, verbalize, required_marks, follows_number, may_end_sentence
    )


def join_alternatives(strings: Iterable[str]) -> str:
    """Return a pattern that matches the longest possible one of `strings`."""
    return f"(?:{'|'.join(map(re.escape, sorted(strings, key=len, reverse=True)))})"


def get_last_word(text: str) -> str:
    """Return the alphanumeric word that precedes the final space of `text`, or ""."""
    if text[-1:] != " ":
        return ""
    word = text[:-1].rpartition(" ")[2].rpartition("-")[2].lstrip("([\"'“‘")
    return word if word.isalnum() else ""


def get_first_word(text: str) -> str:
    """Return the word that follows the initial space of `text`, or ""."""
    return match[1] if (match := _NEXT_WORD.match(text)) else ""


def make_word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())
