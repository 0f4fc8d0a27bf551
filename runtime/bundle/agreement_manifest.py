"""The manifest of an agreement model: its tokenizers, length limits and search defaults."""

import base64
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from agree_decode.runtime.arrays import IntArray
from agree_decode.runtime.bundle.manifest import BaseManifest
from agree_decode.runtime.datatypes.search_options import SearchOptions
from agree_decode.runtime.text.confusables import build_confusable_map
from agree_decode.runtime.text.normalization import TextRules
from agree_decode.runtime.text.sentences import TERMINATORS
from agree_decode.runtime.text.tokenizer import EncodedText, Tokenizer
from agree_decode.runtime.text.vocabulary import Vocabulary
from agree_decode.runtime.validation import validate_fields

_FREQUENT_SYMBOL_COUNT = 10


@dataclass(frozen=True)
class Limits:
    """Length limits in tokens. The output's bounds are linear in the source length.

    The field names are manifest keys.
    """

    max_source: int
    output_ratio: float  # the upper bound's slope: 1.5 times the training data's mean length ratio
    output_extra: int  # added to the upper bound
    least_ratio: float  # the lower bound's slope
    least_slack: int  # subtracted from the lower bound

    def __post_init__(self) -> None:
        validate_fields(
            self,
            max_source=(1, 10_000),
            output_ratio=(0, 100),
            output_extra=(1, 10_000),
            least_ratio=(0, self.output_ratio),
            least_slack=(0, 1_000_000),
        )

    def get_max_output_lengths(self, source_lengths: IntArray) -> IntArray:
        scaled_lengths: IntArray = np.ceil(self.output_ratio * source_lengths).astype(np.int64)
        return scaled_lengths + self.output_extra

    def get_min_output_lengths(self, source_lengths: IntArray) -> IntArray:
        scaled_lengths: IntArray = np.floor(self.least_ratio * source_lengths).astype(np.int64)
        return np.maximum(1, scaled_lengths - self.least_slack)

    def estimate_output_length(self, source_length: int) -> int:
        """Return a length that few outputs exceed: the mean plus a square-root margin."""
        mean_ratio = self.output_ratio / 1.5
        margin = 0.55 * max(1, mean_ratio) * source_length**0.5
        return max(1, round(mean_ratio * source_length + margin))


@dataclass(frozen=True)
class Task:
    """A model's tokenizers and length limits, which all members of an ensemble share."""

    source: Tokenizer
    target: Tokenizer
    limits: Limits
    # `export` derives the next two from the run's dev set.
    single_sentences: bool | None = None  # whether each source is one sentence; None if unknown
    held_out_symbols: tuple[str, ...] = ()  # phones of the dev set that are not in `target`

    @property
    def reads_characters(self) -> bool:
        return self.source.rules.unit == "characters"

    @property
    def reads_single_words(self) -> bool:
        """Whether each source is the characters of one word, as opposed to running text."""
        # Symbols are sorted by frequency, and in running text the space is among the first three.
        vocabulary = self.source.vocabulary
        return (
            self.reads_characters and not vocabulary.is_open and " " not in vocabulary.symbols[:3]
        )

    @property
    def translates_words(self) -> bool:
        """Whether both sides are sequences of words or subwords."""
        return "characters" not in (self.source.rules.unit, self.target.rules.unit)

    @property
    def reads_single_sentences(self) -> bool:
        if self.single_sentences is not None:
            return self.single_sentences
        # Format versions 1 to 3 do not record it. Symbols are sorted by frequency.
        frequent_symbols = self.source.vocabulary.symbols[:_FREQUENT_SYMBOL_COUNT]
        return self.translates_words and any(
            symbol.endswith(tuple(TERMINATORS)) for symbol in frequent_symbols
        )

    def get_validation_error(self, source: EncodedText) -> str | None:
        """Return the reason why the model rejects `source`, or None if it is valid."""
        if len(source.ids) > self.limits.max_source:
            return f"the source has {len(source.ids)} tokens; the limit is {self.limits.max_source}"
        if " " in source.unknown:
            return (
                "the source has several words, but the model takes single words: "
                "remove any spaces between characters, or use `pronounce` for English text"
            )
        if source.unknown and self.reads_single_words:
            return format_unknown_symbols(source.unknown)
        if source.ids and self.reads_single_words and self.source.is_punctuation[source.ids].all():
            return "the source has only punctuation"
        return None

    def to_json(self) -> dict[str, Any]:
        return {
            "source": serialize_tokenizer(self.source),
            "target": serialize_tokenizer(self.target),
            "limits": asdict(self.limits),
            "single_sentences": self.single_sentences,
            "held_out_symbols": list(self.held_out_symbols),
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Task:
        source, target = parse_tokenizer(data["source"]), parse_tokenizer(data["target"])
        # Format versions 1 and 2 have no lower bound. It defaults to 0.6 times the mean ratio.
        defaults = {"least_ratio": round(0.4 * data["limits"]["output_ratio"], 2), "least_slack": 3}
        return cls(
            source,
            target,
            Limits(**defaults | data["limits"]),
            single_sentences=data.get("single_sentences"),
            held_out_symbols=tuple(data.get("held_out_symbols", ())),
        )


@dataclass(frozen=True)
class AgreementManifest(BaseManifest):
    KIND = "agreement"
    task: Task
    defaults: SearchOptions
    ready_lexicon: str | None = None  # the name of a built-in lexicon, used if `files` has none

    def _serialize_subclass_fields(self) -> dict[str, Any]:
        return {
            "ready_lexicon": self.ready_lexicon,
            "defaults": asdict(self.defaults),
            "task": self.task.to_json(),
        }

    @staticmethod
    def _parse_subclass_fields(data: dict[str, Any]) -> dict[str, Any]:
        return {
            "task": Task.from_json(data["task"]),
            "defaults": SearchOptions(**data["defaults"]),
            "ready_lexicon": data.get("ready_lexicon"),
        }


def format_unknown_symbols(symbols: Iterable[str]) -> str:
    return f"not in the model's vocabulary: {', '.join(map(repr, symbols))}"


def serialize_tokenizer(tokenizer: Tokenizer) -> dict[str, Any]:
    return {
        **asdict(tokenizer.rules),
        "subword_model": base64.b64encode(tokenizer.rules.subword_model).decode(),
        "open": tokenizer.vocabulary.is_open,
        "look_alikes": dict(tokenizer.confusables),
        "symbols": list(tokenizer.vocabulary.symbols),
    }


def parse_tokenizer(data: dict[str, Any]) -> Tokenizer:
    rules = TextRules(
        unit=data["unit"],
        case=data["case"],
        normal_form=data["normal_form"],
        subword_model=base64.b64decode(data["subword_model"]),
        spellings=data.get("spellings"),
    )
    if "look_alikes" in data:
        confusables = data["look_alikes"]
    elif rules.unit == "characters":  # format versions 1 and 2 do not store the map
        confusables = build_confusable_map(data["symbols"])
    else:
        confusables = {}
    return Tokenizer(rules, Vocabulary(data["symbols"], is_open=data["open"]), confusables)
