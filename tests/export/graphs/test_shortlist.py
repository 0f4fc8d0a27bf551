from dataclasses import replace

import pytest
from support.synthetic_data import UNTRAINED_SETTINGS, make_sentence_pairs

from agree_decode.export.bundle import export
from agree_decode.runtime import load
from agree_decode.train.agreement.run import train


@pytest.mark.slow
def test_shortlist_restricts_outputs_independently_of_batch(tmp_path):
    pairs = make_sentence_pairs(3000, 1500)
    settings = replace(
        UNTRAINED_SETTINGS, ensemble=2, source_unit="words", source_case="keep", search="union"
    )
    train(tmp_path, settings, pairs, pairs[:20], device="cpu")
    assert export([tmp_path], tmp_path / "bundle", shortlist=pairs) < 1e-4
    model, sources = load(tmp_path), [pair.source for pair in pairs[:4]]
    frequent_words = set(model.bundle.manifest.task.target.vocabulary.symbols[:200])
    for source, result in zip(sources, model.decode(sources, n_best=5), strict=True):
        cooccurring_words = {
            word
            for pair in pairs
            if set(pair.source.split()) & set(source.split())
            for word in pair.target.split()
        }
        actual = {word for hypothesis in result.hypotheses for word in hypothesis.text.split()}
        assert actual <= frequent_words | cooccurring_words
        (pair_score,) = model.score([(source, result.text)])
        assert pair_score.score == pytest.approx(result.hypotheses[0].score, abs=1e-3)
    (result,) = model.decode(["s1"], search="exact", l2r_weight=0)
    assert not result.certified
