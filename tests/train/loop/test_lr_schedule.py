import pytest

from agree_decode.train.loop.checkpoint import Progress, ValidationResult
from agree_decode.train.loop.lr_schedule import should_stop_early
from agree_decode.train.presets import PRESETS


@pytest.mark.parametrize(
    ("epochs_per_validation", "schedule_fraction", "patience_start", "expected"),
    [(0.2, 0.5, 0, True), (0.02, 0.5, 0, False), (0.2, 0.1, 0, False), (0.2, 0.5, 5, False)],
)
def test_should_stop_early_requires_stale_epoch_after_decay_begins(
    epochs_per_validation, schedule_fraction, patience_start, expected
):
    results = [
        ValidationResult(index, index * epochs_per_validation, 0, 0, 1, 1, 1 + index, None)
        for index in range(11)
    ]
    progress = Progress(checks=results, patience_start=patience_start)
    assert (
        should_stop_early(PRESETS["mt"], progress, schedule_fraction, by_errors=False) == expected
    )
