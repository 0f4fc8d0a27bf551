"""Creates or reopens a run directory, encodes the corpus once, and starts training."""

import ctypes
import math
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from filelock import FileLock, Timeout

from agree_decode.runtime.datatypes.device import DeviceOptions
from agree_decode.runtime.engine.batching import get_available_thread_count
from agree_decode.runtime.errors import TrainingError
from agree_decode.train.devices import select_compute_dtype
from agree_decode.train.group import init_distributed_context, is_leader
from agree_decode.train.loop.encoded_corpus import (
    CorpusArrays,
    is_corpus_current,
    open_corpus,
    save_corpus,
)
from agree_decode.train.loop.ensemble_trainer import EnsembleTrainer
from agree_decode.train.loop.provenance import Provenance
from agree_decode.train.loop.run_directory import (
    RUN_FILENAME,
    BaseRun,
    ObjectiveFactory,
    validate_run_directory,
)
from agree_decode.train.settings import TrainingSettings

_TRAINING_TIME_FRACTION = 0.93  # of `max_minutes`; the remainder is for final validation and export


class RunBuilder[RunT: BaseRun[Any]](Protocol):
    """The steps of starting a run that depend on its kind."""

    @property
    def directory(self) -> Path: ...

    @property
    def settings(self) -> TrainingSettings: ...

    @property
    def initial_run_digest(self) -> str | None: ...

    def encode_corpus(self, stored_run: RunT | None) -> tuple[RunT, CorpusArrays]:
        """Read and encode the data. Validate it against `stored_run`, or else build a new run."""

    def attach_corpus(self, run: RunT, arrays: CorpusArrays) -> tuple[RunT, ObjectiveFactory]:
        """Return `run` with its initial weights, and a factory of objectives over `arrays`."""


def train_run[RunT: BaseRun[Any]](
    run_type: type[RunT],
    builder: RunBuilder[RunT],
    device_options: DeviceOptions,
    *,
    mixed_precision: bool | None,
    provenance: Provenance | None,
) -> RunT:
    """Train or resume the run in `builder.directory`. An interrupt propagates after a checkpoint.

    Only rank 0 reads the input files. All ranks then open the run and the corpus that it saved.
    """
    start_time, directory = time.monotonic(), builder.directory
    context = init_distributed_context(device_options.device)
    compute_dtype = select_compute_dtype(context.device, mixed_precision)
    with _lock_run_directory(directory) if is_leader() else nullcontext():
        if is_leader():
            _prepare_run_directory(run_type, builder, provenance or Provenance())
            _release_freed_memory()
        context.barrier()
        if not (directory / RUN_FILENAME).exists():
            raise TrainingError(
                f"{directory}: the run directory must be on a filesystem that all machines share"
            )
        run, build_objective = builder.attach_corpus(
            run_type.open(directory), open_corpus(directory)
        )
        budget_seconds = _compute_time_budget(
            run.settings.max_minutes, elapsed_seconds=time.monotonic() - start_time
        )
        thread_count = device_options.threads or max(
            1, get_available_thread_count() // context.local_world_size
        )
        trainer = EnsembleTrainer(run, build_objective, context, thread_count, compute_dtype)
        trainer.train(budget_seconds)
    return run


def _prepare_run_directory[RunT: BaseRun[Any]](
    run_type: type[RunT], builder: RunBuilder[RunT], provenance: Provenance
) -> None:
    directory = builder.directory
    run = stored_run = run_type.open_for_resume(directory, builder.settings)
    fingerprint = provenance.compute_fingerprint(builder.initial_run_digest)
    if run is None or not is_corpus_current(directory, fingerprint):
        run, arrays = builder.encode_corpus(stored_run)
        if stored_run is None:
            run.create()
        save_corpus(directory, arrays, fingerprint)
    if run.settings.max_minutes != builder.settings.max_minutes:
        run = run.raise_time_limit(builder.settings.max_minutes)
    if run.invocations[-1:] != [invocation := provenance.to_json()]:
        run = replace(run, invocations=[*run.invocations, invocation])
    run.save()


def _release_freed_memory() -> None:
    """Trim glibc's main arena after encoding: training threads allocate from other arenas."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _compute_time_budget(max_minutes: float, elapsed_seconds: float) -> float:
    """Compute the seconds left for training. Data preparation reduces them by at most half."""
    if not max_minutes:
        return math.inf
    total_seconds = max_minutes * 60 * _TRAINING_TIME_FRACTION
    return max(total_seconds - elapsed_seconds, total_seconds / 2)


@contextmanager
def _lock_run_directory(run_directory: Path) -> Iterator[None]:
    """Lock `run_directory`. If no run gets created in it, remove what this function created."""
    validate_run_directory(run_directory)
    lock_path = run_directory / ".lock"
    had_directory, had_lock_file = run_directory.exists(), lock_path.exists()
    if had_lock_file and lock_path.stat().st_size and not (run_directory / RUN_FILENAME).exists():
        raise TrainingError(f"{lock_path} belongs to another program: choose another directory")
    run_directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(lock_path, timeout=0).acquire()
    except Timeout as error:
        raise TrainingError(f"{run_directory}: another process is training this run") from error
    try:
        with lock:
            yield
    finally:
        if not (had_lock_file or (run_directory / RUN_FILENAME).exists()):
            lock_path.unlink(missing_ok=True)
            if not had_directory:
                with suppress(OSError):
                    run_directory.rmdir()
