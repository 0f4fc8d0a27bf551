import signal
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pytest
from support.synthetic_data import TINY_SETTINGS, format_set_options, make_lexicon, write_tsv

from agree_decode.train.loop.checkpoint import Checkpoint


@pytest.mark.slow
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_train_saves_checkpoint_on_signal_and_resumes(run_cli, tmp_path, signal_number):
    train_path = write_tsv(tmp_path / "train.tsv", make_lexicon(1500))
    run_directory = tmp_path / "run"
    arguments = ["train", f"--train={train_path}", f"--output={run_directory}", "--device=cpu"]
    arguments += format_set_options(replace(TINY_SETTINGS, min_updates=400))
    # A shell makes its background jobs ignore SIGINT, and child processes inherit that.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        [sys.executable, "-m", "agree_decode.cli", *arguments],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=restore_sigint,
    ) as process:
        next(message for message in process.stderr if "l2r-1: epoch" in message)
        process.send_signal(signal_number)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 128 + signal_number
    assert 50 <= Checkpoint.load(run_directory / "l2r-1.safetensors").progress.updates < 400
    assert "l2r-1: resuming" in run_cli(*arguments).stderr
    assert (
        run_cli("decode", "--model", run_directory / "bundle", stdin="Tax").stdout == "T AH K S\n"
    )
