"""The `decode` command."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, get_args

import click

from agree_decode.cli import options
from agree_decode.cli.json_lines import answer_requests, get_string_field, json_lines_option
from agree_decode.cli.result_writer import write_results
from agree_decode.runtime import load, load_lexicon
from agree_decode.runtime.datatypes.device import SearchBackendName
from agree_decode.runtime.datatypes.results import Result
from agree_decode.runtime.datatypes.search_options import SearchAlgorithm
from agree_decode.runtime.formats.corpus import read_source_blocks
from agree_decode.runtime.formats.files import Encoding, TextFile
from agree_decode.runtime.formats.layouts import LayoutName
from agree_decode.runtime.formats.writers import (
    DECODE_FORMATS,
    PROBABILITY_FORMATS,
    OutputFormat,
    build_result_record,
)
from agree_decode.runtime.text.stress import Stress


@click.command()
@options.model_option
@options.io_options
@json_lines_option
@click.option(
    "--format",
    "format_name",
    type=click.Choice(list(DECODE_FORMATS)),
    help="Output format. Default: text; tsv for n-best lists; jsonl for alignments.",
)
@click.option("--search", type=click.Choice(get_args(SearchAlgorithm)), help="Search algorithm.")
@click.option("--n-best", type=int, help="Number of distinct hypotheses for each input.")
@click.option("--mass", type=float, help="Truncate each list at this cumulative probability.")
@click.option("--probabilities", is_flag=True, help="Add probabilities, normalized over each list.")
@options.lexicon_options
@click.option("--no-lexicon", is_flag=True, help="Do not use the bundle's lexicon.")
@click.option(
    "--rejected", "rejected_path", metavar="FILE", help="Write the rejected inputs to this file."
)
@click.option(
    "--beam-size",
    type=int,
    help="Beam size of the beam searches, and of the exact search's fallback.",
)
@click.option(
    "--prune",
    type=float,
    help="Prune hypotheses this far below the beam's best score; 0 disables it.",
)
@click.option("--max-frontier", type=int, help="Maximum beam size of the exact search.")
@options.objective_options
@click.option("--alignments", is_flag=True, default=None, help="Add attention alignments.")
@click.option(
    "--split-sentences/--no-split-sentences",
    default=None,
    help="Decode each sentence of a line separately. Default: on for sentence models.",
)
@click.option("--alphabet", type=click.Choice(["ipa"]), help="Convert ARPAbet phones to IPA.")
@options.strict_option
@options.device_options
@options.search_backend_option
def decode(
    model: str,
    input_path: str,
    output_path: str,
    encoding: Encoding,
    json_lines: bool,
    format_name: str | None,
    probabilities: bool,
    lexicon_paths: tuple[str, ...],
    any_phones: bool,
    no_lexicon: bool,
    rejected_path: str | None,
    layout: LayoutName,
    header: bool | None,
    stress: Stress | None,
    alphabet: str | None,
    strict: bool,
    device: str,
    threads: int | None,
    batch_size: int | None,
    search_backend: SearchBackendName,
    **search_options: Any,
) -> None:
    """Search for the best output for each input line.

    Search options default to the bundle's values: see `agree-decode info`.

    \b
    Examples:
      echo tomato | agree-decode decode
      agree-decode decode --input words.txt --n-best 3 --format jsonl
      agree-decode decode --input words.txt --lexicon known.dict --stress drop \\
          --mass 0.9 --probabilities --format kaldi --output lexiconp.txt
    """
    options.validate_output_path(output_path, input_path, *lexicon_paths)
    if rejected_path:
        options.validate_output_path(rejected_path, input_path, *lexicon_paths)
        if Path(rejected_path).resolve() == Path(output_path).resolve():
            raise click.UsageError(
                f"--rejected and --output must be different files, but both are {output_path}"
            )
    if not lexicon_paths and (layout != "auto" or header is not None or stress or any_phones):
        raise click.UsageError("--layout, --header, --stress and --any-phones require --lexicon")
    if json_lines and (format_name or rejected_path or strict):
        raise click.UsageError("--json-lines excludes --format, --rejected and --strict")
    decode_options = options.get_explicit_options(search_options)
    is_nbest = decode_options.get("n_best", 1) > 1 or "mass" in decode_options or probabilities
    output_format = _select_output_format(
        format_name,
        is_nbest=is_nbest,
        alignments=decode_options.get("alignments", False),
        probabilities=probabilities,
    )
    loaded_model = load(
        model, device=device, threads=threads, batch_size=batch_size, search_backend=search_backend
    )
    if not (is_nbest or lexicon_paths or output_format.is_lexicon):
        # An explicit `n_best` also limits the number of variants from the bundle's lexicon.
        decode_options["n_best"] = loaded_model.defaults.n_best
    decode_options["no_lexicon"] = no_lexicon
    decode_options["lexicon"] = [
        load_lexicon(
            path,
            layout=layout,
            header=header,
            stress=stress,
            encoding=encoding,
            any_phones=any_phones,
        )
        for path in lexicon_paths
    ]
    loaded_model.decode([], **decode_options)  # validate the options before blocking on the input
    convert_result = None
    if alphabet:
        from agree_decode.cli.ipa_output import create_ipa_converter

        task = loaded_model.bundle.manifest.task
        convert_result = create_ipa_converter(task, separate_phones=output_format.is_lexicon)

    def decode_sources(sources: Iterable[str]) -> Iterator[Result]:
        results = loaded_model.decode_iter(sources, **decode_options)
        return map(convert_result, results) if convert_result else results

    input_file = TextFile(input_path, encoding)
    if json_lines:
        answer_requests(
            input_file,
            output_path,
            lambda request: get_string_field(request, "source"),
            lambda sources: (
                build_result_record(result, with_probabilities=probabilities)
                for result in decode_sources(sources)
            ),
        )
        return
    write_results(
        map(decode_sources, read_source_blocks(input_file)),
        output_format,
        loaded_model,
        input_file,
        output_path,
        strict=strict,
        rejected_path=rejected_path,
    )


def _select_output_format(
    format_name: str | None, *, is_nbest: bool, alignments: bool, probabilities: bool
) -> OutputFormat[Result]:
    """Return the format `format_name`, or the default format for the requested fields."""
    if format_name is None:
        format_name = "jsonl" if alignments else "tsv" if is_nbest else "text"
    if alignments and format_name not in ("jsonl", "moses"):
        raise click.UsageError(f"--alignments requires --format jsonl or moses, not {format_name}")
    formats = PROBABILITY_FORMATS if probabilities else DECODE_FORMATS
    if format_name not in formats:
        raise click.UsageError(
            f"--probabilities requires one of --format {', '.join(formats)}, not {format_name}"
        )
    return formats[format_name]
