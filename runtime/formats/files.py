"""Line-oriented reading of text files, which all commands use for their input."""

import codecs
import io
import math
import os
import sys
import zlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, TextIO, cast

from agree_decode.runtime.errors import InputError, OptionError

STANDARD_STREAM = "-"
MAX_LINE_LENGTH = 1 << 24  # characters
MAX_EXPANSION = 200  # the gzip compression ratio; real text reaches about 40
_EXPANSION_ALLOWANCE_BYTES = 1 << 21  # may be decompressed at any ratio
_BLOCK_BYTES = 1 << 19

# An encoding's name, or names keyed by path, in which the key "" gives the default.
Encoding = str | Mapping[str, str]


@dataclass(frozen=True)
class TextFile:
    """An input file and its text encoding. The file is opened each time that it is read.

    Attributes:
        path: The file's path, or "-" for standard input. A name that ends in `.gz` is
            decompressed.
        encoding: The text encoding, or a mapping from paths to encodings in which the key ""
            gives the default.
    """

    path: str | PathLike[str]
    encoding: Encoding = "utf-8"

    @classmethod
    def from_path(cls, file: TextFile | str | PathLike[str]) -> TextFile:
        """Wrap a path as a UTF-8 file. A `TextFile` is returned unchanged."""
        return file if isinstance(file, TextFile) else cls(file)

    def __str__(self) -> str:
        return "<stdin>" if self.path == STANDARD_STREAM else os.fspath(self.path)

    @property
    def suffix(self) -> str:
        """The lowercase file extension, ignoring a final `.gz`."""
        return Path(str(self).lower().removesuffix(".gz")).suffix

    def make_error(self, line_number: int, message: str) -> InputError:
        """Return an `InputError` that prefixes `message` with the path and `line_number`."""
        return InputError(f"{self}:{line_number}: {message}")

    def lines(self) -> Iterator[str]:
        """Read the file lazily. Only LF ends a line.

        Yields:
            Each line, without its LF or CR LF and without a byte order mark.

        Raises:
            InputError: The file is unreadable, is not in `encoding`, has CR line endings, or
                exceeds the limit on line length or gzip compression ratio.
            OptionError: `encoding` is not the name of a text encoding.
        """
        for block in self.read_blocks():
            yield from block

    def read_blocks(self) -> Iterator[list[str]]:
        """Yield the lines that each read completes, so that a pipe never blocks to fill a batch."""
        encoding = self._get_encoding_name()
        decoder = _create_incremental_decoder(encoding)
        line_count, partial_line = 0, ""
        for chunk in self._read_chunks():
            is_eof = not chunk
            try:
                *lines, partial_line = (partial_line + decoder.decode(chunk, is_eof)).split("\n")
            except UnicodeError as error:
                valid_bytes = chunk[: getattr(error, "start", 0)]
                reason = f"not {encoding} text"
                if chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                    reason = f"UTF-16, {reason}"
                line_number = line_count + valid_bytes.count(b"\n") + 1
                raise self.make_error(line_number, f"{reason}: {self._encoding_hint}") from error
            if is_eof and partial_line.strip("\ufeff"):
                lines.append(partial_line)
            if line_count == 0 and lines:
                is_only_line = is_eof or not (partial_line or any(map(str.strip, lines[1:])))
                self._validate_first_line(lines[0], is_only_line=is_only_line)
            line_count += len(lines)
            if lines:
                yield [line.removesuffix("\r").removeprefix("\ufeff") for line in lines]
            if len(partial_line) > MAX_LINE_LENGTH:
                message = f"the line exceeds the limit of {MAX_LINE_LENGTH} characters"
                raise self.make_error(line_count + 1, message)

    def _get_encoding_name(self) -> str:
        if isinstance(self.encoding, str):
            return self.encoding
        return self.encoding.get(os.path.normpath(self.path), self.encoding.get("", "utf-8"))

    @property
    def _encoding_hint(self) -> str:
        return f"save it as UTF-8, or set encoding (--encoding {os.fspath(self.path)}=NAME)"

    @property
    def _is_gzip(self) -> bool:
        return str(self).lower().endswith(".gz")

    def _validate_first_line(self, line: str, *, is_only_line: bool) -> None:
        """Reject UTF-16 without a byte order mark, and CR line endings: both decode as UTF-8."""
        if line.count("\0") > len(line) / 3:
            raise self.make_error(1, f"the file appears to be UTF-16: {self._encoding_hint}")
        if is_only_line and "\r" in line.strip():
            raise self.make_error(1, "the file has CR line endings: save it with LF or CR LF")

    def _read_chunks(self) -> Iterator[bytes]:
        """Yield the decompressed bytes in chunks, then an empty chunk to mark the end."""
        try:
            with self._open() as file:
                remaining_bytes = self._get_byte_limit()
                while remaining_bytes >= 0 and (chunk := file.read1(_BLOCK_BYTES)):
                    remaining_bytes -= len(chunk)
                    yield chunk
                if remaining_bytes < 0:
                    raise OSError(
                        f"it decompresses to over {MAX_EXPANSION} times its size: gunzip it first"
                    )
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{self}: {getattr(error, 'strerror', None) or error}") from error
        yield b""

    def _get_byte_limit(self) -> float:
        """Return the maximum decompressed size, or -1 if the gzip trailer already exceeds it."""
        if not (self._is_gzip and Path(self.path).is_file()):
            return math.inf
        with Path(self.path).open("rb") as file:
            # The last four bytes of a gzip file hold its decompressed size.
            trailer_offset = file.seek(max(0, file.seek(0, os.SEEK_END) - 4))
            declared_size = int.from_bytes(file.read(), "little")
        byte_limit = _EXPANSION_ALLOWANCE_BYTES + MAX_EXPANSION * trailer_offset
        # Deflate's maximum ratio is 1032, so a larger size means that the file is truncated.
        return -1 if byte_limit < declared_size < 6 * byte_limit else byte_limit

    def _open(self) -> AbstractContextManager[io.BufferedIOBase]:
        if self.path == STANDARD_STREAM:
            return nullcontext(cast(io.BufferedIOBase, get_standard_buffer(sys.stdin, "input")))
        if self._is_gzip:
            import gzip

            return gzip.open(self.path)
        return Path(self.path).open("rb")


def match_line_counts(
    first_file: object, first_lines: list[Any], second_file: object, second_lines: list[Any]
) -> None:
    """Truncate the longer list in place, or raise `InputError` if an excess line is not blank.

    A line is a string or a list of words. The files are used only in the error message.
    """
    shorter_lines, longer_lines = sorted((first_lines, second_lines), key=len)
    if any("".join(line).strip() for line in longer_lines[len(shorter_lines) :]):
        raise InputError(
            f"{first_file} has {len(first_lines)} lines and {second_file} has "
            f"{len(second_lines)}: the line counts must match"
        )
    del longer_lines[len(shorter_lines) :]


def get_standard_buffer(stream: TextIO | None, name: str) -> BinaryIO:
    """Return the binary buffer of `sys.stdin` or `sys.stdout`, which is None if it is closed."""
    if stream is None:
        raise InputError(f"standard {name} is closed")
    return stream.buffer


def _create_incremental_decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        # TextIOWrapper rejects codecs that are not text encodings, such as "hex".
        return codecs.getincrementaldecoder(io.TextIOWrapper(io.BytesIO(), encoding).encoding)()
    except LookupError as error:
        raise OptionError(
            f"encoding={encoding!r} (--encoding): there is no text encoding of that name"
        ) from error
