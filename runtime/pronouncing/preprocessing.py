"""Converts an input line to plain text: inline pronunciations, then markup, then folding."""

import re
from bisect import bisect_left
from typing import NamedTuple

from agree_decode.runtime.pronouncing.edited_text import Edit, EditedText
from agree_decode.runtime.pronouncing.folding import fold_text, needs_folding
from agree_decode.runtime.pronouncing.lazy_pattern import compile_lazily
from agree_decode.runtime.pronouncing.normalization.rule import Span
from agree_decode.runtime.pronouncing.user_lexicon import parse_pronunciation

_MARKUP_CHARACTER = compile_lazily(r"[*_`<\\\[|~&$\n]")
_BLOCK_MARKERS = ("#", ">", "+", "-")
_INLINE_PRONUNCIATION = compile_lazily(r"\[([^\[\]\n]{1,200})\]\(/([^/\n]{1,400})/\)")
# [guide](/docs/) is a link. Phones have a stress mark, an IPA letter or an ARPAbet vowel.
_PHONE_MARKER = compile_lazily(r"[æðøŋθᵊᵻɐ-˿]|'[a-zAIWYO]|\b[AEIOU][A-Z][012]\b")


class PlainText(NamedTuple):
    text: str
    offsets: EditedText | None  # None if `text` is the input line
    inline_spans: list[Span]


def preprocess_line(line: str) -> PlainText:
    has_markup = _MARKUP_CHARACTER.search(line) or line.lstrip().startswith(_BLOCK_MARKERS)
    if not has_markup and not needs_folding(line):
        return PlainText(line, None, [])
    edited = EditedText.from_original(line)
    inline_matches = []
    if has_markup:
        # The parsers are imported only for text that needs them.
        from agree_decode.runtime.pronouncing.markup import strip_markup

        inline_matches = [
            match
            for match in _INLINE_PRONUNCIATION.finditer(line)
            if _PHONE_MARKER.search(match[2])
        ]
        edited = edited.apply_edits(Edit(*match.span(), match[1]) for match in inline_matches)
        edited = strip_markup(edited)
    edited = fold_text(edited)
    spans = [_locate_inline_span(edited, match) for match in inline_matches]
    return PlainText(edited.text, edited, [span for span in spans if span.spoken])


def _locate_inline_span(edited: EditedText, match: re.Match[str]) -> Span:
    start, end = (bisect_left(edited.starts, offset) for offset in match.span())
    label = edited.text[start:end]
    start += len(label) - len(label.lstrip())
    label = label.strip()
    try:
        phones = parse_pronunciation(label, match[2])
    except ValueError:
        return Span(start, start + len(label), label, "unread")
    return Span(start, start + len(label), label, "inline", phones)
