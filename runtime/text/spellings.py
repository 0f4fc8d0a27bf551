"""Restores the code points with which the training data spells canonically equivalent symbols.

Models compare symbols in NFC, but other tools compare bytes. The Montreal Forced Aligner's Spanish
phone set has `ã` as two code points and `ç` as one, so no single normal form reproduces it.
"""

import unicodedata
from collections import Counter
from collections.abc import Mapping
from functools import partial

_compose = partial(unicodedata.normalize, "NFC")


def learn_spellings(
    word_counts: Mapping[str, int], initial_spellings: Mapping[str, str], *, by_word: bool
) -> dict[str, str]:
    """Map each symbol's NFC form to its most frequent spelling, where the two differ.

    A symbol is a word if `by_word`, and otherwise a character with its combining marks.
    `initial_spellings` applies to the symbols that do not occur in `word_counts`.
    """
    symbol_counts: Counter[str] = Counter()
    for word, count in word_counts.items():
        if not word.isascii():
            for symbol in [word] if by_word else _split_characters(word):
                symbol_counts[symbol] += count
    # In ascending order of frequency, so that the most frequent spelling overwrites the others.
    spellings = {_compose(symbol): symbol for symbol, _ in reversed(symbol_counts.most_common())}
    return {
        composed: spelling
        for composed, spelling in sorted({**initial_spellings, **spellings}.items())
        if composed != spelling
    }


def apply_spellings(text: str, spellings: Mapping[str, str], *, by_word: bool) -> str:
    """Replace each symbol of `text`, which is in NFC, with its entry in `spellings`."""
    symbols = text.split() if by_word else _split_characters(text)
    return (" " if by_word else "").join([spellings.get(symbol, symbol) for symbol in symbols])


def _split_characters(text: str) -> list[str]:
    """Split `text` wherever normalization cannot merge or reorder the adjacent code points."""
    characters: list[str] = []
    for code_point in text:
        if characters and (
            unicodedata.combining(code_point)
            or _compose(characters[-1] + code_point)
            != _compose(characters[-1]) + _compose(code_point)
        ):
            characters[-1] += code_point
        else:
            characters.append(code_point)
    return characters
