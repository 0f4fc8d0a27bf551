"""Writes a member's validation results as JSON lines and as TensorBoard events."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import RecordWriter

from agree_decode.runtime.formats.output_files import write_atomic
from agree_decode.train.loop.checkpoint import ValidationResult

TENSORBOARD_DIRECTORY_NAME = "tensorboard"
_TAG_BY_FIELD = {
    "train_loss": "train/loss",
    "rate": "train/lr_factor",
    "tokens_per_second": "train/tokens_per_second",
    "dev_loss": "dev/loss",
    "dev_errors": "dev/errors",
    "dev_bleu": "dev/bleu",
}


class CurveWriter:
    def __init__(self, run_directory: Path, member_name: str) -> None:
        self._curves_path = run_directory / f"{member_name}.curves.jsonl"
        self._event_directory = run_directory.resolve() / TENSORBOARD_DIRECTORY_NAME / member_name
        self._event_writer: RecordWriter | None = None

    def write_results(self, results: Sequence[ValidationResult]) -> None:
        """Replace the JSON lines with `results`, and append an event for the last of them."""
        lines = [json.dumps(asdict(result)) + "\n" for result in results]
        write_atomic(self._curves_path, "".join(lines).encode())

        if self._event_writer is None:
            # A resumed run starts a file that sorts after the earlier ones.
            self._event_directory.mkdir(parents=True, exist_ok=True)
            event_path = self._event_directory / f"events.out.tfevents.{len(results):06d}"
            self._event_writer = RecordWriter(str(event_path))
        values = [
            Summary.Value(tag=tag, simple_value=value)
            for field_name, tag in _TAG_BY_FIELD.items()
            if (value := getattr(results[-1], field_name)) is not None
        ]
        event = Event(wall_time=time.time(), step=results[-1].update, summary=Summary(value=values))
        self._event_writer.write(event.SerializeToString())
        self._event_writer.flush()

    def close(self) -> None:
        if self._event_writer is not None:
            self._event_writer.close()
