"""Prepares a test set for the analyses."""

import logging
import random
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from agree_decode.runtime.agreement.model import Model
from agree_decode.runtime.errors import InputError
from agree_decode.runtime.text.normalization import normalize_text
from agree_decode.runtime.validation import validate_text_pairs

_TARGET_BIN_COUNT = 12
_logger = logging.getLogger("agree_decode")


class EvaluationExample(NamedTuple):
    source: str
    references: list[str]
    source_length: int  # in the model's tokens


def build_examples(model: Model, pairs: Iterable[tuple[str, str]]) -> list[EvaluationExample]:
    """Group `pairs` by source, normalize them, and skip the sources that `model` rejects."""
    task = model.bundle.manifest.task
    references_by_source: dict[str, list[str]] = {}
    for source, target in validate_text_pairs(pairs):
        if source.strip() and target.strip():
            reference = task.target.rules.format_output(task.target.rules.normalize(target))
            references_by_source.setdefault(normalize_text(source), []).append(reference)
    examples = []
    for source, references in references_by_source.items():
        encoded_source = task.source.encode_source(source)
        if encoded_source.ids and not task.get_validation_error(encoded_source):
            unique_references = list(dict.fromkeys(references))
            examples.append(EvaluationExample(source, unique_references, len(encoded_source.ids)))
    if not examples:
        raise InputError(
            "pairs (--reference) has no pair with a target and a source that the model accepts"
        )
    if skipped_count := len(references_by_source) - len(examples):
        _logger.warning("skipped %d sources that the model rejects", skipped_count)
    return examples


def sample_examples(examples: Sequence[EvaluationExample], size: int) -> list[EvaluationExample]:
    return random.Random(0).sample(examples, min(size, len(examples)))


def bin_by_length(examples: Sequence[EvaluationExample]) -> dict[str, list[int]]:
    """Map source length ranges to example indices. Small bins are merged with a neighbor."""
    lengths = [example.source_length for example in examples]
    min_bin_size = len(examples) / (2 * _TARGET_BIN_COUNT)
    bins: list[list[int]] = [[]]
    for index in sorted(range(len(examples)), key=lengths.__getitem__):
        if len(bins[-1]) >= min_bin_size and lengths[index] > lengths[bins[-1][-1]]:
            bins.append([])
        bins[-1].append(index)
    if len(bins) > 1 and len(bins[-1]) < min_bin_size / 2:
        bins[-2:] = [bins[-2] + bins[-1]]
    indices_by_label = {}
    for indices in bins:
        min_length, max_length = lengths[indices[0]], lengths[indices[-1]]
        label = str(min_length) if min_length == max_length else f"{min_length}-{max_length}"
        indices_by_label[label] = indices
    return indices_by_label


def get_metric_tokenizer(model: Model) -> Callable[[str], list[str]]:
    """Return a function that splits into characters for a character model, else into words."""
    return list if model.bundle.manifest.task.target.rules.unit == "characters" else str.split
