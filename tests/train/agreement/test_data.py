import pytest
from support.synthetic_data import TINY_SETTINGS, make_lexicon

from agree_decode.runtime.errors import InputError
from agree_decode.runtime.formats.corpus import Pair
from agree_decode.runtime.text.vocabulary import FIRST_SYMBOL_ID
from agree_decode.train.agreement.corpus import InternedPairs
from agree_decode.train.agreement.data import learn_task, split_dev
from agree_decode.train.presets import PRESETS


def test_split_dev_keeps_variants_of_a_source_in_one_set():
    pairs = [
        Pair(convert_case(word), f"{phones} {variant_index}")
        for word, phones in make_lexicon(200)
        for variant_index, convert_case in enumerate((str.lower, str.upper))
    ]
    splits = split_dev(InternedPairs.from_pairs(pairs), None, TINY_SETTINGS)
    train_pairs, dev_pairs = ([pairs[index] for index in indices] for indices in splits)
    assert sorted(train_pairs + dev_pairs) == sorted(pairs)
    assert dev_pairs
    train_sources = {pair.source.lower() for pair in train_pairs}
    assert train_sources.isdisjoint(pair.source.lower() for pair in dev_pairs)


def test_split_dev_rejects_a_single_source():
    with pytest.raises(InputError, match="at least 2 distinct sources"):
        split_dev(InternedPairs.from_pairs([("a", "AH"), ("A", "EY")]), None, TINY_SETTINGS)


@pytest.mark.parametrize("preset", ["g2p-small", "translit", "mt", "abrnn-paper"])
def test_learn_task_tokenizer_round_trips_text(preset):
    texts = ["Ein <unk> </s> ||| Größe", "한국어 ½ ｘ <s>", "a b a b"]
    tokenizer = learn_task([Pair(text, text) for text in texts], PRESETS[preset]).target
    for text in texts:
        ids = tokenizer.encode(text).ids
        assert min(ids) >= FIRST_SYMBOL_ID
        symbols = [tokenizer.vocabulary.symbols[token_id - FIRST_SYMBOL_ID] for token_id in ids]
        assert tokenizer.rules.detokenize(symbols) == text


def test_learn_task_rejects_swapped_columns():
    with pytest.raises(InputError, match=r"swap=True \(--swap\)"):
        learn_task([Pair(phones, word) for word, phones in make_lexicon(50)], TINY_SETTINGS)
