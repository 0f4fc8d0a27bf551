from dataclasses import replace

import numpy as np
from support.synthetic_lists import build_tuning_set, make_lists_and_references

from agree_decode.runtime.reranking.tuning.minimum_risk import maximize_expected_score
from agree_decode.runtime.reranking.tuning.model_selection import Regularization


def test_maximize_expected_score_sharpens_softmax_under_weaker_penalty():
    tuning_set = build_tuning_set(*make_lists_and_references(30, max_list_size=50), "bleu")
    tuning_set = replace(tuning_set, decoder_weights=np.array([1.0, 0, 0, 0]))
    weights = maximize_expected_score(tuning_set, None, Regularization(1e-5))
    sharper_weights = maximize_expected_score(tuning_set, weights, Regularization(1e-6))
    assert np.linalg.norm(sharper_weights) > 1.1 * np.linalg.norm(weights)
