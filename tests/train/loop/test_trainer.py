import json
from dataclasses import replace

import pytest
import torch
from filelock import FileLock
from support.synthetic_data import TINY_SETTINGS, UNTRAINED_SETTINGS, make_lexicon
from tensorboardX.proto.event_pb2 import Event
from torch.utils._python_dispatch import TorchDispatchMode

from agree_decode import load
from agree_decode.runtime.errors import TrainingError
from agree_decode.train.agreement.run import AgreementRun, train
from agree_decode.train.loop.checkpoint import Checkpoint
from agree_decode.train.loop.trainer import MemberTrainer

SHORT_RUN_SETTINGS = replace(
    TINY_SETTINGS, min_updates=22, check_every=7, dropout=0.2, checkpoint_seconds=0
)


def load_checkpoints(run_directory):
    paths = sorted(run_directory.glob("*.safetensors"))
    return {path.stem: Checkpoint.load(path) for path in paths}


def are_weights_equal(first_weights, second_weights):
    return all(torch.equal(first_weights[name], second_weights[name]) for name in first_weights)


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", ["muon", "adamw", "adadelta"])
def test_resume_gives_weights_of_uninterrupted_run(tmp_path, monkeypatch, optimizer):
    settings, pairs = replace(SHORT_RUN_SETTINGS, optimizer=optimizer), make_lexicon(300)
    train(tmp_path / "uninterrupted", settings, pairs, threads=2, device="cpu")
    original_run_update = MemberTrainer._run_update

    def crash_at_update_17(trainer, batch):
        if trainer.progress.updates == 17:
            raise MemoryError
        original_run_update(trainer, batch)

    with monkeypatch.context() as patch:
        patch.setattr(MemberTrainer, "_run_update", crash_at_update_17)
        with pytest.raises(MemoryError):
            train(tmp_path / "resumed", settings, pairs, threads=1, device="cpu")
    assert load_checkpoints(tmp_path / "resumed")["l2r-1"].progress.updates == 17
    train(tmp_path / "resumed", settings, pairs, threads=1, device="cpu")
    expected = load_checkpoints(tmp_path / "uninterrupted")
    actual = load_checkpoints(tmp_path / "resumed")
    for member in ("l2r-1", "r2l-1"):
        assert are_weights_equal(expected[member].weights, actual[member].weights)
        assert are_weights_equal(expected[member].best, actual[member].best)


def test_weights_differ_between_seeds_and_members(tmp_path):
    for seed in (1, 2):
        settings = replace(UNTRAINED_SETTINGS, seed=seed, ensemble=2)
        train(tmp_path / str(seed), settings, make_lexicon(50))
    first_run, second_run = load_checkpoints(tmp_path / "1"), load_checkpoints(tmp_path / "2")
    assert list(first_run) == ["l2r-1", "l2r-2", "r2l-1", "r2l-2"]
    assert not are_weights_equal(first_run["l2r-1"].weights, first_run["l2r-2"].weights)
    assert not are_weights_equal(first_run["l2r-1"].weights, second_run["l2r-1"].weights)


def test_curves_match_error_rate_of_greedy_search(tiny_run):
    lines = (tiny_run / "r2l-1.curves.jsonl").read_text().splitlines()
    points = list(map(json.loads, lines))
    assert [point["update"] for point in points] == [50, 100, 150, 200]
    assert points[-1]["dev_loss"] < points[0]["dev_loss"]
    sources, targets = zip(*AgreementRun.open(tiny_run).dev, strict=True)
    results = load(tiny_run).decode(sources, search="r2l", beam_size=1)
    error_count = sum(
        result.text != target for result, target in zip(results, targets, strict=True)
    )
    expected = 100 * error_count / len(targets)
    assert min(point["dev_errors"] for point in points) == pytest.approx(expected)


def test_early_stopping_keeps_best_weights(tmp_path):
    pairs = make_lexicon(300)
    mislabeled_pairs = [(source, " ".join(["B"] * 9)) for source, _ in pairs[:20]]
    settings = replace(
        TINY_SETTINGS, min_updates=2000, check_every=10, patience=2, schedule="constant"
    )
    train(tmp_path, settings, pairs, mislabeled_pairs, device="cpu", threads=1)
    checkpoint = load_checkpoints(tmp_path)["l2r-1"]
    assert checkpoint.progress.finished
    assert checkpoint.progress.updates < 200
    assert not are_weights_equal(checkpoint.best, checkpoint.weights)


def test_max_minutes_compresses_schedule_and_higher_limit_continues(tmp_path, caplog):
    settings = replace(TINY_SETTINGS, min_updates=20, max_minutes=1e-5, direction="l2r")
    train(tmp_path, settings, make_lexicon(300), device="cpu", threads=1)
    checkpoint = load_checkpoints(tmp_path)["l2r-1"]
    assert checkpoint.progress.finished
    assert checkpoint.progress.updates < 20
    assert checkpoint.progress.checks[-1].rate == 0
    assert checkpoint.optimizer
    assert "max_minutes=1e-05 (--max-minutes) ended training" in caplog.text

    train(tmp_path, replace(settings, max_minutes=1000), make_lexicon(300), device="cpu", threads=1)
    progress = load_checkpoints(tmp_path)["l2r-1"].progress
    assert (progress.finished, progress.updates) == (True, 20)
    assert progress.checks[0] == checkpoint.progress.checks[0]
    with pytest.raises(TrainingError, match="max_minutes=1000, not 1e-05"):
        train(tmp_path, settings, make_lexicon(300), device="cpu", threads=1)


def test_tensorboard_events_match_curves(tiny_run):
    (event_path,) = (tiny_run / "tensorboard" / "l2r-1").iterdir()
    data, dev_losses = event_path.read_bytes(), {}
    while data:  # a record is a length, its CRC, an event and its CRC
        end = 12 + int.from_bytes(data[:8], "little")
        event, data = Event.FromString(data[12:end]), data[end + 4 :]
        values = {value.tag: value.simple_value for value in event.summary.value}
        dev_losses[event.step] = values["dev/loss"]
    results = load_checkpoints(tiny_run)["l2r-1"].progress.checks
    assert dev_losses == pytest.approx({result.update: result.dev_loss for result in results})


def test_resume_rejects_different_settings_or_data(tiny_run):
    expected = (tiny_run / "run.json").read_bytes()
    with pytest.raises(TrainingError, match="seed=1, not 2"):
        train(tiny_run, replace(TINY_SETTINGS, seed=2), make_lexicon(1500))
    with pytest.raises(TrainingError, match="other data"):
        train(tiny_run, TINY_SETTINGS, make_lexicon(1499, seed=1))
    assert (tiny_run / "run.json").read_bytes() == expected


def test_resume_reports_truncated_checkpoint(tmp_path):
    train(tmp_path, UNTRAINED_SETTINGS, make_lexicon(50))
    path = tmp_path / "r2l-1.safetensors"
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(TrainingError, match=r"r2l-1\.safetensors: corrupt"):
        train(tmp_path, UNTRAINED_SETTINGS, make_lexicon(50))


def test_train_rejects_locked_run_directory(tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(TrainingError, match="another process"):
        train(tmp_path, UNTRAINED_SETTINGS, make_lexicon(50))


def test_train_raises_on_non_finite_loss(tmp_path):
    settings = replace(TINY_SETTINGS, optimizer="adamw", learning_rate=1e9, weight_decay=1e9)
    with pytest.raises(TrainingError, match="NaN"):
        train(tmp_path, settings, make_lexicon(300), device="cpu", threads=1)


@pytest.mark.slow
def test_update_reads_device_scalar_only_to_flush_losses(tmp_path, monkeypatch):
    """On a GPU, every scalar read is a host-device synchronization."""
    scalar_reads = []
    original_run_update = MemberTrainer._run_update

    class ScalarReadRecorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            if "_local_scalar_dense" in str(function):
                scalar_reads.append(function)
            return function(*arguments, **options or {})

    def run_recorded_update(trainer, batch):
        with ScalarReadRecorder():
            original_run_update(trainer, batch)

    monkeypatch.setattr(MemberTrainer, "_run_update", run_recorded_update)
    settings = replace(TINY_SETTINGS, min_updates=51, batch_size=1, direction="l2r")
    train(tmp_path, settings, make_lexicon(30), threads=1)
    assert len(scalar_reads) == 1  # at update 50
