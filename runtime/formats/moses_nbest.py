"""Reads an n-best file or pipe as one list for each sentence id."""

import os
import re
import select
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise, repeat
from os import PathLike
from pathlib import Path

from agree_decode.runtime.datatypes.nbest import NBest
from agree_decode.runtime.errors import InputError
from agree_decode.runtime.formats.files import STANDARD_STREAM, TextFile
from agree_decode.runtime.formats.moses_features import list_feature_names
from agree_decode.runtime.formats.moses_lines import (
    MIN_FIELD_COUNT,
    MISSING_TOTAL_MESSAGE,
    SEPARATOR,
    NBestLines,
)

MAX_ID = 10_000_000  # applies without a source file, since each skipped id yields an empty list
_MAX_ID_DIGITS = 20
_SOURCE_LINE = re.compile(r"S-([0-9]+)(?:[\t ](.*))?", re.DOTALL)  # as fairseq writes it


@dataclass(frozen=True)
class FileNBest(NBest):
    """An n-best list that was read from a file."""

    candidates: NBestLines
    source_line: str | None = field(default=None, kw_only=True)  # the `S-ID` line, if any
    has_terminator: bool = field(default=False, kw_only=True)  # whether a blank line follows
    # Whether reading the next list would have blocked, so that this one must be answered first.
    ends_burst: bool = field(default=False, kw_only=True)

    def join_lines(self, lines: Iterable[str]) -> str:
        """Join `lines`, between this list's source line and its blank line, if it has them."""
        source_lines = [self.source_line] if self.source_line else []
        terminator = [""] if self.has_terminator else []
        return "\n".join([*source_lines, *lines, *terminator, ""])


@dataclass
class _LineGroup:
    """The lines of one sentence id."""

    sentence_id: int
    first_line_number: int
    source: str | None = None
    source_line: str | None = None
    line_numbers: list[int] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)  # the fields of each line
    has_terminator: bool = False
    ends_burst: bool = False
    may_be_truncated: bool = False


def read_lists(
    file: TextFile | str | PathLike[str],
    sources: TextFile | str | PathLike[str] | None = None,
    documents: TextFile | str | PathLike[str] | None = None,
    *,
    with_features: bool = True,
) -> Iterator[FileNBest]:
    """Read an n-best file of Moses, cdec, Joshua, Marian or Nematus, lazily.

    Each file is a path, "-" for standard input, or a `TextFile` for an encoding other than UTF-8.
    A name that ends in `.gz` is decompressed.

    Args:
        file: Lines of the form `id ||| text ||| features ||| total`, sorted by id. The id is the
            0-based index of the source sentence. A line `S-id source` may precede each list.
        sources: The source sentences, one per line. If it is `file` itself, each list needs an
            `S-id` line. A list without a source has an empty `source` and no word alignments.
        documents: The name of each source sentence's document, one per line.
        with_features: Whether to validate the features while reading. If False, they are parsed
            only if they are used, which is faster.

    Returns:
        An iterator of one `NBest` for each line of `sources` or, without `sources`, for each id
        up to the largest. The list of an id that has no lines is empty.

    Raises:
        InputError: During iteration, if a file is unreadable, a line is malformed or truncated, a
            value is not finite, the ids are not sorted, an id is beyond the end of `sources` (or
            over 10,000,000 without it), or `documents` has too few lines.
    """
    file = TextFile.from_path(file)
    source_file = TextFile.from_path(sources) if sources else None
    needs_source_lines = source_file is not None and str(source_file) == str(file)
    if needs_source_lines:
        source_file = None
    document_names = _read_document_names(TextFile.from_path(documents) if documents else None)
    source_texts = source_file.lines() if source_file else repeat(None)

    def build_list(group: _LineGroup, source: str | None) -> FileNBest:
        source = source if group.source is None else group.source
        return FileNBest(
            source or "",
            NBestLines.from_fields(file, group.line_numbers, group.rows, source),
            next(document_names),
            source_line=group.source_line,
            has_terminator=group.has_terminator,
            ends_burst=group.ends_burst,
        )

    next_id, previous_lines = 0, None
    for group in _read_line_groups(file):
        if source_file is None and group.sentence_id > MAX_ID:
            raise _make_id_error(file, group, f"is beyond the limit of {MAX_ID}")
        if needs_source_lines and group.source is None:
            raise _make_id_error(file, group, f"has no line `S-{group.sentence_id} SOURCE`")
        for sentence_id, source in enumerate(source_texts, next_id):
            if sentence_id == group.sentence_id:
                break
            yield build_list(_LineGroup(sentence_id, 0), source)
        else:
            raise _make_id_error(
                file, group, f"is beyond the end of {source_file}, counting from 0"
            )
        nbest_list, next_id = build_list(group, source), group.sentence_id + 1
        if lines := nbest_list.candidates:
            _validate_complete(lines, previous_lines, may_be_truncated=group.may_be_truncated)
            previous_lines = lines
        if with_features:
            lines.parse_feature_table()
        yield nbest_list
    if source_file:
        for sentence_id, source in enumerate(source_texts, next_id):
            yield build_list(_LineGroup(sentence_id, 0), source)


def _read_line_groups(file: TextFile) -> Iterator[_LineGroup]:
    """Yield each group when the next id arrives, or when a pipe pauses after a blank line."""
    group: _LineGroup | None = None  # the one that is being read
    last_id, id_field, line_number, block = -1, None, 0, []
    for block in file.read_blocks():
        complete_groups = []
        first_line_number = line_number + 1
        for line_number, line in enumerate(block, first_line_number):
            fields = line.split(SEPARATOR)
            if group is None or fields[0] != id_field or len(fields) < MIN_FIELD_COUNT:
                id_field = None
                if not line.strip():
                    if group:
                        group.has_terminator = True
                    continue
                sentence_id, source = _parse_line_start(file, line_number, line)
                if group is None or sentence_id != last_id or source is not None:
                    if sentence_id <= last_id:
                        reason = f"sentence id {sentence_id} comes after {last_id}"
                        hint = "sort the lines by id, and give each list its own id"
                        raise file.make_error(line_number, f"{reason}: {hint}")
                    complete_groups += [group] if group else []
                    group, last_id = _LineGroup(sentence_id, line_number), sentence_id
                if source is not None:
                    group.source, group.source_line = source, line
                    continue
                group.has_terminator, id_field = False, fields[0]
            group.rows.append(fields)
            group.line_numbers.append(line_number)
        if not _has_pending_input(file):
            if group and group.has_terminator:
                complete_groups.append(group)
                group = None
            if complete_groups:
                complete_groups[-1].ends_burst = True
        yield from complete_groups
    if group:
        # `read_blocks` yields a last line that has no line ending as a block of its own.
        group.may_be_truncated = len(block) == 1 and not group.has_terminator
        yield group


def _parse_line_start(file: TextFile, line_number: int, line: str) -> tuple[int, str | None]:
    """Return the line's sentence id, and the source if it is an `S-ID` line."""
    if re.search(r"\r *[0-9]+ *\|\|\|", line):
        raise file.make_error(line_number, "the file has CR line endings: save it with LF or CR LF")
    if match := _SOURCE_LINE.fullmatch(line):
        return int(match[1][:_MAX_ID_DIGITS]), match[2] or ""
    fields = line.split(SEPARATOR)
    digits = fields[0].strip()
    if len(fields) < MIN_FIELD_COUNT or not digits.isdecimal():
        message = "expected an n-best line: id ||| text ||| features ||| total"
        raise file.make_error(line_number, message)
    return int(digits.lstrip("0")[:_MAX_ID_DIGITS] or 0), None


def _has_pending_input(file: TextFile) -> bool:
    """Return whether a read would not block. A pipe that cannot be polled counts as blocking."""
    try:
        if file.path == STANDARD_STREAM:
            return bool(select.select([0], [], [], 0)[0])
        if Path(file.path).is_file():
            return True
        with os.fdopen(os.open(file.path, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
            return bool(select.select([pipe], [], [], 0)[0])
    except OSError, AttributeError:  # Windows polls only sockets, and has no O_NONBLOCK
        return False


def _validate_complete(
    lines: NBestLines, previous_lines: NBestLines | None, *, may_be_truncated: bool
) -> None:
    """Reject a line that a killed decoder cut off, because its missing costs would make it win."""
    has_fewer_fields = previous_lines and len(lines.field_columns) < len(
        previous_lines.field_columns
    )
    if has_fewer_fields and lines.totals is None:
        raise lines.make_error(0, MISSING_TOTAL_MESSAGE)
    if not may_be_truncated:
        return
    if lines.totals is None:
        fields = chain(
            previous_lines.feature_fields if previous_lines else (), lines.feature_fields
        )
        *earlier_names, names = map(list_feature_names, fields)
        final_names = {tuple(line_names[-1:]) for line_names in earlier_names}
        is_truncated = len(final_names) == 1 and not set(final_names.pop()) <= set(names)
    else:
        # A total that lost digits outranks its predecessor, in a list that is otherwise sorted.
        is_sorted = [first >= second for first, second in pairwise(lines.totals)]
        is_truncated = len(is_sorted) > 1 and all(is_sorted[:-1]) and not is_sorted[-1]
    if is_truncated:
        raise lines.make_error(len(lines) - 1, "the last line is truncated: delete or complete it")


def _make_id_error(file: TextFile, group: _LineGroup, reason: str) -> InputError:
    return file.make_error(group.first_line_number, f"sentence id {group.sentence_id} {reason}")


def _read_document_names(file: TextFile | None) -> Iterator[str | None]:
    """Yield each sentence's document name. Reading past the end of `file` raises `InputError`."""
    if file is None:
        yield from repeat(None)
    else:
        yield from map(str.strip, file.lines())
        raise InputError(f"{file} has too few lines: it needs a document name for each sentence")
