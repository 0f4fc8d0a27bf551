"""Detects the layout of a lexicon or a corpus of pairs, and parses it. See docs/files.md."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from agree_decode.runtime.datatypes.lexicon_entry import BLANK_ENTRY, LexiconEntry
from agree_decode.runtime.formats.files import TextFile
from agree_decode.runtime.formats.kaldi_cmudict import (
    DictionaryRowParser,
    has_probabilities,
    is_lexicon,
)
from agree_decode.runtime.formats.tsv_csv import TableRowParser
from agree_decode.runtime.text.stress import Stress, drop_stress
from agree_decode.runtime.validation import validate_fields

LayoutName = Literal["auto", "tsv", "csv", "cmudict", "kaldi", "kaldip", "mfa"]
type _RowParser = Callable[[int, str], LexiconEntry]  # takes the line number and the line

SAMPLE_LINE_COUNT = 100  # the number of lines that detection looks at
_CSV_ROW = re.compile(r'\s*("[^"]*"|[^\s,;"]+)\s*[,;]')


@dataclass(frozen=True)
class Layout:
    """Options for parsing a lexicon or a corpus of pairs.

    Attributes:
        name: "tsv", "csv", "cmudict", "kaldi", "kaldip" or "mfa". "auto" detects the layout from
            the file name and the first lines.
        header: Whether the file has a header row. None detects one by its column names.
        stress: "drop" removes the stress marks from targets, and "keep" keeps them. None keeps
            them, but makes it an error to combine files of which only some mark stress.
        single_words: Whether each source is a single word. If False, "auto" never takes a space
            as the delimiter between source and target.

    Raises:
        OptionError: A field has an invalid value or type.
    """

    name: LayoutName = "auto"
    header: bool | None = None
    stress: Stress | None = None
    single_words: bool = True

    def __post_init__(self) -> None:
        validate_fields(self)

    def normalize_target(self, text: str) -> str:
        """Remove the stress marks from `text` if `stress` is "drop"."""
        return drop_stress(text) if self.stress == "drop" else text


def parse_entry_blocks(
    file: TextFile,
    layout: Layout,
    blocks: Iterable[list[str]] | None = None,
    *,
    has_targets: bool = True,
) -> Iterator[list[LexiconEntry]]:
    """Stream one entry per line. A blank line, a comment or a header gives `BLANK_ENTRY`.

    `blocks` holds the lines of `file`, if the caller has already read them. `has_targets=False`
    reads a CSV or TSV word list.
    """
    remaining_blocks = iter(file.read_blocks() if blocks is None else blocks)
    first_line_number = 1
    parse_row: _RowParser | None = None
    for lines in remaining_blocks:
        if parse_row is None and any(map(str.strip, lines)):
            parse_row, lines = _create_row_parser(
                file, layout, first_line_number, lines, remaining_blocks, has_targets=has_targets
            )
        entries = [
            parse_row(line_number, line) if parse_row and line.strip() else BLANK_ENTRY
            for line_number, line in enumerate(lines, first_line_number)
        ]
        if layout.stress == "drop":
            entries = [
                LexiconEntry(source, drop_stress(target), weight)
                for source, target, weight in entries
            ]
        first_line_number += len(lines)
        yield entries


def contains_pairs(file: TextFile, nonblank_lines: Sequence[str]) -> bool:
    """Return whether `file` has (source, target) pairs, as opposed to one target per line."""
    if file.suffix in (".tsv", ".csv", ".dict"):
        return True
    if nonblank_lines and nonblank_lines[0].startswith(";;;"):
        return True
    if 2 * sum("\t" in line.strip() for line in nonblank_lines) > len(nonblank_lines):
        return True
    return is_lexicon(nonblank_lines[:: 1 + len(nonblank_lines) // SAMPLE_LINE_COUNT])


def _create_row_parser(
    file: TextFile,
    layout: Layout,
    first_line_number: int,
    lines: list[str],
    remaining_blocks: Iterator[list[str]],
    *,
    has_targets: bool,
) -> tuple[_RowParser, list[str]]:
    """Return the parser, and `lines` extended by any blocks that detection had to consume."""
    nonblank_lines = (
        (line_number, line)
        for line_number, line in enumerate(lines, first_line_number)
        if line.strip()
    )
    sample_lines = dict(islice(nonblank_lines, SAMPLE_LINE_COUNT))
    is_detected = layout.name == "auto"
    name = _detect_layout(file, layout, list(sample_lines.values())) if is_detected else layout.name
    if name in ("tsv", "csv"):
        table_parser = TableRowParser(
            file,
            sample_lines,
            layout_name=name,
            has_header=layout.header,
            is_detected=is_detected,
            single_words=layout.single_words,
            has_targets=has_targets,
        )
        return table_parser, lines
    is_weighted = has_probabilities(lines) if is_detected else name == "kaldip"
    while is_weighted is None:
        next_lines = next(remaining_blocks, None)
        if next_lines is None:
            reason = "the 1 after each word may be a phone or a probability"
            hint = "set layout='kaldi' or 'kaldip' (--layout kaldi or kaldip)"
            raise file.make_error(min(sample_lines), f"{reason}: {hint}")
        lines = lines + next_lines
        is_weighted = has_probabilities(next_lines)
    dictionary_parser = DictionaryRowParser(
        file,
        sample_lines,
        layout_name=layout.name,
        has_header=layout.header,
        is_weighted=is_weighted,
    )
    return dictionary_parser, lines


def _detect_layout(file: TextFile, layout: Layout, lines: list[str]) -> LayoutName:
    if file.suffix == ".csv":
        return "csv"
    if lines[0].startswith(";;;") and layout.single_words and "\t" not in lines[0]:
        return "cmudict"
    if any("\t" in line for line in lines) or not layout.single_words:
        return "tsv"
    if 2 * sum(bool(_CSV_ROW.match(line)) for line in lines) > len(lines):
        return "csv"
    return "tsv" if file.suffix == ".tsv" else "kaldi"
