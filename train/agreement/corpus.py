"""Training pairs as arrays: interned text before tokenization, and token ids after it."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from agree_decode.runtime.arrays import IntArray, RaggedArray
from agree_decode.runtime.bundle.agreement_manifest import Task
from agree_decode.runtime.errors import InputError
from agree_decode.runtime.formats.corpus import Pair
from agree_decode.runtime.text.normalization import Unit
from agree_decode.train.interned_texts import (
    InternedTexts,
    TextInterner,
    get_row,
    iter_blocks_with_progress,
)

_logger = logging.getLogger("agree_decode")


class Example(NamedTuple):
    source: list[int]
    target: list[int]  # in reading order, without EOS


@dataclass(frozen=True)
class ExampleArrays:
    sources: RaggedArray
    targets: RaggedArray

    @classmethod
    def from_examples(cls, examples: Sequence[Example]) -> Self:
        return cls(
            RaggedArray.from_sequences([example.source for example in examples]),
            RaggedArray.from_sequences([example.target for example in examples]),
        )

    def __len__(self) -> int:
        return len(self.sources.lengths)

    def __iter__(self) -> Iterator[Example]:
        for index in range(len(self)):
            yield Example(get_row(self.sources, index), get_row(self.targets, index))

    def select_valid(self, max_length: int) -> ExampleArrays:
        """Select the examples that have between 1 and `max_length` tokens on both sides."""
        lengths = np.stack([self.sources.lengths, self.targets.lengths])
        indices = np.flatnonzero(((lengths > 0) & (lengths <= max_length)).all(axis=0))
        return ExampleArrays(self.sources.take_rows(indices), self.targets.take_rows(indices))


@dataclass(frozen=True)
class InternedPairs:
    sources: InternedTexts
    targets: InternedTexts

    @classmethod
    def from_pairs(
        cls,
        pairs: Iterable[tuple[str, str]],
        source_unit: Unit = "characters",
        target_unit: Unit = "characters",
    ) -> Self:
        """Intern the words of each side, or its whole texts if the space is one of its symbols."""
        interners = TextInterner(), TextInterner()
        splitters = [
            _keep_whole_text if unit == "characters" else str.split
            for unit in (source_unit, target_unit)
        ]
        for block in iter_blocks_with_progress(pairs):
            sides = zip(*block, strict=True)
            for interner, split_text, texts in zip(interners, splitters, sides, strict=True):
                interner.add_texts(list(map(split_text, texts)))
        return cls(*(interner.build_texts() for interner in interners))

    def __len__(self) -> int:
        return len(self.sources)

    def take_rows(self, indices: IntArray) -> InternedPairs:
        return InternedPairs(self.sources.take_rows(indices), self.targets.take_rows(indices))

    def sample_pairs(self, max_count: int) -> list[Pair]:
        """Return at most `max_count` evenly spaced pairs."""
        sides = self.sources.sample_texts(max_count), self.targets.sample_texts(max_count)
        return list(map(Pair, *sides, strict=True))

    def find_complete_rows(self, split_name: str) -> IntArray:
        """Return the indices of the pairs that have both a source and a target."""
        has_source, has_target = self.sources.rows.lengths > 0, self.targets.rows.lengths > 0
        if not (has_source & has_target).any():
            raise InputError(f"the {split_name} data has no pair with both a source and a target")
        if skipped_count := np.count_nonzero(has_source != has_target):
            _logger.warning("skipped %d %s pairs with an empty side", skipped_count, split_name)
        return np.flatnonzero(has_source & has_target)

    def encode(self, task: Task, split_name: str) -> ExampleArrays:
        """Tokenize all pairs, and log how many of them `ExampleArrays.select_valid` skips."""
        examples = ExampleArrays(
            self.sources.encode(lambda word: task.source.encode_source(word).ids),
            self.targets.encode(lambda word: task.target.encode(word).ids),
        )
        max_length = task.limits.max_source
        valid_count = len(examples.select_valid(max_length))
        if not valid_count:
            raise InputError(
                f"no {split_name} pair has between 1 and max_length ({max_length}) tokens "
                "on both sides"
            )
        if valid_count < len(examples):
            _logger.warning(
                "skipped %d %s pairs: a side has no known token, or over max_length (%d) tokens",
                len(examples) - valid_count,
                split_name,
                max_length,
            )
        return examples


def _keep_whole_text(text: str) -> list[str]:
    return [text] if text.strip() else []
