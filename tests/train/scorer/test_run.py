import shutil
from dataclasses import replace

import pytest
from support.synthetic_data import TINY_SCORER_SETTINGS, make_segments

from agree_decode.runtime.errors import TrainingError
from agree_decode.train.loop.checkpoint import Checkpoint
from agree_decode.train.scorer.run import train_scorer


def read_validation_results(run_directory):
    return Checkpoint.load(run_directory / "l2r-1.safetensors").progress.checks


@pytest.mark.slow
def test_train_scorer_initializes_from_language_model(train_tiny_scorer, tmp_path):
    init_directory = train_tiny_scorer(context="none")
    segments = make_segments(600)
    settings = replace(TINY_SCORER_SETTINGS, min_updates=1, learning_rate=0, matrix_learning_rate=0)
    train_scorer(tmp_path / "a", settings, segments, init=init_directory, device="cpu", threads=1)
    expected_loss = min(result.dev_loss for result in read_validation_results(init_directory))
    assert read_validation_results(tmp_path / "a")[0].dev_loss == pytest.approx(expected_loss)
    with pytest.raises(TrainingError, match="hidden_size"):
        train_scorer(
            tmp_path / "b", replace(settings, hidden_size=8), segments, init=init_directory
        )


@pytest.mark.slow
def test_train_scorer_halving_schedule_halves_rate_and_stops_early(tmp_path):
    settings = replace(
        TINY_SCORER_SETTINGS, optimizer="sgd", learning_rate=1.0, schedule="halving", epochs=200
    )
    train_scorer(tmp_path, settings, make_segments(200), device="cpu", threads=1)
    rates = [result.rate for result in read_validation_results(tmp_path)]
    decayed_rates = [rate for rate in rates if rate < 1]
    assert len(rates) < 200
    assert decayed_rates == [0.5**exponent for exponent in range(1, max(2, len(decayed_rates) + 1))]


def test_train_scorer_resume_rejects_change_to_any_initial_member(tmp_path):
    settings = replace(TINY_SCORER_SETTINGS, direction="both", min_updates=1)
    segments = make_segments(20)
    train_scorer(tmp_path / "lm", replace(settings, context="none"), segments)
    train_scorer(tmp_path / "run", settings, segments, init=tmp_path / "lm")
    shutil.copy(tmp_path / "lm/l2r-1.safetensors", tmp_path / "lm/r2l-1.safetensors")
    with pytest.raises(TrainingError, match="other data"):
        train_scorer(tmp_path / "run", settings, segments, init=tmp_path / "lm")
