"""Detects a table's header row, and its source and target columns."""

import logging
import re
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from agree_decode.runtime.formats.files import TextFile

_SOURCE_COLUMN_NAME = re.compile(
    r"(source|src|input)( ?(text|word|name))?|(head)?words?|spellings?|orthography|graphemes?"
    r"|names?|terms?|tokens?|text|sentence"
)
_TARGET_COLUMN_NAME = re.compile(
    r"(target|tgt|trg|output)( ?(text|word|name))?|pronunciations?|prons?|phone(me)?s?|phonetics?"
    r"|ipa|arpabet|(x-)?sampa|(phonetic )?transcriptions?|transliterations?|translations?"
    r"|references?"
)
_AMBIGUOUS_HEADER_MESSAGE = (
    "this row may be a header: set header=True (--header) or header=False (--no-header)"
)
_MAX_HEADER_ROW = 10  # counted in non-blank rows
_MAX_PHONE_LENGTH = 4  # characters
_logger = logging.getLogger("agree_decode")


class Header(NamedTuple):
    line_number: int
    cells: Sequence[str]
    columns: tuple[int, ...] | None  # the source's index and any target's; None for unknown names


def find_header(
    file: TextFile, rows: Mapping[int, Sequence[str]], has_header: bool | None
) -> Header | None:
    """Return the header among `rows`, the cells of the first lines keyed by line number.

    Rows above the header are a title. If `has_header` is None, a row that may be either a header
    or data raises `InputError`.
    """
    if has_header is False:
        return None
    if header := _find_header_by_names(file, rows, has_header):
        return header
    complete_rows = [
        (line_number, cells)
        for line_number, cells in rows.items()
        if all(map(str.strip, cells[:2]))
    ]
    if not complete_rows:
        return None
    line_number, first_row = complete_rows[0]
    if has_header:
        return Header(line_number, first_row, columns=None)
    if _is_probable_header(first_row, [cells for _, cells in complete_rows[1:]]):
        raise file.make_error(line_number, _AMBIGUOUS_HEADER_MESSAGE)
    return None


def find_word_list_header(file: TextFile, rows: Mapping[int, Sequence[str]]) -> Header | None:
    """Return the first row that names a source column, if the rows above it are a title.

    `name` and `text` are also ordinary words. Above a single column, a title row must therefore
    contain a space or precede an empty row.
    """
    filled_rows = {number: cells for number, cells in rows.items() if any(map(str.strip, cells))}
    title_rows: dict[int, list[str]] = {}
    for line_number, cells in islice(filled_rows.items(), _MAX_HEADER_ROW):
        filled_cells = list(filter(None, map(str.strip, cells)))
        columns = _find_matching_columns(_SOURCE_COLUMN_NAME, cells)
        if columns and all(
            len(title) < len(filled_cells)
            or (len(title) == 1 and (" " in title[0] or title_number + 1 not in filled_rows))
            for title_number, title in title_rows.items()
        ):
            _log_header(file, line_number)
            return Header(line_number, cells, columns=(columns[0],))
        title_rows[line_number] = filled_cells
    return None


def _find_header_by_names(
    file: TextFile, rows: Mapping[int, Sequence[str]], has_header: bool | None
) -> Header | None:
    """Return the first row that names both a source column and a target column."""
    max_title_width = 0
    for line_number, cells in islice(rows.items(), _MAX_HEADER_ROW):
        source_columns = _find_matching_columns(_SOURCE_COLUMN_NAME, cells)
        target_columns = _find_matching_columns(_TARGET_COLUMN_NAME, cells)
        if not (source_columns and target_columns):
            max_title_width = max(max_title_width, sum(map(bool, cells)))
            continue
        if not has_header and max_title_width >= len(cells):  # the rows above may be data
            raise file.make_error(line_number, _AMBIGUOUS_HEADER_MESSAGE)
        if len(source_columns) + len(target_columns) > 2:
            ambiguous_columns = max(source_columns, target_columns, key=len)
            names = " and ".join(cells[index] for index in ambiguous_columns)
            message = f"the columns {names} are ambiguous: rename or remove all but one"
            raise file.make_error(line_number, message)
        _log_header(file, line_number)
        return Header(line_number, cells, columns=(source_columns[0], target_columns[0]))
    return None


def _log_header(file: TextFile, line_number: int) -> None:
    _logger.info("%s:%d: detected a header; the data starts on the next line", file, line_number)


def _find_matching_columns(pattern: re.Pattern[str], cells: Sequence[str]) -> list[int]:
    names = (cell.strip().casefold().replace("_", " ") for cell in cells)
    return [index for index, name in enumerate(names) if pattern.fullmatch(name)]


def _is_probable_header(first_row: Sequence[str], data_rows: Sequence[Sequence[str]]) -> bool:
    """Return whether the second column has a long word in `first_row` and phones in `data_rows`."""
    if len(data_rows) < 3 or any(len(cells) < 2 for cells in (first_row, *data_rows)):
        return False
    words = first_row[1].split()
    targets = [cells[1].split() for cells in data_rows]
    return (
        len(words) <= 3
        and any(len(word) > _MAX_PHONE_LENGTH and word.isalpha() for word in words)
        and all(len(phone) <= _MAX_PHONE_LENGTH for phones in targets for phone in phones)
        and 2 * sum(len(phones) > 2 for phones in targets) > len(targets)
    )
