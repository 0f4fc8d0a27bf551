"""The linear classifier that recipes/homograph_classifier.py trains."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from agree_decode.runtime.pronouncing.homographs.features import (
    SLOT_BITS,
    HashArray,
    extract_features,
)
from agree_decode.runtime.pronouncing.homographs.readings import CONTRASTS, HomographOccurrence

_MODEL_DIRECTORY = Path(__file__).parents[2] / "models" / "homographs"
# The training data lacks "used". It has /s/ in "she used to sing" and "I am used to it", and /z/
# in the passive "it is used to cut".
_HABITUAL_USED = re.compile(
    r"\b(?:i|you|he|she|we|they|it|who|there|that|which|never|get|gets|got|getting|i'm|am"
    r"|\w+'re) used to\b"
    r"|\bused to (?:be|have|live|think|say|go|it|the|an?|my|his|her|th[ie]s|that|\w{3,}ing)\b"
)


def select_readings(occurrences: Sequence[HomographOccurrence]) -> list[str]:
    """Return the phones of the best reading of each of `occurrences`. A first reading scores 0."""
    contrast_lists = [CONTRASTS[word.lower()] for *_, word in occurrences]
    indices = [index for index, contrasts in enumerate(contrast_lists) for _ in contrasts]
    contrasts = [contrast for contrasts in contrast_lists for contrast in contrasts]
    weights, lexicon = _load_model()
    features = extract_features([occurrences[index] for index in indices], contrasts, lexicon)
    scores = (
        weights.take(features.prior_slots).sum(axis=0)
        + weights.take(features.context_slots).sum(axis=0)
        + np.bincount(
            features.topic_example_indices, weights.take(features.topic_slots), len(indices)
        )
    )
    phones = [contrasts[0].first_phones for contrasts in contrast_lists]
    best_scores = [0.0] * len(occurrences)
    for index, contrast, score in zip(indices, contrasts, scores.tolist(), strict=True):
        if contrast.kind == "habit":
            score = _is_habitual_used(occurrences[index])
        elif contrast.kind == "name" and occurrences[index][2].islower():
            continue  # the data has too few lowercase examples of "polish" to learn this
        if score > best_scores[index]:
            phones[index], best_scores[index] = contrast.second_phones, score
    return phones


def _is_habitual_used(occurrence: HomographOccurrence) -> bool:
    chunks, index, _ = occurrence
    text = " ".join(chunks[max(0, index - 1) : index + 3])
    return bool(_HABITUAL_USED.search(text.lower().replace("’", "'")))


@cache
def _load_model() -> tuple[NDArray[np.int8], HashArray]:
    """Return the weight table and the word classes. A stored weight is `slot << 8 | weight`."""
    entries = np.load(_MODEL_DIRECTORY / "weights.npy")
    weights = np.zeros(1 << SLOT_BITS, np.int8)
    weights[entries >> 8] = entries.astype(np.int8)
    return weights, np.load(_MODEL_DIRECTORY / "word_classes.npy")
