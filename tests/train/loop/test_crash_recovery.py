"""SIGKILL and a full disk leave the last checkpoint and bundle intact."""

import multiprocessing
import random
import resource
import shutil
import signal
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from support.interrupted_training import train_and_block_during_write
from support.synthetic_data import TINY_SETTINGS, make_lexicon

from agree_decode import load
from agree_decode.export.bundle import export
from agree_decode.runtime.formats.corpus import read_pairs
from agree_decode.runtime.formats.files import TextFile
from agree_decode.train.agreement.run import AgreementRun, train
from agree_decode.train.loop.checkpoint import Checkpoint

SETTINGS = replace(TINY_SETTINGS, min_updates=90, check_every=7, dropout=0.2, checkpoint_seconds=0)
PAIRS = make_lexicon(300)
STORED_V1 = Path(__file__).parents[2] / "stored" / "v1"


def list_filenames(directory):
    return {path.name for path in directory.iterdir() if path.suffix != ".lock"}


def count_saved_updates(run_directory):
    paths = run_directory.glob("*.safetensors")
    return sum(Checkpoint.load(path).progress.updates for path in paths)


def kill_and_join(process):
    process.kill()
    process.join()


@contextmanager
def limit_file_size(max_bytes):
    """Simulate a full disk: a write beyond `max_bytes` of any file fails."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, hard_limit))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))


@pytest.fixture(scope="module")
def start_process():
    """A function that runs its first argument in a child process with PyTorch preloaded."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["agree_decode.export.bundle", "torch._dynamo"])

    def start_child(function, *arguments, **options):
        process = context.Process(target=function, args=arguments, kwargs=options)
        process.start()
        return process

    return start_child


@pytest.mark.slow
def test_train_gives_weights_of_uninterrupted_run_after_ten_kills(start_process, tmp_path):
    killed_run, uninterrupted_run = tmp_path / "killed", tmp_path / "uninterrupted"
    marker_path = tmp_path / "blocked"
    process = start_process(train_and_block_during_write, killed_run, marker_path, SETTINGS, PAIRS)
    while process.is_alive() and not marker_path.exists():
        time.sleep(0.01)
    kill_and_join(process)
    assert [path.stat().st_size for path in killed_run.glob(".*.partial")] == [1000]

    generator, saved_update_counts = random.Random(0), []
    for min_update_count in sorted(generator.sample(range(150), 9)):
        process = start_process(train, killed_run, SETTINGS, PAIRS, device="cpu", threads=1)
        while process.is_alive() and count_saved_updates(killed_run) < min_update_count:
            time.sleep(0.01)
        time.sleep(generator.uniform(0, 0.02))  # to kill during an update, a validation or a save
        kill_and_join(process)
        assert process.exitcode == -signal.SIGKILL
        saved_update_counts.append(count_saved_updates(killed_run))
    assert saved_update_counts == sorted(saved_update_counts)

    for run_directory in (killed_run, uninterrupted_run):
        train(run_directory, SETTINGS, PAIRS, device="cpu", threads=1)
    assert list_filenames(killed_run) == list_filenames(uninterrupted_run)
    for filename in ("l2r-1.safetensors", "r2l-1.safetensors"):
        actual = Checkpoint.load(killed_run / filename)
        expected = Checkpoint.load(uninterrupted_run / filename)
        torch.testing.assert_close(actual.weights, expected.weights, atol=0, rtol=0)
        torch.testing.assert_close(actual.best, expected.best, atol=0, rtol=0)


@pytest.mark.slow
def test_export_leaves_valid_bundle_when_killed(start_process, tiny_run, g2p, tmp_path):
    generator = random.Random(0)
    bundle_directory = shutil.copytree(g2p.bundle.directory, tmp_path / "bundle")
    for _ in range(4):
        process = start_process(export, [tiny_run], bundle_directory)
        time.sleep(generator.uniform(0, 0.3))
        kill_and_join(process)
        assert load(bundle_directory).decode(["cat"])[0].text in ("K AE T", "K AH T")
    export([tiny_run], bundle_directory)
    assert list_filenames(bundle_directory) == {
        *list_filenames(tiny_run / "bundle"),
        "NOTICE.txt",
        "description.json",
    }


def test_train_and_export_keep_previous_files_when_disk_is_full(tmp_path, g2p):
    run_directory = shutil.copytree(STORED_V1 / "unfinished", tmp_path / "run")
    settings = AgreementRun.open(run_directory).settings
    pairs = read_pairs(TextFile(STORED_V1 / "train.tsv"))
    initial_update_count = count_saved_updates(run_directory)
    with (
        limit_file_size(2 * (run_directory / "run.json").stat().st_size),
        pytest.raises(OSError, match=r"\.safetensors"),
    ):
        train(run_directory, settings, pairs, device="cpu", threads=1)
    assert count_saved_updates(run_directory) == initial_update_count
    train(run_directory, settings, pairs, device="cpu", threads=1)
    assert count_saved_updates(run_directory) > initial_update_count

    bundle_directory = shutil.copytree(g2p.bundle.directory, tmp_path / "bundle")
    with limit_file_size(1000), pytest.raises(OSError, match=r"\.onnx"):
        export([run_directory], bundle_directory)
    assert load(bundle_directory).decode(["cat"])[0].text == "K AE T"
