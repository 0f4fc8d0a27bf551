"""Divides large blocks of input lines among processes, for work that holds the GIL."""

import os
import signal
import stat
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from itertools import batched, chain
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agree_decode.runtime.formats.files import STANDARD_STREAM, TextFile

if TYPE_CHECKING:
    from concurrent.futures import Executor

type LineFunction[ResultT] = Callable[[Sequence[str]], ResultT]

_MAX_WORKER_COUNT = 8  # each worker has its own caches
_MIN_CHARACTERS_PER_WORKER = 16_000
_BLOCKS_PER_WORKER = 2

_worker_function: LineFunction[Any]


def map_line_blocks[ResultT](
    input_file: TextFile,
    function: LineFunction[ResultT],
    create_worker_function: Callable[[], LineFunction[ResultT]],
    worker_count: int,
) -> Generator[ResultT]:
    """Yield the results for consecutive parts of `input_file`, without waiting to fill a part.

    A small block goes to `function`, so that a single line starts no process. Workers are used
    only on Linux, where forking them costs no second start-up.
    """
    worker_count = min(worker_count, _MAX_WORKER_COUNT) if sys.platform == "linux" else 1
    with ExitStack() as stack:
        executor = None
        for lines in _read_blocks(input_file, worker_count):
            part_count = min(worker_count, sum(map(len, lines)) // _MIN_CHARACTERS_PER_WORKER)
            if part_count < 2:
                yield function(lines)
                continue
            from concurrent.futures import BrokenExecutor

            executor = executor or stack.enter_context(
                _create_executor(create_worker_function, worker_count)
            )
            parts = batched(lines, ceil(len(lines) / part_count), strict=False)
            try:
                yield from executor.map(_call_worker_function, parts)
            except BrokenExecutor as error:
                message = "a worker process was killed; --threads 1 uses none, and less memory"
                raise click.ClickException(message) from error


def _read_blocks(input_file: TextFile, worker_count: int) -> Iterator[list[str]]:
    """Merge the blocks of a regular file, whose reads never wait. Larger batches are faster."""
    blocks = input_file.read_blocks()
    if input_file.path == STANDARD_STREAM:
        is_regular_file = stat.S_ISREG(os.fstat(0).st_mode) if sys.stdin else False
    else:
        is_regular_file = Path(input_file.path).is_file()
    if not is_regular_file:
        return blocks
    groups = batched(blocks, _BLOCKS_PER_WORKER * worker_count, strict=False)
    return (list(chain.from_iterable(group)) for group in groups)


def _create_executor(
    create_function: Callable[[], LineFunction[Any]], worker_count: int
) -> Executor:
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    return ProcessPoolExecutor(worker_count, get_context("fork"), _start_worker, (create_function,))


def _start_worker(create_function: Callable[[], LineFunction[Any]]) -> None:
    global _worker_function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles it
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _worker_function = create_function()


def _exit_with_parent() -> None:
    """Without this, the workers of a killed parent would wait for tasks forever."""
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _call_worker_function(lines: Sequence[str]) -> Any:
    return _worker_function(lines)
