import numpy as np
import pytest
from support.scorer_variants import ATTENTION_OVERRIDES, PAPER_OVERRIDES

from agree_decode.runtime import load_scorer

pytestmark = pytest.mark.slow  # each test trains a scorer, unless an earlier test has cached it


def test_generate_matches_model_distribution_and_depends_on_seed(train_tiny_scorer):
    scorer = load_scorer(train_tiny_scorer(context="none"))
    samples = list(scorer.generate([""] * 4000, seed=3))
    assert samples[:256] == list(scorer.generate([""] * 256, seed=3))
    assert samples[:256] != list(scorer.generate([""] * 256, seed=4))
    two_word_texts = [f"t{i} t{j} ." for i in range(12) for j in range(12)]
    actual_fraction = sum(sample in two_word_texts for sample in samples) / len(samples)
    expected_fraction = np.exp(scorer.score("", two_word_texts)).sum()
    assert actual_fraction == pytest.approx(expected_fraction, abs=0.025)


@pytest.mark.parametrize("context", ["bow", "less-one"])
def test_generate_ends_near_source_length_with_eos_leak(train_tiny_scorer, context):
    scorer = load_scorer(train_tiny_scorer(context=context, **PAPER_OVERRIDES))
    empty_source_sample, *samples = scorer.generate(["", *["s1 s2 s1 s2 ."] * 100])
    assert empty_source_sample == ""
    assert all(4 <= len(sample.split()) <= 8 for sample in samples)
    assert sum(sample.endswith(".") for sample in samples) > 60


def test_generate_translates_source_with_attention(train_tiny_scorer):
    scorer = load_scorer(train_tiny_scorer(**ATTENTION_OVERRIDES))
    assert list(scorer.generate(["s1 s2 s3 ."] * 9)).count("t1 t2 t3 .") > 4
