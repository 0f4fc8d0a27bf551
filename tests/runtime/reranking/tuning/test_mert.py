import numpy as np
import pytest
from support.synthetic_lists import build_tuning_set, make_lists_and_references

from agree_decode.runtime.reranking.tuning.mert import run_line_search


@pytest.mark.parametrize("seed", range(5))
def test_line_search_is_no_worse_than_dense_scan(seed):
    tuning_set = build_tuning_set(*make_lists_and_references(8, seed), "bleu")
    weights, direction = np.random.default_rng(seed).normal(size=(2, 4)) * [0.1, 1, 1, 1]

    def compute_step_score(step):
        return tuning_set.compute_corpus_score(weights + step * direction)

    best_step, best_score = run_line_search(tuning_set, weights, direction)
    assert compute_step_score(best_step) == pytest.approx(best_score)
    scanned_steps = np.tan(np.linspace(-1.57, 1.57, 2000))
    assert best_score >= max(map(compute_step_score, scanned_steps)) - 1e-9
