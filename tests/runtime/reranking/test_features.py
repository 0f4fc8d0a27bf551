import math

import numpy as np
import pytest

from agree_decode import AgreeDecodeError, Candidate, NBest, load_feature, rescore


def compute_scores(feature, lists):
    return [
        candidate.features["F"][0]
        for nbest_list in rescore(lists, {"F": feature})
        for candidate in nbest_list.candidates
    ]


def test_consensus_prefers_hypothesis_with_most_shared_ngrams():
    consensus = load_feature("consensus")
    texts = ["x b c d e", "a b c d y", "a b c d e", "a b z d e", "a b", "a a a a a"]
    scores = compute_scores(consensus, [NBest("", list(map(Candidate, texts)))])
    assert texts[np.argmax(scores)] == "a b c d e"
    assert compute_scores(consensus, [NBest("", [Candidate("a a b")] * 2)]) == [0, 0]


def test_python_feature_accepts_any_class_with_score_lists(run_cli, tmp_path):
    (tmp_path / "custom.py").write_text(
        "class Letters:\n"
        "    reads_source = False\n"
        "    def score_lists(self, lists):\n"
        "        for nbest_list in lists:\n"
        "            yield [len(candidate.text) for candidate in nbest_list.candidates]\n"
    )
    model_options = ["--model=python:custom.py:Letters", "--model=N=words"]
    process = run_cli("rescore", *model_options, stdin="0 ||| ab c ||| -3.5\n", cwd=tmp_path)
    assert process.stdout == "0 ||| ab c ||| Letters= 4.0000 N= 2.0000 ||| -3.5\n"


@pytest.mark.parametrize("values", [[1.0], [1.0, math.nan]])
def test_rescore_names_feature_that_returns_invalid_values(values):
    class Broken:
        def score_lists(self, lists):
            return (values for _ in lists)

    with pytest.raises(AgreeDecodeError, match="Broken must give 1 finite value"):
        list(rescore([NBest("", [Candidate("a"), Candidate("b")])], [Broken()]))


def test_rescore_numbers_repeated_default_names():
    (nbest_list,) = rescore([NBest("", [Candidate("a b")])], [load_feature("words")] * 3)
    assert nbest_list.candidates[0].features == {"Words": [2], "Words2": [2], "Words3": [2]}


@pytest.mark.slow
def test_inverse_scores_source_given_hypothesis(train_tiny_scorer):
    run_directory = train_tiny_scorer(context="less-one")
    texts = ["s1 s2 .", "", "s2 .", "s9 s1 s2 ."]
    aligned_candidate = Candidate(texts[3], alignment=[(0, 1), (1, 2), (2, 0)])
    lists = [
        NBest("t1 t2 .", [*map(Candidate, texts[:3]), aligned_candidate], document="a"),
        NBest("t3", [], document="a"),
        NBest("t3", [Candidate(" ")], document="a"),
        NBest("t3 .", [Candidate("s3 .")], document="a"),
    ]
    scorer = load_feature(str(run_directory))
    (first_score,) = scorer.score(texts[0], ["t1 t2 ."])
    (third_score,) = scorer.score(texts[2], ["t1 t2 ."])
    swapped_list = NBest(texts[3], [Candidate("t1 t2 .", alignment=[(1, 0), (2, 1), (0, 2)])])
    aligned_score = next(scorer.score_lists([swapped_list]))[0, 0]
    empty_score = min(first_score, third_score, aligned_score)
    (last_score,) = scorer.score("s3 .", ["t3 ."])

    assert compute_scores(load_feature(f"inverse:{run_directory}"), lists) == pytest.approx(
        [first_score, empty_score, third_score, aligned_score, 0, last_score], abs=1e-4
    )


@pytest.mark.slow
def test_inverse_agreement_model_adds_two_values_and_locates_errors(run_cli, tiny_run, tmp_path):
    model = load_feature(str(tiny_run))
    phones = model.decode(["tab"])[0].hypotheses[0].text
    (pair_score,) = model.score([("tab", phones)])
    (tmp_path / "source").write_text(f"{phones}\n")
    argv = ["rescore", f"--model=inverse:{tiny_run}", "--source", tmp_path / "source"]
    process = run_cli(*argv, stdin="0 ||| tab ||| -1\n")
    assert f"Inverse_l2r= {pair_score.l2r:.4f} Inverse_r2l= {pair_score.r2l:.4f}" in process.stdout
    process = run_cli(*argv, stdin=f"0 ||| tab ||| -1\n0 ||| {'tab' * 999} ||| -2\n")
    assert "Inverse_l2r= 0.0000" in process.stdout
    assert "with source and hypothesis swapped, the source has 2997 tokens" in process.stderr


@pytest.mark.parametrize("name", ["inverse", "inverse:words"])
def test_inverse_requires_model_that_reads_source(name):
    with pytest.raises(AgreeDecodeError, match="must be inverse:MODEL"):
        load_feature(name)
