from dataclasses import replace

import pytest
import sacrebleu
from support.synthetic_lists import make_lists_and_references

from agree_decode.runtime import Candidate, NBest, rerank, tune
from agree_decode.runtime.errors import AgreeDecodeError
from agree_decode.runtime.formats.feature_weights import format_weights
from agree_decode.runtime.metrics.significance import Comparison


def map_features(lists, transform):
    return [
        NBest(
            "",
            [
                Candidate(candidate.text, transform(candidate.features))
                for candidate in nbest_list.candidates
            ],
        )
        for nbest_list in lists
    ]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "mert"},
        {"method": "mira"},
        {"metric": "chrf"},
        {"metric": "acc"},
        {"method": "grid", "features": ["signal"]},
    ],
    ids=str,
)
def test_tune_gives_informative_feature_positive_weight(options):
    tuning = tune(*make_lists_and_references(60), restarts=2, **options)
    assert tuning.weights["signal"][0] > 0
    assert tuning.score > tuning.baseline + 10
    assert not tuning.within_noise


def test_tune_score_matches_sacrebleu_of_reranked_output():
    lists, references = make_lists_and_references(30)
    tuning = tune(lists, references, restarts=1)
    best_texts = [candidates[0].text for candidates in rerank(lists, tuning.weights)]
    reference_streams = list(zip(*references, strict=True))
    expected = sacrebleu.corpus_bleu(best_texts, reference_streams, tokenize="none").score
    assert tuning.score == pytest.approx(expected)


def test_tune_keeps_decoder_ranking_if_held_out_score_falls():
    candidates = [
        Candidate("a", {"f": [0], "total": [0]}),
        Candidate("b", {"f": [1], "total": [-1]}),
    ]
    # The feature favors "b", which is right in the first half and wrong in most of the second.
    lists = [NBest("", candidates)] * 8
    tuning = tune(lists, [["b"]] * 5 + [["a"]] * 3, metric="acc", method="mert", restarts=0)
    assert tuning.held_out.difference < 0
    assert tuning.weights == {"total": [1], "f": [0]}


@pytest.mark.parametrize(
    ("options", "message"),
    [({"method": "grid"}, "one weight"), ({"features": ["singal"]}, "singal")],
)
def test_tune_rejects_invalid_feature_selection(options, message):
    with pytest.raises(AgreeDecodeError, match=message):
        tune(*make_lists_and_references(4), **options)


def test_tune_weight_limit_keeps_total_and_last_added_feature():
    lists, references = make_lists_and_references(30)
    constant_features = {f"f{index}": [0.0] for index in range(70)}
    wide_lists = map_features(
        lists,
        lambda features: constant_features | {name: features[name] for name in ("signal", "total")},
    )
    weights = tune(wide_lists, references, method="mert", restarts=0).weights
    assert len(weights) == 60
    assert weights["signal"][0] > 0
    assert "total" in weights


def test_tune_uses_unnamed_costs_as_decoder_score_without_total():
    lists, references = make_lists_and_references(30)
    cost_lists = map_features(
        lists, lambda features: {"unnamed": [5 - features["total"][0]], "zero": [0.0]}
    )
    tuning = tune(cost_lists, references, features=["zero"], method="mert", restarts=0)
    assert tuning.weights.keys() == {"unnamed", "zero"}
    assert tuning.score >= tuning.baseline


@pytest.mark.parametrize("text", ["re@@ rank", "▁re rank"])
def test_tune_requires_join_subwords_for_subword_hypotheses(text):
    lists = [NBest("", [Candidate(text, {"total": [0]})])] * 2
    assert tune(lists, [["rerank"]] * 2, metric="acc", join_subwords=True).score == 100
    with pytest.raises(AgreeDecodeError, match="--join-subwords"):
        tune(lists, [["rerank"]] * 2, metric="acc")


def test_within_noise_is_false_for_significant_loss():
    held_out = Comparison(baseline=30, difference=-2, interval=(-3, -1), p_value=0.001)
    tuning = replace(tune(*make_lists_and_references(4)), held_out=held_out)
    assert not tuning.within_noise


@pytest.mark.parametrize("method", ["expected", "mira"])
def test_tune_learns_sparse_features_that_rerank_may_lack(tmp_path, method):
    def make_list(index):
        features = [{}, {f"#bad{index % 20}": [1.0]}, {f"[good{index % 20}": [1.0]}]
        candidates = zip("xyz", features, strict=True)
        return NBest("", [Candidate(text, row | {"total": [0.0]}) for text, row in candidates])

    tuning = tune(map(make_list, range(80)), [["z"]] * 80, metric="acc", method=method)
    assert (tuning.baseline, tuning.score, tuning.held_out.difference) == (0, 100, 100)
    (tmp_path / "weights").write_text(format_weights(tuning.weights))
    for weights in (tuning.weights, tmp_path / "weights"):
        assert rerank([make_list(7)], weights)[0][0].text == "z"


@pytest.mark.parametrize("method", ["expected", "mira", "mert"])
def test_tune_never_reverses_decoder_score(method):
    candidates = [Candidate("wrong", {"total": [-1]}), Candidate("right", {"total": [-2]})]
    tuning = tune([NBest("", candidates)] * 10, [["right"]] * 10, metric="acc", method=method)
    assert tuning.weights == {"total": [1]}


def test_tune_reports_gain_on_two_lists_as_within_noise():
    candidates = [Candidate(text, {"total": [0], "f": [len(text)]}) for text in ("no", "yes")]
    tuning = tune([NBest("", candidates)] * 2, [["yes"]] * 2, metric="acc")
    assert tuning.held_out.difference == 100
    assert tuning.within_noise


def test_tune_ignores_blank_reference():
    lists, references = make_lists_and_references(20)
    assert tune(lists, [[first, ""] for first, _ in references]) == tune(
        lists, [[first] for first, _ in references]
    )


def test_tune_rejects_huge_feature_value():
    lists = [NBest("", [Candidate("a", {"f": [1e308]}), Candidate("b", {"f": [-1e308]})])] * 2
    with pytest.raises(AgreeDecodeError, match=r"f is 1e\+308; the limit"):
        tune(lists, [["a"]] * 2)
