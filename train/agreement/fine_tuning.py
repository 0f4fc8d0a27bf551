"""Initializes a run from the settings, vocabularies and weights of a trained run."""

from dataclasses import replace

import torch

from agree_decode.runtime.bundle.agreement_manifest import Limits, Task
from agree_decode.runtime.errors import TrainingError
from agree_decode.runtime.text.tokenizer import Tokenizer
from agree_decode.runtime.text.vocabulary import Vocabulary
from agree_decode.train.loop.checkpoint import StateDict
from agree_decode.train.networks.base import Trainable
from agree_decode.train.settings import INHERITED_SETTINGS, Settings

_LR_FACTOR = 0.25  # limits catastrophic forgetting


def derive_fine_tuning_settings(
    initial_settings: Settings, preset: Settings | None, *, is_fine_tuned: bool
) -> Settings:
    """Apply the inherited settings and lower learning rates to `preset` or `initial_settings`.

    `is_fine_tuned` is whether the rates of `initial_settings` have already been lowered.
    """
    base_settings = preset or initial_settings
    lr_factor = 1.0 if is_fine_tuned and preset is None else _LR_FACTOR
    return replace(
        base_settings,
        **{name: getattr(initial_settings, name) for name in INHERITED_SETTINGS},
        direction=initial_settings.direction,
        learning_rate=base_settings.learning_rate * lr_factor,
        matrix_learning_rate=base_settings.matrix_learning_rate * lr_factor,
    )


def validate_inherited_settings(initial_settings: Settings, settings: Settings) -> None:
    differences = [
        f"{name}={getattr(initial_settings, name)}, not {getattr(settings, name)}"
        for name in INHERITED_SETTINGS
        if getattr(initial_settings, name) != getattr(settings, name)
    ]
    if initial_settings.direction not in ("both", settings.direction):
        differences.append(f"direction={initial_settings.direction}, not {settings.direction}")
    if differences:
        raise TrainingError(
            f"a run that starts from init (--init) must keep its {'; '.join(differences)}"
        )


def extend_task(initial_task: Task, new_task: Task) -> Task:
    """Merge two tasks. Initial symbols keep their ids, and the output limits cover both tasks'."""
    initial_limits, new_limits = initial_task.limits, new_task.limits
    limits = Limits(
        max_source=new_limits.max_source,
        output_ratio=max(initial_limits.output_ratio, new_limits.output_ratio),
        output_extra=max(initial_limits.output_extra, new_limits.output_extra),
        least_ratio=min(initial_limits.least_ratio, new_limits.least_ratio),
        least_slack=max(initial_limits.least_slack, new_limits.least_slack),
    )
    return Task(
        source=_extend_tokenizer(initial_task.source, new_task.source),
        target=_extend_tokenizer(initial_task.target, new_task.target),
        limits=limits,
    )


@torch.no_grad()
def copy_weights(initial_weights: StateDict, network: Trainable) -> None:
    """Copy `initial_weights` into `network`. Rows of new symbols keep their random values."""
    for name, tensor in network.state_dict().items():
        tensor[: len(initial_weights[name])] = initial_weights[name]


def _extend_tokenizer(initial_tokenizer: Tokenizer, new_tokenizer: Tokenizer) -> Tokenizer:
    initial_vocabulary, new_vocabulary = initial_tokenizer.vocabulary, new_tokenizer.vocabulary
    vocabulary = Vocabulary(
        list(dict.fromkeys(initial_vocabulary.symbols + new_vocabulary.symbols)),
        is_open=initial_vocabulary.is_open or new_vocabulary.is_open,
    )
    confusables = _filter_confusables(new_tokenizer, initial_tokenizer)
    confusables |= _filter_confusables(initial_tokenizer, new_tokenizer)
    return replace(new_tokenizer, vocabulary=vocabulary, confusables=confusables)


def _filter_confusables(tokenizer: Tokenizer, other_tokenizer: Tokenizer) -> dict[str, str]:
    """Keep the confusables of `tokenizer` that are absent from the other's training data too."""
    return {
        character: replacement
        for character, replacement in tokenizer.confusables.items()
        if character in other_tokenizer.confusables or other_tokenizer.encode(character).unknown
    }
