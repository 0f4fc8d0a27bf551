"""Reports the errors and warnings in the results of `decode` and `score`."""

from typing import IO

import click

from agree_decode.cli.line_warnings import LineWarnings
from agree_decode.runtime.agreement.model import Model
from agree_decode.runtime.bundle.agreement_manifest import format_unknown_symbols
from agree_decode.runtime.datatypes.results import PairScore, Result
from agree_decode.runtime.formats.files import TextFile


class ResultDiagnostics:
    """Reports each input line's error or warning on stderr, and records the overall outcome.

    Each distinct source that has an error is written to `rejected_stream`, if there is one.
    """

    def __init__(
        self, model: Model, input_file: TextFile, rejected_stream: IO[bytes] | None, *, strict: bool
    ) -> None:
        self.has_errors = False
        self.has_valid_results = False
        self._input_file = input_file
        self._rejected_stream = rejected_stream
        self._rejected_sources: set[str] = set()
        self._strict = strict
        # With an open vocabulary, unknown words are normal input.
        self._warns_on_unknown = not model.bundle.manifest.task.source.vocabulary.is_open
        self._warnings = LineWarnings(input_file)

    def report_result(
        self, line_number: int, result: Result | PairScore, error: str | None
    ) -> None:
        """Report `error`, or else the result's warning. If strict, raise on an unknown symbol."""
        if result.unknown and self._strict:
            raise self._input_file.make_error(line_number, format_unknown_symbols(result.unknown))
        source = result.source.strip()
        if error:
            click.echo(f"Error: {self._input_file}:{line_number}: {error}", err=True)
            self.has_errors = True
            self._write_rejected_source(source)
            return
        if source:
            self.has_valid_results = True
        if warning := self._get_warning(result):
            self._warnings.add(line_number, warning)

    def close(self) -> None:
        self._warnings.close()

    def _write_rejected_source(self, source: str) -> None:
        if self._rejected_stream and source not in self._rejected_sources:
            self._rejected_sources.add(source)
            self._rejected_stream.write(f"{source}\n".encode())

    def _get_warning(self, result: Result | PairScore) -> str | None:
        if result.unknown and self._warns_on_unknown:
            return format_unknown_symbols(result.unknown)
        if isinstance(result, Result) and result.hypotheses:
            best_hypothesis = result.hypotheses[0]
            if best_hypothesis.truncated or best_hypothesis.stretched:
                bound = "maximum" if best_hypothesis.truncated else "minimum"
                return f"the output has the model's {bound} output length, and is probably wrong"
        return None
