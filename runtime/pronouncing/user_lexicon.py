"""The user's lexicons, whose entries may be phrases, may contain symbols, and may be in IPA."""

import re
from collections.abc import Sequence

from agree_decode.runtime.agreement.model import Model
from agree_decode.runtime.lexicon.user import Lexicon
from agree_decode.runtime.pronouncing.edited_text import EditedText
from agree_decode.runtime.pronouncing.folding import fold_text
from agree_decode.runtime.pronouncing.ipa_parser import parse_phones
from agree_decode.runtime.pronouncing.lazy_pattern import compile_lazily
from agree_decode.runtime.pronouncing.normalization.rule import WORD, Span

_ARPABET_PHONE = compile_lazily(
    "(?:A[AEHOWY]|E[HRY]|I[HY]|O[WY]|U[HW])[012]?|[CDSTZH]H|JH|NG|[BDFGKLMNPRSTVWYZ]"
)
_WORD = compile_lazily(WORD)
_KEY_TOKEN = compile_lazily(r"\w+|\S")


def parse_pronunciation(text: str, pronunciation: str) -> tuple[str, ...]:
    """Return ARPAbet for each word of `pronunciation`, which is ARPAbet, IPA or misaki.

    In ARPAbet, "|" separates words. In IPA, spaces do if they give as many words as `text` has.

    Raises:
        ValueError: `pronunciation` has an unknown symbol.
    """
    if _is_arpabet(pronunciation):
        for phone in pronunciation.replace("|", " ").split():
            if not _ARPABET_PHONE.fullmatch(phone):
                raise ValueError(f"{phone[:40]!r} is not an ARPAbet phone")
        return tuple(" ".join(word.split()) for word in pronunciation.split("|") if word.strip())
    groups = pronunciation.strip("/[] ").split()
    if len(groups) != len(text.split()):
        groups = [" ".join(groups)]
    return tuple(map(parse_phones, groups))


def _is_arpabet(pronunciation: str) -> bool:
    return pronunciation.isascii() and pronunciation.isupper()


class UserLexicon:
    """Looks up words and phrases in `lexicons`. An earlier lexicon takes precedence."""

    def __init__(self, model: Model, lexicons: Sequence[Lexicon]) -> None:
        self._words_by_phones: dict[str, tuple[str, ...]] = {}
        converted = [lexicon.convert_targets(self._convert_target) for lexicon in lexicons]
        self._lookup = model.lookup(lexicon=converted, no_lexicon=True, n_best=1)
        # A phrase is any entry that is more than one token: La Jolla, C++, co-op, Dr.
        self._phrase_lengths: dict[str, set[int]] = {}  # in characters, by the first token
        for source in {source for lexicon in lexicons for source in lexicon.sources}:
            phrase = fold_text(EditedText.from_original(source)).text.strip()
            if phrase and not _WORD.fullmatch(phrase):
                first_token = _KEY_TOKEN.findall(phrase.lower())[0]
                self._phrase_lengths.setdefault(first_token, set()).add(len(phrase))

    def get_phones(self, text: str) -> tuple[str, ...]:
        """Return ARPAbet for each word of the entry for `text`, or () if there is none."""
        phones = self._lookup.get_best_target(text)
        return self._words_by_phones.get(phones, (phones,)) if phones else ()

    def has_entry(self, text: str) -> bool:
        return bool(self.get_phones(text))

    def find_phrases(self, text: str, start: int, end: int) -> list[Span]:
        """Return the leftmost longest phrases that lie within `text[start:end]`."""
        spans: list[Span] = []
        if not self._phrase_lengths:
            return spans
        for token in _KEY_TOKEN.finditer(text, start, end):
            lengths = self._phrase_lengths.get(token[0].lower())
            if not lengths or (spans and token.start() < spans[-1].end):
                continue
            for length in sorted(lengths, reverse=True):
                phrase_start, phrase_end = token.start(), token.start() + length
                if phrase_end <= end and _is_delimited(text, phrase_start, phrase_end):
                    phrase = text[phrase_start:phrase_end]
                    if phrase == phrase.strip() and (phones := self.get_phones(phrase)):
                        spans.append(Span(phrase_start, phrase_end, phrase, "lexicon", phones))
                        break
        return spans

    def _convert_target(self, source: str, target: str) -> str:
        if _is_arpabet(target) and "|" not in target:
            return target  # the lexicon validates it against the model
        words = parse_pronunciation(source, target)
        phones = " ".join(words)
        if len(words) > 1:
            self._words_by_phones[phones] = words
        return phones


def _is_delimited(text: str, start: int, end: int) -> bool:
    """Return whether `text[start:end]` is not part of a longer word or number: 3M in 1.3M."""
    before, after = text[max(0, start - 2) : start], text[end : end + 2]
    if text[start].isdecimal() and re.search(r"\d[.,:/]$|[$€£]$", before):
        return False
    if text[end - 1].isdecimal() and re.match(r"[.,:/]\d", after):
        return False
    return not before[-1:].isalnum() and not after[:1].isalnum()
