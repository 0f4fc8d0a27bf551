import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.synthetic_data import SEARCH_METHODS

from agree_decode.runtime import AgreeDecodeError, load

WORDS = ["a", "w", "cat", "tomato", "o'neil", "kowalczyk", "internationalization", "zzyzx", "ghoti"]


@pytest.fixture(scope="module")
def model(model_without_lexicon):
    return model_without_lexicon


def test_decode_ignores_case_and_surrounding_whitespace(model):
    texts = [result.text for result in model.decode(["cat", "CAT", " Cat ", "singing"])]
    assert texts == ["K AE T", "K AE T", "K AE T", "S IH NG IH NG"]


@pytest.mark.parametrize("search", SEARCH_METHODS)
def test_decode_scores_match_forced_decoding(model, search):
    field_names = [search] if search in ("l2r", "r2l") else ["l2r", "r2l", "score"]
    for result in model.decode(WORDS, search=search, n_best=4):
        texts = [hypothesis.text for hypothesis in result.hypotheses]
        assert len(set(texts)) == 4
        totals = [hypothesis.score for hypothesis in result.hypotheses]
        assert totals == sorted(totals, reverse=True)
        pair_scores = model.score((result.source, text) for text in texts)
        for actual, expected in zip(result.hypotheses, pair_scores, strict=True):
            for name in field_names:
                assert getattr(actual, name) == pytest.approx(getattr(expected, name), abs=1e-3)


@pytest.mark.parametrize("search", SEARCH_METHODS)
def test_decode_result_is_independent_of_batch(model, search):
    batch_results = model.decode(WORDS, search=search, n_best=2)
    for word, batch_result in zip(WORDS, batch_results, strict=True):
        (single_result,) = model.decode([word], search=search, n_best=2)
        assert single_result.certified == batch_result.certified
        for actual, expected in zip(single_result.hypotheses, batch_result.hypotheses, strict=True):
            assert actual.text == expected.text
            assert actual.score == pytest.approx(expected.score, abs=1e-4)


@pytest.mark.slow
@given(st.lists(st.text("abcdefghijklmnopqrstuvwxyz'", min_size=1, max_size=12), max_size=5))
def test_exact_search_scores_at_least_approximate_searches(model, words):
    results = (model.decode(words, search=search) for search in ("exact", "polynomial", "union"))
    for exact, polynomial, union in zip(*results, strict=True):
        assert exact.hypotheses[0].score >= union.hypotheses[0].score - 1e-4
        assert polynomial.hypotheses[0].score >= union.hypotheses[0].score - 1e-4
        if exact.certified:
            assert exact.hypotheses[0].score >= polynomial.hypotheses[0].score - 1e-4


def test_score_returns_token_scores_in_reading_order_that_sum_to_total(model):
    (pair,) = model.score([("catalog", "ZH AE T AH L AO G")])
    assert pair.tokens == ("ZH", "AE", "T", "AH", "L", "AO", "G")
    for total, token_scores in ((pair.l2r, pair.l2r_tokens), (pair.r2l, pair.r2l_tokens)):
        assert len(token_scores) == 8
        assert sum(token_scores) == pytest.approx(total, abs=1e-4)
        assert min(token_scores) == token_scores[0]


def test_decode_and_score_apply_weights_and_length_penalty(model):
    options = {"l2r_weight": 0.5, "r2l_weight": 2, "length_penalty": 1}
    hypothesis = model.decode(["tomato"], **options)[0].hypotheses[0]
    expected = (0.5 * hypothesis.l2r + 2 * hypothesis.r2l) / (hypothesis.length + 1)
    assert hypothesis.score == pytest.approx(expected)
    (pair,) = model.score([("tomato", hypothesis.text)], **options)
    assert pair.score == pytest.approx(hypothesis.score, rel=1e-3)


def test_decode_iter_is_lazy_on_infinite_iterable(model):
    results = islice(model.decode_iter(cycle(["cat", ""])), 3)
    assert [result.text for result in results] == ["K AE T", "", "K AE T"]


@pytest.mark.parametrize(
    ("word", "ascii_word"),
    [("piñata", "pinata"), ("O’Neil", "o'neil"), ("ｃａｔ", "cat"), ("Bjørn", "bjorn")],
)
def test_decode_maps_unknown_letter_to_base_letter(model, word, ascii_word):
    actual, expected = model.decode([word, ascii_word])
    assert (actual.text, actual.unknown) == (expected.text, ())


def test_decode_reports_invalid_sources_and_decodes_valid_ones(model):
    sources = ["cat5", "a" * 101, "a cat", "cat", "猫"]
    with_digit, too_long, multiword, valid, all_unknown = model.decode(sources)
    assert (with_digit.text, with_digit.unknown) == ("", ("5",))
    assert with_digit.error == "not in the model's vocabulary: '5'"
    assert "limit is 100" in too_long.error
    assert "several words" in multiword.error
    assert "pronounce" in multiword.error
    assert "spaces between characters" in multiword.error
    assert valid.text == "K AE T"
    assert (all_unknown.hypotheses, all_unknown.unknown) == ((), ("猫",))


def test_decode_raises_beam_size_to_n_best(model):
    assert len(model.decode(["cat"], search="l2r", beam_size=2, n_best=9)[0].hypotheses) == 9


def test_decode_aligns_phones_to_nearby_letters(model):
    hypothesis = model.decode(["fantastic"], alignments=True)[0].hypotheses[0]
    assert [target for _, target in hypothesis.alignment] == list(range(hypothesis.length))
    assert all(abs(source - target) <= 2 for source, target in hypothesis.alignment)


@pytest.mark.parametrize(
    "options",
    [
        {"beam_size": 0},
        {"n_best": 10**6},
        {"search": "best"},
        {"l2r_weight": -1},
        {"l2r_weight": float("nan")},
        {"l2r_weight": 0, "r2l_weight": 0},
        {"search": "exact", "length_penalty": 1},
        {"beam_width": 4},
    ],
)
def test_decode_iter_rejects_invalid_options_eagerly(model, options):
    with pytest.raises(AgreeDecodeError, match=list(options)[-1]):
        model.decode_iter(["cat"], **options)


def test_greedy_search_matches_trie_search(model):
    words = [prefix + suffix for prefix in WORDS for suffix in ["", *WORDS[:6]]]
    greedy_results, trie_results = model.decode(words), model.decode(words, n_best=2)
    for actual, expected in zip(greedy_results, trie_results, strict=True):
        if actual.certified and expected.certified:
            assert actual.text == expected.text
            assert actual.hypotheses[0].l2r == pytest.approx(expected.hypotheses[0].l2r, abs=1e-4)
    assert sum(result.certified for result in greedy_results) > len(words) / 2


def test_exact_search_returns_better_greedy_output_with_max_frontier_1(model):
    words = [prefix + suffix for prefix in WORDS for suffix in WORDS[:6]]
    results = model.decode(words, max_frontier=1)
    union_results = model.decode(words, search="union", beam_size=1)
    for result, union, optimum in zip(results, union_results, model.decode(words), strict=True):
        assert result.text == union.text
        assert not result.certified or result.text == optimum.text
    assert {result.certified for result in results} == {True, False}


def test_decode_output_is_independent_of_threads_batch_size_and_pickling(model):
    words = [prefix + suffix for prefix in WORDS[:6] for suffix in WORDS[:6]]
    bundle_name = model.bundle.name
    expected = [result.text for result in load(bundle_name, threads=1, batch_size=1).decode(words)]
    unpickled_model = pickle.loads(pickle.dumps(load(bundle_name, threads=3, batch_size=5)))
    models = [model, unpickled_model] * 8
    with ThreadPoolExecutor(8) as executor:
        for results in executor.map(lambda shared_model: shared_model.decode(words), models):
            assert [result.text for result in results] == expected
