import pytest
import sacrebleu

from agree_decode import evaluate_files
from agree_decode.runtime.errors import InputError
from agree_decode.runtime.formats import news
from agree_decode.runtime.formats.files import TextFile
from agree_decode.runtime.metrics.base import Item
from agree_decode.runtime.metrics.evaluation import evaluate
from agree_decode.runtime.metrics.pairing import EvaluationFile, match_hypotheses_to_references

NEWS_METRICS = ["acc", "fscore", "mrr", "map"]


def compute_scores(items, metrics):
    return [evaluation.score for evaluation in evaluate(items, metrics).values()]


def test_error_rates_use_nearest_reference():
    items = [
        Item(["A B C"], ["A X C", "A B C"]),
        Item(["A B"], ["X Y Z W", "A B C"]),
        Item([], ["A B"]),
    ]
    assert compute_scores(items, ["wer", "per"]) == pytest.approx([100 * 2 / 3, 100 * 3 / 8])


def test_news_metrics_match_manual_calculation():
    items = [Item(["abd", "ABC", "x", "abcd"], ["abc", "abcd"]), Item(['"q"'], ["Q"])]
    expected = [50, 100 * (6 / 7 + 1) / 2, 100 * (1 / 2 + 1) / 2, 100 * ((0 + 1 / 2) / 2 + 1) / 2]
    assert compute_scores(items, NEWS_METRICS) == pytest.approx(expected)


def test_news_metrics_match_shared_task_example(external_data_directory):
    reference, system = (
        EvaluationFile.from_file(TextFile(external_data_directory / "data" / "news" / filename))
        for filename in ("news_test.xml", "news_results.xml")
    )
    actual = compute_scores(match_hypotheses_to_references([reference], system), NEWS_METRICS)
    assert actual == pytest.approx([25, 84.5238, 45.8333, 25], abs=1e-4)


@pytest.mark.parametrize("name", ["bleu", "chrf", "ter"])
def test_translation_metrics_match_sacrebleu(name):
    hypotheses = ["the cat sat on a mat.", "a dog barked at the moon", ""]
    reference_streams = [
        ["the cat sat on the mat.", "the dog barked at the moon", "rain"],
        ["a cat is on a mat.", "one dog barks", "it rains"],
    ]
    items = [
        Item([hypothesis], references)
        for hypothesis, *references in zip(hypotheses, *reference_streams, strict=True)
    ]
    evaluation = evaluate(items, [name])[name]
    expected = getattr(sacrebleu, f"corpus_{name}")(hypotheses, reference_streams)
    assert evaluation.score == pytest.approx(expected.score)
    assert "nrefs:2" in evaluation.signature


def test_paired_bootstrap_distinguishes_gain_from_noise():
    def make_items(correct_indices):
        return [Item(["yes" if i in correct_indices else "no"], ["yes"]) for i in range(400)]

    def compare_with_baseline(correct_indices):
        baseline = make_items(range(200))
        return evaluate(make_items(correct_indices), ["acc"], baseline=baseline)["acc"].comparison

    gain = compare_with_baseline(range(240))
    noise = compare_with_baseline(range(100, 304))
    identical = compare_with_baseline(range(200))
    # 40 of 400 items differ, so the standard error is 1.5 points.
    assert (gain.difference, *gain.interval) == pytest.approx((10, 7.06, 12.94), abs=0.4)
    assert gain.p_value < 0.01 < 0.5 < noise.p_value < identical.p_value == 1


def test_evaluate_ignores_blank_reference():
    item = Item(["a b c d"], ["a b c d e f g h", " "])
    assert compute_scores([item], ["bleu"]) == pytest.approx([36.79], abs=0.01)


@pytest.mark.parametrize(
    ("hypothesis", "reference", "options", "message"),
    [
        ("今天的天气非常好。", "今天的天气非常好。", {"tokenize": "zh"}, "--tokenize zh"),
        ("今日はいい天気です", "今日はいい天気です", {"tokenize": "char"}, "--tokenize char"),
        ("เขาชอบอ่าน", "เขาชอบอ่าน", {"tokenize": "char"}, "--tokenize char"),
        ("we re@@ rank the list", "we rerank the list", {"join_subwords": True}, "--join-subwords"),
        ("▁we ▁re rank ▁the ▁list", "we rerank the list", {"join_subwords": True}, "--join-sub"),
        ("yes , we do .", "yes, we do.", {"tokenize": "13a"}, "--tokenize 13a"),
    ],
)
def test_evaluate_names_option_for_mismatched_tokenization(hypothesis, reference, options, message):
    items = [Item([hypothesis], [reference])]
    with pytest.raises(InputError, match=message):
        evaluate(items, ["bleu"], tokenize="none")
    assert evaluate(items, ["bleu"], **options)["bleu"].score == pytest.approx(100)


def test_evaluate_ignores_case_with_lowercase():
    evaluation = evaluate([Item(["a b c d"], ["A B c d"])], ["bleu"], lowercase=True)["bleu"]
    assert evaluation.score == pytest.approx(100)
    assert "case:lc" in evaluation.signature


def test_evaluate_rejects_baseline_with_other_references():
    with pytest.raises(InputError, match="baseline must have the same references"):
        evaluate([Item(["a"], ["a"])] * 2, ["acc"], baseline=[Item(["a"], ["a"])])


@pytest.mark.parametrize(
    ("reference", "hypothesis"),
    [
        ("names.xml", "spaced.txt"),
        ("names.xml", "spaced.tsv"),
        ("spaced.tsv", "names.xml"),
        ("names.tsv", "names.xml"),
    ],
)
def test_evaluate_files_matches_names_across_formats(tmp_path, reference, hypothesis):
    names = {"anna": "アンナ", "ırmak": "イルマク"}
    elements = "".join(news.format_name(1, source, [target]) for source, target in names.items())
    contents = {
        "names.xml": news.RESULTS_HEADER + elements + news.RESULTS_FOOTER,
        "names.tsv": "".join(f"{source}\t{target}\n" for source, target in names.items()),
        "spaced.txt": "".join(" ".join(target) + "\n" for target in names.values()),
        "spaced.tsv": "".join("\t".join(map(" ".join, pair)) + "\n" for pair in names.items()),
    }
    for name, content in contents.items():
        (tmp_path / name).write_text(content, "utf-8")
    assert evaluate_files(tmp_path / reference, tmp_path / hypothesis, ["acc"])["acc"].score == 100
