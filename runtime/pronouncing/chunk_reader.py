"""Converts chunks to phones. Each distinct chunk and token is resolved and rendered once."""

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import chain, filterfalse
from typing import NamedTuple

from agree_decode.runtime.pronouncing.homographs import HOMOGRAPH_WORDS, classify_homographs
from agree_decode.runtime.pronouncing.phones import add_s_suffix, starts_with_vowel
from agree_decode.runtime.pronouncing.rendering import (
    WORD_SEPARATORS,
    Alphabet,
    render_punctuation,
    render_words,
)
from agree_decode.runtime.pronouncing.tokens import (
    PAUSE,
    Token,
    TokenKey,
    split_tokens,
)
from agree_decode.runtime.pronouncing.word_resolver import THE_BEFORE_VOWEL, WordResolver

# A chunk as it is written, or its parts if the normalizer has replaced some of them.
type ChunkKey = str | tuple[TokenKey, ...]

_THE = ("the", "The", "THE")


type _Location = tuple[int, int, int, str]  # the line, chunk and token indices of a word
# The phones are in the output alphabet. For punctuation, they are the mark.
type RenderedToken = tuple[Token, str]


class ChunkReading(NamedTuple):
    tokens: Sequence[RenderedToken]
    phones: str
    has_unread_token: bool


class ChunkReader:
    """Reads lines of chunks, and caches the readings. It is not thread-safe."""

    def __init__(self, resolver: WordResolver, alphabet: Alphabet) -> None:
        self._resolver = resolver
        self._alphabet = alphabet
        self._mark_separator = " " if alphabet == "arpabet" else ""
        self._tokens: dict[TokenKey, RenderedToken] = {}
        self._readings: dict[ChunkKey, ChunkReading] = {}
        self._variants: dict[tuple[ChunkKey, int, str], ChunkReading] = {}
        self._context_dependent_words: set[str] = set()  # homographs and "the"
        self._context_dependent_tokens: dict[ChunkKey, list[tuple[int, str]]] = {}  # index, word

    def read_lines(self, lines: Sequence[Sequence[ChunkKey]]) -> list[list[ChunkReading]]:
        """Return the reading of each chunk of each line."""
        self._add_readings(_list_new_keys(lines, self._readings))
        readings = [list(map(self._readings.__getitem__, keys)) for keys in lines]
        context_tokens = self._context_dependent_tokens
        locations = [
            (line_index, chunk_index, token_index, word)
            for line_index, keys in enumerate(lines)
            for chunk_index, key in enumerate(keys)
            if key in context_tokens
            for token_index, word in context_tokens[key]
        ]
        homographs = [location for location in locations if location[3] not in _THE]
        articles = [location for location in locations if location[3] in _THE]
        for location, phones in zip(
            homographs, _classify_locations(lines, homographs), strict=True
        ):
            self._replace_phones(lines, readings, location, phones)
        for location in articles:
            line_readings, next_index = readings[location[0]], location[1] + 1
            if next_index < len(line_readings) and _starts_with_vowel(line_readings[next_index]):
                self._replace_phones(lines, readings, location, THE_BEFORE_VOWEL)
        return readings

    def _add_readings(self, keys: Sequence[ChunkKey]) -> None:
        token_keys = {key: self._split_chunk(key) for key in keys}
        new_keys = _list_new_keys(token_keys.values(), self._tokens)
        tokens = self._render_tokens(self._resolver.resolve_tokens(new_keys))
        self._tokens.update(zip(new_keys, tokens, strict=True))
        self._context_dependent_words.update(
            key
            for key in new_keys
            if isinstance(key, str)
            and (key in _THE or key.lower().removesuffix("'s") in HOMOGRAPH_WORDS)
            and not self._resolver.has_user_entry(key)
            and not self._resolver.has_user_entry(key.removesuffix("'s"))
        )
        get_token = self._tokens.__getitem__
        for key, parts in token_keys.items():
            self._readings[key] = self._build_reading(tuple(map(get_token, parts)))
            if not self._context_dependent_words.isdisjoint(parts):
                self._index_context_dependent_tokens(key, parts)

    def _index_context_dependent_tokens(self, key: ChunkKey, parts: Sequence[TokenKey]) -> None:
        # "the" depends on the next chunk only if no punctuation follows it.
        self._context_dependent_tokens[key] = [
            (index, str(part))
            for index, part in enumerate(parts)
            if part in self._context_dependent_words
            and (part not in _THE or index == len(parts) - 1)
        ]

    def _replace_phones(
        self,
        lines: Sequence[Sequence[ChunkKey]],
        readings: Sequence[list[ChunkReading]],
        location: _Location,
        phones: str,
    ) -> None:
        line_index, chunk_index, token_index, word = location
        reading, key = readings[line_index][chunk_index], lines[line_index][chunk_index]
        is_cacheable = reading is self._readings[key]  # not if another token has been replaced
        variant = self._variants.get((key, token_index, phones)) if is_cacheable else None
        if variant is None:
            tokens = list(reading.tokens)
            (tokens[token_index],) = self._render_tokens([Token(word, "rule", (word,), (phones,))])
            variant = self._build_reading(tokens)
            if is_cacheable:
                self._variants[key, token_index, phones] = variant
        readings[line_index][chunk_index] = variant

    def _split_chunk(self, key: ChunkKey) -> Sequence[TokenKey]:
        if not isinstance(key, str):
            return [
                token
                for part in key
                for token in (self._split_chunk(part) if isinstance(part, str) else (part,))
            ]
        if key.isascii():  # most chunks are a word and at most one punctuation mark
            if key.isalpha():
                return (key,)
            if key[-1] in ',.;:!?)"' and key[:-1].isalpha():
                return key[:-1], key[-1]
        return split_tokens(key, self._resolver.has_entry)

    def _render_tokens(self, tokens: Sequence[Token]) -> list[RenderedToken]:
        words = [word for token in tokens for word in token.words if word != PAUSE]
        phones = [phones for token in tokens for phones in token.phones if phones]
        rendered_words = iter(render_words(words, phones, self._alphabet))
        return [
            (
                token,
                next(rendered_words)
                if len(token.words) == 1
                else self._render_token(token, rendered_words),
            )
            for token in tokens
        ]

    def _render_token(self, token: Token, rendered_words: Iterator[str]) -> str:
        if token.source == "punctuation":
            return render_punctuation(token.text, self._alphabet)
        parts: list[str] = []
        for word in token.words:
            if word == PAUSE:
                parts[-1] += self._mark_separator + render_punctuation(PAUSE, self._alphabet)
            else:
                parts.append(next(rendered_words))
        return WORD_SEPARATORS[self._alphabet].join(parts)

    def _build_reading(self, tokens: Sequence[RenderedToken]) -> ChunkReading:
        """Join a chunk's tokens. Punctuation attaches to the previous word, or else the next."""
        if len(tokens) == 1:
            token, phones = tokens[0]
            return ChunkReading(tokens, phones, token.source == "unread")
        word_separator, mark_separator = WORD_SEPARATORS[self._alphabet], self._mark_separator
        joined = ""
        has_word = has_unread_token = False
        for index, (token, phones) in enumerate(tokens, 1):
            if token.phones:
                separator = word_separator if has_word else mark_separator
                joined = f"{joined}{separator}{phones}" if joined else phones
                has_word = True
            elif token.source == "unread":
                has_unread_token = True
            elif phones and not (has_word and token.text == "-" and index < len(tokens)):
                joined = f"{joined}{mark_separator}{phones}" if joined else phones
        return ChunkReading(tokens, joined, has_unread_token)


def _list_new_keys[KeyT](
    groups: Iterable[Iterable[KeyT]], cached_keys: Container[KeyT]
) -> list[KeyT]:
    """Return the distinct uncached keys in order, so that the model's batches are reproducible."""
    return list(dict.fromkeys(filterfalse(cached_keys.__contains__, chain.from_iterable(groups))))


def _classify_locations(
    lines: Sequence[Sequence[ChunkKey]], locations: Sequence[_Location]
) -> list[str]:
    """Return the phones of the homograph, or of its possessive, at each location."""
    if not locations:
        return []
    chunks_by_line = {
        line_index: [
            key if isinstance(key, str) else _get_written_text(key) for key in lines[line_index]
        ]
        for line_index in {location[0] for location in locations}
    }
    occurrences = [
        (chunks_by_line[line_index], chunk_index, word.removesuffix("'s"))
        for line_index, chunk_index, _, word in locations
    ]
    return [
        add_s_suffix(phones) if location[3].endswith("'s") else phones
        for location, phones in zip(locations, classify_homographs(occurrences), strict=True)
    ]


def _starts_with_vowel(reading: ChunkReading) -> bool:
    for token, _ in reading.tokens:
        if token.phones:
            return starts_with_vowel(token.phones[0])
    return False


def _get_written_text(parts: Sequence[TokenKey]) -> str:
    return "".join(part if isinstance(part, str) else part.text for part in parts)
