"""The `score` command."""

from typing import Any

import click

from agree_decode.cli import options
from agree_decode.cli.json_lines import answer_requests, get_string_field, json_lines_option
from agree_decode.cli.result_writer import write_results
from agree_decode.runtime import load
from agree_decode.runtime.datatypes.device import SearchBackendName
from agree_decode.runtime.formats.corpus import read_pair_blocks
from agree_decode.runtime.formats.files import Encoding, TextFile
from agree_decode.runtime.formats.layouts import Layout, LayoutName
from agree_decode.runtime.formats.writers import SCORE_FORMATS, build_pair_record
from agree_decode.runtime.text.stress import Stress


@click.command()
@options.model_option
@options.io_options
@json_lines_option
@click.option(
    "--format",
    "format_name",
    type=click.Choice(list(SCORE_FORMATS)),
    default="text",
    show_default=True,
    help="Output format. tsv adds each direction's score, and jsonl each token's score.",
)
@options.make_layout_options("the input")
@options.objective_options
@options.strict_option
@options.device_options
@options.search_backend_option
def score(
    model: str,
    input_path: str,
    output_path: str,
    encoding: Encoding,
    json_lines: bool,
    format_name: str,
    layout: LayoutName,
    header: bool | None,
    stress: Stress | None,
    strict: bool,
    device: str,
    threads: int | None,
    batch_size: int | None,
    search_backend: SearchBackendName,
    **objective_options: Any,
) -> None:
    """Score source<TAB>target lines, or a lexicon, in both directions.

    Scores are natural logarithms, so higher is better.

    \b
    Example:
      printf 'cat\\tK AE T\\n' | agree-decode score --format jsonl
    """
    options.validate_output_path(output_path, input_path)
    loaded_model = load(
        model, device=device, threads=threads, batch_size=batch_size, search_backend=search_backend
    )
    input_file = TextFile(input_path, encoding)
    explicit_options = options.get_explicit_options(objective_options)
    if json_lines:
        answer_requests(
            input_file,
            output_path,
            lambda request: (
                get_string_field(request, "source"),
                get_string_field(request, "text"),
            ),
            lambda pairs: map(
                build_pair_record, loaded_model.score_iter(pairs, **explicit_options)
            ),
        )
        return
    single_words = loaded_model.bundle.manifest.task.reads_characters
    pair_blocks = read_pair_blocks(input_file, Layout(layout, header, stress, single_words))
    result_blocks = (loaded_model.score_iter(pairs, **explicit_options) for pairs in pair_blocks)
    output_format = SCORE_FORMATS[format_name]
    write_results(
        result_blocks, output_format, loaded_model, input_file, output_path, strict=strict
    )
