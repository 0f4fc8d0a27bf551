"""A run directory: `run.json`, with the settings and the task, and one checkpoint per member."""

import json
import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, Self
from zipfile import BadZipFile

import torch
from torch import Tensor

from agree_decode.runtime.arrays import IntArray
from agree_decode.runtime.bundle.directory import MANIFEST_FILENAME
from agree_decode.runtime.datatypes.direction import Direction
from agree_decode.runtime.errors import TrainingError
from agree_decode.runtime.formats.output_files import write_atomic
from agree_decode.train.loop.batch_sampler import BatchSampler
from agree_decode.train.loop.checkpoint import Checkpoint, StateDict
from agree_decode.train.loop.curves import TENSORBOARD_DIRECTORY_NAME
from agree_decode.train.loop.encoded_corpus import CORPUS_DIRECTORY_NAME
from agree_decode.train.networks.base import Dropout, Trainable
from agree_decode.train.settings import TrainingSettings

FORMAT = "agree-decode run"
FORMAT_VERSION = 3
RUN_FILENAME = "run.json"
BUNDLE_DIRECTORY_NAME = "bundle"
# What a run writes after `run.json`.
_RESERVED_PATTERNS = (
    BUNDLE_DIRECTORY_NAME,
    CORPUS_DIRECTORY_NAME,
    TENSORBOARD_DIRECTORY_NAME,
    "*.safetensors",
    "*.curves.jsonl",
)
_MAX_ZEROED_WEIGHTS = 32  # per tensor; training almost never makes a weight exactly 0
_MAX_DECAY_EXPONENT = 50  # beyond e^-50, weight decay could have made unused weights underflow


class MemberName(NamedTuple):
    """Identifies one network of a run. `number` counts from 1 in each direction."""

    direction: Direction
    number: int

    def __str__(self) -> str:
        return f"{self.direction}-{self.number}"


class DevMetrics(NamedTuple):
    loss: float  # per token
    errors: float | None = None  # percent
    bleu: float | None = None


class TrainingObjective(Protocol):
    """The training loop's interface to one member's data and loss."""

    @property
    def train_sampler(self) -> BatchSampler: ...

    @property
    def selects_by_errors(self) -> bool: ...

    def compute_loss(self, network: Any, batch: IntArray, dropout: Dropout) -> Tensor:
        """Compute the loss, summed over the target tokens of `batch`."""

    def compute_dev_metrics(self, network: Any) -> DevMetrics: ...


ObjectiveFactory = Callable[[Direction, torch.device], TrainingObjective]


@dataclass(frozen=True, kw_only=True)
class BaseRun[NetworkT: Trainable](ABC):
    KIND: ClassVar[str]
    directory: Path
    data_sha256: str
    settings: TrainingSettings
    # Digest version 1 hashes the data as JSON, and version 2 as interned text.
    digest_version: int = 2
    invocations: list[dict[str, Any]] = field(default_factory=list)  # see `Provenance.to_json`

    @property
    @abstractmethod
    def members(self) -> list[MemberName]: ...

    @abstractmethod
    def build_network(self, direction: Direction) -> NetworkT: ...

    @abstractmethod
    def _serialize_subclass_fields(self) -> dict[str, Any]: ...

    @abstractmethod
    def _serialize_archives(self) -> dict[str, bytes]:
        """Return the contents of the `.npz` files that belong to `run.json`, by filename."""

    @classmethod
    @abstractmethod
    def from_json(cls, run_directory: Path, record: dict[str, Any]) -> Self: ...

    @classmethod
    def open(cls, run_directory: str | PathLike[str]) -> Self:
        return open_run(run_directory, cls)

    @classmethod
    def open_for_resume(cls, run_directory: Path, settings: TrainingSettings) -> Self | None:
        """Open the run in `run_directory`, if any. Only its `max_minutes` may differ, upward."""
        if not (run_directory / RUN_FILENAME).exists():
            return None
        run = cls.open(run_directory)
        if 0 < run.settings.max_minutes < (settings.max_minutes or math.inf):
            settings = replace(settings, max_minutes=run.settings.max_minutes)
        differences = [
            f"{name}={stored_value}, not {getattr(settings, name)}"
            for name, stored_value in asdict(run.settings).items()
            if stored_value != getattr(settings, name)
        ]
        if differences:
            raise run._make_mismatch_error("; ".join(differences))
        return run

    def validate_data_digest(self, data_sha256: str) -> None:
        if data_sha256 != self.data_sha256:
            raise self._make_mismatch_error("other data")

    def _make_mismatch_error(self, difference: str) -> TrainingError:
        return TrainingError(
            f"{self.directory} contains a run with {difference}: "
            "repeat its command to resume it, or choose another output directory"
        )

    def raise_time_limit(self, max_minutes: float) -> Self:
        """Rescale the checkpoints' time budgets, and reopen the members that the limit ended."""
        for member in self.members:
            if self.get_checkpoint_path(member).exists():
                checkpoint = self.load_checkpoint(member)
                progress = checkpoint.progress
                if progress.finished and progress.time_used < 1:
                    continue
                progress.finished = False
                progress.time_used *= self.settings.max_minutes / (max_minutes or math.inf)
                # The learning rate rises again, so the dev loss first gets worse.
                progress.patience_start = len(progress.checks)
                checkpoint.save(self.get_checkpoint_path(member))
        return replace(self, settings=replace(self.settings, max_minutes=max_minutes))

    def create(self) -> None:
        """Write the files of a new run. An identical archive is from a killed earlier attempt."""
        for filename, content in self._serialize_archives().items():
            path = self.directory / filename
            if path.exists() and path.read_bytes() != content:
                raise _make_foreign_file_error(path)
            write_atomic(path, content)
        self.save()

    def save(self) -> None:
        record = {
            "format": FORMAT,
            "version": FORMAT_VERSION,
            "kind": self.KIND,
            "settings": asdict(self.settings),
            "data_sha256": self.data_sha256,
            "digest_version": self.digest_version,
            "invocations": self.invocations,
            **self._serialize_subclass_fields(),
        }
        record_json = json.dumps(record, ensure_ascii=False, indent=1)
        write_atomic(self.directory / RUN_FILENAME, record_json.encode())

    def get_checkpoint_path(self, member: MemberName) -> Path:
        return self.directory / f"{member}.safetensors"

    def build_initial_network(self, member: MemberName) -> NetworkT:
        """Build the network of `member` as it is before the first update."""
        return self.build_network(member.direction)

    def load_network(self, member: MemberName, weights: StateDict | None = None) -> NetworkT:
        """Build the network of `member` with `weights`, or with its initial weights if None."""
        if weights is None:
            return self.build_initial_network(member)
        network = self.build_network(member.direction)
        try:
            network.load_state_dict(weights)
        except RuntimeError as error:
            raise TrainingError(
                f"{self.get_checkpoint_path(member)}: "
                f"the weights do not match the network that {RUN_FILENAME} describes"
            ) from error
        return network

    def load_checkpoint(self, member: MemberName) -> Checkpoint:
        """Load a checkpoint. If it has no checksum, check it for zeroed blocks instead."""
        path = self.get_checkpoint_path(member)
        checkpoint = Checkpoint.load(path)
        peak_rate = max(self.settings.learning_rate, self.settings.matrix_learning_rate)
        decay_exponent = checkpoint.progress.updates * peak_rate * self.settings.weight_decay
        if checkpoint.has_checksum or decay_exponent > _MAX_DECAY_EXPONENT:
            return checkpoint
        initial_weights = self.build_network(member.direction).state_dict()
        for name, tensor in [*checkpoint.weights.items(), *checkpoint.best.items()]:
            initial_tensor = initial_weights.get(name)
            if initial_tensor is None or initial_tensor.shape != tensor.shape:
                continue  # `load_network` reports it
            if ((tensor == 0) & (initial_tensor != 0)).sum() > _MAX_ZEROED_WEIGHTS:
                raise TrainingError(f"{path}: corrupt checkpoint: part of {name} is zeroed")
        return checkpoint

    def load_best_network(self, member: MemberName) -> NetworkT:
        """Load the weights with the best validation result, or the latest before any validation."""
        path = self.get_checkpoint_path(member)
        if not path.exists():
            raise TrainingError(f"{path}: no checkpoint yet: run the train command again")
        checkpoint = self.load_checkpoint(member)
        return self.load_network(member, checkpoint.best or checkpoint.weights)


def validate_run_directory(run_directory: Path) -> None:
    """Raise `TrainingError` if a run in `run_directory` would replace or be hidden by a file."""
    if (run_directory / MANIFEST_FILENAME).exists():
        raise TrainingError(
            f"{run_directory} contains {MANIFEST_FILENAME}, which would be loaded instead of the "
            "new model: choose another output directory"
        )
    if not (run_directory / RUN_FILENAME).exists():
        for pattern in _RESERVED_PATTERNS:
            for path in run_directory.glob(pattern):
                raise _make_foreign_file_error(path)


def _make_foreign_file_error(path: Path) -> TrainingError:
    return TrainingError(
        f"{path.parent} contains {path.name} but no {RUN_FILENAME}: choose another output directory"
    )


def read_archive[ValueT](path: Path, read: Callable[[Path], ValueT]) -> ValueT:
    """Call `read` on one of a run's `.npz` files, whose members have CRC checksums."""
    try:
        return read(path)
    except (BadZipFile, EOFError, OSError, TypeError, ValueError, zlib.error) as error:
        raise TrainingError(f"{path}: corrupt or missing archive: {error}") from error


def open_run[RunT: BaseRun[Any]](
    run_directory: str | PathLike[str], *run_types: type[RunT]
) -> RunT:
    """Read `run.json` as the one of `run_types` that has its kind."""
    path = Path(run_directory) / RUN_FILENAME
    run_type_by_kind = {run_type.KIND: run_type for run_type in run_types}
    if not path.is_file():
        raise TrainingError(f"{run_directory}: not a training run: it has no {RUN_FILENAME}")
    try:
        record = json.loads(path.read_bytes())
        if record["version"] > FORMAT_VERSION:
            raise TrainingError(f"{path}: written by a newer release: upgrade agree-decode")
        if record["kind"] not in run_type_by_kind:
            expected_kinds = " or ".join(run_type_by_kind)
            raise TrainingError(
                f"{run_directory}: this is a run of kind {record['kind']}, not {expected_kinds}"
            )
        return replace(
            run_type_by_kind[record["kind"]].from_json(Path(run_directory), record),
            digest_version=record.get("digest_version", 1),
            invocations=record.get("invocations", []),
        )
    except (KeyError, TypeError, ValueError) as error:
        raise TrainingError(f"{path}: corrupt run: {error!r}") from error
