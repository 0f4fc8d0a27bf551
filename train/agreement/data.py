"""Builds a task (text rules, vocabularies, length limits) and token id examples from text pairs."""

import logging
import math
import unicodedata
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from agree_decode.runtime.arrays import IntArray
from agree_decode.runtime.bundle.agreement_manifest import Limits, Task
from agree_decode.runtime.formats.corpus import Pair
from agree_decode.runtime.text.confusables import learn_confusable_map
from agree_decode.runtime.text.normalization import TextRules
from agree_decode.runtime.text.tokenizer import Tokenizer
from agree_decode.runtime.text.vocabulary import Vocabulary
from agree_decode.train.agreement.corpus import Example, InternedPairs
from agree_decode.train.agreement.diagnosis import validate_units
from agree_decode.train.dev_split import select_dev_items
from agree_decode.train.interned_texts import InternedTexts
from agree_decode.train.settings import Settings
from agree_decode.train.subwords import learn_subwords

_LENGTH_QUANTILE = 0.9999
_MIN_TURKISH_FRACTION = 0.03  # of sources with ı or İ; Turkish has about ten times that
_MAX_SAMPLE_SIZE = 20_000  # of texts, for the frequencies of spellings and confusables
_logger = logging.getLogger("agree_decode")


def build_source_rules(settings: Settings, sources: InternedTexts) -> TextRules:
    """Build the source's text rules, resolving `source_case="auto"` from `sources`."""
    case = settings.source_case
    if case == "auto":
        is_turkish = np.fromiter(map(_has_turkish_letter, sources.words), np.int64)
        turkish_count = np.count_nonzero(sources.sum_word_values(is_turkish))
        case = "turkish" if turkish_count > _MIN_TURKISH_FRACTION * len(sources) else "lower"
    return TextRules(settings.source_unit, case, settings.source_normal_form)


def _has_turkish_letter(word: str) -> bool:
    return "ı" in word or "İ" in unicodedata.normalize("NFC", word)


def split_dev(
    corpus: InternedPairs, dev_corpus: InternedPairs | None, settings: Settings
) -> tuple[IntArray, IntArray]:
    """Return the indices of the training and dev pairs that have both a source and a target.

    If `dev_corpus` is None, the dev indices are a sample of the sources of `corpus`, each with all
    of its targets.
    """
    indices = corpus.find_complete_rows("training")
    normalize_source = build_source_rules(settings, corpus.sources).normalize
    keys = corpus.sources.take_rows(indices).compute_hashes(normalize_source)
    if dev_corpus is None:
        is_dev = select_dev_items(keys, "sources")
        _logger.info(
            "no dev set was given: holding out %d of %d pairs", np.count_nonzero(is_dev), len(keys)
        )
        return indices[~is_dev], indices[is_dev]
    dev_indices = dev_corpus.find_complete_rows("dev")
    dev_keys = dev_corpus.sources.take_rows(dev_indices).compute_hashes(normalize_source)
    if overlap_count := len(np.intersect1d(dev_keys, keys)):
        _logger.warning("%d dev sources are also in the training data", overlap_count)
    return indices, dev_indices


def learn_task(
    pairs: InternedPairs | Iterable[Pair], settings: Settings, initial_task: Task | None = None
) -> Task:
    """Learn the tokenizers and length limits, with the text rules of `initial_task` if given."""
    if not isinstance(pairs, InternedPairs):
        pairs = InternedPairs.from_pairs(pairs, settings.source_unit, settings.target_unit)
    if initial_task is None:
        validate_units(pairs, settings)
        source_rules = build_source_rules(settings, pairs.sources)
        target_rules = TextRules(
            settings.target_unit, settings.target_case, settings.target_normal_form
        )
    else:
        source_rules, target_rules = initial_task.source.rules, initial_task.target.rules
    # The distinct words add the symbols that are too rare to be in the sample.
    target_rules = target_rules.learn_spellings(
        [*pairs.targets.word_counts, *pairs.targets.sample_texts(_MAX_SAMPLE_SIZE)]
    )
    source_tokenizer, source_lengths = _learn_tokenizer(
        pairs.sources, source_rules, settings.source_vocabulary, settings.min_count
    )
    target_tokenizer, target_lengths = _learn_tokenizer(
        pairs.targets, target_rules, settings.target_vocabulary, settings.min_count
    )
    limits = _fit_limits(source_lengths, target_lengths, settings.max_length)
    return Task(source_tokenizer, target_tokenizer, limits)


def encode_pairs(task: Task, pairs: Iterable[Pair], split_name: str) -> list[Example]:
    """Tokenize whole texts, as decoding does. Skip pairs with an empty or an overlong side."""
    examples = InternedPairs.from_pairs(pairs).encode(task, split_name)
    return list(examples.select_valid(task.limits.max_source))


def _fit_limits(source_lengths: IntArray, target_lengths: IntArray, max_length: int) -> Limits:
    """Fit linear bounds on the output length.

    The slopes are 0.75 and 1.5 times the mean length ratio. The intercepts cover all but outliers.
    """
    mean_length_ratio = target_lengths.sum() / max(1, int(source_lengths.sum()))
    min_ratio = min(100.0, round(float(0.75 * mean_length_ratio), 2))
    max_ratio = min(100.0, round(float(1.5 * mean_length_ratio), 2))
    excesses = target_lengths - max_ratio * source_lengths
    deficits = np.floor(min_ratio * source_lengths) - target_lengths
    max_excess = math.ceil(np.quantile(excesses, _LENGTH_QUANTILE))
    max_deficit = math.ceil(np.quantile(deficits, _LENGTH_QUANTILE))
    return Limits(
        max_source=max_length,
        output_ratio=max_ratio,
        output_extra=min(max_length, max(5, max_excess)),
        least_ratio=min_ratio,
        least_slack=max(2, 1 + max_deficit),
    )


def _learn_tokenizer(
    texts: InternedTexts, rules: TextRules, max_vocabulary_size: int, min_count: int
) -> tuple[Tokenizer, IntArray]:
    """Return a tokenizer for `texts`, and their lengths in tokens."""
    if rules.unit == "subwords":
        if not rules.subword_model:
            subword_model = learn_subwords(texts.word_counts, rules, max_vocabulary_size)
            rules = replace(rules, subword_model=subword_model)
        max_vocabulary_size = 1 << 24  # SentencePiece has applied the limit
    word_tokens = texts.tokenize_words(rules.tokenize)
    token_counts = texts.count_tokens(word_tokens)
    vocabulary = Vocabulary.from_counts(token_counts, max_vocabulary_size, min_count)
    if rules.unit == "subwords" and not vocabulary.is_open:
        # A new word can require a subword that occurs in the corpus only inside longer ones.
        unused_subwords = [
            subword for subword in rules.list_subwords() if subword not in vocabulary.token_to_id
        ]
        vocabulary = Vocabulary([*vocabulary.symbols, *unused_subwords])
    confusables = {}
    if rules.unit == "characters":
        confusables = learn_confusable_map(
            rules.normalize("".join(texts.sample_texts(_MAX_SAMPLE_SIZE)))
        )
    lengths = texts.sum_word_values(word_tokens.rows.lengths)
    return Tokenizer(rules, vocabulary, confusables), lengths
