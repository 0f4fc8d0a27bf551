"""Synthetic n-best lists with references, for the tests of tuning and of its metrics."""

import random
from dataclasses import replace

from agree_decode.runtime import Candidate, NBest
from agree_decode.runtime.metrics.text_options import TextOptions
from agree_decode.runtime.reranking.tuning.feature_matrix import FeatureMatrixBuilder
from agree_decode.runtime.reranking.tuning.tuning_set import TuningSet


def make_lists_and_references(list_count, seed=0, max_list_size=8):
    """Hypotheses are corrupted references. Only the feature `signal` predicts the corruption."""
    generator = random.Random(seed)
    lists, references = [], []
    for _ in range(list_count):
        words = generator.choices("abcdefghij", k=9)
        candidates = []
        for _ in range(generator.randint(1, max_list_size)):
            corrupted_positions = generator.sample(range(9), generator.randint(0, 4))
            text = " ".join(
                generator.choice(["x", ""]) if position in corrupted_positions else word
                for position, word in enumerate(words)
            )
            noise = [generator.gauss(0, 1) for _ in range(3)]
            signal = -len(corrupted_positions) * 10.0
            features = {"signal": [signal], "noise": noise[:2], "total": noise[2:]}
            candidates.append(Candidate(text, features))
        candidates.sort(key=lambda candidate: -candidate.features["total"][0])
        lists.append(NBest("", candidates))
        references.append([" ".join(words), " ".join(words[::-1])])
    return lists, references


def build_tuning_set(lists, references, metric):
    builder = FeatureMatrixBuilder(split_index=0)
    tuning_set = TuningSet.from_lists(
        map(builder.add_list, lists), references, metric, TextOptions("none")
    )
    values, _ = builder.build_matrices(list(builder.get_feature_widths()), [])
    return replace(tuning_set, feature_values=values)
