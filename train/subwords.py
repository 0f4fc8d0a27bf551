"""Trains a SentencePiece model."""

import io
from collections import Counter
from collections.abc import Mapping

from agree_decode.runtime.errors import InputError
from agree_decode.runtime.text.normalization import TextRules

# Merges are learned from the most frequent words only: this many, or a multiple of the vocabulary.
_MIN_WORD_LIMIT = 100_000
_WORDS_PER_SUBWORD = 10


def learn_subwords(word_counts: Mapping[str, int], rules: TextRules, vocabulary_size: int) -> bytes:
    """Train a BPE model that covers every character of `word_counts`, and return it serialized."""
    from sentencepiece import SentencePieceTrainer

    normalized_counts: Counter[str] = Counter()
    for word, count in word_counts.items():
        for normalized_word in rules.normalize_characters(word).split():
            normalized_counts[normalized_word] += count
    ranked_words = normalized_counts.most_common()
    word_limit = max(_MIN_WORD_LIMIT, _WORDS_PER_SUBWORD * vocabulary_size)
    rare_characters = sorted(set("".join(word for word, _ in ranked_words[word_limit:])))
    ranked_words[word_limit:] = [(character, 1) for character in rare_characters]
    model_buffer = io.BytesIO()
    try:
        SentencePieceTrainer.train(
            sentence_iterator=(f"{word}\t{count}" for word, count in ranked_words),
            input_format="tsv",
            model_writer=model_buffer,
            model_type="bpe",
            vocab_size=vocabulary_size,
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            # No input contains this string, since `normalize` replaces tabs with spaces.
            unk_piece="\tunknown",
            bos_id=-1,
            eos_id=-1,
            num_threads=1,
            minloglevel=2,
        )
    except RuntimeError as error:
        reason = " ".join(str(error).rpartition("] ")[2].split())
        raise InputError(
            f"SentencePiece cannot learn a vocabulary of {vocabulary_size} subwords: {reason}"
        ) from error
    return model_buffer.getvalue()
