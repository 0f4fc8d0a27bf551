"""Trains a scorer: a bilingual RNN for each of its directions."""

import logging
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from agree_decode.runtime.bundle.directory import compute_file_digest
from agree_decode.runtime.bundle.manifest import compute_json_digest
from agree_decode.runtime.bundle.scorer_manifest import ScorerTask
from agree_decode.runtime.datatypes.device import DeviceOptions
from agree_decode.runtime.datatypes.direction import DIRECTIONS, Direction
from agree_decode.runtime.errors import TrainingError
from agree_decode.runtime.formats.corpus import Segment
from agree_decode.runtime.scorer.source_tables import SourceTables
from agree_decode.train.dev_split import select_dev_items
from agree_decode.train.loop.checkpoint import StateDict
from agree_decode.train.loop.encoded_corpus import CorpusArrays
from agree_decode.train.loop.launcher import train_run
from agree_decode.train.loop.provenance import Provenance
from agree_decode.train.loop.run_directory import (
    BaseRun,
    MemberName,
    ObjectiveFactory,
    read_archive,
)
from agree_decode.train.networks.scorer import BilingualRNN
from agree_decode.train.scorer.corpus import EncodedPassages, InternedSegments
from agree_decode.train.scorer.data import (
    learn_tables,
    learn_task,
)
from agree_decode.train.scorer.objective import PassageBatchSampler, ScorerObjective
from agree_decode.train.settings import ScorerSettings

_TABLES_FILENAME = "tables.npz"
_VERIFICATION_SAMPLE_COUNT = 12
# A run must have the same values of these as the language model that initializes it.
_INHERITED_SETTINGS = ("direction", "cell", "embedding_size", "hidden_size", "classes")
# The values under which a run was trained if its `run.json` predates the setting.
_LEGACY_SETTINGS: dict[str, Any] = {
    "word_rate_factor": 1.0,
    "empties_bag": True,
    "context_at": "input",
    "source_subwords": 0,
    "centred": False,
}
_logger = logging.getLogger("agree_decode")


@dataclass(frozen=True, kw_only=True)
class ScorerRun(BaseRun[BilingualRNN]):
    KIND = "scorer"
    settings: ScorerSettings
    task: ScorerTask
    tables: SourceTables
    samples: list[Segment]  # from the dev set; export verifies the graphs on these
    initial_weights: dict[Direction, StateDict] = field(default_factory=dict)  # not stored

    @property
    def members(self) -> list[MemberName]:
        return [
            MemberName(direction, 1)
            for direction in DIRECTIONS
            if self.task.direction in (direction, "both")
        ]

    def build_network(self, direction: Direction) -> BilingualRNN:
        network = BilingualRNN(self.settings, replace(self.task, direction=direction))
        network.load_state_dict(self.initial_weights.get(direction, {}), strict=False)
        return network

    def _serialize_subclass_fields(self) -> dict[str, Any]:
        return {"task": asdict(self.task), "samples": self.samples}

    def _serialize_archives(self) -> dict[str, bytes]:
        return {_TABLES_FILENAME: self.tables.to_bytes()}

    @classmethod
    def from_json(cls, run_directory: Path, record: dict[str, Any]) -> Self:
        return cls(
            directory=run_directory,
            data_sha256=record["data_sha256"],
            settings=ScorerSettings(**{**_LEGACY_SETTINGS, **record["settings"]}),
            task=ScorerTask(**record["task"]),
            tables=read_archive(run_directory / _TABLES_FILENAME, SourceTables.from_file),
            samples=[Segment(*sample) for sample in record["samples"]],
        )


def train_scorer(
    run_directory: str | PathLike[str],
    settings: ScorerSettings,
    segments: Iterable[Segment],
    dev: Iterable[Segment] | None = None,
    *,
    init: str | PathLike[str] | None = None,
    device: str = "auto",
    threads: int | None = None,
    mixed_precision: bool | None = None,
    provenance: Provenance | None = None,
) -> ScorerRun:
    """Train a scorer in `run_directory`, or resume its run, without exporting it.

    `init` is the run directory of a language model that supplies the initial weights. For the
    `less-one` context, `segments` are word-aligned first if none has links.
    """
    initial_run = None if init is None else ScorerRun.open(init)
    return train_run(
        ScorerRun,
        _ScorerRunBuilder(Path(run_directory), settings, segments, dev, initial_run, threads),
        DeviceOptions(device=device, threads=threads),
        mixed_precision=mixed_precision,
        provenance=provenance,
    )


@dataclass(frozen=True)
class _ScorerRunBuilder:
    directory: Path
    settings: ScorerSettings
    segments: Iterable[Segment]
    dev: Iterable[Segment] | None
    initial_run: ScorerRun | None
    threads: int | None

    @property
    def initial_run_digest(self) -> str | None:
        return compute_json_digest(self._initial_digests) if self.initial_run else None

    @cached_property
    def _initial_digests(self) -> list[str]:
        if (run := self.initial_run) is None:
            return []
        return [compute_file_digest(run.get_checkpoint_path(member)) for member in run.members]

    def encode_corpus(self, stored_run: ScorerRun | None) -> tuple[ScorerRun, CorpusArrays]:
        settings = self.settings
        corpus, dev_corpus, data_sha256 = self._read_data(
            stored_run.digest_version if stored_run else 2
        )
        if stored_run is not None:
            stored_run.validate_data_digest(data_sha256)
        if settings.context == "less-one" and not corpus.has_links.any():
            corpus = corpus.align(self.threads)
        corpus, passage_indices = corpus.group_passages(settings)
        if dev_corpus is None:
            is_dev = select_dev_items(passage_indices, "sentences or documents")
            dev_corpus = corpus.take_rows(np.flatnonzero(is_dev))
            corpus = corpus.take_rows(np.flatnonzero(~is_dev))
            passage_indices, dev_passage_indices = passage_indices[~is_dev], passage_indices[is_dev]
        else:
            dev_corpus, dev_passage_indices = dev_corpus.group_passages(settings)

        task = stored_run.task if stored_run else learn_task(corpus, settings)
        passages = corpus.encode(task, passage_indices)
        dev_passages = dev_corpus.encode(task, dev_passage_indices)
        _logger.info("encoded %d training sentences", len(passage_indices))
        sample_indices = dev_passages.passage_bounds[:-1][:_VERIFICATION_SAMPLE_COUNT]
        run = stored_run or ScorerRun(
            directory=self.directory,
            data_sha256=data_sha256,
            settings=settings,
            task=task,
            tables=learn_tables(task, passages, settings.topics),
            samples=list(map(dev_corpus.get_segment, sample_indices.tolist())),
        )
        if self.initial_run is not None:
            _validate_initial_run(self.initial_run, run)
        return run, {**passages.to_arrays("train"), **dev_passages.to_arrays("dev")}

    def attach_corpus(
        self, run: ScorerRun, arrays: CorpusArrays
    ) -> tuple[ScorerRun, ObjectiveFactory]:
        if self.initial_run is not None:
            run = replace(run, initial_weights=_load_language_model_weights(self.initial_run))
        train_sampler, dev_sampler = (
            PassageBatchSampler(EncodedPassages.from_arrays(prefix, arrays), run.settings)
            for prefix in ("train", "dev")
        )
        objective = ScorerObjective(run.tables, train_sampler, dev_sampler)
        return run, lambda _direction, _device: objective

    def _read_data(
        self, digest_version: int
    ) -> tuple[InternedSegments, InternedSegments | None, str]:
        """Return the training sentences, the dev sentences if any, and their digest."""
        segments = list(self.segments) if digest_version == 1 else self.segments
        dev_segments = None if self.dev is None else list(self.dev)
        corpus = InternedSegments.from_segments(segments)
        dev_corpus = None if dev_segments is None else InternedSegments.from_segments(dev_segments)
        digest_inputs: list[object]
        if digest_version == 1:
            digest_inputs = [segments, dev_segments, next(iter(self._initial_digests), None)]
        else:
            dev_digest = dev_corpus and dev_corpus.compute_digest()
            digest_inputs = [corpus.compute_digest(), dev_digest, self.initial_run_digest]
        return corpus, dev_corpus, compute_json_digest(digest_inputs)


def _validate_initial_run(initial_run: ScorerRun, run: ScorerRun) -> None:
    prefix = f"init={str(initial_run.directory)!r} (--init) cannot initialize this run"
    for name in _INHERITED_SETTINGS:
        initial_value, value = getattr(initial_run.settings, name), getattr(run.settings, name)
        if initial_value != value:
            raise TrainingError(f"{prefix}: it has {name}={initial_value}, not {value}")
    if initial_run.task.target_words != run.task.target_words:
        raise TrainingError(f"{prefix}: it has a different target vocabulary")


def _load_language_model_weights(run: ScorerRun) -> dict[Direction, StateDict]:
    """Load each member's best weights, except the source embedding and the source readout."""
    return {
        member.direction: {
            name: tensor
            for name, tensor in run.load_best_network(member).state_dict().items()
            if not name.startswith("source_")
        }
        for member in run.members
    }
