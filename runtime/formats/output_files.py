"""Atomic file writes, and the destinations of `--output`."""

import errno
import glob
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

from agree_decode.runtime.errors import OptionError
from agree_decode.runtime.formats.files import STANDARD_STREAM, get_standard_buffer


def validate_not_input(
    output_paths: Iterable[Path], input_paths: Iterable[str | os.PathLike[str] | None]
) -> None:
    """Raise `OptionError` if a file that is to be replaced or deleted is one of `input_paths`.

    Files are compared by identity, so links and `..` components do not matter. "-" is the file
    that standard input is redirected from, and a directory stands for the files in it.
    """
    output_files = [path for path in output_paths if path.resolve().is_file()]
    if not output_files:
        return
    for name in filter(None, input_paths):
        input_path = Path("/dev/stdin" if name == STANDARD_STREAM else name)
        input_files = input_path.rglob("*") if input_path.is_dir() else [input_path]
        for input_file in filter(Path.is_file, input_files):
            for path in output_files:
                if input_file.samefile(path.resolve()):
                    raise OptionError(f"{path} is also an input: use another output path")


@contextmanager
def open_atomic(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that is synced and renamed to `path` if the block does not raise."""
    target_path = path.resolve()
    temporary_path = target_path.with_name(f".{target_path.name}.{os.getpid()}.partial")
    try:
        with _attach_filename_to_errors(path, temporary_path):
            path.parent.stat()  # `resolve` drops a missing directory that precedes `..`
            _remove_stale_temporary_files(target_path)
            with temporary_path.open("wb") as file:
                if target_path.exists():
                    temporary_path.chmod(target_path.stat().st_mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(target_path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomic(path: Path, data: bytes) -> None:
    with open_atomic(path) as file:
        file.write(data)


@contextmanager
def open_output(path: str) -> Iterator[BinaryIO]:
    """Open `path` for writing. "-" is standard output, and a `.gz` file is compressed."""
    with _open_destination(path) as file:
        if path.lower().endswith(".gz"):
            import gzip

            with gzip.GzipFile(filename="", mode="wb", compresslevel=6, fileobj=file) as gzip_file:
                yield cast(BinaryIO, gzip_file)
        else:
            yield file


@contextmanager
def _open_destination(name: str) -> Iterator[BinaryIO]:
    """Open a regular file atomically, and a device, a pipe or a descriptor for appending."""
    path = Path(name)
    if name == STANDARD_STREAM:
        yield get_standard_buffer(sys.stdout, "output")
        sys.stdout.buffer.flush()
    elif path.exists() and (not path.is_file() or _is_file_descriptor_path(path)):
        with _attach_filename_to_errors(path), path.open("ab") as stream:
            yield stream
    elif _is_read_only(path.resolve()):
        raise PermissionError(errno.EACCES, "the file is read-only", name)
    else:
        with open_atomic(path) as file:
            yield file


def _is_read_only(path: Path) -> bool:
    return path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222)


def _is_file_descriptor_path(path: Path) -> bool:
    """Return whether `path` is like /dev/stdout, which may resolve to a redirected regular file."""
    target_path = path.parent / path.readlink() if path.is_symlink() else path
    return Path("/dev/fd").resolve() in (path.parent.resolve(), target_path.parent.resolve())


def _remove_stale_temporary_files(target_path: Path) -> None:
    """Delete the temporary files for `target_path` whose process is no longer running."""
    prefix = f".{target_path.name}."
    for temporary_path in target_path.parent.glob(f"{glob.escape(prefix)}*.partial"):
        with suppress(OSError, ValueError, OverflowError):
            process_id = int(temporary_path.stem.removeprefix(prefix))
            # Windows needs no check, because it does not delete a file that is open.
            if os.name != "posix" or not _is_process_running(process_id):
                temporary_path.unlink()


def _is_process_running(process_id: int) -> bool:
    try:
        os.kill(process_id, 0)  # signal 0 only checks that the process exists
    except ProcessLookupError:
        return False
    return True


@contextmanager
def _attach_filename_to_errors(path: Path, *temporary_paths: Path) -> Iterator[None]:
    """Set the `filename` of an `OSError` to `path` if it is None or one of `temporary_paths`."""
    try:
        yield
    except OSError as error:
        if error.filename in (None, *map(str, temporary_paths)):
            error.filename = str(path)
        raise
