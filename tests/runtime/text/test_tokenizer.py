from dataclasses import replace

import pytest
from support.synthetic_data import UNTRAINED_SETTINGS, make_lexicon

from agree_decode.runtime.text.normalization import TextRules
from agree_decode.runtime.text.tokenizer import Tokenizer
from agree_decode.runtime.text.vocabulary import Vocabulary


def learn_source_tokenizer(pairs, **overrides):
    pytest.importorskip("torch")
    from agree_decode.train.agreement.data import learn_task

    return learn_task(pairs, replace(UNTRAINED_SETTINGS, **overrides)).source


def test_lookup_key_uses_turkish_case_rules_for_turkish_data():
    tokenizer = learn_source_tokenizer([("ılık", "x"), ("İzmir", "x")])
    keys = [tokenizer.get_lookup_key(word) for word in ("ILIK", "İzmir", "I\u0307zmir")]
    assert keys == ["ılık", "izmir", "izmir"]


def test_lookup_key_uses_default_case_rules_if_requested_or_data_is_not_turkish():
    assert learn_source_tokenizer([("ılık", "x")], source_case="lower").get_lookup_key("I") == "i"
    assert learn_source_tokenizer(make_lexicon(50)).get_lookup_key("I") == "i"


def test_tokenizer_maps_arabic_confusables_to_persian():
    tokenizer = learn_source_tokenizer([("کیک", "x"), ("رئیس", "x")])
    arabic_word, persian_word = "كيك", "کیک"
    assert tokenizer.encode_source(arabic_word) == tokenizer.encode_source(persian_word)
    actual_ids = tokenizer.encode_words([arabic_word]).to_padded().tolist()
    assert actual_ids == [tokenizer.encode(persian_word).ids]


@pytest.mark.parametrize(
    ("common_word", "rare_word", "rare_count", "is_mapped"),
    [
        ("کیک", "كیك", 30, True),
        ("کیک", "کيک", 1, True),
        ("oʻ", "oʼ", 10, False),  # Uzbek has both
        ("علي", "على", 1, False),
    ],
)
def test_tokenizer_maps_confusable_that_occurs_in_data(
    common_word, rare_word, rare_count, is_mapped
):
    pairs = [(common_word, "x")] * 100 + [(rare_word, "x")] * rare_count
    tokenizer = learn_source_tokenizer(pairs)
    assert (tokenizer.encode_source(rare_word) == tokenizer.encode_source(common_word)) == is_mapped


@pytest.mark.parametrize("unit", ["characters", "words"])
def test_batch_methods_match_single_text_methods(unit):
    tokenizer = Tokenizer(TextRules(unit, case="lower"), Vocabulary(["a", "b", "c"]))
    texts = ["A b", "", " c\u00a0a  x ", "b"]
    tokens = tokenizer.encode_batch(texts).to_padded(extra_column_count=1)
    symbols = ["", "<unk>", "a", "b", "c"]
    assert [row[row > 0].tolist() for row in tokens] == [tokenizer.encode(t).ids for t in texts]
    assert tokenizer.decode_batch(tokens[:, :-1]) == [
        tokenizer.rules.detokenize([symbols[token] for token in row]) for row in tokens
    ]
