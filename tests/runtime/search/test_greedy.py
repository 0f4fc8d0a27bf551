import numpy as np
import pytest
from support.fake_decoder import FakeModel, get_outputs

from agree_decode.runtime.datatypes.search_options import SearchOptions
from agree_decode.runtime.search.dispatch import run_search
from agree_decode.runtime.search.greedy import GreedyResult, run_greedy_search
from agree_decode.runtime.search.objective import Objective


@pytest.mark.parametrize(
    ("step_count", "min_length", "banned_token"), [(2, 1, None), (6, 1, 1), (6, 2, None)]
)
def test_greedy_search_certifies_optimum_or_initializes_exact_search(
    step_count, min_length, banned_token
):
    model, source_count = FakeModel(seed=4, vocabulary_size=3, logit_scale=2.5), 300
    objective, constraints = (
        Objective((1, 1)),
        {"min_length": min_length, "banned_token": banned_token},
    )
    outputs = model.enumerate_outputs(3, **constraints)
    expected = [model.rank_outputs(source, outputs)[0] for source in range(source_count)]
    with model.open_search_space([3] * source_count, **constraints) as search_space:
        greedy_result = run_greedy_search(
            (model.l2r.decode_greedy, model.r2l.decode_greedy),
            objective,
            step_count,
            max_output_lengths=search_space.max_output_lengths,
            min_output_lengths=search_space.min_output_lengths,
            banned_token=banned_token,
        )
        certified_sources = np.flatnonzero(greedy_result.get_certified_mask(objective))
        hypotheses, is_certified = run_search(search_space, SearchOptions(), 1, greedy_result)
    assert 0 < len(certified_sources) < source_count
    for source in certified_sources:
        assert tuple(filter(None, greedy_result.tokens[source])) == expected[source]
    assert is_certified.all()
    assert [get_outputs(hypotheses, source)[0] for source in range(source_count)] == expected


def test_greedy_result_gathers_rows_with_different_step_counts():
    scores = -np.arange(4, dtype=np.float32).reshape(2, 2)
    short_result = GreedyResult(np.array([[2, 0], [3, 0]]), scores, scores - 10)
    long_result = GreedyResult(np.array([[4, 5, 0], [6, 7, 0]]), scores - 20, scores - 30)
    actual = GreedyResult.concatenate([short_result, long_result]).take_rows(np.array([1, 2]))
    assert actual.tokens.tolist() == [[3, 0, 0], [4, 5, 0]]
    assert actual.scores.tolist() == [[-2, -3], [-20, -21]]
    assert actual.upper_bounds.tolist() == [[-12, -13], [-30, -31]]
