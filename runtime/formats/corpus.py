"""Reads lists of sources, (source, target) pairs, and tokenized parallel corpora."""

from collections.abc import Iterator
from itertools import chain, zip_longest
from os import PathLike
from typing import NamedTuple

from agree_decode.runtime.datatypes.lexicon_entry import LexiconEntry, split_variants
from agree_decode.runtime.datatypes.nbest import AlignmentLinks, split_words
from agree_decode.runtime.errors import InputError
from agree_decode.runtime.formats.files import TextFile
from agree_decode.runtime.formats.layouts import Layout, parse_entry_blocks
from agree_decode.runtime.formats.news import read_names
from agree_decode.runtime.formats.pharaoh import parse_link_line

_AUTO_LAYOUT = Layout()


class Pair(NamedTuple):
    """A source text and one of its targets."""

    source: str
    target: str


class Segment(NamedTuple):
    """One sentence pair of a tokenized corpus, as lists of words."""

    source: list[str]
    target: list[str]
    links: AlignmentLinks | None = None
    document: str | None = None


def read_pairs(file: TextFile | str | PathLike[str], layout: Layout = _AUTO_LAYOUT) -> list[Pair]:
    """Read the (source, target) pairs of a lexicon, a TSV or CSV file, or a NEWS XML file.

    Args:
        file: A path, or "-" for standard input. A name that ends in `.gz` is decompressed. Pass
            a `TextFile` for an encoding other than UTF-8.
        layout: How to parse the lines. By default the layout and a header are detected from the
            file name and the first lines, and stress marks are kept.

    Returns:
        Named tuples of `source` and `target`, in file order: one for each line, or for each
        variant if a line has several. A blank line, a comment or a header gives `("", "")`.

    Raises:
        InputError: The file is unreadable, a line is malformed, or the layout is ambiguous.
        OptionError: The encoding of `file` is not the name of a text encoding.
    """
    return list(iter_pairs(TextFile.from_path(file), layout))


def iter_pairs(file: TextFile, layout: Layout) -> Iterator[Pair]:
    """Stream the pairs that `read_pairs` returns."""
    entries = chain.from_iterable(read_entry_blocks(file, layout))
    return (
        Pair(entry.source, target) for entry in entries for target in split_variants(entry.target)
    )


def read_source_blocks(file: TextFile) -> Iterator[list[str]]:
    """Stream the sources of a text, CSV or NEWS XML file, in blocks."""
    if file.suffix == ".xml":
        return iter([[name.source for name in read_names(file)]])
    if file.suffix != ".csv":
        return file.read_blocks()
    entry_blocks = parse_entry_blocks(file, Layout("csv"), has_targets=False)
    return ([entry.source for entry in entries] for entries in entry_blocks)


def read_entry_blocks(
    file: TextFile, layout: Layout = _AUTO_LAYOUT
) -> Iterator[list[LexiconEntry]]:
    """Stream one entry per line, or per target of a NEWS XML file, in blocks."""
    if file.suffix != ".xml":
        return parse_entry_blocks(file, layout)
    entries = [
        LexiconEntry(name.source, layout.normalize_target(target))
        for name in read_names(file)
        for target in name.targets
    ]
    return iter([entries])


def read_pair_blocks(file: TextFile, layout: Layout = _AUTO_LAYOUT) -> Iterator[list[Pair]]:
    """Stream one pair per line, in blocks. A blank line, a comment or a header gives `("", "")`."""
    return (
        [Pair(entry.source, entry.target) for entry in block]
        for block in read_entry_blocks(file, layout)
    )


def read_parallel_pairs(source: TextFile, target: TextFile) -> list[Pair]:
    """Pair the lines of two parallel files."""
    return [Pair(*lines) for lines in zip_lines(source, target)]


def zip_lines(*files: TextFile) -> Iterator[tuple[str, ...]]:
    """Stream the lines of parallel files. Only blank lines may follow the end of the shortest."""
    rows = zip_longest(*(file.lines() for file in files))
    for row_count, row in enumerate(rows):
        if None not in row:
            yield row
            continue
        line_counts, has_excess_text = [row_count] * len(files), False
        for excess_row in chain([row], rows):
            has_excess_text |= any(line and line.strip() for line in excess_row)
            for file_index, line in enumerate(excess_row):
                line_counts[file_index] += line is not None
        if has_excess_text:
            counts = " and ".join(
                f"{file} has {count} lines" for file, count in zip(files, line_counts, strict=True)
            )
            raise InputError(f"{counts}: the line counts must match")


def iter_segments(
    target: TextFile,
    source: TextFile | None = None,
    alignment: TextFile | None = None,
    documents: TextFile | None = None,
) -> Iterator[Segment]:
    """Stream a tokenized corpus from parallel files. `alignment` is ignored without `source`."""
    alignment = alignment if source else None
    rows = zip_lines(*filter(None, (target, source, alignment, documents)))
    for line_number, lines in enumerate(rows, 1):
        target_words = split_words(lines[0])
        source_words = split_words(lines[1]) if source else []
        links = None
        if alignment:
            lengths = len(source_words), len(target_words)
            links = parse_link_line(alignment, line_number, lines[2], lengths)
        yield Segment(source_words, target_words, links, lines[-1].strip() if documents else None)
