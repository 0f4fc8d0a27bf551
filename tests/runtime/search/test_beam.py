import pytest
from support.fake_decoder import FakeModel, get_outputs

from agree_decode.runtime.datatypes.search_options import SearchOptions
from agree_decode.runtime.search.dispatch import run_search


def test_beam_search_is_exhaustive_when_beam_size_exceeds_output_count():
    model = FakeModel(seed=3)
    with model.open_search_space([3], directions=["l2r"]) as search_space:
        hypotheses, _ = run_search(search_space, SearchOptions("l2r", beam_size=100), n_best=100)
    expected = model.rank_outputs(0, model.enumerate_outputs(3), weights=(1, 0))
    assert get_outputs(hypotheses, 0) == expected


@pytest.mark.parametrize("search", ["l2r", "union", "exact"])
def test_wide_beam_output_is_independent_of_stored_lists_and_caching(monkeypatch, search):
    def search_outputs(**model_options):
        model = FakeModel(seed=4, vocabulary_size=14, top_k=13, **model_options)
        with model.open_search_space([2, 4, 3], min_length=2, banned_token=1) as search_space:
            options = SearchOptions(search, n_best=11, max_frontier=11)
            hypotheses, is_certified = run_search(search_space, options, options.n_best)
        return hypotheses.tokens.tolist(), is_certified.tolist()

    expected = search_outputs()
    monkeypatch.setattr("agree_decode.runtime.search.beam._MAX_CACHED_BEAM_SIZE", 1)
    assert search_outputs(stored_top_k=4) == expected
