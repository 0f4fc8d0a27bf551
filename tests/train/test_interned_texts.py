from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from agree_decode.train import interned_texts
from agree_decode.train.interned_texts import TextInterner, get_row

TEXTS = st.lists(st.lists(st.sampled_from(["a", "A", "bb", "ccc"]), max_size=4), min_size=1)


def intern_texts(texts):
    interner = TextInterner()
    interner.add_texts(texts[:2])
    interner.add_texts(texts[2:])
    return interner.build_texts()


@given(TEXTS)
def test_interned_texts_match_lists_of_words(texts):
    def encode_word(word):
        return [200 * ord(letter) ** 2 for letter in word[1:]]

    interned = intern_texts([["unused"], *texts]).take_rows(np.arange(len(texts), 0, -1))
    texts = texts[::-1]
    assert interned.word_counts == Counter(word for words in texts for word in words)
    word_tokens = interned.tokenize_words(list)
    assert interned.count_tokens(word_tokens) == Counter("".join(map("".join, texts)))
    assert interned.sum_word_values(word_tokens.rows.lengths).tolist() == [
        len("".join(words)) for words in texts
    ]
    rows = interned.encode(encode_word)
    for index, words in enumerate(texts):
        assert get_row(rows, index) == [token for word in words for token in encode_word(word)]
    keys = [" ".join(words).lower() for words in texts]
    hashes = interned.compute_hashes(str.lower).tolist()
    assert list(map(hashes.index, hashes)) == list(map(keys.index, keys))


def test_encode_and_digest_do_not_depend_on_block_size(monkeypatch):
    texts = [["a", "bb"], [], ["ccc"], ["bb", "a"], ["a"]]
    expected_digest = intern_texts(texts).compute_digest()
    monkeypatch.setattr(interned_texts, "_ROWS_PER_BLOCK", 2)
    rows = intern_texts(texts).encode(lambda word: [len(word)])
    assert [get_row(rows, index) for index in range(5)] == [[1, 2], [], [3], [2, 1], [1]]
    assert intern_texts(texts).compute_digest() == expected_digest
    assert intern_texts([["a"], ["bb"], *texts[2:]]).compute_digest() != expected_digest
