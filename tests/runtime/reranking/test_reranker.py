import pytest

from agree_decode.runtime import Candidate, NBest, rerank
from agree_decode.runtime.errors import InputError
from agree_decode.runtime.metrics.text_options import TextOptions
from agree_decode.runtime.reranking.reranker import Reranker, rerank_stream
from agree_decode.runtime.reranking.tuning.tuning_set import TuningSet

DENSE_LIST = NBest("", [Candidate("a", {"dense": [1, 0]}), Candidate("b", {"dense": [0, 1]})])
SPARSE_LIST = NBest("", [Candidate("c"), Candidate("d", {"sparse": [1]}), Candidate("e")])


def get_texts(ranked_list):
    return [candidate.text for candidate in ranked_list.candidates]


@pytest.mark.parametrize(
    ("weights", "message"),
    [({"dnese": [1.0]}, "dnese has a weight, but"), ({"dense": [1.0]}, "2 values")],
)
def test_rerank_rejects_weights_that_match_no_feature(weights, message):
    with pytest.raises(InputError, match=message):
        rerank([DENSE_LIST], weights)


def test_rerank_stream_buffers_results_only_until_all_weights_match():
    lists = iter([DENSE_LIST, SPARSE_LIST, DENSE_LIST])
    results = rerank_stream(lists, Reranker({"dense": [1, 2], "sparse": [1]}), get_texts)
    assert [next(results), next(results)] == [["b", "a"], ["d", "c", "e"]]
    assert list(lists) == [DENSE_LIST]


def test_rerank_stream_yields_nothing_if_weight_never_matches():
    results = rerank_stream(
        [DENSE_LIST], Reranker({"sparse": [1]}, {"sparse": "weights:7"}), get_texts
    )
    with pytest.raises(InputError, match="weights:7: sparse has a weight"):
        next(results)


def test_tuning_set_scores_first_best_selection_and_oracle():
    tuning_set = TuningSet.from_lists(
        [DENSE_LIST, SPARSE_LIST, SPARSE_LIST, DENSE_LIST, NBest("", [])],
        [["b"], ["e"], ["d"], ["a"], ["x"]],
        "acc",
        TextOptions(),
    )
    assert tuning_set.compute_selection_score([0] * 5) == 20
    assert tuning_set.compute_selection_score([1, 1, 1, 0, 0]) == 60
    assert tuning_set.compute_oracle_score() == 80


def test_rerank_reads_weights_file_and_allows_absent_sparse_features(tmp_path):
    (tmp_path / "weights").write_text("dense= 1 2\n[sparse]\nabsent= 5\n")
    (candidates,) = rerank([DENSE_LIST], tmp_path / "weights")
    assert [candidate.text for candidate in candidates] == ["b", "a"]


def test_rerank_rejects_total_that_overflows():
    with pytest.raises(InputError, match="weighted sum of the features is not finite"):
        rerank([NBest("", [Candidate("a", {"f": [1e308]})])], {"f": [10]})
