"""Counts the tokens that each model does not know, which reveal mismatched preprocessing."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping

from agree_decode.runtime.datatypes.nbest import NBest

_WARNING_RATE = 0.1
_MAX_EXAMPLES = 5
_MAX_DISTINCT_TOKENS = 10_000  # bounds the memory of a long-running process
_logger = logging.getLogger("agree_decode")


class UnknownRates:
    """Samples the source and the first hypothesis of each list."""

    def __init__(self, features: Mapping[str, object]) -> None:
        self._finders = {
            name: feature.find_unknown_tokens
            for name, feature in features.items()
            if hasattr(feature, "find_unknown_tokens")
        }
        # The keys are (feature name, side).
        self._token_counts = Counter[tuple[str, str]]()
        self._unknown_counts = Counter[tuple[str, str]]()
        self._examples = defaultdict[tuple[str, str], Counter[str]](Counter)

    def add_list(self, nbest_list: NBest) -> None:
        if not (self._finders and nbest_list.candidates):
            return
        for side, text in (("source", nbest_list.source), ("target", nbest_list.texts[0])):
            for name, find_unknown_tokens in self._finders.items():
                unknown_tokens, token_count = find_unknown_tokens(text, side)
                self._token_counts[name, side] += token_count
                self._unknown_counts[name, side] += len(unknown_tokens)
                if len(examples := self._examples[name, side]) < _MAX_DISTINCT_TOKENS:
                    examples.update(unknown_tokens)

    def log_rates(self) -> None:
        for (name, side), unknown_count in sorted((+self._unknown_counts).items()):
            rate = unknown_count / self._token_counts[name, side]
            message = f"{name}: {rate:.1%} of the {side} tokens are unknown"
            if rate < _WARNING_RATE:
                _logger.info("%s", message)
                continue
            examples = self._examples[name, side].most_common(_MAX_EXAMPLES)
            _logger.warning(
                "%s, such as %s: compare the language, tokenization and case with the model's "
                "training data",
                message,
                ", ".join(f"{token!r:.30}" for token, _ in examples),
            )
