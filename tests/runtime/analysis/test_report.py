import json
import math
from itertools import product
from types import SimpleNamespace

import pytest
from support.synthetic_data import UNTRAINED_SETTINGS, make_lexicon, write_tsv

from agree_decode import export
from agree_decode.runtime import Hypothesis, Result, analyze, load
from agree_decode.runtime.analysis.examples import EvaluationExample
from agree_decode.runtime.analysis.potential import search_higher_f_score_outputs
from agree_decode.runtime.metrics.transliteration import compute_f_score

IRREGULAR_WORDS = ["kowalczyk", "ghoti", "zzyzx", "nguyen", "szczepanski", "xiuhtecuhtli", "ough"]


def test_analyze_accuracy_matches_hand_computed_values(model_without_lexicon):
    outputs = {
        "l2r": {"abcdefghijkl": "A B C D X", "ab": "A B"},
        "r2l": {"abcdefghijkl": "B C D E", "ab": "B"},
        "exact": {"abcdefghijkl": "A B C D E", "ab": "C"},
    }
    model = SimpleNamespace(
        bundle=model_without_lexicon.bundle,
        defaults=model_without_lexicon.defaults,
        decode=lambda sources, search, **_: [
            Result(source, (Hypothesis(outputs[search][source], 0, 0, 0, 1),)) for source in sources
        ],
    )
    pairs = [("abcdefghijkl", "A B C D E"), ("ab", "A B"), ("ab", "C"), ("two words", "A")]
    tables = analyze(model, pairs, ["accuracy"])
    assert tables["accuracy"].rows[0] == ["l2r", 50, 90, 0, 80]
    assert tables["accuracy"].get_column("accuracy") == [50, 0, 100]
    assert tables["ends"].rows[:2] == [["l2r", 100, 50, 100, 0], ["r2l", 0, 50, 0, 100]]
    assert tables["positions"].get_column("l2r") == [100, 100, 100, 100, 0]
    assert tables["positions"].get_column("r2l") == [0, 50, 100, 100, 100]
    assert tables["lengths"].rows == [["2", 1, 100, 0, 100], ["12", 1, 0, 0, 100]]
    assert [table.style for table in tables.values()] == ["bars", "bars", "lines", "lines"]


@pytest.mark.slow
def test_analyze_search_error_and_gt_counts_match_exact_search(model_without_lexicon):
    """With the optimum as its reference, a source is GT if and only if the search misses it."""
    model, source_count = model_without_lexicon, len(IRREGULAR_WORDS)
    exact_results = model.decode(IRREGULAR_WORDS)
    greedy_results = model.decode(IRREGULAR_WORDS, search="union", beam_size=1)
    probability_gaps = [
        math.exp(exact.hypotheses[0].score) - math.exp(greedy.hypotheses[0].score)
        for exact, greedy in zip(exact_results, greedy_results, strict=True)
        if exact.text != greedy.text
    ]
    assert probability_gaps
    assert all(result.certified for result in exact_results)
    pairs = [(result.source, result.text) for result in exact_results]
    tables = analyze(model, pairs, ["search", "potential"], beam_size=1, wide_beam=100, budget=50)
    first_row, *_, last_row = tables["search_error"].records()
    assert first_row["union missed"] == len(probability_gaps)
    assert first_row["union true"] == pytest.approx(sum(probability_gaps) / source_count, rel=1e-2)
    assert last_row["union true"] <= first_row["polynomial true"] <= first_row["union true"]
    assert 0 < first_row["union AERS"] <= first_row["union true"] * 1.001
    for name in ("potential_accuracy", "potential_fscore"):
        assert sum(tables[name].get_column("union GT")) == len(probability_gaps)
        assert sum(tables[name].get_column("union LT")) == source_count - len(probability_gaps)


def test_search_higher_f_score_outputs_matches_brute_force(train_agreement_model, tmp_path):
    pairs = [("a", "A B"), ("b", "B"), ("ab", "A")]
    train_agreement_model(tmp_path, UNTRAINED_SETTINGS, pairs, device="cpu")
    export([tmp_path], tmp_path / "bundle")
    model, reference = load(tmp_path), "A B B A"
    example = EvaluationExample("ab", [reference], source_length=2)
    f_scores = {
        " ".join(tokens): compute_f_score(list(tokens), [reference.split()])
        for length in range(1, 10)
        for tokens in product("AB", repeat=length)
    }
    for output in ("A B", "A B B", "A B B A A"):
        improved_outputs = [text for text in f_scores if f_scores[text] > f_scores[output]]
        expected = max(
            pair.score for pair in model.score(("ab", text) for text in improved_outputs)
        )
        actual = search_higher_f_score_outputs(model, example, output, budget=2000)
        assert actual == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
def test_analyze_command_writes_json_and_one_plot_per_table(run_cli, tiny_run, tmp_path):
    reference_path = write_tsv(tmp_path / "test.tsv", make_lexicon(30, seed=1))
    argv = ["--model", tiny_run, "--reference", reference_path, "--sample=5", "--wide-beam=8"]
    report = json.loads(run_cli("analyze", *argv, "--format=json", "--plots", tmp_path).stdout)
    assert len(report["loss"]["rows"]) == 4
    assert report["accuracy"]["rows"][2]["accuracy"] > 80
    assert {path.stem for path in tmp_path.glob("*.png")} == report.keys()
    assert len(report) == 9
    assert "r2l-1 dev" in run_cli("analyze", "--model", tiny_run).stdout
