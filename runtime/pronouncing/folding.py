"""Folds compatibility characters and whitespace, so that the rules need only the plain forms."""

import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from agree_decode.runtime.pronouncing.edited_text import PARAGRAPH_SEPARATOR, Edit, EditedText
from agree_decode.runtime.pronouncing.lazy_pattern import compile_lazily
from agree_decode.runtime.text.confusables import APOSTROPHES, HYPHENS

_SUPERSCRIPT_DIGITS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
# NFKC would change the meaning of these: 10⁹ is not 109, and ™ and ℹ are not letters.
_UNFOLDED = _SUPERSCRIPT_DIGITS + "⁺⁻…™℠″´¨¯¸ℹ"
_REPLACEMENTS = {**dict.fromkeys(HYPHENS, "-"), "‒": "–", "―": "—", "∕": "/", "∗": "*", "˚": "°"}
_FOLDABLE = compile_lazily(
    rf"(?P<clitic_space>(?<=\w) (?=(?:['’](?:s|d|m|ll|re|ve)|n['’]t)\b(?!['’])))"
    r"|(?P<whitespace>\s{2,}|[^\S ])"
    rf"|(?P<apostrophe>(?<=[^\W_])[{APOSTROPHES}](?=[^\W\d_])|(?<!\w)[‘’](?=\d\ds?\b(?!’)))"
    rf"|(?P<fraction>[{_SUPERSCRIPT_DIGITS}]{{1,4}}[⁄/][₀-₉]+)"
    r"|(?P<degree>(?<=\d)º|º(?=[CF]\b))"
    r"|[A-Za-z][\u0300-\u036f]{1,8}|[^ -~]"
)
_VARIATION_SELECTORS = compile_lazily("[\ufe00-\ufe0f\U000e0100-\U000e01ef]")


def needs_folding(text: str) -> bool:
    if not (text.isascii() and text.isprintable()):
        return True
    return "  " in text or " '" in text or " n'" in text or "`" in text


def fold_text(edited: EditedText) -> EditedText:
    # Removing an invisible character or folding a letter can create a new match.
    for _ in range(2):
        edited = edited.apply_edits(_find_edits(edited.text))
    return edited


def _find_edits(text: str) -> Iterator[Edit]:
    for match in _FOLDABLE.finditer(text):
        written, (start, end) = match[0], match.span()
        match match.lastgroup:
            case "clitic_space":  # tokenized text: Colombia 's
                folded = ""
            case "whitespace":
                folded = _fold_whitespace(written)
            case "apostrophe":
                folded = "'"
            case "degree":  # the ordinal indicator, commonly typed for the degree sign
                folded = "°"
            case "fraction":
                folded = unicodedata.normalize("NFKC", written)
            case _:
                folded = _fold_character(written)
        # Separate a folded number from an adjacent one: 2½ is not 21⁄2, and ①② is not 12.
        is_number = folded[:1].isdecimal() and not written.isdecimal()
        if is_number and _ends_in_other_number(text[max(0, start - 1) : start], written):
            folded = f" {folded}"
        if is_number and text[end : end + 1].isdecimal():
            folded = f"{folded} "
        if folded != written:
            yield Edit(start, end, folded)


def _ends_in_other_number(previous_character: str, character: str) -> bool:
    is_same_subscript = "₀" <= previous_character <= "₉" and "₀" <= character <= "₉"
    return previous_character.isnumeric() and not is_same_subscript


def _fold_whitespace(whitespace: str) -> str:
    if PARAGRAPH_SEPARATOR in whitespace or whitespace.count("\n") > 1:
        return PARAGRAPH_SEPARATOR
    return "\t" if "\t" in whitespace else " "  # no number continues across a tab


@lru_cache(4096)
def _fold_character(character: str) -> str:
    """Fold one character, or one letter with its combining marks."""
    if character in _UNFOLDED:
        return character
    if character in _REPLACEMENTS:
        return _REPLACEMENTS[character]
    if character.isdecimal():
        return str(unicodedata.decimal(character))
    is_invisible = unicodedata.category(character[0]) in ("Cc", "Cf", "Me")
    if is_invisible or _VARIATION_SELECTORS.match(character):
        return ""
    return unicodedata.normalize("NFKC", character)
