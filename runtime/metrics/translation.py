"""BLEU, chrF and TER, computed by sacreBLEU."""

from collections.abc import Sequence
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agree_decode.runtime.errors import OptionError
from agree_decode.runtime.metrics.base import Item, Metric, Statistics
from agree_decode.runtime.metrics.bleu_statistics import compute_bleu_statistics

_BREVITY_SMOOTHING = 0.003  # the softplus temperature, as a relative length difference


class SacreBleuMetric(Metric):
    """Adapts a sacreBLEU metric through the private methods that its significance tests use."""

    def __init__(self, name: str, tokenize: str = "13a") -> None:
        self._name = name
        # `force` only silences the warning about text that is already tokenized.
        self._options = {"tokenize": tokenize, "force": True} if name == "BLEU" else {}

    def compute_statistics(self, items: Sequence[Item]) -> Statistics:
        hypotheses = [item.best for item in items]
        reference_streams = list(zip_longest(*(item.references for item in items)))
        statistics = self._metric._extract_corpus_statistics(hypotheses, reference_streams)
        return np.array(statistics, np.float64)

    def compute_score(self, totals: Statistics) -> float:
        return float(self._metric._compute_score_from_stats(totals.tolist()).score)

    def compute_nbest_statistics(
        self, texts: Sequence[str], references: Sequence[str]
    ) -> Statistics:
        if self._name == "BLEU":
            return compute_bleu_statistics(
                self._tokenize_texts(texts), self._tokenize_texts(references)
            )
        metric = self._metric
        (reference_cache,) = metric._cache_references([[reference] for reference in references])
        statistics = [
            metric._compute_segment_statistics(metric._preprocess_segment(text), reference_cache)
            for text in texts
        ]
        return np.array(statistics, np.float64)

    def compute_scores(self, totals: Statistics) -> NDArray[np.float64]:
        """Vectorize BLEU and chrF, because tuning scores millions of rows."""
        if self._name == "TER":
            return super().compute_scores(totals)
        compute_unsmoothed = _compute_bleu if self._name == "BLEU" else _compute_chrf
        scores = compute_unsmoothed(np.maximum(totals, 1e-9))
        has_zero_count = (totals < 0.5).any(axis=1)  # these rows need sacreBLEU's smoothing
        scores[has_zero_count] = super().compute_scores(totals[has_zero_count])
        return scores

    def compute_smooth_scores(self, totals: Statistics) -> NDArray[np.float64]:
        """Round off the corner of BLEU's brevity penalty, at which a line search would stall."""
        scores = self.compute_scores(totals)
        if self._name == "BLEU":
            length_errors = abs(1 - totals[:, 1] / np.maximum(totals[:, 0], 1))
            scores /= (1 + np.exp(-length_errors / _BREVITY_SMOOTHING)) ** _BREVITY_SMOOTHING
        return scores

    def get_signature(self) -> str:
        """Return sacreBLEU's signature for the most recently computed statistics."""
        return str(self._metric.get_signature())

    def _tokenize_texts(self, texts: Sequence[str]) -> list[list[str]]:
        tokenizer = self._metric.tokenizer
        return [tokenizer(text.rstrip()).split() for text in texts]

    @cached_property
    def _metric(self) -> Any:
        from sacrebleu import metrics

        try:
            return getattr(metrics, self._name)(**self._options)
        except (KeyError, RuntimeError, ImportError) as error:
            reason = " ".join(str(error).split())
            raise OptionError(
                f"tokenize={self._options.get('tokenize')!r} (--tokenize) is not a tokenizer "
                f"that sacrebleu can use: {reason}"
            ) from error


def _compute_bleu(totals: Statistics) -> NDArray[np.float64]:
    """Map [rows, 10] in the layout of `compute_bleu_statistics` to [rows]."""
    hypothesis_lengths, reference_lengths = totals.T[:2]
    match_counts, ngram_counts = totals.T[2:6], totals.T[6:]
    log_brevity_penalty = np.minimum(0, 1 - reference_lengths / hypothesis_lengths)
    mean_log_precision = np.log(match_counts / ngram_counts).mean(axis=0)
    scores: NDArray[np.float64] = 100 * np.exp(log_brevity_penalty + mean_log_precision)
    return scores


def _compute_chrf(totals: Statistics) -> NDArray[np.float64]:
    """Map [rows, 3 * orders] (hypothesis, reference and match counts) to chrF with beta = 2."""
    match_counts = totals[:, 2::3]
    precision = (match_counts / totals[:, 0::3]).mean(axis=1)
    recall = (match_counts / totals[:, 1::3]).mean(axis=1)
    scores: NDArray[np.float64] = 100 * 5 * precision * recall / (4 * precision + recall)
    return scores
