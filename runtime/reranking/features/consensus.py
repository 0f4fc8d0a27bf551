"""`consensus`: the similarity of a hypothesis to its n-best list, for minimum Bayes risk."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

from agree_decode.runtime.datatypes.device import DeviceOptions
from agree_decode.runtime.datatypes.nbest import NBest, split_words

_NGRAM_ORDERS = range(1, 5)


class Consensus:
    """Log BLEU from the expected n-gram matches and expected length, with a uniform posterior."""

    feature_name = "Consensus"
    reads_source = False

    def score_lists(self, lists: Iterable[NBest]) -> Iterator[list[float]]:
        for nbest_list in lists:
            hypotheses = list(map(split_words, nbest_list.texts))
            yield _compute_consensus_scores(hypotheses)


def _compute_consensus_scores(hypotheses: list[list[str]]) -> list[float]:
    hypothesis_count = len(hypotheses)
    mean_length = sum(map(len, hypotheses)) / max(1, hypothesis_count)
    # Each score starts as the log brevity penalty.
    scores = [min(0.0, 1 - mean_length / max(1, len(words))) for words in hypotheses]
    for order in _NGRAM_ORDERS:
        ngrams_by_hypothesis = [_list_ngram_occurrences(words, order) for words in hypotheses]
        hypothesis_frequencies = Counter(chain(*ngrams_by_hypothesis))
        for index, ngrams in enumerate(ngrams_by_hypothesis):
            match_count = sum(map(hypothesis_frequencies.__getitem__, ngrams)) / hypothesis_count
            scores[index] += math.log((match_count + 1) / (len(ngrams) + 1)) / len(_NGRAM_ORDERS)
    return scores


def _list_ngram_occurrences(words: list[str], order: int) -> list[object]:
    """Return a distinct key for each occurrence of an n-gram, which clips matches as in BLEU."""
    ngram_counts = Counter(zip(*(words[start:] for start in range(order)), strict=False))
    repeated_occurrences = (
        (ngram, occurrence)
        for ngram, count in ngram_counts.items()
        for occurrence in range(1, count)
    )
    return [*ngram_counts, *repeated_occurrences]


def create_feature(argument: str, device_options: DeviceOptions) -> Consensus:
    return Consensus()
