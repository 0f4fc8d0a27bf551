"""Detects data that the settings do not fit, and explains a dev error rate near 100%."""

import re
from collections.abc import Sequence
from statistics import mean

from agree_decode.runtime.bundle.agreement_manifest import Task
from agree_decode.runtime.errors import InputError
from agree_decode.runtime.formats.corpus import Pair
from agree_decode.runtime.text.spacing import has_spacing_mismatch
from agree_decode.train.agreement.corpus import InternedPairs
from agree_decode.train.settings import Settings

_MAX_SAMPLE_SIZE = 2000
_MIN_SAMPLE_SIZE = 20  # fewer texts can look spaced or unsegmented by chance
_PHONE_SEQUENCE_PATTERN = re.compile(r"\S{1,4}( \S{1,4}){2,}")
_SPACED_CHARACTERS_PATTERN = re.compile(r"\S( \S)+")
_JOIN_HINT = "pass join_characters=True (--join-characters) to remove the spaces"


def validate_units(corpus: InternedPairs, settings: Settings) -> None:
    """Raise `InputError` if most pairs are not segmented as the settings' units require."""
    pairs = corpus.sample_pairs(_MAX_SAMPLE_SIZE)
    sources, targets = ([text.strip() for text in side] for side in zip(*pairs, strict=True))
    maps_letters_to_phones = (settings.source_unit, settings.target_unit) == ("characters", "words")
    swapped_count = sum(
        bool(_PHONE_SEQUENCE_PATTERN.fullmatch(source)) and " " not in target
        for source, target in zip(sources, targets, strict=True)
    )
    if maps_letters_to_phones and 2 * swapped_count > len(pairs):
        raise InputError(
            "the sources look like phones and the targets like words: pass swap=True (--swap), or "
            "set source_unit=words and target_unit=characters (--set) to learn spelling from phones"
        )
    if len(pairs) < _MIN_SAMPLE_SIZE:
        return
    for side, unit, texts in (
        ("source", settings.source_unit, sources),
        ("target", settings.target_unit, targets),
    ):
        spaced_count = sum(bool(_SPACED_CHARACTERS_PATTERN.fullmatch(text)) for text in texts)
        if unit == "characters" and 2 * spaced_count > len(texts):
            raise InputError(
                f"the {side}s have spaces between their characters: {_JOIN_HINT}, or "
                f"{side}_unit='words' (--set {side}_unit=words) to keep them as separators"
            )
    unsegmented_targets = {target for target in targets if " " not in target}
    if maps_letters_to_phones and 2 * len(unsegmented_targets) > len(targets):
        raise InputError(
            "the targets have no spaces, so each would be a single symbol: pass "
            "target_unit='characters' (--set target_unit=characters)"
        )


def validate_dev_spacing(corpus: InternedPairs, dev_corpus: InternedPairs) -> None:
    """Raise `InputError` if only one of the two sets separates its symbols with spaces."""
    for side, texts, dev_texts in (
        ("source", corpus.sources, dev_corpus.sources),
        ("target", corpus.targets, dev_corpus.targets),
    ):
        samples = texts.sample_texts(_MAX_SAMPLE_SIZE), dev_texts.sample_texts(_MAX_SAMPLE_SIZE)
        if min(map(len, samples)) >= _MIN_SAMPLE_SIZE and has_spacing_mismatch(*samples):
            raise InputError(
                f"only one of the training and dev sets has spaces between its {side} symbols: "
                f"segment both alike or, if the symbols are characters, {_JOIN_HINT}"
            )


def diagnose_failure(task: Task, dev_pairs: Sequence[Pair]) -> str:
    """Return a message that names the most probable defect of the data or the settings."""
    dev_sources, dev_targets = zip(*dev_pairs, strict=True)
    for side, tokenizer, dev_texts in (
        ("source", task.source, dev_sources),
        ("target", task.target, dev_targets),
    ):
        if mean(bool(tokenizer.encode(text).unknown) for text in dev_texts) > 0.5:
            return f"most dev {side}s have symbols that do not occur in the training data"
    return "check that the sources and targets are paired correctly, or use more data or more time"
