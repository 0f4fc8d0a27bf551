"""Streams the results of `decode` and `score` to the output file."""

from collections.abc import Iterable
from contextlib import nullcontext
from typing import IO

import click

from agree_decode.cli.options import protect_existing_output
from agree_decode.cli.result_diagnostics import ResultDiagnostics
from agree_decode.runtime.agreement.model import Model
from agree_decode.runtime.datatypes.results import PairScore, Result
from agree_decode.runtime.formats.files import TextFile
from agree_decode.runtime.formats.output_files import open_output
from agree_decode.runtime.formats.writers import OutputFormat

_MAX_BUFFERED_RESULTS = 1024


class _ResultWriter[ResultT: (Result, PairScore)]:
    """Formats and buffers results. A lexicon format omits errors and duplicate sources."""

    def __init__(self, stream: IO[bytes], output_format: OutputFormat[ResultT]) -> None:
        self._stream = stream
        self._output_format: OutputFormat[ResultT] = output_format
        self._buffer: list[str] = []
        self._seen_sources: set[str] = set()

    def write_result(self, input_index: int, result: ResultT, *, has_error: bool) -> None:
        if self._output_format.is_lexicon:
            source = result.source.strip()
            is_duplicate = source in self._seen_sources
            self._seen_sources.add(source)
            if has_error or is_duplicate:
                return
        self._buffer.append(self._output_format.format_result(input_index, result))
        if len(self._buffer) >= _MAX_BUFFERED_RESULTS:
            self._write_buffer()

    def flush(self) -> None:
        self._write_buffer()
        self._stream.flush()

    def _write_buffer(self) -> None:
        self._stream.write("".join(self._buffer).encode())
        self._buffer.clear()


def write_results[ResultT: (Result, PairScore)](
    result_blocks: Iterable[Iterable[ResultT]],
    output_format: OutputFormat[ResultT],
    model: Model,
    input_file: TextFile,
    output_path: str,
    *,
    strict: bool,
    rejected_path: str | None = None,
) -> None:
    """Write one result for each input line, and exit with status 1 if any line has an error.

    The output is flushed after each block, so that a process that waits on a pipe gets its result.
    """
    with open_output(output_path) as stream:
        writer = _ResultWriter(stream, output_format)
        stream.write(output_format.header.encode())
        with open_output(rejected_path) if rejected_path else nullcontext() as rejected_stream:
            diagnostics = ResultDiagnostics(model, input_file, rejected_stream, strict=strict)
            input_index = 0
            for block in result_blocks:
                for result in block:
                    format_error = output_format.get_validation_error(result.source.strip())
                    error = format_error or result.error
                    diagnostics.report_result(input_index + 1, result, error)
                    writer.write_result(input_index, result, has_error=bool(error))
                    input_index += 1
                writer.flush()
        stream.write(output_format.footer.encode())
        if diagnostics.has_errors and not diagnostics.has_valid_results:
            protect_existing_output(output_path)
    diagnostics.close()
    if diagnostics.has_errors:
        raise click.exceptions.Exit(1)
