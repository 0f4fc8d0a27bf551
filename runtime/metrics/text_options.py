"""Prepares texts for a metric, and rejects a tokenization that would make its score wrong."""

import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

from agree_decode.runtime.datatypes.nbest import merge_subwords
from agree_decode.runtime.errors import InputError
from agree_decode.runtime.text.normalization import normalize_text

_SUBWORD_MARKER = r"\S@@ |▁"
# A run that is longer than a word, in Thai, Lao, Burmese, Khmer, Japanese or Chinese.
_UNSEGMENTED_RUN = (
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]{20}|[\u3001-\u30ff\u3400-\u9fff]{8}"
    "|^(?!.* ).*?[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]{3}"
)
_ATTACHED_PUNCTUATION = r"\w[.!?]$|\w, "
_DETACHED_PUNCTUATION = r" [.!?]$| , "
_WORD_TOKENIZERS = ("none", "13a", "intl")
_MIN_MISMATCH_RATIO = 10
_logger = logging.getLogger("agree_decode")


class TextOptions(NamedTuple):
    tokenize: str = "13a"
    join_subwords: bool = False
    lowercase: bool = False

    def prepare_text(self, text: str) -> str:
        text = normalize_text(text)
        if self.join_subwords:
            text = merge_subwords(text)
        return text.lower() if self.lowercase else text

    def prepare_references(self, references: Sequence[str]) -> list[str]:
        """Drop blank references, which are missing ones. One remains if all are blank."""
        return list(filter(None, map(self.prepare_text, references))) or [""]

    def validate_tokenization(
        self, metric: str, hypotheses: Sequence[str], references: Sequence[str]
    ) -> None:
        """Compare the prepared first hypothesis and first reference of each sentence."""
        sides = {"outputs": hypotheses, "references": references}
        if side := _find_exclusive_side(_SUBWORD_MARKER, sides, min_fraction=0.05):
            raise InputError(
                f"only the {side} are split into subwords (@@ or ▁): pass join_subwords=True "
                "(--join-subwords)"
            )
        if metric != "bleu":
            return
        if self.tokenize in _WORD_TOKENIZERS:
            for side, texts in sides.items():
                if _compute_match_fraction(_UNSEGMENTED_RUN, texts) > 0.5:
                    raise InputError(
                        f"the {side} have no spaces between words, which BLEU needs with "
                        f"tokenize={self.tokenize!r}: pass --tokenize zh for Chinese, or "
                        "--tokenize char for Japanese, Thai and other languages"
                    )
        side = _find_exclusive_side(_DETACHED_PUNCTUATION, sides, min_fraction=0.2)
        other_texts = references if side == "outputs" else hypotheses
        if side and _compute_match_fraction(_ATTACHED_PUNCTUATION, other_texts) > 0.2:
            if self.tokenize == "none":
                raise InputError(
                    f"only the {side} are tokenized, and tokenize is 'none': tokenize both alike, "
                    "or pass --tokenize 13a"
                )
            _logger.warning(
                "only the %s are tokenized: BLEU is too low where --tokenize %s splits otherwise, "
                "as at apostrophes and hyphens; detokenize them for the exact score",
                side,
                self.tokenize,
            )
        if side := _find_exclusive_side("^[A-ZА-Я]", sides, min_fraction=0.5):
            _logger.warning("only the %s are capitalized; --lowercase ignores case", side)


def _find_exclusive_side(
    pattern: str, sides: dict[str, Sequence[str]], min_fraction: float
) -> str | None:
    """Return the side on which `pattern` is frequent, if it is rare on the other side."""
    fractions = {side: _compute_match_fraction(pattern, texts) for side, texts in sides.items()}
    threshold = max(min_fraction, _MIN_MISMATCH_RATIO * min(fractions.values()))
    if all(map(any, sides.values())):
        return next((side for side in sides if fractions[side] > threshold), None)
    return None


def _compute_match_fraction(pattern: str, texts: Sequence[str]) -> float:
    texts = [text for text in texts if text]
    return sum(map(bool, map(re.compile(pattern).search, texts))) / max(1, len(texts))
