"""The `rescore` command."""

import click

from agree_decode.cli import options
from agree_decode.cli.json_lines import answer_requests, json_lines_option
from agree_decode.cli.nbest_inputs import (
    load_rescorer,
    read_rescored_lists,
    reject_with_json_lines,
    validate_coverage,
)
from agree_decode.cli.nbest_requests import create_rescore_function, parse_nbest_request
from agree_decode.runtime.datatypes.device import DeviceOptions, SearchBackendName
from agree_decode.runtime.formats.files import Encoding, TextFile
from agree_decode.runtime.formats.output_files import open_output


@click.command()
@options.feature_options
@options.io_options
@json_lines_option
@options.device_options
@options.search_backend_option
def rescore(
    feature_specs: tuple[str, ...],
    source_path: str | None,
    documents_path: str | None,
    input_path: str,
    output_path: str,
    encoding: Encoding,
    json_lines: bool,
    device: str,
    threads: int | None,
    batch_size: int | None,
    search_backend: SearchBackendName,
) -> None:
    """Add each model's score to an n-best list as a feature.

    The other fields of each line, including the total, are unchanged.

    \b
    Example:
      agree-decode rescore --model less-one --source tune.en < tune.nbest > tune.rescored
    """
    if not feature_specs:
        raise click.UsageError("at least one --model is required")
    options.validate_output_path(output_path, input_path, source_path, documents_path)
    input_file = TextFile(input_path, encoding)
    device_options = DeviceOptions(device, threads, batch_size, search_backend)
    if json_lines:
        reject_with_json_lines({"--source": source_path, "--documents": documents_path})
        rescore_batch = create_rescore_function(feature_specs, device_options)
        answer_requests(input_file, output_path, parse_nbest_request, rescore_batch)
        return
    rescorer = load_rescorer(feature_specs, device_options)
    nbest_lists = read_rescored_lists(input_file, rescorer, source_path, documents_path)
    with open_output(output_path) as stream:
        # A shard of a list is rescored against the whole source file.
        for nbest_list in validate_coverage(nbest_lists, source_path, allow_early_end=True):
            stream.write(nbest_list.join_lines(nbest_list.candidates.format_lines()).encode())
            stream.flush()
