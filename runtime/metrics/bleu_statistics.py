"""Vectorized BLEU statistics for the hypotheses of one sentence, identical to sacreBLEU's."""

from collections.abc import Sequence
from itertools import chain, count, repeat

import numpy as np

from agree_decode.runtime.metrics.base import Statistics

_MAX_ORDER = 4


def compute_bleu_statistics(
    hypotheses: Sequence[list[str]], references: Sequence[list[str]]
) -> Statistics:
    """Return [hypotheses, 10] in sacreBLEU's order.

    The columns are the hypothesis length, the closest reference length, the clipped match count
    of each order, and the n-gram count of each order.
    """
    texts = [*references, *hypotheses]
    reference_count = len(references)
    lengths = np.array(list(map(len, texts)))
    word_to_id = dict(zip(dict.fromkeys(chain(*references)), count(1), strict=False))
    # Id 0 is any word or n-gram that no reference has. It also follows each text as a separator,
    # so that no n-gram spans two texts.
    words = chain.from_iterable(chain.from_iterable(zip(texts, repeat([""]), strict=False)))
    word_ids = np.fromiter(map(word_to_id.get, words, repeat(0)), np.int64)
    text_indices = np.arange(len(texts)).repeat(lengths + 1)
    reference_mask = text_indices < reference_count

    match_counts = []
    ngram_ids = np.ones(len(word_ids), np.int64)  # of the n-gram that starts at each position
    for offset in range(_MAX_ORDER):
        next_ids = np.roll(word_ids, -offset)
        is_in_vocabulary = (ngram_ids > 0) & (next_ids > 0)
        keys = np.where(is_in_vocabulary, ngram_ids * (len(word_to_id) + 1) + next_ids, 0)
        reference_keys = np.unique(np.append(keys[reference_mask], 0))
        key_count = len(reference_keys)
        key_indices = reference_keys.searchsorted(keys).clip(max=key_count - 1)
        ngram_ids = np.where(reference_keys[key_indices] == keys, key_indices, 0)
        histogram = np.bincount(
            text_indices * key_count + ngram_ids, minlength=len(texts) * key_count
        ).reshape(len(texts), -1)
        reference_counts, hypothesis_counts = np.split(histogram[:, 1:], [reference_count])
        match_counts.append(np.minimum(hypothesis_counts, reference_counts.max(axis=0)).sum(axis=1))

    reference_lengths = np.sort(lengths[:reference_count])  # a tie selects the shorter one
    hypothesis_lengths = lengths[reference_count:]
    closest_indices = abs(hypothesis_lengths[:, None] - reference_lengths).argmin(axis=1)
    ngram_counts = (hypothesis_lengths[:, None] - np.arange(_MAX_ORDER)).clip(min=0)
    columns = [hypothesis_lengths, reference_lengths[closest_indices], *match_counts, ngram_counts]
    return np.column_stack(columns).astype(np.float64)
