"""Synthetic pronunciation and translation data, and settings that learn it in seconds."""

import random
from dataclasses import asdict, replace

from agree_decode.runtime.formats.corpus import Pair, Segment
from agree_decode.train.presets import SCORER_PRESETS
from agree_decode.train.settings import Settings

PHONES_BY_LETTER = {"a": "AH", "b": "B", "c": "K", "e": "EH", "x": "K S", "t": "T"}

TINY_SETTINGS = Settings(
    embedding_size=16,
    encoder_size=32,
    encoder_layers=1,
    decoder_size=32,
    readout_size=32,
    analogies=0,
    attention_window=0.0,
    joined_words=0.0,
    matrix_learning_rate=0.04,
    dropout=0.0,
    batch_size=32,
    batch_tokens=8192,
    epochs=1,
    min_updates=200,
    check_every=50,
)
UNTRAINED_SETTINGS = replace(TINY_SETTINGS, min_updates=2, batch_size=10_000)


NETWORK_OVERRIDES = {
    "lstm": {},
    "lstm-deep": {
        "encoder_layers": 2,
        "upper_layer": True,
        "embedding_size": 4,
        "attention_window": 2.0,
    },
    "lstm-analogies": {"analogies": 2, "attention_window": 2.0, "joined_words": 0.05},
    "lstm-tied": {"tie_embeddings": True, "embedding_size": 32},
    "afrnn": {"network": "afrnn"},
    "afrnn-deep": {"network": "afrnn", "encoder_layers": 2},
    "afrnn-fused": {"network": "afrnn", "fused_cell": True, "encoder_layers": 2},
    "abrnn": {"network": "abrnn"},
    "abrnn-fused": {"network": "abrnn", "fused_cell": True, "encoder_layers": 2},
}
# Together, these networks contain every layer type.
CELL_TYPE_NETWORKS = ["lstm-deep", "afrnn", "afrnn-fused", "abrnn", "abrnn-fused"]
SEARCH_METHODS = ["exact", "union", "polynomial", "vanilla", "l2r", "r2l"]
SCORER_OVERRIDES = [
    {"context": "none"},
    {"context": "bow", "direction": "r2l", "context_at": "input"},
    {"context": "less-one"},
    {"context": "topics", "cell": "sigmoid"},
    {"context": "attention", "direction": "both"},
]


def format_set_options(settings):
    return [f"--set={name}={value}" for name, value in asdict(settings).items()]


def make_lexicon(count, seed=0, max_length=5):
    """Generate up to `count` distinct words, sorted, with their phones."""
    generator = random.Random(seed)
    words = {
        "".join(generator.choices(list(PHONES_BY_LETTER), k=generator.randint(1, max_length)))
        for _ in range(count)
    }
    return [
        Pair(word, " ".join(PHONES_BY_LETTER[letter] for letter in word)) for word in sorted(words)
    ]


def make_sentence_pairs(count, vocabulary_size, seed=0):
    """Generate word-for-word translations: s7 translates to t7."""
    generator = random.Random(seed)
    id_sequences = [
        generator.choices(range(vocabulary_size), k=generator.randint(2, 6)) for _ in range(count)
    ]
    return [
        Pair(" ".join(f"s{word_id}" for word_id in ids), " ".join(f"t{word_id}" for word_id in ids))
        for ids in id_sequences
    ]


def write_tsv(path, pairs):
    path.write_text("".join(f"{source}\t{target}\n" for source, target in pairs), "utf-8")
    return path


TINY_SCORER_SETTINGS = replace(
    SCORER_PRESETS["small"],
    context="less-one",
    embedding_size=24,
    hidden_size=24,
    classes=3,
    topics=5,
    dropout=0.0,
    learning_rate=0.03,
    batch_size=32,
    epochs=1,
    min_updates=120,
)


def make_segments(count, seed=0):
    """Generate aligned sentences that end in a period. The first nine contain a singleton word."""
    segments = []
    for index, pair in enumerate(make_sentence_pairs(count, 12, seed)):
        suffix = [f"rare{index}", "."] if index < 9 else ["."]
        source, target = pair.source.split() + suffix, pair.target.split() + suffix
        segments.append(Segment(source, target, [(i, i) for i in range(len(source))]))
    return segments
