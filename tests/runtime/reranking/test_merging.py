import pytest

from agree_decode import Candidate, NBest
from agree_decode.runtime.reranking.merging import merge_lists


def make_list(**totals):
    return NBest(
        "", [Candidate(text, {"f": [1], "total": [total]}) for text, total in totals.items()]
    )


@pytest.mark.parametrize(("second_total", "keeps_totals"), [(-2, True), (-5, False)])
def test_merge_lists_deduplicates_and_drops_incomparable_totals(second_total, keeps_totals):
    runs = [make_list(a=-1, b=-2)], [make_list(b=second_total, c=-6), make_list(d=0)]
    lists = list(merge_lists(runs))
    assert [nbest_list.texts for nbest_list in lists] == [["a", "b", "c"], ["d"]]
    assert ("total" in lists[1].candidates[0].features) == keeps_totals


def test_merge_lists_sorts_by_total():
    (nbest_list,) = merge_lists([[make_list(a=-2)], [make_list(b=-1)]])
    assert nbest_list.texts == ["b", "a"]
