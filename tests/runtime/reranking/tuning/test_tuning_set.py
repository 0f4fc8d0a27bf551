import tracemalloc
from itertools import product

import pytest
from support.synthetic_lists import build_tuning_set, make_lists_and_references

from agree_decode.runtime import NBest


def test_oracle_score_matches_brute_force():
    tuning_set = build_tuning_set(*make_lists_and_references(5, max_list_size=4), "bleu")
    selections = product(*map(range, tuning_set.list_sizes))
    expected = max(map(tuning_set.compute_selection_score, selections))
    assert tuning_set.compute_oracle_score() == pytest.approx(expected)


def test_tuning_set_does_not_pad_lists_to_longest():
    lists, references = make_lists_and_references(300, max_list_size=1)
    lists[0] = NBest("", list(lists[0].candidates) * 3000)
    tracemalloc.start()
    build_tuning_set(lists, references, "acc").compute_oracle_score()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 300 * 3000 * 8
