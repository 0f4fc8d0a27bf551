"""Reads references and hypotheses, and matches them by source or else by line number."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from agree_decode.runtime.datatypes.lexicon_entry import LexiconEntry, split_variants
from agree_decode.runtime.errors import InputError
from agree_decode.runtime.formats.files import TextFile, match_line_counts
from agree_decode.runtime.formats.layouts import Layout, contains_pairs, parse_entry_blocks
from agree_decode.runtime.formats.news import read_names
from agree_decode.runtime.metrics.base import Item
from agree_decode.runtime.text.normalization import normalize_text

MAX_LINES = 3_000_000
_AUTO_LAYOUT = Layout()
_logger = logging.getLogger("agree_decode")


@dataclass(frozen=True)
class EvaluationFile:
    """A parsed file of references or hypotheses."""

    file: TextFile
    targets_by_line: list[list[str]]
    targets_by_source: dict[str, list[str]] | None = None  # None for plain text
    line_sources: Sequence[str] = ()  # the source on each line of a lexicon

    @classmethod
    def from_file(cls, file: TextFile, layout: Layout = _AUTO_LAYOUT) -> EvaluationFile:
        """Parse NEWS XML, the JSON lines of `decode`, a lexicon, or plain text."""
        if file.suffix == ".xml":
            names = list(read_names(file))
            # As in the NEWS shared task, a repeated source replaces the earlier one.
            targets_by_source = {
                normalize_text(name.source).strip('" ').upper(): name.targets for name in names
            }
            return cls(file, [name.targets for name in names], targets_by_source)
        lines = list(islice(file.lines(), MAX_LINES + 1))
        if len(lines) > MAX_LINES:
            raise file.make_error(
                len(lines), f"a file to evaluate may have at most {MAX_LINES:,} lines"
            )
        nonblank_lines = [line for line in lines if line.strip()]
        if nonblank_lines and nonblank_lines[0].startswith('{"source":'):
            records = [
                _parse_json_record(file, line_number, line)
                for line_number, line in enumerate(lines, 1)
            ]
            targets_by_source = {
                normalize_text(source): targets for source, targets in records if source
            }
            return cls(file, [targets for _, targets in records], targets_by_source)
        if layout.name != "auto" or contains_pairs(file, nonblank_lines):
            return cls._from_lexicon_lines(file, lines, layout)
        return cls(file, [[line] for line in lines])

    def infer_layout_from(self, other_file: EvaluationFile) -> EvaluationFile:
        """Reparse plain text as a lexicon if its lines start with the sources of `other_file`."""
        if self.targets_by_source is not None or other_file.targets_by_source is None:
            return self
        sources = {source.casefold() for source in other_file.targets_by_source}
        lines = [line for (line,) in self.targets_by_line]
        # A line of a single word has no headword, and yields an empty string.
        headwords = [
            normalize_text(line).rpartition(" ")[0].partition(" ")[0].casefold()
            for line in lines
            if line.strip()
        ]
        matches = [headword for headword in headwords if headword in sources]
        if 2 * len(matches) > len(headwords) or 2 * len(set(matches)) > len(sources) > 1:
            return self._from_lexicon_lines(self.file, lines, _AUTO_LAYOUT)
        return self

    @classmethod
    def _from_lexicon_lines(
        cls, file: TextFile, lines: list[str], layout: Layout
    ) -> EvaluationFile:
        entries = [entry for block in parse_entry_blocks(file, layout, [lines]) for entry in block]
        return cls(
            file=file,
            targets_by_line=[[entry.target] for entry in entries],
            targets_by_source=_group_targets_by_source(entries),
            line_sources=[normalize_text(entry.source) for entry in entries],
        )


def match_hypotheses_to_references(
    references: Sequence[EvaluationFile], system: EvaluationFile
) -> list[Item]:
    """Build an item for each source of `references`, or for each line if they are plain text."""
    reference_files = [reference.infer_layout_from(system) for reference in references]
    system = system.infer_layout_from(references[0])
    if all(reference.targets_by_source is None for reference in reference_files):
        return _match_by_line(reference_files, system)
    return _match_by_source(reference_files, system)


def _match_by_line(references: Sequence[EvaluationFile], system: EvaluationFile) -> list[Item]:
    for reference in references:
        match_line_counts(
            reference.file, reference.targets_by_line, system.file, system.targets_by_line
        )
    reference_columns = [reference.targets_by_line for reference in references]
    rows = zip(system.targets_by_line, *reference_columns, strict=False)
    return [
        Item(hypotheses, [targets[0] for targets in reference_cells])
        for hypotheses, *reference_cells in rows
    ]


def _match_by_source(references: Sequence[EvaluationFile], system: EvaluationFile) -> list[Item]:
    references_by_source: dict[str, list[str]] = {}
    for reference in references:
        if reference.targets_by_source is None:
            raise InputError(f"{reference.file} has no sources, but another reference file does")
        for source, targets in reference.targets_by_source.items():
            if not targets:
                raise InputError(f"{reference.file}: {source} has no reference")
            references_by_source.setdefault(source, []).extend(targets)
    sources = list(references_by_source)

    hypotheses_by_source = _get_hypotheses_by_source(system, references[0], sources)
    # An exact match takes precedence; otherwise the first source that differs in case or spaces.
    hypotheses_by_folded_source = {
        _fold_source(source): hypotheses
        for source, hypotheses in reversed(hypotheses_by_source.items())
    }
    matched_hypotheses = [
        hypotheses_by_source.get(source, hypotheses_by_folded_source.get(_fold_source(source)))
        for source in sources
    ]
    missing_count = matched_hypotheses.count(None)
    if missing_count == len(sources):
        raise InputError(f"{system.file} has none of the sources of {references[0].file}")
    if missing_count:
        _logger.warning(
            "%s lacks %d of %d sources; they count as errors",
            system.file,
            missing_count,
            len(sources),
        )
    return [
        Item(hypotheses or [], list(dict.fromkeys(references_by_source[source])))
        for source, hypotheses in zip(sources, matched_hypotheses, strict=True)
    ]


def _fold_source(source: str) -> str:
    """Remove spaces and case. `upper` comes first, because NEWS XML sources are stored in it."""
    return source.strip('"').replace(" ", "").upper().casefold()


def _get_hypotheses_by_source(
    system: EvaluationFile, reference: EvaluationFile, sources: list[str]
) -> dict[str, list[str]]:
    """Key the hypotheses by source.

    Plain text is assumed to parallel whichever has as many entries: the reference's lines, its
    nonblank lines, or the distinct `sources`.
    """
    if system.targets_by_source is not None:
        return system.targets_by_source
    line_count = len(system.targets_by_line)
    nonblank_sources = list(filter(None, reference.line_sources))
    for line_sources in (reference.line_sources, nonblank_sources, sources):
        if len(line_sources) == line_count:
            return dict(zip(line_sources, system.targets_by_line, strict=True))
    raise InputError(
        f"{system.file} has {line_count} lines for the {len(sources)} sources of "
        f"{reference.file}: decode with --format tsv, so that they can be paired by source"
    )


def _group_targets_by_source(entries: Sequence[LexiconEntry]) -> dict[str, list[str]]:
    targets_by_source: dict[str, list[str]] = {}
    for source, target, _ in entries:
        if source:
            variants = filter(None, split_variants(target))
            targets_by_source.setdefault(normalize_text(source), []).extend(variants)
    # Deduplicate, so that the hypotheses of a source that was decoded twice count once.
    return {source: list(dict.fromkeys(targets)) for source, targets in targets_by_source.items()}


def _parse_json_record(file: TextFile, line_number: int, line: str) -> tuple[str, list[str]]:
    """Return the source and the hypothesis texts of one line of `decode --format jsonl`."""
    if not line.strip():
        return "", []
    try:
        record = json.loads(line)
        texts = [str(hypothesis["text"]) for hypothesis in record["hypotheses"]]
        return str(record["source"]), texts
    except (ValueError, KeyError, TypeError) as error:
        raise file.make_error(line_number, "not a line of `decode --format jsonl`") from error
