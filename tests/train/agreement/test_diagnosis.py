from dataclasses import replace

import pytest
from support.synthetic_data import UNTRAINED_SETTINGS, make_lexicon

import agree_decode
from agree_decode.runtime.errors import InputError, TrainingError
from agree_decode.runtime.formats.corpus import Pair
from agree_decode.train.agreement.run import AgreementRun, train

NAMES = [Pair(word, word.upper()) for word, _ in make_lexicon(200) if len(word) > 2]
TRANSLIT_SETTINGS = replace(UNTRAINED_SETTINGS, target_unit="characters", select_by="loss")


def insert_spaces(pairs, side):
    return [pair._replace(**{side: " ".join(getattr(pair, side))}) for pair in pairs]


@pytest.mark.parametrize("side", ["source", "target"])
def test_train_rejects_spaced_characters_before_creating_run(tmp_path, side):
    with pytest.raises(InputError, match=f"the {side}s have spaces.*--join-characters"):
        train(tmp_path / "run", TRANSLIT_SETTINGS, insert_spaces(NAMES, side))
    with pytest.raises(InputError, match=f"only one of .* between its {side} symbols"):
        train(tmp_path / "run", TRANSLIT_SETTINGS, NAMES[20:], insert_spaces(NAMES[:20], side))
    assert not any(tmp_path.iterdir())


def test_join_characters_removes_space_from_vocabularies(tmp_path):
    pairs = insert_spaces(insert_spaces(NAMES, "source"), "target")
    agree_decode.train(tmp_path, pairs, NAMES[:20], preset=TRANSLIT_SETTINGS, join_characters=True)
    task = AgreementRun.open(tmp_path).task
    assert sorted(task.source.vocabulary.symbols) == list("abcetx")
    assert sorted(task.target.vocabulary.symbols) == list("ABCETX")


def test_train_rejects_unsegmented_phones(tmp_path):
    with pytest.raises(InputError, match="--set target_unit=characters"):
        train(tmp_path, UNTRAINED_SETTINGS, [(word, f"/{word}ə/") for word, _ in NAMES])


def test_train_raises_and_exports_nothing_if_model_is_unusable(tmp_path):
    dev_pairs = [(word, "Q Q Q") for word, _ in NAMES[:5]]
    with pytest.raises(TrainingError, match=r"stayed at 100%.*most dev targets have symbols"):
        agree_decode.train(tmp_path, make_lexicon(50), dev_pairs, preset=UNTRAINED_SETTINGS)
    assert not (tmp_path / "bundle").exists()
