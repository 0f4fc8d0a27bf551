"""Generates synthetic inputs for the benchmarks that take no data directory."""

import random
from itertools import accumulate

from agree_decode.runtime.formats.corpus import Segment

_ONSETS = "b br c ch d f fl g gr h j k l m n p pr r s sh st t th tr v w".split()  # noqa: SIM905
_VOWELS = "a a e e i i o o u ea ou y".split()  # noqa: SIM905
_CODAS = ["", "", "", "", "n", "r", "l", "s", "t", "ck", "ng", "m"]


def generate_words(count, seed=0):
    """Generate distinct pseudo-English words of realistic length."""
    generator, unique_words = random.Random(seed), {}
    while len(unique_words) < count:
        syllables = range(generator.choice((1, 2, 2, 2, 3)))
        parts = (generator.choice(part) for _ in syllables for part in (_ONSETS, _VOWELS, _CODAS))
        unique_words["".join(parts)] = None
    return list(unique_words)


def generate_corpus(count, vocabulary_size=2000, seed=0, lengths=(10, 30)):
    """Generate aligned word-for-word translations of Zipf-distributed words."""
    generator, segments = random.Random(seed), []
    cumulative_weights = list(accumulate(1 / rank for rank in range(1, vocabulary_size + 1)))
    for _ in range(count):
        ranks = generator.choices(
            range(vocabulary_size), cum_weights=cumulative_weights, k=generator.randint(*lengths)
        )
        source, target = ([f"{prefix}{rank}" for rank in ranks] for prefix in "st")
        segments.append(Segment(source, target, [(index, index) for index in range(len(ranks))]))
    return segments


def generate_ambiguous_pairs(count, vocabulary_size=4000, seed=0):
    """Generate sentence pairs in which a third of the words have three possible translations.

    The ambiguity keeps several hypotheses in a pruned beam, as real sentences do.
    """
    generator = random.Random(seed)

    def translate_word(word):
        rank = int(word[1:])
        offset = generator.choices((0, 1, 2), (6, 3, 1))[0] if rank % 3 == 0 else 0
        return f"t{rank + offset}"

    return [
        (" ".join(segment.source), " ".join(map(translate_word, segment.source)))
        for segment in generate_corpus(count, vocabulary_size, seed, lengths=(8, 20))
    ]


def generate_hypotheses(target, count, generator):
    """Generate distinct hypotheses that differ at few positions, like a phrase-based decoder's."""
    variable_positions, unique_texts = generator.sample(range(len(target)), 8), {}
    while len(unique_texts) < count:
        tokens = list(target)
        for position in generator.sample(variable_positions, 3):
            tokens[position] = f"t{(position * 7 + generator.randrange(3)) % 50}"
        unique_texts[" ".join(tokens)] = None
    return list(unique_texts)


def splice_hypotheses(texts, count, generator):
    """Extend `texts` to at most `count` hypotheses, by joining pairs at a word that they share."""
    unique_texts, hypotheses = dict.fromkeys(texts), [text.split() for text in texts]
    for _ in range(40 * count):
        first, second = generator.choices(hypotheses, k=2)
        splice_index = generator.randrange(len(first))
        if first[splice_index] in second and len(unique_texts) < count:
            words = first[:splice_index] + second[second.index(first[splice_index]) :]
            if abs(len(words) - len(first)) < 3 and " ".join(words) not in unique_texts:
                unique_texts[" ".join(words)] = None
                hypotheses.append(words)
    return list(unique_texts)
