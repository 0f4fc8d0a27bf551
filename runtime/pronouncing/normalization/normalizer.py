"""Scans a line from left to right, and applies the first rule that accepts each position."""

import re
from collections.abc import Callable, Container, Sequence
from functools import lru_cache

from agree_decode.runtime.pronouncing.chunks import strip_punctuation
from agree_decode.runtime.pronouncing.lazy_pattern import compile_lazily
from agree_decode.runtime.pronouncing.normalization import (
    abbreviation,
    address,
    cardinal,
    date,
    digits,
    electronic,
    fraction,
    letters,
    math,
    measure,
    money,
    ordinal,
    roman,
    symbol,
    time,
)
from agree_decode.runtime.pronouncing.normalization import range as ranges
from agree_decode.runtime.pronouncing.normalization.grammar import starts_sentence
from agree_decode.runtime.pronouncing.normalization.rule import (
    LETTERS,
    WORD,
    WORD_END,
    Rule,
    RuleMatch,
    Span,
)
from agree_decode.runtime.pronouncing.phones import add_s_suffix

# In order of precedence: a class comes before those that would match a part of its text.
_RULES: tuple[Rule, ...] = (
    *electronic.RULES,
    *date.RULES,
    *money.RULES,
    *address.RULES,
    *digits.RULES,
    *math.RULES,
    *ranges.RULES,
    *time.RULES,
    *fraction.RULES,
    *ordinal.RULES,
    *cardinal.SCALE_RULES,
    *measure.RULES,
    *cardinal.RULES,
    *roman.RULES,
    *abbreviation.RULES,
    *letters.RULES,
    *symbol.RULES,
)
_TRIGGER_WORDS = (
    abbreviation.TRIGGER_WORDS
    | address.TRIGGER_WORDS
    | date.TRIGGER_WORDS
    | electronic.TRIGGER_WORDS
    | letters.TRIGGER_WORDS
    | measure.TRIGGER_WORDS
    | money.TRIGGER_WORDS
    | roman.TRIGGER_WORDS
)
_RULE_MARKS = frozenset("".join(rule.required_marks for rule in _RULES))
_INERT_MARKS = ",;)"  # no rule starts with these
_MARK_WINDOW = 80  # characters
_PLAIN_WORDS = compile_lazily(f"[{LETTERS}'-]+")
_SKIPPED_TOKEN = compile_lazily(rf"{WORD}|\d+|.", re.DOTALL)
_POSSESSIVE = compile_lazily(f"'[sS]{WORD_END}")
_DIGIT = compile_lazily(f"[0-9{math.SUPERSCRIPTS}]")
_AMONG_LETTERS = compile_lazily(r"(?<=\b\w )a|a(?: and| or)?(?: \S(?!\w)|$)")
_INSIDE_WORD = compile_lazily(f"(?<=[A-Za-z])[{LETTERS}\u0300-\u036f]")
_NO_SPAN = Span(0, 0, "", "")


def is_trigger(chunk: str) -> bool:
    """Return whether a rule may start in `chunk`. Lines with no trigger need no scan."""
    core = strip_punctuation(chunk)
    if core.isascii() and core.isalpha():
        return chunk != "a" and _is_trigger_word(core)
    if not _PLAIN_WORDS.fullmatch(core):
        return bool(core)
    words = core.removesuffix("'s").split("-")
    if len(words) > 1 and words[0] in date.CALENDAR_NAMES:  # May-June
        return True
    return any(map(_is_trigger_word, words))


def _is_trigger_word(word: str) -> bool:
    if len(word) < 2 or word in _TRIGGER_WORDS:
        return True
    return word.isupper() and (
        len(word) == 2 or "'" in word or word.title() in _TRIGGER_WORDS or not word.strip("IVXLCDM")
    )


class Normalizer:
    """Finds the spans of one line that are not read as they are written.

    Args:
        text: The line, after markup removal and folding.
        has_user_entry: Tests whether the user's lexicon has a word. No rule rewrites such a word.
    """

    def __init__(self, text: str, has_user_entry: Callable[[str], bool] | None = None) -> None:
        self._text = text
        self._has_user_entry = has_user_entry
        self._spans: list[Span] = []

    def find_spans(
        self, chunks: Sequence[str], triggers: Container[str], fixed_spans: Sequence[Span] = ()
    ) -> list[Span]:
        """Return disjoint spans in text order, including `fixed_spans`, which take precedence.

        `chunks` are the line's chunks, and `triggers` holds those that satisfy `is_trigger`.
        """
        text, remaining_fixed = self._text, list(reversed(fixed_spans))
        position = chunk_end = 0
        for chunk in chunks:
            chunk_start = text.index(chunk, chunk_end)
            chunk_end = chunk_start + len(chunk)
            is_scanned = position > chunk_start or chunk in triggers
            if chunk == "a":  # too frequent to be a trigger, and a letter only among letters
                is_scanned = is_scanned or bool(_AMONG_LETTERS.match(text, chunk_start))
            if not is_scanned and not (remaining_fixed and remaining_fixed[-1].start < chunk_end):
                continue
            position = max(position, chunk_start)
            while position < chunk_end:
                limit = remaining_fixed[-1].start if remaining_fixed else len(text)
                if position < limit:
                    position = self._scan_position(position, limit)
                else:
                    position = self._append_span(remaining_fixed.pop())
        return self._spans

    def _scan_position(self, position: int, limit: int) -> int:
        """Consume a span and its suffixes, or else one token. Return the position after it."""
        text = self._text
        if text[position] in _INERT_MARKS:
            return position + 1
        span = self._match_rules(position, limit, follows_number=False)
        if span is None:
            token = _SKIPPED_TOKEN.match(text, position, limit)
            assert token, "the last alternative matches any character"
            return token.end()
        while span:
            position = self._append_span(span)
            is_numeric = span.category in ("cardinal", "measure") or _DIGIT.search(
                text, span.start, span.end
            )
            start = position + 1 if text.startswith(" ", position) else position
            if not is_numeric or start >= limit or text[start] in _INERT_MARKS:
                break
            span = self._match_rules(start, limit, follows_number=True)
        return position

    def _match_rules(self, start: int, limit: int, *, follows_number: bool) -> Span | None:
        text = self._text
        marks = _RULE_MARKS.intersection(text[start : start + _MARK_WINDOW].partition(" ")[0])
        for rule in _select_rules(text[start], marks, follows_number):
            if not (match := rule.regex.match(text, start, limit)):
                continue
            if not text[match.end() : match.end() + 1].isascii() and _INSIDE_WORD.match(
                text, match.end()
            ):
                continue
            spoken = rule.verbalize(RuleMatch(match, self._spans[-1] if self._spans else _NO_SPAN))
            if spoken is None or (self._has_user_entry and self._hides_entry(match[0], spoken)):
                continue
            end = start + len(match[0].rstrip(" "))
            may_end_sentence = rule.may_end_sentence and text[end - 1] == "."
            if may_end_sentence and starts_sentence(text[end : end + 20]):
                end -= 1  # the period stays as punctuation
            return Span(start, end, " ".join(spoken.split()), rule.category)
        return None

    def _hides_entry(self, written: str, spoken: str) -> bool:
        assert self._has_user_entry
        words = map(strip_punctuation, written.split())
        return any(
            word.isalpha()
            and word.lower() not in spoken.lower().split()
            and self._has_user_entry(word)
            for word in words
        )

    def _append_span(self, span: Span) -> int:
        """Append `span` together with a possessive suffix that follows it, and return its end."""
        if span.spoken and (suffix := _POSSESSIVE.match(self._text, span.end)):
            phones = (*span.phones[:-1], add_s_suffix(span.phones[-1])) if span.phones else ()
            span = span._replace(end=suffix.end(), spoken=f"{span.spoken}'s", phones=phones)
        self._spans.append(span)
        return span.end


@lru_cache(4096)
def _select_rules(first_character: str, marks: frozenset[str], follows_number: bool) -> list[Rule]:
    return [
        rule
        for rule in _RULES
        if rule.follows_number == follows_number
        and not (rule.required_marks and marks.isdisjoint(rule.required_marks))
        and re.match(rule.first_character, first_character, re.ASCII)
    ]
