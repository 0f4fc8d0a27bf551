"""Trains one member: updates, validation, early stopping and checkpoints."""

import math
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agree_decode.runtime.arrays import IntArray
from agree_decode.runtime.datatypes.direction import DIRECTIONS
from agree_decode.runtime.errors import TrainingError
from agree_decode.train.group import DistributedContext, is_leader
from agree_decode.train.loop.checkpoint import Checkpoint, Progress, StateDict, ValidationResult
from agree_decode.train.loop.curves import CurveWriter
from agree_decode.train.loop.lr_schedule import (
    compute_lr_factor,
    select_best_result,
    should_stop_early,
)
from agree_decode.train.loop.optimizers import Optimizers
from agree_decode.train.loop.run_directory import BaseRun, MemberName, TrainingObjective
from agree_decode.train.networks.base import Dropout, SeededDropout, Trainable

# Layers draw their initial weights from PyTorch's global generator, which all threads share.
_initialization_lock = threading.Lock()
_MAX_PENDING_LOSSES = 50


class _LossModule(nn.Module):
    """Computes a batch's loss in one `forward` call, as DistributedDataParallel requires."""

    def __init__(
        self, network: Trainable, objective: TrainingObjective, compute_dtype: torch.dtype
    ) -> None:
        super().__init__()
        self.network = network
        self._objective = objective
        self._compute_dtype = compute_dtype

    def forward(self, batch: IntArray, dropout: Dropout) -> Tensor:
        use_autocast = self._compute_dtype != torch.float32
        with torch.autocast(self.network.device.type, self._compute_dtype, enabled=use_autocast):
            return self._objective.compute_loss(self.network, batch, dropout)


class MemberTrainer:
    """Trains one network, starting from its checkpoint if there is one.

    All random numbers derive from the seed and the update number, so resuming is exact.
    """

    def __init__(
        self,
        run: BaseRun[Any],
        member: MemberName,
        objective: TrainingObjective,
        context: DistributedContext,
        compute_dtype: torch.dtype,
    ) -> None:
        self._curve_writer = CurveWriter(run.directory, str(member))
        self._member = member
        self._settings = run.settings
        self._objective = objective
        self._context = context
        self._seed = (run.settings.seed, DIRECTIONS.index(member.direction), member.number)
        self._checkpoint_path = run.get_checkpoint_path(member)

        with _initialization_lock, torch.random.fork_rng(devices=[]):
            checkpoint = run.load_checkpoint(member) if self._checkpoint_path.exists() else None
            torch.default_generator.manual_seed(self._derive_seed())
            self._network = run.load_network(member, checkpoint.weights if checkpoint else None)
        self._network.to(context.device)
        self._loss_module = context.wrap_data_parallel(
            _LossModule(self._network, objective, compute_dtype)
        )
        self._optimizers = Optimizers(self._network, run.settings, compute_dtype)
        self._optimizers.load_state_dict(checkpoint.optimizer if checkpoint else {})
        self._best_weights: StateDict = checkpoint.best if checkpoint else {}
        self._pending_losses: list[Tensor] = []
        self.progress = checkpoint.progress if checkpoint else Progress()

        self._epoch = 0
        self._epoch_batches = objective.train_sampler.sample_epoch((*self._seed, 0))
        self._total_updates = max(
            run.settings.epochs * len(self._epoch_batches), run.settings.min_updates
        )

    @property
    def update_fraction(self) -> float:
        """The completed fraction of the updates that `epochs` and `min_updates` specify."""
        return self.progress.updates / self._total_updates

    @property
    def schedule_fraction(self) -> float:
        """The completed fraction of the updates or of the time budget, whichever is greater."""
        return min(1.0, max(self.update_fraction, self.progress.time_used))

    @property
    def best_result(self) -> ValidationResult:
        return select_best_result(self.progress.checks, by_errors=self._objective.selects_by_errors)

    def train(
        self, budget_seconds: float, stop_event: threading.Event, on_update: Callable[[], None]
    ) -> None:
        """Train until the schedule ends or `stop_event` is set, then save a checkpoint.

        `budget_seconds` is the time for the whole schedule, including any part before a resume.
        """
        settings, progress = self._settings, self.progress
        validation_interval = settings.check_every or len(self._epoch_batches)
        last_save_time = start_time = time.monotonic()
        while not progress.finished:
            self._run_update(self._get_next_batch())
            progress.update_seconds += time.monotonic() - start_time
            is_last_update = self.schedule_fraction >= 1
            if is_last_update or progress.updates % validation_interval == 0:
                self._run_validation()
                progress.finished = is_last_update or should_stop_early(
                    settings,
                    progress,
                    self.schedule_fraction,
                    by_errors=self._objective.selects_by_errors,
                )
            end_time = time.monotonic()
            progress.seconds += end_time - start_time
            progress.time_used += (end_time - start_time) / budget_seconds
            start_time = end_time
            # One collective both broadcasts rank 0's clock and counts the stop requests.
            progress.time_used, stop_request_count = self._context.all_reduce_sum(
                progress.time_used if self._context.rank == 0 else 0, stop_event.is_set()
            )
            is_save_due = end_time - last_save_time >= settings.checkpoint_seconds
            if stop_request_count or progress.finished or is_save_due:
                self._save_checkpoint()
                last_save_time = end_time
            on_update()
            if stop_request_count:
                return

    def close(self) -> None:
        self._curve_writer.close()

    def _get_next_batch(self) -> IntArray:
        epoch, batch_index = divmod(self.progress.updates, len(self._epoch_batches))
        if epoch != self._epoch:
            self._epoch = epoch
            self._epoch_batches = self._objective.train_sampler.sample_epoch((*self._seed, epoch))
        return self._epoch_batches[batch_index]

    def _run_update(self, batch: IntArray) -> None:
        settings, progress, context = self._settings, self.progress, self._context
        token_count = self._objective.train_sampler.count_tokens(batch)
        dropout_seed = self._derive_seed(progress.updates + 1) + context.rank
        dropout = SeededDropout(settings.dropout, dropout_seed, context.device)
        shard = batch[context.rank :: context.world_size]
        if len(shard):
            loss = self._loss_module(shard, dropout)
        else:
            # A rank with an empty shard must still take part in the gradient all-reduce.
            loss = 0 * self._loss_module(batch[:1], dropout)
        lr_factor = compute_lr_factor(settings, self.schedule_fraction, progress.checks)
        self._optimizers.step(loss * context.world_size / token_count, lr_factor)
        self._pending_losses.append(loss.detach())
        progress.tokens += token_count
        progress.updates += 1
        if len(self._pending_losses) >= _MAX_PENDING_LOSSES:
            self._flush_losses()

    def _flush_losses(self) -> None:
        """Add the pending losses to `progress.loss`, with one host-device synchronization."""
        if not self._pending_losses:
            return
        local_loss = torch.stack(self._pending_losses).sum().item()
        self.progress.loss += self._context.all_reduce_sum(local_loss)[0]
        self._pending_losses.clear()
        self._validate_finite(self.progress.loss)

    def _run_validation(self) -> None:
        progress = self.progress
        self._flush_losses()
        with torch.no_grad():
            metrics = self._objective.compute_dev_metrics(self._network)
        dev_loss, dev_errors = self._context.broadcast_from_rank_zero(
            metrics.loss, metrics.errors or 0
        )
        self._validate_finite(dev_loss)
        result = ValidationResult(
            update=progress.updates,
            epoch=progress.updates / len(self._epoch_batches),
            seconds=progress.seconds,
            tokens_per_second=progress.tokens / progress.update_seconds,
            rate=compute_lr_factor(self._settings, self.schedule_fraction, progress.checks),
            train_loss=progress.loss / progress.tokens,
            dev_loss=dev_loss,
            dev_errors=None if metrics.errors is None else dev_errors,
            dev_bleu=metrics.bleu,
        )
        progress.checks.append(result)
        progress.loss, progress.tokens, progress.update_seconds = 0.0, 0, 0.0
        if self.best_result is result:
            weights = self._network.state_dict()
            self._best_weights = {name: tensor.clone() for name, tensor in weights.items()}
        if is_leader():
            self._curve_writer.write_results(progress.checks)

    def _save_checkpoint(self) -> None:
        self._flush_losses()
        weights = self._network.state_dict()
        self._validate_finite(sum(tensor.sum().item() for tensor in weights.values()))
        if is_leader():
            # A higher `max_minutes` continues a run that the time limit ended.
            can_continue = not self.progress.finished or self.progress.time_used >= 1
            checkpoint = Checkpoint(
                progress=self.progress,
                weights=weights,
                best=self._best_weights,
                optimizer=self._optimizers.state_dict() if can_continue else {},
            )
            checkpoint.save(self._checkpoint_path)

    def _validate_finite(self, value: float) -> None:
        if not math.isfinite(value):
            raise TrainingError(
                f"{self._member}: the loss became NaN or infinite by update "
                f"{self.progress.updates}: start a new run with a lower learning_rate "
                f"({self._settings.learning_rate:g}) and matrix_learning_rate "
                f"({self._settings.matrix_learning_rate:g})"
            )

    def _derive_seed(self, *entropy: int) -> int:
        return int(np.random.SeedSequence((*self._seed, *entropy)).generate_state(1)[0])
