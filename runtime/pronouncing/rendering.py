"""Renders ARPAbet words and punctuation marks in an output alphabet."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Literal

from agree_decode.runtime.pronouncing.phones import to_ipa
from agree_decode.runtime.text.confusables import ZERO_WIDTH_CHARACTERS

if TYPE_CHECKING:
    from agree_decode.runtime.pronouncing.synthesizer_alphabets import SynthesizerAlphabet

Alphabet = Literal["arpabet", "ipa", "espeak", "misaki"]
WORD_SEPARATORS = {"arpabet": " | ", "ipa": " ", "espeak": " ", "misaki": " "}
# "|" is the ARPAbet word separator, so a literal one is replaced.
_PUNCTUATION_TRANSLATION = str.maketrans("|", "¦", ZERO_WIDTH_CHARACTERS + "™®")


def render_words(words: Sequence[str], phones: Sequence[str], alphabet: Alphabet) -> list[str]:
    """Convert each word's ARPAbet `phones` to `alphabet`. `words` holds their spellings."""
    if synthesizer_alphabet := _get_synthesizer_alphabet(alphabet):
        return synthesizer_alphabet.render_words(words, phones)
    return list(map(to_ipa, phones) if alphabet == "ipa" else phones)


def render_punctuation(mark: str, alphabet: Alphabet) -> str:
    """Return `mark` as `alphabet` writes it, which may be the empty string."""
    if synthesizer_alphabet := _get_synthesizer_alphabet(alphabet):
        return synthesizer_alphabet.render_punctuation(mark)
    return mark.translate(_PUNCTUATION_TRANSLATION)


def apply_sentence_rules(line: str, alphabet: Alphabet) -> str:
    """Apply the rules of `alphabet` that depend on adjacent words to a rendered `line`."""
    if synthesizer_alphabet := _get_synthesizer_alphabet(alphabet):
        return synthesizer_alphabet.apply_sentence_rules(line)
    return line


@cache
def _get_synthesizer_alphabet(alphabet: Alphabet) -> SynthesizerAlphabet | None:
    if alphabet in ("arpabet", "ipa"):
        return None
    # Imported here, so that the other alphabets do not compile its patterns at start-up.
    from agree_decode.runtime.pronouncing import synthesizer_alphabets

    if alphabet == "espeak":
        return synthesizer_alphabets.build_espeak_alphabet()
    return synthesizer_alphabets.build_misaki_alphabet()
