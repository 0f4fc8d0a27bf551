"""Conversion between text and token ids for a model's source or target side."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agree_decode.runtime.arrays import BoolArray, IntArray, RaggedArray
from agree_decode.runtime.text.confusables import (
    APOSTROPHES,
    ASCII_FALLBACKS,
    HYPHENS,
    ZERO_WIDTH_CHARACTERS,
    strip_diacritics,
)
from agree_decode.runtime.text.normalization import TextRules
from agree_decode.runtime.text.vocabulary import EOS_ID, FIRST_SYMBOL_ID, UNK_ID, Vocabulary


class EncodedText(NamedTuple):
    ids: list[int]
    symbols: Sequence[str]  # parallel to `ids`
    unknown: tuple[str, ...] = ()  # the distinct out-of-vocabulary symbols, in NFC


@dataclass(frozen=True)
class Tokenizer:
    rules: TextRules
    vocabulary: Vocabulary
    # Maps a character that is rare or absent in the training data to its usual equivalent.
    confusables: Mapping[str, str] = field(default_factory=dict)

    def encode(self, text: str) -> EncodedText:
        """Tokenize `text` and look up its symbols. Out-of-vocabulary symbols get `UNK_ID`."""
        symbols = self.rules.tokenize(text)
        token_to_id = self.vocabulary.token_to_id
        ids = [token_to_id.get(symbol, UNK_ID) for symbol in symbols]
        if UNK_ID not in ids:
            return EncodedText(ids, symbols)
        unknown_symbols = (
            unicodedata.normalize("NFC", symbol) for symbol in symbols if symbol not in token_to_id
        )
        return EncodedText(ids, symbols, tuple(dict.fromkeys(unknown_symbols)))

    def encode_source(self, text: str) -> EncodedText:
        """Encode `text`, substituting in-vocabulary equivalents for unknown characters.

        With a closed vocabulary, symbols that remain unknown are dropped from `ids` and `symbols`.
        """
        text = self._replace_confusables(text)
        encoded = self.encode(text)
        if not encoded.unknown:
            return encoded
        if self.rules.unit != "words":
            unknown_characters = set("".join(encoded.symbols)) - self.vocabulary.token_to_id.keys()
            fallbacks = {
                ord(character): self._get_fallback_character(character)
                for character in unknown_characters
            }
            encoded = self.encode(self.rules.normalize(text).translate(fallbacks))
        if self.vocabulary.is_open:
            return encoded
        # The network was never trained on UNK_ID, so dropping the symbol is more accurate.
        valid_indices = [index for index, token_id in enumerate(encoded.ids) if token_id != UNK_ID]
        if not valid_indices and self.rules.unit != "characters":
            return encoded
        return EncodedText(
            ids=[encoded.ids[index] for index in valid_indices],
            symbols=[encoded.symbols[index] for index in valid_indices],
            unknown=encoded.unknown,
        )

    def encode_words(self, words: Sequence[str]) -> RaggedArray:
        """Encode a batch of words with one vectorized lookup: the fast path of `encode_source`.

        A word that needs the slow path (it has a space or an unknown character, it starts with
        punctuation, or the unit is not "characters") gets length 0.
        """
        text = "\n".join([*words, ""])
        if self.rules.unit != "characters" or text.count("\n") != len(words):
            return RaggedArray.from_sequences([()] * len(words))
        text = self.rules.normalize_characters(self._replace_confusables(text))
        code_points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
        ids = self._code_point_to_id.take(code_points, mode="clip")
        ends = np.flatnonzero(code_points == ord("\n"))
        lengths = np.diff(ends, prepend=-1) - 1
        starts = ends - lengths
        lengths[ends.searchsorted(np.flatnonzero(ids == UNK_ID))] = 0
        lengths[self.is_punctuation[ids[starts]]] = 0
        return RaggedArray(ids, starts, lengths)

    def encode_batch(self, texts: Sequence[str]) -> RaggedArray:
        """Return the ids that `encode` gives for each of `texts`, encoding each word only once."""
        if self.rules.unit == "characters":
            return RaggedArray.from_sequences([self.encode(text).ids for text in texts])
        words_by_text = list(map(str.split, texts))
        word_counts = np.fromiter(map(len, words_by_text), np.int64, len(texts))
        word_to_index: dict[str, int] = defaultdict(count().__next__)
        word_indices = np.fromiter(map(word_to_index.__getitem__, chain(*words_by_text)), np.int64)
        words = RaggedArray.from_sequences([self.encode(word).ids for word in word_to_index])
        return words.take_rows(word_indices).join_rows(word_counts)

    def decode_batch(self, tokens: IntArray) -> list[str]:
        """Detokenize each row of `tokens` ([batch_size, max_length], padded with `EOS_ID`)."""
        if self._id_to_plain_text is None:
            return list(map(self.rules.detokenize, self._id_to_symbol[tokens].tolist()))
        tokens = np.column_stack([tokens, np.full(len(tokens), EOS_ID)])
        is_used = np.arange(tokens.shape[1]) <= np.count_nonzero(tokens, axis=1)[:, None]
        text = "".join(self._id_to_plain_text[tokens[is_used]].tolist())
        return text.replace(" \n", "\n").split("\n")[:-1]

    def get_lookup_key(self, word: str) -> str:
        """Return the lexicon key of `word`, which is equal for all its typographic variants."""
        if word.isascii() and word.isalpha() and self.rules.case == "lower":
            return word.lower()
        composed_word = unicodedata.normalize("NFC", word)
        return self.rules.normalize(composed_word.translate(self._lookup_key_table))

    @cached_property
    def is_punctuation(self) -> BoolArray:
        """Whether each token id is that of a punctuation mark."""
        symbols = self.vocabulary.symbols
        is_mark = [
            len(symbol) == 1 and unicodedata.category(symbol)[0] == "P" for symbol in symbols
        ]
        return np.array([False] * FIRST_SYMBOL_ID + is_mark)

    def _replace_confusables(self, text: str) -> str:
        if not self.confusables:
            return text
        if text.isascii() and not any(character in text for character in self.confusables):
            return text
        return unicodedata.normalize("NFC", text).translate(self._confusable_table)

    @cached_property
    def _id_to_symbol(self) -> NDArray[np.object_]:
        # UNK_ID reaches an output only if the model has no attention to copy a source word with.
        return np.array(["", "<unk>", *self.vocabulary.symbols], object)

    @cached_property
    def _id_to_plain_text(self) -> NDArray[np.object_] | None:
        """Each symbol with its separator, and a newline for EOS. None if that is not enough."""
        symbols, rules = self._id_to_symbol[UNK_ID:].tolist(), self.rules
        characters = "".join(symbols)
        is_plain = characters.isascii() and characters.split() == [characters]
        if not is_plain or rules.spellings or rules.unit == "subwords":
            return None
        separator = " " if rules.unit == "words" else ""
        return np.array(["\n", *(symbol + separator for symbol in symbols)], object)

    @cached_property
    def _code_point_to_id(self) -> IntArray:
        """Token ids indexed by code point. The last element covers all higher code points."""
        # The space maps to UNK_ID, because white space has to be normalized on the slow path.
        id_by_code_point = {
            ord(character): token_id
            for character, token_id in self.vocabulary.token_to_id.items()
            if character != " "
        }
        table = np.full(max([*id_by_code_point, ord("\n")]) + 2, UNK_ID)
        table[list(id_by_code_point)] = list(id_by_code_point.values())
        table[ord("\n")] = EOS_ID
        return table

    @cached_property
    def _confusable_table(self) -> dict[int, str]:
        return {ord(character): replacement for character, replacement in self.confusables.items()}

    @cached_property
    def _lookup_key_table(self) -> dict[int, str]:
        """A `str.translate` table that also folds apostrophes, hyphens and zero-width marks."""
        replacements = {mark: ASCII_FALLBACKS.get(mark, mark) for mark in APOSTROPHES + HYPHENS}
        replacements |= dict.fromkeys(ZERO_WIDTH_CHARACTERS, "")
        table = {
            ord(character): replacement
            for character, replacement in replacements.items()
            if character not in self.vocabulary.token_to_id
        }
        return table | self._confusable_table

    def _get_fallback_character(self, character: str) -> str:
        """Return an in-vocabulary decomposition or base letter of `character`, or `character`."""
        fallback = ASCII_FALLBACKS.get(character, character)
        base = strip_diacritics(fallback)
        if base.isalpha() and not fallback.isalpha() and self.rules.unit == "characters":
            return character  # a symbol such as ™ must not become letters of the adjacent word
        token_to_id = self.vocabulary.token_to_id
        for variant in (unicodedata.normalize("NFKD", fallback), base, base.lower(), base.upper()):
            candidate = self.rules.normalize(variant)
            if not variant or (candidate and all(symbol in token_to_id for symbol in candidate)):
                return candidate
        return character
