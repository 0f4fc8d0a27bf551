from dataclasses import replace

import pytest
import sacrebleu
from support.synthetic_data import TINY_SETTINGS, make_sentence_pairs

import agree_decode
from agree_decode.runtime.errors import OptionError
from agree_decode.train.loop.checkpoint import Checkpoint


@pytest.mark.parametrize("direction", ["l2r", "r2l"])
def test_dev_bleu_matches_greedy_search_of_single_direction_bundle(tmp_path, direction):
    settings = replace(TINY_SETTINGS, source_unit="words", select_by="loss", min_updates=25)
    pairs, dev_pairs = make_sentence_pairs(300, 5), dict(make_sentence_pairs(40, 5, seed=1))
    bundle_directory = agree_decode.train(
        tmp_path,
        pairs,
        dev_pairs.items(),
        preset=settings,
        direction=direction,
        tune_on="bleu",
        threads=1,
    )
    (checkpoint_path,) = tmp_path.glob("*.safetensors")
    (result,) = Checkpoint.load(checkpoint_path).progress.checks
    model = agree_decode.load(bundle_directory)
    texts = [output.text for output in model.decode(list(dev_pairs), beam_size=1)]
    expected = sacrebleu.corpus_bleu(texts, [list(dev_pairs.values())]).score
    assert 5 < expected < 100
    assert result.dev_bleu == pytest.approx(expected)
    with pytest.raises(OptionError, match=f"use search='{direction}'"):
        model.decode(["s1"], search="union")
