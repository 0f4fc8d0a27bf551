"""Parses lexicons with whitespace-separated fields: CMUdict, Kaldi and Montreal Forced Aligner."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile

from agree_decode.runtime.datatypes.lexicon_entry import BLANK_ENTRY, LexiconEntry
from agree_decode.runtime.formats.files import TextFile
from agree_decode.runtime.formats.headers import find_header

VARIANT_SUFFIX = re.compile(r"(?<=\S)\(\d+\)$")  # the (2) of CMUdict's read(2)
# Requires a decimal point or an exponent, because a bare digit may be a phone.
FRACTION = re.compile(r"\d*\.\d+(?:[eE][-+]?\d+)?|\d[eE]-\d+")
_NUMBER = re.compile(rf"\d+|{FRACTION.pattern}")
_ARPABET_PHONE = re.compile(r"[A-Z]{1,3}[012]?")
SPACE_SEPARATED_ARPABET = re.compile(rf"\s*(\S+) +((?:{_ARPABET_PHONE.pattern}(?: +|$))+)")

_LONG_WORD = r"\s*\S{4,}(\s+[01]\.\d+)?"  # with an optional probability
_ARPABET_ENTRY = re.compile(rf"{_LONG_WORD}(\s+{_ARPABET_PHONE.pattern}){{2,}}\s*")
_GENERIC_ENTRY = re.compile(rf"{_LONG_WORD}(\s+\S{{1,3}}){{3,}}\s*")
_MIN_GENERIC_LINE_COUNT = 10

# For the layouts in which the probability is optional on each line.
_OPTIONAL_PROBABILITY_BY_LAYOUT = {"auto": FRACTION, "mfa": re.compile(f"1|{FRACTION.pattern}")}
_SILENCE_COLUMN_COUNT = 3  # in Kaldi's lexiconp_silprob.txt and the Montreal Forced Aligner's files


def is_lexicon(lines: Sequence[str]) -> bool:
    """Return whether most of `lines` are a word followed by phones."""
    # A small sample must be ARPAbet, because a sentence of short words matches the generic pattern.
    pattern = _GENERIC_ENTRY if len(lines) >= _MIN_GENERIC_LINE_COUNT else _ARPABET_ENTRY
    return 2 * sum(bool(pattern.fullmatch(line)) for line in lines) > len(lines)


def has_probabilities(lines: Iterable[str]) -> bool | None:
    """Return whether the second field is a probability, judged by the first unambiguous line.

    Return None if it is always `1`, which may be a phone or a probability.
    """
    for line in lines:
        fields = line.split()
        if fields and (len(fields) < 3 or fields[1] != "1"):
            return len(fields) > 1 and bool(FRACTION.fullmatch(fields[1]))
    return None


def pop_probability(file: TextFile, line_number: int, fields: list[str]) -> float:
    """Remove the leading probability and any silence columns from `fields`; return the former."""
    text = fields.pop(0)
    if not (text in ("0", "1") or FRACTION.fullmatch(text)) or float(text) > 1:
        reason = f"expected a probability after the word, not {text[:40]!r}"
        hint = "if it is a phone, set layout='kaldi' (--layout kaldi)"
        raise file.make_error(line_number, f"{reason}: {hint}")
    numbers = list(takewhile(_NUMBER.fullmatch, fields[:-1][:_SILENCE_COLUMN_COUNT]))
    # The aligner accepts fewer silence columns. A bare digit after the last fraction is a phone.
    if len(numbers) < _SILENCE_COLUMN_COUNT or not any(map(FRACTION.fullmatch, numbers)):
        while numbers and not FRACTION.fullmatch(numbers[-1]):
            numbers.pop()
    del fields[: len(numbers)]
    return float(text)


class DictionaryRowParser:
    """Parses one non-blank line per call.

    The layout "auto" accepts the syntax of both CMUdict and Kaldi, and rejects ambiguous lines.
    `sample_lines` holds the first non-blank lines, keyed by line number.
    """

    def __init__(
        self,
        file: TextFile,
        sample_lines: Mapping[int, str],
        *,
        layout_name: str,
        has_header: bool | None,
        is_weighted: bool,
    ) -> None:
        self._file = file
        self._layout_name = layout_name
        self._is_weighted = is_weighted
        self._optional_probability = _OPTIONAL_PROBABILITY_BY_LAYOUT.get(layout_name)
        rows = {
            line_number: line.split(maxsplit=1)
            for line_number, line in sample_lines.items()
            if not line.startswith(";;;")
        }
        starts_with_comment = min(sample_lines) not in rows
        self._header = None if starts_with_comment else find_header(file, rows, has_header)

    def __call__(self, line_number: int, line: str) -> LexiconEntry:
        word, *phones = line.split()
        if self._header and line_number <= self._header.line_number:
            return BLANK_ENTRY
        if self._layout_name in ("auto", "cmudict"):
            if word.startswith(";;;"):
                return BLANK_ENTRY
            if "(" in word:
                word = VARIANT_SUFFIX.sub("", word)
            if "#" in phones or word == "#":
                word, phones = self._strip_comment(line_number, word, phones)
                if not word:
                    return BLANK_ENTRY
        probability, pattern = None, self._optional_probability
        if phones and (self._is_weighted or (pattern and pattern.fullmatch(phones[0]))):
            probability = pop_probability(self._file, line_number, phones)
        if not phones:
            expected = "expected a word and its phones, or source<TAB>target"
            raise self._file.make_error(line_number, f"{expected}, but there is only {word[:40]!r}")
        return LexiconEntry(word, " ".join(phones), probability)

    def _strip_comment(
        self, line_number: int, word: str, fields: list[str]
    ) -> tuple[str, list[str]]:
        """Return the word and the phones before `#`. The word is empty for a comment line."""
        comment_index = fields.index("#") if "#" in fields else 0
        phones, comment = fields[:comment_index], fields[comment_index:]
        if self._layout_name == "auto":
            is_prose = not all(_ARPABET_PHONE.fullmatch(field) for field in comment if field != "#")
            if word == "#" and not is_prose:
                return word, fields  # the entry for the symbol # itself
            if not (phones and is_prose and all(map(_ARPABET_PHONE.fullmatch, phones))):
                reason = "# may start a comment or be a symbol"
                hint = "set layout='cmudict' or 'kaldi' (--layout cmudict or kaldi)"
                raise self._file.make_error(line_number, f"{reason}: {hint}")
        return ("", []) if word == "#" else (word, phones)
