"""Learning rate schedules, model selection and early stopping."""

from collections.abc import Sequence
from itertools import pairwise

from agree_decode.train.loop.checkpoint import Progress, ValidationResult
from agree_decode.train.settings import TrainingSettings

_WARMUP_FRACTION = 0.05
_DECAY_FRACTION = 0.8
_MIN_IMPROVEMENT_RATIO = 1.003  # of consecutive dev losses, as in the RNNLM toolkit


def compute_lr_factor(
    settings: TrainingSettings, schedule_fraction: float, results: Sequence[ValidationResult]
) -> float:
    """Compute the multiplier of the peak learning rate, for `schedule_fraction` in [0, 1]."""
    if settings.schedule == "decay":
        warmup_factor = 0.01 + schedule_fraction / _WARMUP_FRACTION
        decay_factor = (1 - schedule_fraction) / _DECAY_FRACTION
        return max(0.0, min(warmup_factor, 1.0, decay_factor))
    if settings.schedule == "halving" and (plateau_indices := _find_plateau_indices(results)):
        return 0.5 ** (len(results) - plateau_indices[0])
    return 1.0


def select_best_result(results: Sequence[ValidationResult], *, by_errors: bool) -> ValidationResult:
    """Select the lowest dev loss or, if `by_errors`, the lowest error rate and then loss."""
    if by_errors:
        return min(results, key=lambda result: (result.dev_errors, result.dev_loss))
    return min(results, key=lambda result: result.dev_loss)


def should_stop_early(
    settings: TrainingSettings, progress: Progress, schedule_fraction: float, *, by_errors: bool
) -> bool:
    """Return whether the validation results have stopped improving."""
    if settings.schedule == "halving":
        return len(_find_plateau_indices(progress.checks)) > 1
    # At the peak learning rate the dev loss can stall, and then fall once the rate decays.
    if settings.schedule == "decay" and schedule_fraction <= 1 - _DECAY_FRACTION:
        return False
    # Either metric counts as an improvement: the error rate is noisy, and the loss often rises
    # while the error rate still falls.
    results = progress.checks[progress.patience_start :]
    last_improvement_index = max(
        results.index(select_best_result(results, by_errors=flag)) for flag in (False, by_errors)
    )
    stale_result_count = len(results) - 1 - last_improvement_index
    # On a large corpus, `patience` validations span only a small part of an epoch.
    stale_epochs = results[-1].epoch - results[last_improvement_index].epoch
    return stale_result_count >= settings.patience and round(stale_epochs, 6) >= 1


def _find_plateau_indices(results: Sequence[ValidationResult]) -> list[int]:
    return [
        index
        for index, (previous, current) in enumerate(pairwise(results), 1)
        if current.dev_loss * _MIN_IMPROVEMENT_RATIO > previous.dev_loss
    ]
