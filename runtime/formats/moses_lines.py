"""The lines of one n-best list, in the dialects of Moses, cdec, Joshua, Marian and Nematus.

A line is `id ||| text ||| features ||| total`. Toolkit-specific fields may precede or follow the
features, and the total is optional.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import Self

import numpy as np

from agree_decode.runtime.datatypes.nbest import (
    TOTAL_FEATURE,
    Candidate,
    LazyCandidates,
    split_words,
)
from agree_decode.runtime.datatypes.nbest_tables import AlignmentLinks, FeatureTable, LinkTable
from agree_decode.runtime.errors import InputError
from agree_decode.runtime.formats.files import TextFile
from agree_decode.runtime.formats.moses_features import (
    detect_name_delimiter,
    list_feature_names,
    parse_feature_table,
    parse_features,
)
from agree_decode.runtime.formats.pharaoh import parse_links

SEPARATOR = "|||"
MIN_FIELD_COUNT = 3
MISSING_TOTAL_MESSAGE = "the line has no total, but other lines do: is it truncated?"
_ESCAPED_PIPE = "&#124;"  # the entity that Moses uses
_TEXT_INDEX = 1
_FIRST_DATA_INDEX = 2  # the first field after the id and the text
_PHRASE_SPAN = re.compile(r" \|\d+-\d+(?:,[^|]*)?\|(?= |$)")
_SURE_LINK_LINES = re.compile(r"(?:(?: *+[0-9]{1,9}+-[0-9]{1,9}+(?![0-9]))++ *+\n)++")
_ABSENT = SEPARATOR  # pads the columns of a short line, since no field can equal it


@dataclass(frozen=True, eq=False, repr=False)
class NBestLines(LazyCandidates):
    """Raw fields, which are parsed on first use, and written back unchanged unless replaced."""

    file: TextFile
    line_numbers: Sequence[int]
    field_columns: Sequence[Sequence[str]]  # [fields, lines]
    features_index: int  # `_TEXT_INDEX` if the lines have a total but no features field
    totals: Sequence[float] | None  # parsed from the field after `features_index`
    source: str | None  # None if it is unknown, in which case alignments are not parsed

    @classmethod
    def from_fields(
        cls,
        file: TextFile,
        line_numbers: Sequence[int],
        rows: Sequence[Sequence[str]],
        source: str | None,
    ) -> Self:
        """Locate the features and the total in `rows`, the fields of each line."""
        columns = list(zip_longest(*rows, fillvalue=_ABSENT)) or [()] * MIN_FIELD_COUNT
        total_index = _find_total_index(rows) if rows else None
        if total_index is None:
            return cls(file, line_numbers, columns, _FIRST_DATA_INDEX, None, source)
        totals = list(map(_parse_total, columns[total_index]))
        for line_number, total, field in zip(
            line_numbers, totals, columns[total_index], strict=True
        ):
            if total is None:
                raise file.make_error(line_number, MISSING_TOTAL_MESSAGE)
            if not math.isfinite(total):
                raise file.make_error(line_number, f"the total, {field.strip():.40}, is not finite")
        return cls(file, line_numbers, columns, total_index - 1, totals, source)  # type: ignore[arg-type]

    def __len__(self) -> int:
        return len(self.line_numbers)

    def make_error(self, index: int, reason: str) -> InputError:
        return self.file.make_error(self.line_numbers[index], reason)

    @cached_property
    def texts(self) -> list[str]:
        """The unescaped hypotheses, without Moses' phrase spans such as `|0-1|`."""
        return [
            _parse_text(field) if "|" in field or "#124;" in field else field.strip(" ")
            for field in self.field_columns[_TEXT_INDEX]
        ]

    @property
    def feature_fields(self) -> Sequence[str]:
        if self.features_index == _TEXT_INDEX:
            return [" "] * len(self)
        return self.field_columns[self.features_index]

    def parse_feature_table(self) -> FeatureTable:
        try:
            return parse_feature_table(self._get_fields_with_totals())
        except ValueError:
            self.build_candidates()  # raises an error that locates the line
            raise

    def parse_links(self) -> LinkTable:
        last_fields = self.field_columns[-1]
        text = "\n".join([*last_fields, ""])
        if self.source is None or not _SURE_LINK_LINES.fullmatch(text):
            return LinkTable.from_alignments(self._parse_alignments())
        positions = np.fromstring(text.replace("-", " "), np.int64, sep=" ")
        return LinkTable(
            is_aligned=np.ones(len(self), np.bool_),
            rows=np.arange(len(self)).repeat([field.count("-") for field in last_fields]),
            source_positions=positions[::2],
            target_positions=positions[1::2],
        )

    def build_candidates(self) -> list[Candidate]:
        candidates: list[Candidate] = []
        for text, field, alignment in zip(
            self.texts, self._get_fields_with_totals(), self._parse_alignments(), strict=True
        ):
            try:
                candidates.append(Candidate(text, parse_features(field), alignment))
            except ValueError as error:
                reason = f"unreadable features: {error!s:.100}"
                raise self.make_error(len(candidates), reason) from error
        return candidates

    def with_features(self, names: Sequence[str], rows: Sequence[Sequence[float]]) -> Self:
        """Append features with four decimals, in the syntax of the existing features."""
        if not self:
            return self
        fields = self.feature_fields
        all_fields = " ".join(fields)
        if any(name in all_fields for name in names):
            for index, field in enumerate(fields):
                if duplicate_names := set(list_feature_names(field)).intersection(names):
                    reason = f"the list has a feature {min(duplicate_names)} already"
                    hint = "give the model another name (--model NAME=...)"
                    raise self.make_error(index, f"{reason}: {hint}")
        delimiter = detect_name_delimiter(max(fields, key=len).rstrip())
        template = "".join(f" {name.replace('%', '%%')}{delimiter}%.4f" for name in names)
        new_fields = [
            (content := field.rstrip()) + template % tuple(row) + field[len(content) :]
            for field, row in zip(fields, rows, strict=True)
        ]
        index = max(self.features_index, _FIRST_DATA_INDEX)
        columns = [
            *self.field_columns[:index],
            new_fields,
            *self.field_columns[self.features_index + 1 :],
        ]
        return replace(self, field_columns=columns, features_index=index)

    def with_totals(self, totals: Sequence[float]) -> Self:
        """Replace the total of each line, or insert one."""
        columns, total_index = list(self.field_columns), self.features_index + 1
        if self.totals is None:
            columns[self.features_index] = [f"{field.rstrip()} " for field in self.feature_fields]
        else:
            del columns[total_index]
        padding = " " if total_index < len(columns) else ""
        columns.insert(total_index, [f" {total:.6g}{padding}" for total in totals])
        return replace(self, field_columns=columns, totals=totals)

    def format_lines(self) -> list[str]:
        rows = zip(*self.field_columns, strict=True)
        if _ABSENT in self.field_columns[-1]:
            return [SEPARATOR.join(filter(_ABSENT.__ne__, row)) for row in rows]
        return list(map(SEPARATOR.join, rows))

    def _get_fields_with_totals(self) -> Sequence[str]:
        if self.totals is None:
            return self.feature_fields
        pairs = zip(self.feature_fields, self.field_columns[self.features_index + 1], strict=True)
        return [f"{field} {TOTAL_FEATURE}= {total}" for field, total in pairs]

    def _parse_alignments(self) -> list[AlignmentLinks | None]:
        if self.source is None:
            return [None] * len(self)
        source_length = len(split_words(self.source))
        return [self._parse_alignment(index, source_length) for index in range(len(self))]

    def _parse_alignment(self, index: int, source_length: int) -> AlignmentLinks | None:
        first_trailing_index = self.features_index + (1 if self.totals is None else 2)
        for column in reversed(self.field_columns[first_trailing_index:]):
            if links := parse_links(column[index]):
                return links
        if self.features_index > _FIRST_DATA_INDEX and (
            links := parse_links(self.field_columns[_FIRST_DATA_INDEX][index])
        ):
            # Marian's links precede the features and include the EOS tokens. If the largest
            # indices are not the word counts, the links index subwords and cannot be used.
            source_eos, target_eos = source_length, len(split_words(self.texts[index]))
            if tuple(map(max, zip(*links, strict=True))) == (source_eos, target_eos):
                return [link for link in links if link[0] != source_eos and link[1] != target_eos]
        return None


def _find_total_index(rows: Sequence[Sequence[str]]) -> int | None:
    fields = max(rows, key=len)
    for index in range(_FIRST_DATA_INDEX + 1, len(fields)):
        if _parse_total(fields[index]) is not None:
            return index
    # Single negative numbers are Joshua's totals. Positive ones are Nematus' costs, a feature.
    if len(fields) == MIN_FIELD_COUNT and all(_parse_total(row[-1]) is not None for row in rows):
        return _FIRST_DATA_INDEX if any(row[-1].strip()[0] == "-" for row in rows) else None
    return None


def _parse_total(field: str) -> float | None:
    """Return the number in `field`, which may be infinite or NaN, or None."""
    try:
        return float(field)
    except ValueError:
        return math.nan if field.lstrip(" +-").startswith("1.#") else None  # Windows: -1.#INF


def _parse_text(field: str) -> str:
    text = field.rstrip(" ")
    if text.endswith("|") and _PHRASE_SPAN.fullmatch(text, text.rfind(" |")):
        text = _PHRASE_SPAN.sub("", text)
    return unescape_hypothesis(text.strip(" "))


def escape_hypothesis(text: str) -> str:
    """Escape the pipes in `text` that would be parsed as a separator or a phrase span.

    An existing `&#124;` becomes `&amp;#124;`, so that `unescape_hypothesis` restores any text.
    """
    if "|" not in text and "#124;" not in text:
        return text
    text = re.sub(r"&((?:amp;)*#124;)", r"&amp;\1", text)
    pattern = _build_reserved_pattern(r"\|")
    return re.sub(pattern, lambda match: match[0].replace("|", _ESCAPED_PIPE), text)


def unescape_hypothesis(text: str) -> str:
    """Invert `escape_hypothesis`. A single `&#124;` is a Moses token, and is left unchanged."""
    if "#124;" not in text:
        return text
    pattern = _build_reserved_pattern(_ESCAPED_PIPE)
    text = re.sub(pattern, lambda match: match[0].replace(_ESCAPED_PIPE, "|"), text)
    return re.sub(r"&amp;((?:amp;)*#124;)", r"&\1", text)


def _build_reserved_pattern(pipe: str) -> str:
    """Return a regular expression for a separator, or for a phrase span at the end of a text."""
    return rf"(?:{pipe}){{3,}}|(?<!\S){pipe}\d+-\d+(?:,[^|\s]*)?{pipe}$"
