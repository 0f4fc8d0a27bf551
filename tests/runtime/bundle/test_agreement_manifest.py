import pytest
from support.synthetic_data import UNTRAINED_SETTINGS, make_lexicon

from agree_decode import export


@pytest.mark.parametrize(
    "word", ["R2D2", "C++", "AT&T", "<unk>", "Apple™", "カタカナ", "-", "cat-5"]
)
def test_task_rejects_word_with_unknown_symbols(g2p, word):
    (result,) = g2p.decode([word])
    assert result.hypotheses == ()
    assert "not in the model's vocabulary" in result.error
    assert g2p.score([(word, "K")])[0].error


@pytest.mark.slow
def test_limits_enforce_min_output_length_with_warning(train_agreement_model, run_cli, tmp_path):
    run = train_agreement_model(tmp_path, UNTRAINED_SETTINGS, make_lexicon(300), device="cpu")
    export([tmp_path], tmp_path / "bundle")
    source, limits = "tab" * 13 + "e", run.task.limits
    min_length = int(limits.least_ratio * len(source)) - limits.least_slack
    process = run_cli("decode", "-m", tmp_path, "--max-frontier=2", stdin=source + "\n")
    assert len(process.stdout.split()) == min_length > 25
    assert "<stdin>:1: the output has the model's minimum output length" in process.stderr
