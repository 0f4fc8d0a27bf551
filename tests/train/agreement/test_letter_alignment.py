from support.synthetic_data import PHONES_BY_LETTER, TINY_SETTINGS, make_lexicon

from agree_decode.runtime.text.vocabulary import FIRST_SYMBOL_ID
from agree_decode.train.agreement.data import encode_pairs, learn_task
from agree_decode.train.agreement.letter_alignment import align_letters


def test_align_letters_recovers_letter_to_phone_mapping():
    pairs = make_lexicon(400, max_length=7)
    task = learn_task(pairs, TINY_SETTINGS)
    examples = encode_pairs(task, pairs, "training")
    aligned_words = align_letters(examples)
    assert sorted(aligned_words.to_examples()) == sorted(examples)
    for letter_id, chunk in zip(aligned_words.letters, aligned_words.chunks, strict=True):
        letter = task.source.vocabulary.symbols[letter_id - FIRST_SYMBOL_ID]
        assert chunk[chunk > 0].tolist() == task.target.encode(PHONES_BY_LETTER[letter]).ids
