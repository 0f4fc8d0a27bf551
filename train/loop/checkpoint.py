"""One member's checkpoint: a safetensors file with the training progress as JSON in its header.

The field names of these dataclasses are stored keys.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from agree_decode.runtime.errors import TrainingError
from agree_decode.runtime.formats.output_files import write_atomic

StateDict = dict[str, Tensor]
_STATE_DICT_FIELDS = ("weights", "best", "optimizer")


@dataclass(frozen=True)
class ValidationResult:
    """One point of the training curves. Losses are in nats per target token."""

    update: int
    epoch: float
    seconds: float
    tokens_per_second: float
    rate: float  # multiplier of the peak learning rate
    train_loss: float
    dev_loss: float
    dev_errors: float | None  # percentage of sources whose greedy output matches no reference
    dev_bleu: float | None = None  # of greedy search, for sentence models


@dataclass
class Progress:
    updates: int = 0
    seconds: float = 0.0
    time_used: float = 0.0  # fraction of the member's time budget under `max_minutes`
    # The next three are sums since the last validation.
    loss: float = 0.0
    tokens: int = 0
    update_seconds: float = 0.0
    checks: list[ValidationResult] = field(default_factory=list)
    finished: bool = False
    patience_start: int = 0  # early stopping ignores the `checks` before this index


@dataclass(frozen=True)
class Checkpoint:
    progress: Progress
    weights: StateDict
    best: StateDict  # the weights at the best validation result; empty before the first
    optimizer: StateDict
    has_checksum: bool = True  # false in run format versions 1 and 2

    def save(self, path: Path) -> None:
        tensors = {
            f"{field_name}/{tensor_name}": tensor.detach().cpu().contiguous().clone()
            for field_name in _STATE_DICT_FIELDS
            for tensor_name, tensor in getattr(self, field_name).items()
        }
        progress_json = json.dumps(asdict(self.progress))
        metadata = {"progress": progress_json, "sha256": _compute_checksum(progress_json, tensors)}
        write_atomic(path, safetensors.torch.save(tensors, metadata))

    @classmethod
    def load(cls, path: Path) -> Checkpoint:
        state_dicts: dict[str, StateDict] = {field_name: {} for field_name in _STATE_DICT_FIELDS}
        try:
            # `safe_open` opens the file twice, and a running trainer may replace it in between.
            file_bytes = path.read_bytes()
            tensors = safetensors.torch.load(file_bytes)
            for key, tensor in tensors.items():
                field_name, tensor_name = key.split("/")
                state_dicts[field_name][tensor_name] = tensor
            header_size = int.from_bytes(file_bytes[:8], "little")
            metadata = json.loads(file_bytes[8 : 8 + header_size])["__metadata__"]
            checksum = metadata.get("sha256")
            if checksum not in (None, _compute_checksum(metadata["progress"], tensors)):
                raise ValueError("the contents do not match the stored checksum")
            progress_fields = json.loads(metadata["progress"])
            results = [ValidationResult(**record) for record in progress_fields.pop("checks")]
            progress = Progress(**progress_fields, checks=results)
            return cls(progress, **state_dicts, has_checksum=checksum is not None)
        except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
            raise TrainingError(f"{path}: corrupt checkpoint: {error}") from error


def _compute_checksum(progress_json: str, tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(progress_json.encode())
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
