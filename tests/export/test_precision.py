import pytest
from support.synthetic_data import SCORER_OVERRIDES

from agree_decode.export.bundle import export
from agree_decode.runtime import load, load_scorer

pytestmark = pytest.mark.slow


def get_graph_bytes(bundle_directory):
    return sum(path.stat().st_size for path in bundle_directory.glob("*.onnx"))


@pytest.mark.parametrize("option", ["fp16", "compact"])
@pytest.mark.parametrize(
    ("vocabulary_size", "has_shortlist"), [(20, False), (1500, False), (1500, True)]
)
def test_half_precision_shrinks_graphs_and_preserves_scores(
    train_all_cell_types, tmp_path, vocabulary_size, has_shortlist, option
):
    runs, pairs = train_all_cell_types(vocabulary_size)
    shortlist = pairs if has_shortlist else None
    export(runs, tmp_path / "full", shortlist=shortlist)
    export(runs, tmp_path / "half", shortlist=shortlist, **{option: True})
    assert get_graph_bytes(tmp_path / "half") < 0.65 * get_graph_bytes(tmp_path / "full")
    sources = [pair.source for pair in pairs[:4]]
    results = load(tmp_path / "half").decode(sources, search="union", beam_size=3)
    pair_scores = load(tmp_path / "full").score((result.source, result.text) for result in results)
    actual = [result.hypotheses[0].score for result in results]
    assert actual == pytest.approx([pair.score for pair in pair_scores], abs=0.05)


@pytest.mark.parametrize("option", ["fp16", "compact"])
@pytest.mark.parametrize("overrides", SCORER_OVERRIDES, ids=lambda overrides: overrides["context"])
def test_half_precision_preserves_scorer_scores(train_tiny_scorer, tmp_path, overrides, option):
    run_directory = train_tiny_scorer(**overrides)
    export([run_directory], tmp_path, **{option: True})
    source, hypotheses = "s1 s2 s3 .", ["t1 t2 t3 .", "t1 t4 ."]
    expected = load_scorer(run_directory).score(source, hypotheses)
    actual = load_scorer(tmp_path).score(source, hypotheses)
    assert actual == pytest.approx(expected, abs=0.05)
    assert actual != expected
