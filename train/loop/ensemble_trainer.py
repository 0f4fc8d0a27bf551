"""Trains all members of a run, concurrently if there are enough threads."""

import logging
import math
import threading
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing
from typing import Any

import torch
from tqdm import tqdm

from agree_decode.runtime.errors import TrainingError
from agree_decode.train.group import DistributedContext, is_leader
from agree_decode.train.loop.checkpoint import ValidationResult
from agree_decode.train.loop.run_directory import (
    BaseRun,
    MemberName,
    ObjectiveFactory,
)
from agree_decode.train.loop.trainer import MemberTrainer

_MAX_WORKERS_PER_GPU = 4  # one small network leaves most of a GPU idle
_MIN_UPDATE_FRACTION = 0.98  # a time-limited run that completes fewer of its updates logs a warning
_PROGRESS_BAR_FORMAT = "training {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
_logger = logging.getLogger("agree_decode")


class EnsembleTrainer:
    """Trains members on a thread pool. PyTorch releases the GIL inside its kernels."""

    def __init__(
        self,
        run: BaseRun[Any],
        build_objective: ObjectiveFactory,
        context: DistributedContext,
        thread_count: int,
        compute_dtype: torch.dtype,
    ) -> None:
        self._run = run
        self._build_objective = build_objective
        self._context = context
        self._compute_dtype = compute_dtype
        if context.world_size > 1:
            max_workers = 1  # all ranks must issue collectives in the same order
        elif context.device.type == "cpu":
            max_workers = thread_count
        else:
            max_workers = min(thread_count, _MAX_WORKERS_PER_GPU)
        self._worker_count = min(max_workers, len(run.members))
        self._threads_per_worker = max(1, thread_count // self._worker_count)
        self._stop_event = threading.Event()
        self._failure_event = threading.Event()
        self._schedule_fractions = dict.fromkeys(run.members, 0.0)  # polled for the progress bar

    def train(self, budget_seconds: float) -> None:
        members = self._run.members
        seconds_per_member = budget_seconds / math.ceil(len(members) / self._worker_count)
        with (
            tqdm(
                total=len(members),
                bar_format=_PROGRESS_BAR_FORMAT,
                disable=None if is_leader() else True,  # None enables it on a terminal only
                leave=False,
            ) as progress_bar,
            ThreadPoolExecutor(self._worker_count) as executor,
        ):
            futures = [
                executor.submit(self._train_member, member, seconds_per_member)
                for member in members
            ]
            try:
                while not all(future.done() for future in futures):
                    if self._stop_event.is_set():
                        break
                    wait(futures, timeout=0.5, return_when=FIRST_EXCEPTION)
                    progress_bar.update(sum(self._schedule_fractions.values()) - progress_bar.n)
            finally:
                self._stop_event.set()
        for future in futures:
            future.result()
        if min(self._schedule_fractions.values()) < 1:
            raise TrainingError("another process was stopped: run the same command to resume")

    def _train_member(self, member: MemberName, budget_seconds: float) -> None:
        """Configure this worker thread and train `member`. A failure stops the other workers."""
        self._context.set_current_device()
        # After a failure, skip the collective: the other ranks may be blocked in a different one.
        if self._failure_event.is_set() or self._context.all_reduce_any(self._stop_event.is_set()):
            return
        try:
            torch.set_num_threads(self._threads_per_worker)
            torch.set_flush_denormal(True)  # saturated gates produce denormals, which are slow
            with self._context.use_new_stream():
                self._run_member_trainer(member, budget_seconds)
        except BaseException as error:
            self._failure_event.set()
            self._stop_event.set()
            if isinstance(error, torch.cuda.OutOfMemoryError):
                raise TrainingError(
                    f"{member}: out of memory: pass threads=1 (--threads 1) to train the networks "
                    f"sequentially, or a batch_size (--batch-size) below "
                    f"{self._run.settings.batch_size}"
                ) from error
            raise

    def _run_member_trainer(self, member: MemberName, budget_seconds: float) -> None:
        objective = self._build_objective(member.direction, self._context.device)
        trainer = MemberTrainer(self._run, member, objective, self._context, self._compute_dtype)
        progress = trainer.progress
        if progress.updates and not progress.finished:
            _logger.info("%s: resuming at update %d", member, progress.updates)

        def report_progress() -> None:
            self._schedule_fractions[member] = trainer.schedule_fraction
            if progress.checks and progress.checks[-1].update == progress.updates:
                _logger.info("%s: %s", member, _format_validation_result(progress.checks[-1]))

        with closing(trainer):
            trainer.train(budget_seconds, self._stop_event, report_progress)
        if not progress.finished:
            return
        self._schedule_fractions[member] = 1.0
        if progress.time_used >= 1 and trainer.update_fraction < _MIN_UPDATE_FRACTION:
            _logger.warning(
                "%s: max_minutes=%g (--max-minutes) ended training at %.0f%% of its updates; "
                "repeat the command with a higher limit to continue",
                member,
                self._run.settings.max_minutes,
                100 * trainer.update_fraction,
            )
        _logger.info(
            "%s: done; keeping the weights of epoch %.1f", member, trainer.best_result.epoch
        )


def _format_validation_result(result: ValidationResult) -> str:
    parts = [
        f"epoch {result.epoch:.1f}",
        f"loss {result.train_loss:.3f}",
        f"dev loss {result.dev_loss:.3f}",
    ]
    if result.dev_bleu is not None:
        parts.append(f"dev BLEU {result.dev_bleu:.2f}")
    elif result.dev_errors is not None:
        parts.append(f"dev errors {result.dev_errors:.2f}%")
    parts.append(f"{result.tokens_per_second:.0f} tokens/s")
    return ", ".join(parts)
