"""Two processes under torchrun, with gloo on the loopback interface."""

import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from support.synthetic_data import TINY_SETTINGS, format_set_options, make_lexicon, write_tsv

from agree_decode import export, load
from agree_decode.train.agreement.run import train
from agree_decode.train.loop.checkpoint import Checkpoint

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
LOOPBACK_OPTIONS = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's name for the loopback interface")
def test_distributed_training_resumes_and_matches_single_process(tmp_path):
    # Batches have one or two examples, so a rank's shard is sometimes empty. SGD exposes a wrongly
    # scaled gradient, which an adaptive optimizer would normalize.
    settings = replace(TINY_SETTINGS, optimizer="sgd", learning_rate=0.3, clip_norm=0.0)
    settings = replace(settings, batch_size=2, min_updates=80, check_every=10, select_by="loss")
    settings = replace(settings, patience=99)
    pairs = make_lexicon(60)[:43]
    single_run, distributed_run = tmp_path / "single", tmp_path / "distributed"
    train(single_run, settings, pairs, device="cpu", threads=1)

    argv = [*TORCHRUN, *LOOPBACK_OPTIONS, "-m", "agree_decode.cli", "train", "--device=cpu"]
    argv += ["--train", write_tsv(tmp_path / "train.tsv", pairs), "--output", distributed_run]
    argv += format_set_options(settings)
    process_options = {
        "stderr": subprocess.PIPE,
        "text": True,
        "env": os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
    }
    with subprocess.Popen(argv, **process_options) as process:
        next(line for line in process.stderr if "l2r-1: epoch" in line)
        process.send_signal(signal.SIGTERM)
        process.stderr.read()
    assert 10 <= Checkpoint.load(distributed_run / "l2r-1.safetensors").progress.updates < 80
    resumed = subprocess.run(argv, **process_options)
    assert resumed.returncode == 0, resumed.stderr
    assert resumed.stderr.count("l2r-1: resuming") == resumed.stderr.count("wrote") == 1

    for filename in ("l2r-1.safetensors", "r2l-1.safetensors"):
        expected = Checkpoint.load(single_run / filename)
        actual = Checkpoint.load(distributed_run / filename)
        torch.testing.assert_close(actual.weights, expected.weights, atol=1e-4, rtol=0)
        expected_losses = [result.train_loss for result in expected.progress.checks]
        actual_losses = [result.train_loss for result in actual.progress.checks]
        assert actual_losses == pytest.approx(expected_losses, abs=1e-4)
    export([single_run], single_run / "bundle")
    expected_scores = [pair.score for pair in load(single_run).score(pairs[:5])]
    actual_scores = [pair.score for pair in load(distributed_run).score(pairs[:5])]
    assert actual_scores == pytest.approx(expected_scores, abs=1e-2)
