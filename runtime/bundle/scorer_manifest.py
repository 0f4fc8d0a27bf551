"""The manifest of a scorer: its context type, vocabularies and word classes."""

import base64
import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from agree_decode.runtime.arrays import IntArray
from agree_decode.runtime.bundle.manifest import BaseManifest
from agree_decode.runtime.datatypes.direction import DIRECTIONS
from agree_decode.runtime.text.normalization import TextRules
from agree_decode.runtime.text.vocabulary import UNK_ID, Vocabulary

ScorerContext = Literal["none", "bow", "less-one", "topics", "attention"]
ScorerDirection = Literal["l2r", "r2l", "both"]
MAX_WORDS = 1000  # per source or hypothesis


def encode_words(vocabulary: Vocabulary, words: list[str]) -> list[int]:
    token_to_id = vocabulary.token_to_id
    return [token_to_id.get(word, UNK_ID) for word in words]


@dataclass(frozen=True)
class ScorerTask:
    """A scorer's inputs and outputs. The field names are manifest keys."""

    context: ScorerContext
    direction: ScorerDirection
    source_words: list[str]
    target_words: list[str]
    class_starts: list[int]  # class c has the token ids from class_starts[c] to the next start
    rare_words: int  # the number of training words mapped to UNK_ID, which share its probability
    # For `generate`: the mean and standard deviation of log(target length / source length), and
    # the ids of the tokens that usually end a sentence.
    log_length_ratio: list[float]
    closing_tokens: list[int]
    empties_bag: bool = True  # the bag of words is empty at EOS, as in the bilingual RNN paper
    source_subword_model: str = ""  # SentencePiece, in base64; if set, `source_words` are subwords

    def tokenize_source(self, words: list[str]) -> list[str]:
        """Return the first `MAX_WORDS` source tokens: words, or their subwords."""
        if self.source_subword_model:
            words = list(self._subword_rules.tokenize(" ".join(words)))
        return words[:MAX_WORDS]

    def encode_source(self, words: list[str]) -> list[int]:
        return encode_words(self.source_vocabulary, self.tokenize_source(words))

    @cached_property
    def _subword_rules(self) -> TextRules:
        return TextRules("subwords", subword_model=base64.b64decode(self.source_subword_model))

    @cached_property
    def direction_tasks(self) -> list[ScorerTask]:
        """One single-direction task for each direction of this task."""
        return [
            replace(self, direction=direction)
            for direction in DIRECTIONS
            if self.direction in (direction, "both")
        ]

    def get_role_prefix(self, direction: str) -> str:
        """Return the prefix of the file roles of the graphs for `direction`."""
        return f"{direction}." if self.direction == "both" else ""

    @cached_property
    def source_vocabulary(self) -> Vocabulary:
        return Vocabulary(self.source_words)

    @cached_property
    def target_vocabulary(self) -> Vocabulary:
        return Vocabulary(self.target_words)

    @cached_property
    def class_bounds(self) -> IntArray:
        """[class_count + 1]: the first token id of each class, then the vocabulary size."""
        return np.array([*self.class_starts, len(self.target_vocabulary)])

    @cached_property
    def class_sizes(self) -> IntArray:
        return np.diff(self.class_bounds)

    @cached_property
    def token_classes(self) -> IntArray:
        """[vocabulary_size]: the class index of each target token."""
        return np.arange(len(self.class_starts)).repeat(self.class_sizes)

    @property
    def unknown_word_log_fraction(self) -> float:
        """log P(word | UNK_ID), which is uniform over the `rare_words`."""
        return -math.log(max(1, self.rare_words))

    @property
    def has_bag(self) -> bool:
        """Whether the context is a bag of source words."""
        return self.context in ("bow", "less-one")

    @property
    def has_eos_leak(self) -> bool:
        """Whether an empty bag of words reveals to the network that the next token is EOS."""
        return self.has_bag and self.empties_bag


@dataclass(frozen=True)
class ScorerManifest(BaseManifest):
    KIND = "scorer"
    task: ScorerTask

    def _serialize_subclass_fields(self) -> dict[str, Any]:
        return {"task": asdict(self.task)}

    @staticmethod
    def _parse_subclass_fields(data: dict[str, Any]) -> dict[str, Any]:
        return {"task": ScorerTask(**data["task"])}
