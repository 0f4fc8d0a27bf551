"""Trains an agreement model: networks for both directions, on the same pairs."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

from agree_decode.runtime.agreement.analogies import Analogies
from agree_decode.runtime.bundle.agreement_manifest import Task
from agree_decode.runtime.bundle.manifest import compute_json_digest
from agree_decode.runtime.datatypes.device import DeviceOptions
from agree_decode.runtime.datatypes.direction import DIRECTIONS, Direction
from agree_decode.runtime.errors import TrainingError
from agree_decode.runtime.formats.corpus import Pair
from agree_decode.runtime.validation import validate_text_pairs
from agree_decode.train.agreement.augmentation import build_concatenated_examples
from agree_decode.train.agreement.batches import PairBatchSampler
from agree_decode.train.agreement.corpus import Example, ExampleArrays, InternedPairs
from agree_decode.train.agreement.data import (
    encode_pairs,
    learn_task,
    split_dev,
)
from agree_decode.train.agreement.dev_bleu import GreedyBleu
from agree_decode.train.agreement.diagnosis import diagnose_failure, validate_dev_spacing
from agree_decode.train.agreement.fine_tuning import (
    copy_weights,
    extend_task,
    validate_inherited_settings,
)
from agree_decode.train.agreement.letter_alignment import AlignedWords, align_letters
from agree_decode.train.agreement.objective import PairObjective
from agree_decode.train.loop.encoded_corpus import CorpusArrays, pack_rows, unpack_rows
from agree_decode.train.loop.launcher import train_run
from agree_decode.train.loop.provenance import Provenance
from agree_decode.train.loop.run_directory import (
    BaseRun,
    MemberName,
    ObjectiveFactory,
    read_archive,
)
from agree_decode.train.networks import Network, build_network
from agree_decode.train.settings import Settings

_ALIGNED_WORDS_FILENAME = "words.npz"
_FAILURE_ERROR_RATE = 95  # percent
# The values under which a run was trained if its `run.json` predates the setting.
_LEGACY_SETTINGS: dict[str, Any] = {
    "word_rate_factor": 1.0,
    "analogies": 0,
    "attention_window": 0.0,
    "joined_words": 0.0,
    "max_frontier": 256,
}
_logger = logging.getLogger("agree_decode")


@dataclass(frozen=True, kw_only=True)
class AgreementRun(BaseRun[Network]):
    KIND = "agreement"
    settings: Settings
    task: Task
    dev: list[Pair]  # export verifies the graphs and tunes the search defaults on these
    aligned_words: AlignedWords | None = None  # None unless `settings.uses_analogies`
    fine_tuned: bool = False
    initial_run: AgreementRun | None = None  # supplies the initial weights; not stored

    @cached_property
    def analogies(self) -> Analogies | None:
        if self.aligned_words is None:
            return None
        source_vocabulary_size = len(self.task.source.vocabulary)
        return self.aligned_words.build_index(source_vocabulary_size, self.settings.analogies)

    @property
    def members(self) -> list[MemberName]:
        numbers = range(1, self.settings.ensemble + 1)
        return [
            MemberName(direction, number)
            for number in numbers
            for direction in DIRECTIONS
            if self.settings.direction in (direction, "both")
        ]

    def build_network(self, direction: Direction) -> Network:
        network = build_network(
            self.settings,
            source_vocabulary_size=len(self.task.source.vocabulary),
            target_vocabulary_size=len(self.task.target.vocabulary),
            analogies=self.analogies,
        )
        network.is_right_to_left = direction == "r2l"
        return network

    def build_initial_network(self, member: MemberName) -> Network:
        network = self.build_network(member.direction)
        if self.initial_run is not None:
            # A larger ensemble cycles through the initial run's members.
            number = 1 + (member.number - 1) % self.initial_run.settings.ensemble
            trained_network = self.initial_run.load_best_network(member._replace(number=number))
            copy_weights(trained_network.state_dict(), network)
        return network

    def find_failure(self) -> str | None:
        """Return a message with the probable cause if a finished run has learned nothing."""
        results = self.load_checkpoint(self.members[0]).progress.checks
        min_error_rate = min(result.dev_errors or 0 for result in results)
        # Sentence models select by loss: even a good one rarely matches a reference exactly.
        if min_error_rate < _FAILURE_ERROR_RATE or self.settings.select_by != "errors":
            return None
        return (
            f"the dev errors stayed at {min_error_rate:.0f}%, so the model is unusable: "
            f"{diagnose_failure(self.task, self.dev)}"
        )

    def _serialize_archives(self) -> dict[str, bytes]:
        if self.aligned_words is None:
            return {}
        return {_ALIGNED_WORDS_FILENAME: self.aligned_words.to_bytes()}

    def _serialize_subclass_fields(self) -> dict[str, Any]:
        return {"fine_tuned": self.fine_tuned, "task": self.task.to_json(), "dev": self.dev}

    @classmethod
    def from_json(cls, run_directory: Path, record: dict[str, Any]) -> Self:
        settings = Settings(**{**_LEGACY_SETTINGS, **record["settings"]})
        aligned_words = None
        if settings.uses_analogies:
            aligned_words = read_archive(run_directory / _ALIGNED_WORDS_FILENAME, AlignedWords.load)
        return cls(
            directory=run_directory,
            data_sha256=record["data_sha256"],
            settings=settings,
            task=Task.from_json(record["task"]),
            dev=[Pair(*pair) for pair in record["dev"]],
            aligned_words=aligned_words,
            fine_tuned=record.get("fine_tuned", False),
        )


def train(
    run_directory: str | PathLike[str],
    settings: Settings,
    pairs: Iterable[tuple[str, str]],
    dev: Iterable[tuple[str, str]] | None = None,
    *,
    init: str | PathLike[str] | None = None,
    device: str = "auto",
    threads: int | None = None,
    mixed_precision: bool | None = None,
    provenance: Provenance | None = None,
) -> AgreementRun:
    """Train an agreement model, or resume its run, without exporting it.

    Args:
        run_directory: The directory for `run.json` and the checkpoints.
        settings: The training settings.
        pairs: The (source, target) training pairs.
        dev: The dev pairs. None holds out 5% of the training sources, at most 2,000.
        init: The directory of a trained run to fine-tune. `settings` must have its text rules and
            network sizes.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        threads: The number of CPU threads. None uses all available cores.
        mixed_precision: Whether to compute in 16 bits. None enables it on CUDA only.
        provenance: The command and the files that the pairs are from, for `run.json`. With it, a
            resumed run does not read the pairs if the files are unchanged.

    Returns:
        The finished run.

    Raises:
        InputError: The data has no valid pair, has too few sources to hold out a dev set, or is
            not segmented as `source_unit` and `target_unit` require.
        OptionError: `device` is malformed, or the CPU does not support mixed precision.
        DeviceError: `device` is unavailable.
        TrainingError: `run_directory` is locked or contains a different run, `init` is
            incompatible, or the loss diverged.
    """
    directory = Path(run_directory)
    initial_run = None
    if init is not None:
        initial_run = AgreementRun.open(init)
        validate_inherited_settings(initial_run.settings, settings)
        if initial_run.directory.resolve() == directory.resolve():
            raise TrainingError(f"{directory}: the output directory must differ from init (--init)")
    return train_run(
        AgreementRun,
        _AgreementRunBuilder(directory, settings, pairs, dev, initial_run),
        DeviceOptions(device=device, threads=threads),
        mixed_precision=mixed_precision,
        provenance=provenance,
    )


@dataclass(frozen=True)
class _AgreementRunBuilder:
    directory: Path
    settings: Settings
    pairs: Iterable[tuple[str, str]]
    dev: Iterable[tuple[str, str]] | None
    initial_run: AgreementRun | None

    @property
    def initial_run_digest(self) -> str | None:
        return self.initial_run.data_sha256 if self.initial_run else None

    def encode_corpus(self, stored_run: AgreementRun | None) -> tuple[AgreementRun, CorpusArrays]:
        settings, initial_run = self.settings, self.initial_run
        corpus, dev_corpus, data_sha256 = self._read_data(
            stored_run.digest_version if stored_run else 2
        )
        if stored_run is not None:
            stored_run.validate_data_digest(data_sha256)
            task = stored_run.task
        else:
            task = learn_task(corpus, settings, initial_run.task if initial_run else None)
            validate_dev_spacing(corpus, dev_corpus)
            if initial_run is not None:
                task = extend_task(initial_run.task, task)
        examples = corpus.encode(task, "training")
        _logger.info("encoded %d training pairs", len(examples))
        arrays = pack_rows("sources", examples.sources) | pack_rows("targets", examples.targets)
        if stored_run is not None:
            return stored_run, arrays
        aligned_words = None
        if settings.uses_analogies:
            valid_examples = list(examples.select_valid(task.limits.max_source))
            aligned_words = _align_examples(valid_examples, initial_run)
        run = AgreementRun(
            directory=self.directory,
            data_sha256=data_sha256,
            settings=settings,
            task=task,
            dev=dev_corpus.sample_pairs(len(dev_corpus)),
            aligned_words=aligned_words,
            fine_tuned=initial_run is not None,
        )
        return run, arrays

    def attach_corpus(
        self, run: AgreementRun, arrays: CorpusArrays
    ) -> tuple[AgreementRun, ObjectiveFactory]:
        settings, task = run.settings, run.task
        examples = ExampleArrays(unpack_rows("sources", arrays), unpack_rows("targets", arrays))
        examples = examples.select_valid(task.limits.max_source)
        dev_examples = ExampleArrays.from_examples(encode_pairs(task, run.dev, "dev"))
        augmentation_sets = []
        if task.reads_single_words and settings.joined_words:
            augmentation_sets = build_concatenated_examples(
                task, list(examples), settings.joined_words
            )
        batch_limits = settings.batch_size, settings.batch_tokens
        is_sentence_model = task.translates_words and settings.select_by == "loss"
        build_objective = partial(
            PairObjective,
            settings,
            PairBatchSampler(examples, *batch_limits, augmentation_sets),
            PairBatchSampler(dev_examples, *batch_limits),
            GreedyBleu(task, run.dev) if is_sentence_model else None,
        )
        return replace(run, initial_run=self.initial_run), build_objective

    def _read_data(self, digest_version: int) -> tuple[InternedPairs, InternedPairs, str]:
        """Return the training pairs, the dev pairs, and their digest."""
        units = self.settings.source_unit, self.settings.target_unit
        pairs: Iterable[tuple[str, str]] = validate_text_pairs(self.pairs)
        if digest_version == 1:
            pairs = list(pairs)
        dev_pairs = None if self.dev is None else list(validate_text_pairs(self.dev))
        corpus = InternedPairs.from_pairs(pairs, *units)
        dev_corpus = None if dev_pairs is None else InternedPairs.from_pairs(dev_pairs, *units)
        indices, dev_indices = split_dev(corpus, dev_corpus, self.settings)
        corpus, dev_corpus = (
            corpus.take_rows(indices),
            (dev_corpus or corpus).take_rows(dev_indices),
        )

        digest_inputs: list[object]
        if isinstance(pairs, list):
            digest_inputs = [
                [pairs[index] for index in indices],
                [(dev_pairs or pairs)[index] for index in dev_indices],
            ]
        else:
            sides = corpus.sources, corpus.targets, dev_corpus.sources, dev_corpus.targets
            digest_inputs = [texts.compute_digest() for texts in sides]
        if self.initial_run_digest:
            digest_inputs.append(self.initial_run_digest)
        return corpus, dev_corpus, compute_json_digest(digest_inputs)


def _align_examples(examples: list[Example], initial_run: AgreementRun | None) -> AlignedWords:
    """Align `examples`, and those words of `initial_run` whose sources are not among them."""
    if initial_run is None or initial_run.aligned_words is None:
        return align_letters(examples)
    new_sources = {tuple(example.source) for example in examples}
    inherited_examples = [
        example
        for example in initial_run.aligned_words.to_examples()
        if tuple(example.source) not in new_sources
    ]
    return align_letters(examples + inherited_examples)
