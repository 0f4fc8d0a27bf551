from dataclasses import replace

import pytest
from support.synthetic_data import UNTRAINED_SETTINGS, make_sentence_pairs

from agree_decode.export.bundle import export
from agree_decode.runtime import load
from agree_decode.train.agreement.run import train


@pytest.mark.slow
def test_int8_scores_are_close_to_pytorch_and_match_forced_decoding(tmp_path):
    pairs = make_sentence_pairs(3000, 1500)
    settings = replace(UNTRAINED_SETTINGS, source_unit="words", source_case="keep", search="union")
    train(tmp_path, settings, pairs, pairs[:20], device="cpu")
    assert 1e-5 < export([tmp_path], tmp_path / "bundle", int8=True) < 0.05
    model = load(tmp_path)
    for result in model.decode([pair.source for pair in pairs[:4]]):
        (pair_score,) = model.score([(result.source, result.text)])
        assert pair_score.score == pytest.approx(result.hypotheses[0].score, abs=5e-3)
