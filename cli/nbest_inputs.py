"""Reads the models, weights, n-best lists and references of `rescore`, `tune` and `rerank`."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from pathlib import Path

import click

from agree_decode.runtime.datatypes.device import DeviceOptions
from agree_decode.runtime.datatypes.nbest import NBest
from agree_decode.runtime.errors import InputError
from agree_decode.runtime.formats.feature_weights import read_weights
from agree_decode.runtime.formats.files import Encoding, TextFile, match_line_counts
from agree_decode.runtime.formats.moses_nbest import FileNBest, read_lists
from agree_decode.runtime.reranking.features import resolve_feature
from agree_decode.runtime.reranking.reranker import Reranker
from agree_decode.runtime.reranking.rescoring import Rescorer, assign_feature_names

_MAX_MISSING_AT_END = 2  # a decoder may fail on a few sentences, but more suggest a truncated file
_logger = logging.getLogger("agree_decode")


def load_rescorer(feature_specs: Sequence[str], device_options: DeviceOptions) -> Rescorer:
    return Rescorer(
        assign_feature_names(
            (name, resolve_feature(feature, device_options))
            for name, feature in map(split_named_spec, feature_specs)
        )
    )


def load_reranker(weights_path: str | None, encoding: Encoding, rescorer: Rescorer) -> Reranker:
    """Read the weights, which must cover every value that `rescorer` adds."""
    reranker = Reranker({})
    if weights_path:
        reranker = Reranker(*read_weights(TextFile(weights_path, encoding)))
    for name in rescorer.value_names:
        if name not in reranker.weights:
            raise click.ClickException(f"no weight is given for {name} in --weights: run `tune`")
    return reranker


def split_named_spec(spec: str) -> tuple[str, str]:
    """Split `[NAME=]VALUE`. An existing path is never split, because it may contain "="."""
    if Path(spec).exists():
        return "", spec
    name, _, value = spec.rpartition("=")
    return name, value


def reject_with_json_lines(values_by_option: dict[str, object]) -> None:
    for option, value in values_by_option.items():
        if value:
            raise click.UsageError(f"{option} cannot be combined with --json-lines")


def read_rescored_lists(
    nbest_file: TextFile, rescorer: Rescorer, source_path: str | None, documents_path: str | None
) -> Iterator[FileNBest]:
    """Return the lists with the features added. A pause in the input delays no complete list."""
    if source_path is None and rescorer.source_readers:
        name = rescorer.source_readers[0]
        raise click.UsageError(f"--source is required: feature {name} reads the source")
    source_file = TextFile(source_path, nbest_file.encoding) if source_path else None
    documents_file = TextFile(documents_path, nbest_file.encoding) if documents_path else None
    lists = read_lists(nbest_file, source_file, documents_file, with_features=False)
    # A scorer carries its state through a document only within one burst.
    return rescorer.rescore_bursts([lists] if documents_file else _split_into_bursts(lists))


def _split_into_bursts(lists: Iterator[FileNBest]) -> Iterator[Iterator[FileNBest]]:
    def read_burst(first_list: FileNBest) -> Iterator[FileNBest]:
        for nbest_list in chain([first_list], lists):
            yield nbest_list
            if nbest_list.ends_burst:
                return

    return map(read_burst, lists)


def validate_coverage[NBestT: NBest](
    lists: Iterable[NBestT], texts_name: str | None, *, allow_early_end: bool = False
) -> Iterator[NBestT]:
    """Pass `lists` through, then report the sentence ids that have no hypotheses.

    `texts_name` names the file of each list's `source`, whose blank lines need no hypotheses.
    """
    first_missing_id, missing_count, missing_at_end = None, 0, 0
    for sentence_id, nbest_list in enumerate(lists):
        if nbest_list.candidates:
            missing_at_end = 0
        elif texts_name is None or nbest_list.source.strip():
            first_missing_id = sentence_id if first_missing_id is None else first_missing_id
            missing_count += 1
            missing_at_end += 1
        yield nbest_list
    if missing_at_end > _MAX_MISSING_AT_END and texts_name and not allow_early_end:
        raise InputError(
            f"the n-best list has no hypotheses for the last {missing_at_end} sentences of "
            f"{texts_name}: complete the list, or remove those sentences"
        )
    if missing_count:
        _logger.warning(
            "the n-best list has no hypotheses for %d of the sentence ids, starting at id %s",
            missing_count,
            first_missing_id,
        )


def match_lists_to_references(
    nbest_lists: Iterable[NBest], reference_paths: Sequence[str], encoding: Encoding
) -> tuple[Iterator[NBest], list[tuple[str, ...]]]:
    """Read the reference files, and return one list and one tuple of references for each line."""
    reference_files = [TextFile(path, encoding) for path in reference_paths]
    lines_by_file = [list(file.lines()) for file in reference_files]
    first_file, first_lines = reference_files[0], lines_by_file[0]
    for file, lines in zip(reference_files, lines_by_file, strict=True):
        match_line_counts(first_file, first_lines, file, lines)
    references = list(zip(*lines_by_file, strict=True))
    lists = _pad_lists(nbest_lists, first_file, first_lines)
    # The reference takes the place of the source, to identify blank lines.
    lists = (NBest(first_lines[index], nbest.candidates) for index, nbest in enumerate(lists))
    return validate_coverage(lists, str(first_file)), references


def _pad_lists(
    nbest_lists: Iterable[NBest], reference_file: TextFile, references: list[str]
) -> Iterator[NBest]:
    """Yield one list for each reference. References after the last sentence id get empty lists."""
    sources = []
    for sentence_id, nbest_list in enumerate(nbest_lists):
        sources.append(nbest_list.source)
        if sentence_id < len(references):
            yield nbest_list
        elif nbest_list.candidates:
            message = f"sentence id {sentence_id} is beyond the end of {reference_file}"
            raise nbest_list.error(0, message)
    if len(sources) > len(references):
        match_line_counts("the source", sources, reference_file, references)
    yield from repeat(NBest("", []), len(references) - len(sources))
