"""Rate-limited warnings about the lines of an input file."""

import logging

from agree_decode.runtime.formats.files import TextFile

_MAX_LOGGED_WARNINGS = 100
_logger = logging.getLogger("agree_decode")


class LineWarnings:
    """Logs the first warnings with their file and line number, and only counts the rest."""

    def __init__(self, input_file: TextFile) -> None:
        self._input_file = input_file
        self._warning_count = 0

    def add(self, line_number: int, message: str) -> None:
        self._warning_count += 1
        if self._warning_count <= _MAX_LOGGED_WARNINGS:
            _logger.warning("%s:%d: %s", self._input_file, line_number, message)

    def close(self) -> None:
        """Log the total number of warnings, if any were suppressed."""
        if self._warning_count > _MAX_LOGGED_WARNINGS:
            _logger.warning(
                "%d warnings in total, of which the first %d are shown; "
                "--format jsonl flags every affected line",
                self._warning_count,
                _MAX_LOGGED_WARNINGS,
            )
