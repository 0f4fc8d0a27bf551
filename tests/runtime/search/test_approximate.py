import pytest
from support.fake_decoder import EOS_ID, FakeModel, get_outputs

from agree_decode.runtime.datatypes.search_options import SearchOptions
from agree_decode.runtime.search.dispatch import run_search

MAX_LENGTHS = [1, 3, 6, 6, 5, 6, 4, 6]


def run_reference_beam_search(decoder, source, max_length, beam_size, prune_margin):
    """Run an unvectorized beam search on one source."""
    beam, finished = [(0.0, ())], []
    while beam:
        expansions = [
            (score + log_prob, (*prefix, token))
            for score, prefix in beam
            for token, log_prob in enumerate(decoder.get_log_probs(source, prefix))
            if (prefix if token == EOS_ID else len(prefix) < max_length)
        ]
        expansions = sorted(expansions, reverse=True)[: beam_size - len(finished)]
        expansions = [
            (score, tokens)
            for score, tokens in expansions
            if score >= expansions[0][0] - prune_margin
        ]
        finished += [tokens[:-1] for _, tokens in expansions if tokens[-1] == EOS_ID]
        beam = [(score, tokens) for score, tokens in expansions if tokens[-1] != EOS_ID]
    return finished


def build_reference_candidates(model, options, source, max_length):
    arguments = source, max_length, options.beam_size, options.margin
    l2r_beam = run_reference_beam_search(model.l2r, *arguments)
    r2l_beam = [tokens[::-1] for tokens in run_reference_beam_search(model.r2l, *arguments)]
    concatenations = [
        l2r_tokens[:prefix_length] + r2l_tokens[suffix_start:]
        for l2r_tokens in l2r_beam
        for r2l_tokens in r2l_beam
        for prefix_length in range(len(l2r_tokens) + 1)
        for suffix_start in range(len(r2l_tokens) + 1)
    ]
    return {
        "l2r": l2r_beam,
        "r2l": r2l_beam,
        "vanilla": l2r_beam,
        "union": l2r_beam + r2l_beam,
        "polynomial": [tokens for tokens in concatenations if 0 < len(tokens) <= max_length],
    }[options.search]


@pytest.mark.parametrize("search", ["l2r", "r2l", "vanilla", "union", "polynomial"])
@pytest.mark.parametrize(("beam_size", "n_best"), [(1, 1), (3, 1), (4, 4)])
@pytest.mark.parametrize(("length_penalty", "prune"), [(0, 0), (1.0, 0), (0.5, 1.5)])
@pytest.mark.parametrize("top_k", [None, 6])
def test_approximate_search_matches_reference_implementation(
    search, beam_size, n_best, length_penalty, prune, top_k
):
    model = FakeModel(seed=beam_size, vocabulary_size=8, top_k=top_k)
    options = SearchOptions(
        search=search,
        beam_size=beam_size,
        n_best=n_best,
        l2r_weight=0.8,
        r2l_weight=1.2,
        length_penalty=length_penalty,
        prune=prune,
    )
    weights = {"l2r": (1, 0), "r2l": (0, 1)}.get(search, (0.8, 1.2))
    directions = [search] if 0 in weights else ["l2r", "r2l"]
    with model.open_search_space(MAX_LENGTHS, directions=directions) as search_space:
        hypotheses, is_certified = run_search(search_space, options, n_best)
    assert not is_certified.any()
    for source, max_length in enumerate(MAX_LENGTHS):
        candidates = build_reference_candidates(model, options, source, max_length)
        expected = model.rank_outputs(source, candidates, weights, length_penalty)[:n_best]
        assert get_outputs(hypotheses, source) == expected


def test_polynomial_search_work_is_bounded_and_output_is_not_worse_than_union(monkeypatch):
    def search_total(search):
        model = FakeModel(seed=1, vocabulary_size=8, logit_scale=0.3)
        with model.open_search_space([12], min_length=10) as search_space:
            hypotheses, _ = run_search(search_space, SearchOptions(search, beam_size=3), 1)
        return hypotheses.scores.sum(), model.l2r.computed_row_count

    union_total, union_row_count = search_total("union")
    _, unbounded_row_count = search_total("polynomial")
    max_tokens = 12
    monkeypatch.setattr(
        "agree_decode.runtime.search.approximate._MAX_CONCATENATED_TOKENS", max_tokens
    )
    total, row_count = search_total("polynomial")
    assert total >= union_total
    assert row_count <= union_row_count + max_tokens < unbounded_row_count
