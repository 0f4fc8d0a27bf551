import pytest

from agree_decode.runtime.text.normalization import TextRules


@pytest.mark.parametrize("unit", ["words", "characters"])
@pytest.mark.parametrize("normal_form", ["NFC", "NFD"])
@pytest.mark.parametrize(
    "text", ["a\u0303 \u00e7 e\u0303\u02d0", "\u1112\u1161\u11ab \u0958", "e\u0301\u0323 \u00e9"]
)
def test_detokenize_reproduces_code_points_of_training_data(unit, normal_form, text):
    rules = TextRules(unit, normal_form=normal_form).learn_spellings([text])
    assert rules.detokenize(rules.tokenize(text)) == text


def test_learn_spellings_prefers_frequent_then_initial_spelling():
    initial_rules = TextRules("words").learn_spellings(["a\u0303 o\u0303"])
    rules = initial_rules.learn_spellings(["\u00e3 \u00e3 a\u0303"])
    assert rules.detokenize(["\u00e3", "\u00f5"]) == "\u00e3 o\u0303"
