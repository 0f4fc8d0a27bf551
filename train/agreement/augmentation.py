"""Concatenates training words, so that a network learns to align sources longer than any word."""

import random
from collections.abc import Sequence
from itertools import chain

import numpy as np

from agree_decode.runtime.bundle.agreement_manifest import Task
from agree_decode.runtime.text.stress import demote_primary_stress
from agree_decode.train.agreement.corpus import Example

_EXAMPLE_SET_COUNT = 16
# The maximum concatenated length is the greater of a constant and a multiple of a long word's.
_BASE_MAX_LENGTH = 50
_LONG_WORD_MULTIPLE = 3
_LONG_WORD_QUANTILE = 0.99


def build_concatenated_examples(
    task: Task, examples: Sequence[Example], fraction: float
) -> list[list[Example]]:
    """Build sets of concatenated examples, for use in successive epochs.

    Each set has about `fraction` times as many source letters as `examples`. All sets have the
    same source lengths, so that every epoch has the same number of batches.
    """
    generator = random.Random(0)
    source_lengths = [len(example.source) for example in examples]
    length_plans = _sample_part_lengths(source_lengths, fraction, task.limits.max_source, generator)
    if not length_plans:
        return []

    examples_by_length: dict[int, list[Example]] = {}
    for example in examples:
        examples_by_length.setdefault(len(example.source), []).append(example)
    token_to_id = task.target.vocabulary.token_to_id
    demoted_ids = {
        token_id: token_to_id.get(demote_primary_stress(symbol), token_id)
        for symbol, token_id in token_to_id.items()
    }

    def sample_concatenation(part_lengths: list[int]) -> Example:
        parts = [generator.choice(examples_by_length[length]) for length in part_lengths]
        # A word has one primary stress, so only the last part keeps it.
        target_prefix = [
            demoted_ids.get(token_id, token_id) for part in parts[:-1] for token_id in part.target
        ]
        source = list(chain.from_iterable(part.source for part in parts))
        return Example(source, target_prefix + parts[-1].target)

    return [list(map(sample_concatenation, length_plans)) for _ in range(_EXAMPLE_SET_COUNT)]


def _sample_part_lengths(
    source_lengths: list[int], fraction: float, max_source_length: int, generator: random.Random
) -> list[list[int]]:
    """Sample, for each concatenated example, the source lengths of its parts."""
    long_word_length = int(np.quantile(source_lengths, _LONG_WORD_QUANTILE))
    max_length = max(_BASE_MAX_LENGTH, _LONG_WORD_MULTIPLE * long_word_length)
    max_length = min(max_length, max_source_length)
    if long_word_length >= max_length:
        return []
    length_plans = []
    remaining_letters = fraction * sum(source_lengths)
    while remaining_letters > 0:
        total_length = generator.randint(long_word_length + 1, max_length)
        remaining_letters -= total_length
        part_lengths: list[int] = []
        while sum(part_lengths) < total_length:
            part_lengths.append(generator.choice(source_lengths))
        if sum(part_lengths) > max_length:
            part_lengths.pop()
        length_plans.append(part_lengths)
    return length_plans
