import numpy as np
import pytest
from support.synthetic_data import PHONES_BY_LETTER, TINY_SETTINGS, make_lexicon

from agree_decode.runtime.agreement.analogies import CONTEXT_COUNT, get_context_match_lengths
from agree_decode.runtime.arrays import pad_sequences
from agree_decode.runtime.text.vocabulary import FIRST_SYMBOL_ID


def count_common_prefix(left, right):
    return sum(left[:length] == right[:length] for length in range(1, len(left) + 1))


@pytest.mark.slow
def test_analogy_features_use_longest_match_excluding_query():
    pytest.importorskip("torch")
    from agree_decode.train.agreement.data import encode_pairs, learn_task
    from agree_decode.train.agreement.letter_alignment import align_letters

    pairs = make_lexicon(400, max_length=7)
    task = learn_task(pairs, TINY_SETTINGS)
    examples = encode_pairs(task, pairs, "training")
    analogies = align_letters(examples).build_index(len(task.source.vocabulary), reach=2)
    query_pairs = pairs[::9] + make_lexicon(40, seed=1, max_length=9)
    queries = [example.source for example in encode_pairs(task, query_pairs, "test")]

    labels, contexts = analogies.compute_features(pad_sequences(queries, 9))

    for row, query in enumerate(queries):
        for anchor, stride in enumerate((1, -1)):
            max_match_length = max(
                count_common_prefix(query[::stride], example.source[::stride])
                for example in examples
                if example.source != query
            )
            context_ids = contexts[row, : len(query), anchor] - anchor * CONTEXT_COUNT
            match_lengths = get_context_match_lengths()[context_ids]
            expected = [max_match_length] * max_match_length + [0] * (len(query) - max_match_length)
            assert match_lengths.max(axis=1).tolist() == expected[::stride]
            for position, neighbor in zip(*np.nonzero(match_lengths), strict=True):
                label = labels[row, position, anchor, neighbor] % len(analogies.chunks)
                chunk = analogies.chunks[label]
                letter = task.source.vocabulary.symbols[query[position] - FIRST_SYMBOL_ID]
                assert chunk[chunk > 0].tolist() == task.target.encode(PHONES_BY_LETTER[letter]).ids
