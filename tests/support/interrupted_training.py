"""The target of a child process, which cannot import functions from test modules."""

import os
import time

from agree_decode.train.agreement.run import train


def train_and_block_during_write(run_directory, marker_path, *arguments):
    """Train until a second checkpoint is partly written, create `marker_path`, and block."""
    original_fsync = os.fsync

    def block_in_fsync(descriptor):
        has_checkpoint = any(run_directory.glob("*.safetensors"))
        if has_checkpoint and any(run_directory.glob(".*.safetensors.*.partial")):
            os.ftruncate(descriptor, 1000)
            marker_path.touch()
            time.sleep(60)
        original_fsync(descriptor)

    os.fsync = block_in_fsync
    train(run_directory, *arguments, device="cpu", threads=1)
