import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from support.synthetic_lists import make_lists_and_references

from agree_decode.runtime.metrics import get_metric
from agree_decode.runtime.metrics.base import Item

TEXT_STRATEGY = st.text("ab  .", min_size=1, max_size=14).map("a {}".format)


@pytest.mark.parametrize("name", ["bleu", "chrf", "acc"])
def test_metric_vectorized_methods_match_scalar_methods(name):
    metric = get_metric(name, "none")
    lists, (references, *_) = make_lists_and_references(12)
    candidates = [*lists[0].candidates, *lists[1].candidates]
    texts = ["", "a", *(candidate.text for candidate in candidates)]
    statistics = metric.compute_nbest_statistics(texts, references)
    items = [Item([text], references) for text in texts]
    assert statistics.tolist() == metric.compute_statistics(items).tolist()
    if name != "acc":  # checks sacreBLEU's private methods against its public API
        compute_corpus_score = getattr(sacrebleu, f"corpus_{name}")
        options = {"tokenize": "none"} if name == "bleu" else {}
        reference_streams = [[reference] * len(texts) for reference in references]
        expected = compute_corpus_score(texts, reference_streams, **options).score
        assert metric.compute_score(statistics.sum(axis=0)) == pytest.approx(expected)
    totals = statistics.cumsum(axis=0)
    assert metric.compute_scores(totals) == pytest.approx(list(map(metric.compute_score, totals)))


@given(
    st.lists(TEXT_STRATEGY, min_size=1, max_size=4), st.lists(TEXT_STRATEGY, min_size=1, max_size=3)
)
def test_bleu_statistics_match_sacrebleu(texts, references):
    bleu = sacrebleu.BLEU(effective_order=True)
    statistics = get_metric("bleu").compute_nbest_statistics(texts, references)
    for text, row in zip(texts, statistics.tolist(), strict=True):
        expected = bleu.sentence_score(text, references)
        assert row == [expected.sys_len, expected.ref_len, *expected.counts, *expected.totals]
