"""The normalization, tokenization and detokenization rules of a model's source or target side."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Literal

from agree_decode.runtime.text.spellings import apply_spellings, learn_spellings
from agree_decode.runtime.validation import validate_fields

if TYPE_CHECKING:
    from sentencepiece import SentencePieceProcessor

Unit = Literal["characters", "words", "subwords"]
Case = Literal["keep", "lower", "turkish"]
NormalForm = Literal["NFC", "NFD", "NFKC", "NFKD"]

WORD_START_MARKER = "▁"  # SentencePiece's


def normalize_text(text: str) -> str:
    """Apply NFC and collapse white space. Texts are compared in this form."""
    return " ".join(unicodedata.normalize("NFC", text).split())


@dataclass(frozen=True)
class TextRules:
    """The field names are manifest keys."""

    unit: Unit
    case: Case = "keep"
    normal_form: NormalForm = "NFC"
    subword_model: bytes = field(default=b"", repr=False)  # a serialized SentencePiece model
    # The output spelling of each symbol that the data does not spell in NFC. None if not learned.
    spellings: dict[str, str] | None = field(default=None, repr=False, hash=False)

    def __post_init__(self) -> None:
        validate_fields(self)

    def normalize(self, text: str) -> str:
        """Apply `case` and `normal_form`, and collapse white space."""
        return " ".join(self.normalize_characters(text).split())

    def normalize_characters(self, text: str) -> str:
        """Apply `case` and `normal_form`, and preserve white space."""
        if self.case == "turkish":  # dotted and dotless i are distinct letters
            text = unicodedata.normalize("NFC", text).replace("I", "ı").replace("İ", "i")
        text = unicodedata.normalize(self.normal_form, text)
        return text if self.case == "keep" else text.lower()

    def tokenize(self, text: str) -> Sequence[str]:
        """Normalize `text` and split it into symbols. Characters are returned as one string."""
        text = self.normalize(text)
        if self.unit == "subwords":
            subwords: list[str] = self._subword_processor.encode(text, out_type=str)
            return subwords
        return text.split() if self.unit == "words" else text

    def detokenize(self, symbols: Sequence[str]) -> str:
        if self.unit == "subwords":
            return self.format_output("".join(symbols).replace(WORD_START_MARKER, " "))
        separator = " " if self.unit == "words" else ""
        return self.format_output(separator.join(symbols))

    def format_output(self, text: str) -> str:
        """Collapse white space, and spell each symbol with the training data's code points."""
        text = normalize_text(text)
        if not self.spellings:
            return text
        return apply_spellings(text, self.spellings, by_word=self.unit == "words")

    def learn_spellings(self, texts: Iterable[str]) -> TextRules:
        """Return a copy whose `spellings` are updated from `texts`."""
        word_counts = Counter(
            word
            for text in texts
            if not text.isascii()
            for word in (text if self.case == "keep" else text.lower()).split()
        )
        spellings = learn_spellings(word_counts, self.spellings or {}, by_word=self.unit == "words")
        return replace(self, spellings=spellings)

    def get_alignment_positions(self, symbols: Sequence[str]) -> list[int]:
        """Return each symbol's position in alignment links.

        A subword has the index of its word, and a combining mark that of its composed character.
        """
        if self.unit == "words":
            return list(range(len(symbols)))
        if self.unit == "characters":
            return [len(unicodedata.normalize("NFC", prefix)) - 1 for prefix in accumulate(symbols)]
        positions, word_index = [], 0
        for index, symbol in enumerate(symbols):
            follows_word = index > 0 and symbols[index - 1] != WORD_START_MARKER
            if follows_word and symbol.startswith(WORD_START_MARKER):
                word_index += 1
            positions.append(word_index)
        return positions

    def list_subwords(self) -> list[str]:
        """Return the SentencePiece model's vocabulary, without its unknown token."""
        processor = self._subword_processor
        return [
            processor.id_to_piece(piece_id)
            for piece_id in range(len(processor))
            if not processor.is_unknown(piece_id)
        ]

    @cached_property
    def _subword_processor(self) -> SentencePieceProcessor:
        from sentencepiece import SentencePieceProcessor

        return SentencePieceProcessor(model_proto=self.subword_model)
