"""The `rerank` command."""

import click

from agree_decode.cli import options
from agree_decode.cli.json_lines import answer_requests, json_lines_option
from agree_decode.cli.metric_options import describe_metric, reference_options
from agree_decode.cli.nbest_inputs import (
    load_reranker,
    load_rescorer,
    match_lists_to_references,
    read_rescored_lists,
    reject_with_json_lines,
    validate_coverage,
)
from agree_decode.cli.nbest_requests import create_rerank_function, parse_nbest_request
from agree_decode.runtime.datatypes.device import DeviceOptions, SearchBackendName
from agree_decode.runtime.datatypes.nbest import merge_subwords
from agree_decode.runtime.formats.files import Encoding, TextFile
from agree_decode.runtime.formats.moses_nbest import FileNBest
from agree_decode.runtime.formats.output_files import open_output
from agree_decode.runtime.metrics.text_options import TextOptions
from agree_decode.runtime.reranking.reranker import RankedList, rerank_stream


@click.command()
@click.option(
    "--weights",
    "weights_path",
    metavar="FILE",
    help="Feature weights from `tune`. Default: keep the input order.",
)
@options.feature_options
@options.io_options
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "nbest"]),
    default="text",
    show_default=True,
    help="Each sentence's best hypothesis, or the whole list, sorted by the new totals.",
)
@json_lines_option
@reference_options
@options.device_options
@options.search_backend_option
def rerank(
    weights_path: str | None,
    feature_specs: tuple[str, ...],
    source_path: str | None,
    documents_path: str | None,
    input_path: str,
    output_path: str,
    encoding: Encoding,
    output_format: str,
    reference_paths: tuple[str, ...],
    metric: str,
    join_subwords: bool,
    tokenize: str,
    lowercase: bool,
    json_lines: bool,
    device: str,
    threads: int | None,
    batch_size: int | None,
    search_backend: SearchBackendName,
) -> None:
    """Select each sentence's best hypothesis by weighted features.

    With --model, the n-best list is rescored first. With --reference, the first-best, reranked
    and oracle scores are reported.

    \b
    Example:
      agree-decode rerank --weights weights --model less-one --source test.en < test.nbest
    """
    options.validate_output_path(
        output_path, input_path, weights_path, source_path, documents_path, *reference_paths
    )
    input_file = TextFile(input_path, encoding)
    device_options = DeviceOptions(device, threads, batch_size, search_backend)
    if json_lines:
        reject_with_json_lines(
            {
                "--source": source_path,
                "--documents": documents_path,
                "--reference": reference_paths,
                "--format nbest": output_format == "nbest",
            }
        )
        rerank_batch = create_rerank_function(
            feature_specs, weights_path, encoding, device_options, join_subwords=join_subwords
        )
        answer_requests(input_file, output_path, parse_nbest_request, rerank_batch)
        return
    rescorer = load_rescorer(feature_specs, device_options)
    reranker = load_reranker(weights_path, encoding, rescorer)
    nbest_lists = read_rescored_lists(input_file, rescorer, source_path, documents_path)
    if not reference_paths:  # otherwise the lists are checked against the references
        nbest_lists = validate_coverage(nbest_lists, source_path)
    ranked_lists: list[RankedList[FileNBest]] = []

    def process_list(ranked_list: RankedList[FileNBest]) -> str:
        if reference_paths:  # only the evaluation needs all lists in memory
            ranked_lists.append(ranked_list)
        if output_format == "text":
            return _format_best_hypothesis(ranked_list, join_subwords=join_subwords)
        return _format_nbest_list(ranked_list, update_totals=bool(reranker.weights))

    with open_output(output_path) as stream:
        for text in rerank_stream(nbest_lists, reranker, process_list, _is_awaited):
            stream.write(text.encode())
            stream.flush()
        if reference_paths:
            text_options = TextOptions(tokenize, join_subwords, lowercase)
            _report_scores(ranked_lists, reference_paths, encoding, metric, text_options)


def _is_awaited(nbest_list: FileNBest) -> bool:
    return nbest_list.has_terminator and nbest_list.ends_burst


def _report_scores(
    ranked_lists: list[RankedList[FileNBest]],
    reference_paths: tuple[str, ...],
    encoding: Encoding,
    metric: str,
    text_options: TextOptions,
) -> None:
    from agree_decode.runtime.reranking.tuning.tuning_set import TuningSet

    lists, references = match_lists_to_references(
        [ranked_list.nbest_list for ranked_list in ranked_lists], reference_paths, encoding
    )
    tuning_set = TuningSet.from_lists(lists, references, metric, text_options)
    # Empty lists were dropped or appended to match the references.
    first_indices = [0] * len(references)
    best_indices = [ranked_list.best_index for ranked_list in ranked_lists] + first_indices
    click.echo(
        f"{metric}: first-best {tuning_set.compute_selection_score(first_indices):.2f}, "
        f"reranked {tuning_set.compute_selection_score(best_indices[: len(references)]):.2f}, "
        f"oracle {tuning_set.compute_oracle_score():.2f}"
        f"{describe_metric(metric, text_options.tokenize)}",
        err=True,
    )


def _format_best_hypothesis(ranked_list: RankedList[FileNBest], *, join_subwords: bool) -> str:
    texts = ranked_list.nbest_list.texts
    text = texts[ranked_list.best_index] if texts else ""
    return (merge_subwords(text) if join_subwords else text) + "\n"


def _format_nbest_list(ranked_list: RankedList[FileNBest], *, update_totals: bool) -> str:
    candidates = ranked_list.nbest_list.candidates
    if update_totals:
        candidates = candidates.with_totals(ranked_list.totals)
    lines = candidates.format_lines()
    return ranked_list.nbest_list.join_lines(lines[index] for index in ranked_list.order)
