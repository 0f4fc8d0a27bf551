from dataclasses import replace

import pytest
from support.synthetic_data import TINY_SETTINGS, make_lexicon

import agree_decode
from agree_decode.runtime.errors import TrainingError
from agree_decode.train.agreement.run import AgreementRun, train
from agree_decode.training import resolve_agreement_settings


@pytest.mark.slow
def test_fine_tuning_adds_new_symbols_and_keeps_initial_ones(tmp_path):
    settings = replace(TINY_SETTINGS, analogies=2, attention_window=2.0)
    initial_run = train(tmp_path / "initial", settings, make_lexicon(600), device="cpu", threads=1)
    new_pairs = [
        (f"z{word}", f"Z {phones}")
        for word, phones in make_lexicon(60, seed=1, max_length=3)
        if "x" not in word
    ]
    bundle_directory = agree_decode.train(
        tmp_path / "tuned", new_pairs, init=initial_run.directory, min_updates=40, threads=1
    )
    results = agree_decode.load(bundle_directory).decode(["zbeta", "ztax"])
    assert [result.text for result in results] == ["Z B EH T AH", "Z T AH K S"]
    run = AgreementRun.open(tmp_path / "tuned")
    assert run.task.source.vocabulary.symbols == (*initial_run.task.source.vocabulary.symbols, "z")
    assert len(run.aligned_words.lengths) > len(initial_run.aligned_words.lengths)
    second_settings = resolve_agreement_settings(None, run.directory, {})
    assert second_settings.learning_rate == run.settings.learning_rate == settings.learning_rate / 4
    with pytest.raises(TrainingError, match="must keep its decoder_size=32, not 8"):
        agree_decode.train(
            tmp_path / "resized", new_pairs, init=initial_run.directory, decoder_size=8
        )
