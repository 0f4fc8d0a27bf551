from pathlib import Path

import pytest
from support.synthetic_data import TINY_SETTINGS

from agree_decode.runtime.errors import OptionError
from agree_decode.train.agreement.run import AgreementRun
from agree_decode.train.scorer.run import ScorerRun
from agree_decode.train.settings import ScorerSettings, Settings, parse_setting
from agree_decode.training import resolve_agreement_settings, resolve_scorer_settings

STORED_V1 = Path(__file__).parents[1] / "stored" / "v1"


def test_settings_defaults_equal_default_presets():
    assert Settings() == resolve_agreement_settings(None, None, {})
    assert ScorerSettings() == resolve_scorer_settings(None, {})


def test_settings_missing_from_stored_run_get_legacy_values():
    settings = AgreementRun.open(STORED_V1 / "lstm").settings
    assert (settings.analogies, settings.attention_window, settings.joined_words) == (0, 0, 0)
    scorer_settings = ScorerRun.open(STORED_V1 / "less-one").settings
    assert scorer_settings.source_subwords == 0
    assert scorer_settings.context_at == "input"
    assert scorer_settings.empties_bag


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("fused-cell=True", True),
        ("epochs = 3", 3),
        ("dropout=0.5", 0.5),
        ("network=abrnn", "abrnn"),
    ],
)
def test_parse_setting_converts_to_field_type(assignment, expected):
    assert parse_setting(TINY_SETTINGS, assignment)[1] == expected


@pytest.mark.parametrize(
    ("assignment", "message"),
    [("dropuot=1", "did you mean dropout"), ("epochs=1.5", "an integer"), ("epochs", "name=")],
)
def test_parse_setting_rejects_invalid_assignment(assignment, message):
    with pytest.raises(OptionError, match=message):
        parse_setting(TINY_SETTINGS, assignment)
