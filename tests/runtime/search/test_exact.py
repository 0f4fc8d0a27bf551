import numpy as np
import pytest
from support.fake_decoder import FakeModel, get_outputs

from agree_decode.runtime.datatypes.search_options import SearchOptions
from agree_decode.runtime.search.dispatch import run_search

MAX_LENGTHS = [1, 2, 3, 4, 5, 5, 4, 3]


def run_fake_search(model, max_lengths=MAX_LENGTHS, banned_token=None, min_length=1, **overrides):
    options = SearchOptions(**overrides)
    with model.open_search_space(
        max_lengths, min_length=min_length, banned_token=banned_token
    ) as search_space:
        return run_search(search_space, options, options.n_best)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("member_count", [1, 3])
@pytest.mark.parametrize("n_best", [1, 2, 7])
@pytest.mark.parametrize("weights", [(1, 1), (0.3, 1.9), (1, 0), (0, 2), (1e-4, 1e-4)])
def test_exact_search_matches_brute_force(seed, member_count, n_best, weights):
    model = FakeModel(seed, member_count, logit_scale=1.0 + seed)
    hypotheses, is_certified = run_fake_search(
        model, n_best=n_best, l2r_weight=weights[0], r2l_weight=weights[1], max_frontier=1000
    )
    assert is_certified.all()
    for source, max_length in enumerate(MAX_LENGTHS):
        expected = model.rank_outputs(source, model.enumerate_outputs(max_length), weights)[:n_best]
        assert get_outputs(hypotheses, source) == expected
        expected_scores = np.array([model.score_output(source, tokens) for tokens in expected])
        actual_scores = hypotheses.scores[hypotheses.batch_indices == source]
        assert actual_scores == pytest.approx(expected_scores, abs=1e-4)


def test_exact_search_excludes_banned_token():
    model = FakeModel(seed=5)
    hypotheses, is_certified = run_fake_search(model, banned_token=1, n_best=3)
    assert is_certified.all()
    for source, max_length in enumerate(MAX_LENGTHS):
        outputs = model.enumerate_outputs(max_length, banned_token=1)
        assert get_outputs(hypotheses, source) == model.rank_outputs(source, outputs)[:3]


@pytest.mark.parametrize(
    ("model_options", "search_options"),
    [({}, {"max_frontier": 1}), ({}, {"max_frontier": 2}), ({"top_k": 2}, {})],
)
def test_exact_search_does_not_certify_search_errors(model_options, search_options):
    model, source_count = FakeModel(seed=9, logit_scale=1.5, **model_options), 60
    hypotheses, is_certified = run_fake_search(model, [4] * source_count, **search_options)
    outputs = model.enumerate_outputs(4)
    is_search_error = np.array(
        [
            get_outputs(hypotheses, source) != model.rank_outputs(source, outputs)[:1]
            for source in range(source_count)
        ]
    )
    assert is_search_error.any()
    assert is_certified.any()
    assert not (is_search_error & is_certified).any()


@pytest.mark.parametrize("seed", range(3))
def test_exact_search_scores_at_least_union_search_at_max_frontier(seed):
    model, max_lengths = FakeModel(seed, vocabulary_size=8, logit_scale=1.0), [7] * 30
    exact, is_certified = run_fake_search(model, max_lengths, max_frontier=4, beam_size=3)
    union, _ = run_fake_search(model, max_lengths, search="union", beam_size=3)
    assert not is_certified.all()
    assert (exact.scores.sum(axis=1) >= union.scores.sum(axis=1) - 1e-5).all()


def test_exact_search_output_is_independent_of_chunk_size(monkeypatch):
    expected, _ = run_fake_search(FakeModel(seed=2, logit_scale=1.0), n_best=4)
    monkeypatch.setattr("agree_decode.runtime.search.beam._MAX_NODES_PER_CHUNK", 1)
    actual, is_certified = run_fake_search(FakeModel(seed=2, logit_scale=1.0), n_best=4)
    assert is_certified.all()
    assert actual.tokens.tolist() == expected.tokens.tolist()


@pytest.mark.parametrize("search", ["exact", "polynomial", "union"])
def test_search_respects_min_output_length(search):
    model = FakeModel(seed=3)
    hypotheses, is_certified = run_fake_search(
        model, [4] * 8, min_length=3, search=search, beam_size=108, n_best=2
    )
    assert is_certified.all() == (search == "exact")
    outputs = model.enumerate_outputs(4, min_length=3)
    for source in range(8):
        assert get_outputs(hypotheses, source) == model.rank_outputs(source, outputs)[:2]
