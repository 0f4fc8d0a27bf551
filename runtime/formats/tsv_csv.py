"""Parses TSV and CSV rows of (source, target) pairs, and escapes spreadsheet formulas."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence

from agree_decode.runtime.datatypes.lexicon_entry import BLANK_ENTRY, LexiconEntry
from agree_decode.runtime.formats.files import TextFile
from agree_decode.runtime.formats.headers import find_header, find_word_list_header
from agree_decode.runtime.formats.kaldi_cmudict import (
    FRACTION,
    SPACE_SEPARATED_ARPABET,
    VARIANT_SUFFIX,
    pop_probability,
)

_DELIMITER_NAMES = {"\t": "tab", ";": "semicolon", ",": "comma"}
_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*"')
_EXCEL_SEP_DIRECTIVE = re.compile(r"sep=(.)\s*")
# Text that a spreadsheet evaluates: `=...`, or a sign followed by a function call or a DDE command.
_FORMULA = re.compile(r"'*(?:=|[-+@](?=.*\w\()|[-+@](?=[^|]*\|.*!))")


def escape_formula(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `text` as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(text: str) -> str:
    """Invert `escape_formula`."""
    return text[1:] if text[:1] == "'" and _FORMULA.match(text) else text


def detect_csv_delimiter(lines: Sequence[str]) -> str:
    """Return the delimiter that splits the most `lines`. Spreadsheets choose it by locale."""
    split_counts = {
        delimiter: sum(len(_try_parse_csv_row(line, delimiter) or ()) > 1 for line in lines)
        for delimiter in _DELIMITER_NAMES
    }
    best_delimiter = max(split_counts, key=split_counts.__getitem__)
    return best_delimiter if split_counts[best_delimiter] else ","


def parse_csv_row(file: TextFile, line_number: int, line: str, delimiter: str) -> list[str]:
    cells = _try_parse_csv_row(line, delimiter)
    if cells is None:
        message = "a quoted cell must end at its closing quote, and must not contain a line break"
        raise file.make_error(line_number, message)
    return cells


class TableRowParser:
    """Parses one non-blank line per call.

    TSV has no quoting, so quotes are literal text. CSV has quoting, and may be tab-delimited.
    `sample_lines` holds the first non-blank lines, keyed by line number. `is_detected` means that
    `layout_name` was not specified by the user, which enables the heuristics for mixed formats.
    A word list has `has_targets=False`, and gives entries with an empty target.
    """

    def __init__(
        self,
        file: TextFile,
        sample_lines: Mapping[int, str],
        *,
        layout_name: str,
        has_header: bool | None,
        is_detected: bool,
        single_words: bool,
        has_targets: bool,
    ) -> None:
        self._file = file
        self._is_detected = is_detected
        self._has_targets = has_targets
        self._has_variant_suffixes = is_detected and single_words
        self._allows_lexicon_syntax = is_detected and single_words and layout_name == "tsv"
        lines = list(sample_lines.values())
        is_fully_quoted = all(
            _QUOTED_CELL.fullmatch(cell) for line in lines for cell in line.split("\t") if cell
        )
        self._is_csv = layout_name == "csv" or (is_detected and is_fully_quoted and len(lines) > 1)
        self._delimiter = detect_csv_delimiter(lines) if layout_name == "csv" else "\t"
        directive = _EXCEL_SEP_DIRECTIVE.fullmatch(lines[0])
        self._directive_line_number = min(sample_lines) if directive else None
        if directive and layout_name == "csv" and directive[1] in _DELIMITER_NAMES:
            self._delimiter = directive[1]
        rows = {
            line_number: self._split_cells(line_number, line)
            for line_number, line in sample_lines.items()
            if line_number != self._directive_line_number
        }
        self._header = (
            find_header(file, rows, has_header)
            if has_targets
            else find_word_list_header(file, rows)
        )
        self._is_weighted = _has_probability_prefixes(cells[-1] for cells in rows.values() if cells)

    def __call__(self, line_number: int, line: str) -> LexiconEntry:
        cells, header = self._split_cells(line_number, line), self._header
        if line_number == self._directive_line_number:
            return BLANK_ENTRY
        if header and line_number <= header.line_number:
            return BLANK_ENTRY
        if header and cells == header.cells and any(cells[1:]):  # as in concatenated files
            return BLANK_ENTRY
        if not self._has_targets:
            return LexiconEntry(self._select_source(line_number, cells), "")
        if header and header.columns:
            if any(map(str.strip, cells[len(header.cells) :])) or len(cells) == 1:
                message = f"the row has {len(cells)} columns, and the header {len(header.cells)}"
                raise self._file.make_error(line_number, message)
            cells = [cells[index] if index < len(cells) else "" for index in header.columns]
        may_mix_delimiters = self._allows_lexicon_syntax and len(cells) == 1
        if may_mix_delimiters and (match := SPACE_SEPARATED_ARPABET.fullmatch(line)):
            cells = list(match.groups())  # LibriSpeech's lexicon mixes tabs and spaces
        cells = [cell.strip() for cell in cells]
        if self._has_variant_suffixes and cells[0].endswith(")") and " " not in cells[0]:
            cells[0] = VARIANT_SUFFIX.sub("", cells[0])
        if self._allows_lexicon_syntax and len(cells) == 2:
            return self._parse_lexicon_cells(line_number, *cells)
        return self._parse_cells(line_number, cells)

    def _select_source(self, line_number: int, cells: list[str]) -> str:
        """Return the cell that the header names as the source, or else the only cell."""
        if self._header and self._header.columns:
            index = self._header.columns[0]
            # A cell beyond the header's is the rest of a source with an unquoted comma.
            if not any(map(str.strip, cells[len(self._header.cells) :])):
                return cells[index] if index < len(cells) else ""
        elif not any(map(str.strip, cells[1:])):
            return cells[0]
        hint = "name the source column `word` in a header, and quote cells that have commas"
        raise self._file.make_error(line_number, f"the row has several cells: {hint}")

    def _split_cells(self, line_number: int, line: str) -> list[str]:
        if self._is_csv:
            return parse_csv_row(self._file, line_number, line, self._delimiter)
        cells = line.split("\t")
        if self._is_detected and '""' in line and _has_csv_quoting(cells):
            hint = (
                "set layout='csv' (--layout csv) to unquote it, or layout='tsv' (--layout tsv) "
                "to keep the quotes"
            )
            raise self._file.make_error(line_number, f"a cell has CSV quoting: {hint}")
        return list(map(unescape_formula, cells)) if "'" in line else cells

    def _parse_cells(self, line_number: int, cells: list[str]) -> LexiconEntry:
        """Parse `source, target[, numbers]` or `source, weight[, numbers], target`.

        The other numbers, such as the scores that `decode` writes, are ignored.
        """
        source, *values = cells
        while len(values) > 1 and not values[-1]:
            values.pop()
        if values and all(_is_number(cell) or not cell for cell in values[1:]):
            return LexiconEntry(source, values[0])
        if source and values and all(map(_is_number, values[:-1])) and float(values[0]) >= 0:
            return LexiconEntry(source, values[-1], float(values[0]))
        delimiter_name = _DELIMITER_NAMES[self._delimiter]
        hint = "set a layout such as layout='mfa' (--layout mfa)"
        if values:
            reason = f"the line has {len(cells)} columns"
            hint = f"name the columns in a header, or {hint}"
        else:
            reason = f"the line has no {delimiter_name}"
        message = f"expected source<{delimiter_name.upper()}>target, but {reason}: {hint}"
        raise self._file.make_error(line_number, message)

    def _parse_lexicon_cells(self, line_number: int, word: str, target: str) -> LexiconEntry:
        """Parse a CMUdict or Kaldi entry that has a tab after the word."""
        phones = target.split() if self._is_weighted or target[:1] in "01." else []
        if not self._is_weighted and not (len(phones) > 1 and FRACTION.fullmatch(phones[0])):
            return LexiconEntry(word, target)
        probability = pop_probability(self._file, line_number, phones) if phones else None
        return LexiconEntry(word, " ".join(phones), probability)


def _try_parse_csv_row(line: str, delimiter: str) -> list[str] | None:
    reader = csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return next(reader)
    except csv.Error:
        return None


def _has_probability_prefixes(targets: Iterable[str]) -> bool:
    """Return whether every target starts with a probability, of which at least one is not `1`."""
    # The first field of each target, or "" if it is the only one.
    prefixes = [target.strip().rpartition(" ")[0].partition(" ")[0] for target in targets]
    unambiguous_prefixes = [prefix for prefix in prefixes if prefix != "1"]
    return bool(unambiguous_prefixes) and all(
        FRACTION.fullmatch(prefix) and float(prefix) <= 1 for prefix in unambiguous_prefixes
    )


def _has_csv_quoting(cells: Sequence[str]) -> bool:
    """Return whether a cell is enclosed in quotes and has doubled quotes inside."""
    has_doubled_quotes = any(_QUOTED_CELL.fullmatch(cell) and '""' in cell[1:-1] for cell in cells)
    # A score after the target identifies the output of `decode`, in which quotes are literal.
    return has_doubled_quotes and not any(map(_is_number, cells[2:]))


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return cell.lower() not in ("nan", "inf", "infinity")  # these are also words
