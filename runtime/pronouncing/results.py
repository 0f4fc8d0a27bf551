"""The result types of `Pronouncer`. Words and sentences are computed on demand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agree_decode.runtime.pronouncing.chunk_reader import ChunkReading
from agree_decode.runtime.pronouncing.edited_text import PARAGRAPH_SEPARATOR
from agree_decode.runtime.pronouncing.lazy_pattern import compile_lazily
from agree_decode.runtime.pronouncing.phones import add_s_suffix, spell_letters
from agree_decode.runtime.pronouncing.preprocessing import PlainText
from agree_decode.runtime.pronouncing.rendering import (
    WORD_SEPARATORS,
    Alphabet,
    apply_sentence_rules,
)
from agree_decode.runtime.pronouncing.tokens import PAUSE, Source, Token
from agree_decode.runtime.text.stress import drop_stress

_SENTENCE_END = compile_lazily(r"[.!?…][\"'”’)\]]*$")
_OPENING_MARKS = "\"'“‘(["
_INITIALISM = compile_lazily(r"([A-Za-z]{2,}?)('s|(?<=[A-Z])s)?")
_NON_WHITESPACE = compile_lazily(r"\S+")


class UnreadTextWarning(UserWarning):
    """A line has text that cannot be pronounced, so the line has no phones."""


class Word(NamedTuple):
    """A word, number, symbol or punctuation mark of a line.

    Attributes:
        text: `line[start:end]`.
        start: Offset of the first character, in code points.
        end: Offset past the last character.
        phones: Empty for punctuation, and for silent and unread text.
        source: "inline", "lexicon", "dictionary", "rule", "model", "punctuation", "silent" or
            "unread".
        normalized: The words that are spoken for `text`. Empty if `phones` is.
    """

    text: str
    start: int
    end: int
    phones: str
    source: Source
    normalized: str


class Sentence(NamedTuple):
    """A sentence of a line.

    Attributes:
        text: `line[start:end]`.
        start: Offset of the first character, in code points.
        end: Offset past the last character.
        phones: The sentence's phones and punctuation.
        normalized: The sentence's part of `Pronunciation.normalized`.
    """

    text: str
    start: int
    end: int
    phones: str
    normalized: str


@dataclass(frozen=True, slots=True)
class Pronunciation:
    """One line of text and its phones.

    Attributes:
        text: The input line.
        phones: The line's phones and punctuation in the requested alphabet. Empty if `error` is
            set.
        unread: The substrings of `text` that cannot be pronounced.
        error: Why the line was refused, or None. It is never set with `on_unread="skip"`.
    """

    text: str
    phones: str
    unread: tuple[str, ...]
    error: str | None
    _plain_text: PlainText = field(repr=False, compare=False)
    _readings: Sequence[ChunkReading] = field(repr=False, compare=False)
    _alphabet: Alphabet = field(repr=False)

    @property
    def normalized(self) -> str:
        """The line as spoken words and punctuation, without markup. Empty if `error` is set."""
        return "" if self.error else _join_normalized(self._readings)

    @property
    def words(self) -> list[Word]:
        """The line's tokens in order. They cover every character except whitespace."""
        return build_words(self.text, self._plain_text, self._readings, self._alphabet)

    @property
    def sentences(self) -> list[Sentence]:
        """The line's sentences in order. Empty if `error` is set."""
        if self.error:
            return []
        sentences = []
        for start, end, readings in _split_sentences(self._plain_text.text, self._readings):
            start, end = _map_to_input(self._plain_text, start, end)
            phones = join_phones(readings, self._alphabet)
            sentences.append(
                Sentence(self.text[start:end], start, end, phones, _join_normalized(readings))
            )
        return sentences


def build_pronunciation_record(result: Pronunciation) -> dict[str, Any]:
    """Return the JSON object of `result`, which has `unread` and `error` only if they are set."""
    record = {
        "text": result.text,
        "phones": result.phones,
        "normalized": result.normalized,
        "sentences": [sentence._asdict() for sentence in result.sentences],
        "words": [word._asdict() for word in result.words],
    }
    optional_fields = {"unread": list(result.unread), "error": result.error}
    return record | {name: value for name, value in optional_fields.items() if value}


def join_phones(readings: Sequence[ChunkReading], alphabet: Alphabet) -> str:
    chunks = [reading.phones for reading in readings if reading.phones]
    return apply_sentence_rules(WORD_SEPARATORS[alphabet].join(chunks), alphabet)


def build_words(
    line: str, plain_text: PlainText, readings: Sequence[ChunkReading], alphabet: Alphabet
) -> list[Word]:
    """Locate each token in `line`. What preprocessing removed becomes silent words."""
    words: list[Word] = []
    plain_end = position = 0
    for reading in readings:
        for token, phones in reading.tokens:
            plain_start = plain_text.text.index(token.text, plain_end)
            plain_end = plain_start + len(token.text)
            start, end = _map_to_input(plain_text, plain_start, plain_end)
            start, end = _strip_whitespace(line, start, end)
            phones = phones if token.phones else ""
            word = Word(line[start:end], start, end, phones, token.source, _normalize_token(token))
            if start < position:  # one input character became several tokens: ㎏, ⑴
                words[-1] = _merge_words(line, words[-1], word, WORD_SEPARATORS[alphabet])
            elif start < end:
                words += _find_silent_words(line, position, start)
                words.append(word)
            position = max(position, end)
    return [*words, *_find_silent_words(line, position, len(line))]


def _map_to_input(plain_text: PlainText, start: int, end: int) -> tuple[int, int]:
    offsets = plain_text.offsets
    return (offsets.starts[start], offsets.ends[end - 1]) if offsets else (start, end)


def _strip_whitespace(line: str, start: int, end: int) -> tuple[int, int]:
    text = line[start:end]
    return start + len(text) - len(text.lstrip()), start + len(text.rstrip())


def _find_silent_words(line: str, start: int, end: int) -> list[Word]:
    matches = _NON_WHITESPACE.finditer(line, start, end)
    return [Word(match[0], *match.span(), "", "silent", "") for match in matches]


def _merge_words(line: str, first: Word, second: Word, word_separator: str) -> Word:
    start, end = first.start, max(first.end, second.end)
    if "unread" in (first.source, second.source):
        return Word(line[start:end], start, end, "", "unread", "")
    phones = word_separator.join(filter(None, (first.phones, second.phones)))
    normalized = f"{first.normalized} {second.normalized}".strip()
    source = first.source if first.phones else second.source
    return Word(line[start:end], start, end, phones, source, normalized)


def _normalize_token(token: Token) -> str:
    if token.source in ("inline", "lexicon"):
        return token.text
    words = map(_separate_spelled_letters, token.words, token.phones, strict=True)
    return " ".join(words).replace(f" {PAUSE}", PAUSE)


def _separate_spelled_letters(word: str, phones: str) -> str:
    """Return "F B I" for a word whose phones are the names of its letters."""
    if (match := _INITIALISM.fullmatch(word)) and len(phones) >= 4 * len(match[1]) - 1:
        letter_phones = spell_letters(match[1])
        if drop_stress(phones) == drop_stress(
            add_s_suffix(letter_phones) if match[2] else letter_phones
        ):
            return " ".join(match[1].upper()) + ("'s" if match[2] else "")
    return word


def _join_normalized(readings: Sequence[ChunkReading]) -> str:
    chunks = []
    for reading in readings:
        chunk, follows_word = "", False
        for token, _ in reading.tokens:
            if token.phones:
                chunk += f" {_normalize_token(token)}" if follows_word else _normalize_token(token)
                follows_word = True
            elif token.source == "punctuation":
                chunk += token.text
                follows_word = follows_word and token.text in ",;:)]"
        chunks.append(chunk)
    return " ".join(filter(None, chunks))


def _split_sentences(
    text: str, readings: Sequence[ChunkReading]
) -> Iterator[tuple[int, int, list[ChunkReading]]]:
    """Yield each sentence's offsets in the plain `text`, and its readings.

    The period of an abbreviation belongs to that token, so it does not end a sentence.
    """
    sentence: list[ChunkReading] = []
    sentence_start = end = 0
    has_word = has_final_mark = False
    for reading in readings:
        tokens = [token for token, _ in reading.tokens]
        chunk = "".join(token.text for token in tokens)
        start = text.index(chunk, end)
        initial = chunk.lstrip(_OPENING_MARKS)[:1]
        has_phones = any(token.phones for token in tokens)
        is_boundary = has_final_mark and has_phones and not initial.islower()
        if has_word and (is_boundary or PARAGRAPH_SEPARATOR in text[end:start]):
            yield sentence_start, end, sentence
            sentence, has_word = [], False
        if not sentence:
            sentence_start = start
        marks = "".join(
            token.text if token.source == "punctuation" else " "
            for token in tokens
            if token.source != "silent"
        )
        is_list_number = not has_word and chunk.rstrip(".").isdecimal()
        has_final_mark = (bool(_SENTENCE_END.search(marks[-8:])) and not is_list_number) or (
            has_final_mark and not has_phones
        )
        has_word = has_word or has_phones
        sentence.append(reading)
        end = start + len(chunk)
    if any(reading.phones for reading in sentence):
        yield sentence_start, end, sentence
