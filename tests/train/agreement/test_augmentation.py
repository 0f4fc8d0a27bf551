from support.synthetic_data import PHONES_BY_LETTER, TINY_SETTINGS, make_lexicon

from agree_decode.runtime.text.vocabulary import FIRST_SYMBOL_ID
from agree_decode.train.agreement.augmentation import build_concatenated_examples
from agree_decode.train.agreement.data import encode_pairs, learn_task


def test_concatenated_examples_are_long_correct_and_differ_between_epochs():
    pairs = make_lexicon(400, max_length=7)
    task = learn_task(pairs, TINY_SETTINGS)
    examples = encode_pairs(task, pairs, "training")
    first_epoch, second_epoch, *_ = build_concatenated_examples(task, examples, 0.5)
    source_lengths = [len(example.source) for example in first_epoch]
    assert source_lengths == [len(example.source) for example in second_epoch]
    assert first_epoch != second_epoch
    assert 40 < max(source_lengths) <= 50
    for source_ids, target_ids in first_epoch:
        letters = [task.source.vocabulary.symbols[token - FIRST_SYMBOL_ID] for token in source_ids]
        phones = " ".join(PHONES_BY_LETTER[letter] for letter in letters)
        assert target_ids == task.target.encode(phones).ids
