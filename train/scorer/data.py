"""Builds a scorer's task, source tables and network inputs from a corpus."""

import base64
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from agree_decode.runtime.arrays import FloatArray, IntArray
from agree_decode.runtime.bundle.scorer_manifest import ScorerTask, encode_words
from agree_decode.runtime.errors import InputError
from agree_decode.runtime.formats.corpus import Segment
from agree_decode.runtime.scorer.inputs import EncodedNBest, build_scorer_inputs
from agree_decode.runtime.scorer.source_tables import SourceTables, compute_link_keys
from agree_decode.runtime.text.normalization import TextRules
from agree_decode.runtime.text.vocabulary import EOS_ID, FIRST_SYMBOL_ID, UNK_ID, Vocabulary
from agree_decode.train.devices import copy_to_device
from agree_decode.train.interned_texts import InternedTexts, flatten_rows, iter_row_blocks
from agree_decode.train.networks.base import Dropout, no_dropout
from agree_decode.train.networks.scorer import BilingualRNN
from agree_decode.train.scorer.corpus import EncodedPassages, InternedSegments
from agree_decode.train.settings import ScorerSettings
from agree_decode.train.subwords import learn_subwords

_MAX_TOPIC_SENTENCES = 100_000


def learn_task(segments: InternedSegments, settings: ScorerSettings) -> ScorerTask:
    """Learn the vocabularies, the word classes, and the length statistics for sampling."""
    source_counts, subword_model = _count_source_tokens(segments.sources, settings)
    targets, word_counts = segments.targets, segments.targets.word_counts
    min_count = settings.min_count
    source_vocabulary = Vocabulary.from_counts(source_counts, settings.source_vocabulary, min_count)
    target_vocabulary = Vocabulary.from_counts(word_counts, settings.target_vocabulary, min_count)
    if not target_vocabulary.symbols:
        raise InputError(f"no target word occurs min_count ({min_count}) times")

    final_offsets = 0 if settings.direction == "r2l" else targets.rows.lengths - 1
    final_indices = targets.rows.ids[targets.rows.starts + final_offsets]
    final_counts = Counter(map(targets.words.__getitem__, final_indices))
    closing_words = [
        word for word, count in final_counts.items() if count > max(word_counts[word] / 2, 4)
    ]
    log_length_ratios = np.zeros(1)
    if source_counts:
        log_length_ratios = np.log(targets.rows.lengths / segments.sources.rows.lengths)
    return ScorerTask(
        context=settings.context,
        direction=settings.direction,
        source_words=list(source_vocabulary.symbols),
        target_words=list(target_vocabulary.symbols),
        class_starts=_compute_class_starts(
            [word_counts[word] for word in target_vocabulary.symbols], settings.classes
        ),
        rare_words=len(word_counts) - len(target_vocabulary.symbols),
        log_length_ratio=[float(log_length_ratios.mean()), float(log_length_ratios.std())],
        closing_tokens=encode_words(target_vocabulary, closing_words),
        empties_bag=settings.empties_bag,
        source_subword_model=base64.b64encode(subword_model).decode(),
    )


def _compute_class_starts(word_counts: list[int], class_count: int) -> list[int]:
    """Bin the vocabulary by equal sums of square-root counts. EOS and UNK get one class each."""
    cumulative_mass = np.sqrt(word_counts).cumsum()
    boundaries = np.arange(class_count) * cumulative_mass[-1] / class_count
    word_indices = np.unique(cumulative_mass.searchsorted(boundaries))
    return [EOS_ID, UNK_ID, *(word_indices + FIRST_SYMBOL_ID).tolist()]


def _count_source_tokens(
    sources: InternedTexts, settings: ScorerSettings
) -> tuple[Mapping[str, int], bytes]:
    """Return the source token counts, and the SentencePiece model if the tokens are subwords."""
    if settings.context == "none":
        return {}, b""
    word_counts = sources.word_counts
    if settings.context != "attention" or not settings.source_subwords:
        return word_counts, b""
    character_count = len(set(" ".join(word_counts)))
    vocabulary_size = settings.source_subwords + character_count + 2  # word start marker and UNK
    subword_model = learn_subwords(word_counts, TextRules("subwords"), vocabulary_size)
    rules = TextRules("subwords", subword_model=subword_model)
    return sources.count_tokens(sources.tokenize_words(rules.tokenize)), subword_model


def encode_segment(task: ScorerTask, segment: Segment) -> EncodedNBest:
    source_ids = task.encode_source(segment.source)
    target_ids = encode_words(task.target_vocabulary, segment.target)
    return EncodedNBest(source_ids, [target_ids], [segment.links])


def learn_tables(task: ScorerTask, sentences: EncodedPassages, topic_count: int) -> SourceTables:
    """Learn the table that `task.context` requires, if any."""
    if task.context == "less-one":
        link_keys, link_strengths = _estimate_link_strengths(task, sentences)
        return SourceTables(links=link_keys, link_strengths=link_strengths)
    if task.context == "topics":
        topics = _fit_topic_model(len(task.source_vocabulary), sentences, topic_count)
        return SourceTables(topics=topics)
    return SourceTables()


def score_passages(
    network: BilingualRNN,
    tables: SourceTables,
    batch: Sequence[Sequence[EncodedNBest]],
    dropout: Dropout = no_dropout,
) -> Tensor:
    """Compute the log-probability of every token of every passage, in order: [token_count]."""
    sentences = [sentence for passage in batch for sentence in passage]
    inputs = build_scorer_inputs(network.task, tables, sentences)
    sentence_mask = np.arange(inputs.targets.shape[1]) < inputs.lengths[:, None]
    passage_lengths = np.add.reduceat(inputs.lengths, np.cumsum([0, *map(len, batch[:-1])]))
    passage_mask = np.arange(passage_lengths.max()) < passage_lengths[:, None]
    device = network.device

    def pack_passages(sentence_rows: IntArray | FloatArray) -> Tensor:
        """Repack [sentences, steps, ...] as [passages, steps, ...]."""
        passage_rows = np.zeros(
            (*passage_mask.shape, *sentence_rows.shape[2:]), sentence_rows.dtype
        )
        passage_rows[passage_mask] = sentence_rows[sentence_mask]
        return torch.from_numpy(passage_rows)

    features = copy_to_device(torch.from_numpy(inputs.features), device)
    # The targets stay on the host, where the network groups them by class.
    targets = pack_passages(inputs.targets)
    target_mask = torch.from_numpy(passage_mask)
    if network.attention is not None:
        return network.score_with_attention(features, targets, target_mask, dropout)
    batch_indices = np.broadcast_to(inputs.batch_indices[:, None], sentence_mask.shape)
    contexts = network.compute_contexts(
        features,
        batch_indices=copy_to_device(pack_passages(batch_indices), device),
        removed_tokens=copy_to_device(pack_passages(inputs.removed_tokens), device),
        scales=copy_to_device(pack_passages(inputs.scales), device),
    )
    log_probs: Tensor = network(targets, contexts, target_mask, dropout)
    return log_probs


def _estimate_link_strengths(
    task: ScorerTask, sentences: EncodedPassages
) -> tuple[IntArray, FloatArray]:
    """Return the sorted keys of aligned word pairs, and P(source | target) * P(target | source).

    The strength is 0 for a pair that is less frequent than its target word is unaligned.
    """
    from scipy.sparse import coo_array

    shape = len(task.source_vocabulary), len(task.target_vocabulary)
    # The sentinel has key 0, so that no array is empty.
    count_matrix = coo_array(([1], ([EOS_ID], [EOS_ID])), shape=shape).tocsr()
    unaligned_counts = np.zeros(shape[1], np.int64)
    blocks = map(iter_row_blocks, (sentences.sources, sentences.targets, sentences.links))
    for sources, targets, links in zip(*blocks, strict=True):
        source_offsets = sources.starts.repeat(links.lengths // 2) + links.ids[::2]
        target_offsets = targets.starts.repeat(links.lengths // 2) + links.ids[1::2]
        id_pairs = sources.ids[source_offsets], targets.ids[target_offsets]
        count_matrix += coo_array((np.ones_like(source_offsets), id_pairs), shape=shape)
        unaligned_counts += np.bincount(np.delete(targets.ids, target_offsets), minlength=shape[1])
    pairs = count_matrix.tocoo()
    source_ids, target_ids = pairs.row.astype(np.int64), pairs.col.astype(np.int64)
    keys = compute_link_keys(source_ids, target_ids)
    totals = count_matrix.sum(axis=1)[source_ids] * count_matrix.sum(axis=0)[target_ids]
    keep_mask = (pairs.data >= unaligned_counts[target_ids]) & (keys > 0)
    strengths = np.where(keep_mask, pairs.data**2 / totals, 0)
    order = keys.argsort()
    return keys[order], strengths[order].astype(np.float32)


def _fit_topic_model(
    vocabulary_size: int, sentences: EncodedPassages, topic_count: int
) -> FloatArray:
    """Estimate P(source word | topic) with LDA: [vocabulary_size, topic_count]."""
    from scipy.sparse import coo_array
    from sklearn.decomposition import LatentDirichletAllocation

    sentence_count = len(sentences.sources.lengths)
    sample = np.arange(0, sentence_count, 1 + sentence_count // _MAX_TOPIC_SENTENCES)
    sources = sentences.sources.take_rows(sample)
    rows, word_ids = np.arange(len(sample)).repeat(sources.lengths), flatten_rows(sources)
    term_counts = coo_array(
        (np.ones(len(rows), np.float32), (rows, word_ids)), shape=(len(sample), vocabulary_size)
    )
    model = LatentDirichletAllocation(topic_count, random_state=0).fit(term_counts.tocsr())
    weights = model.components_
    weights[:, EOS_ID] = 0  # the padding id
    topics: FloatArray = (weights / weights.sum(axis=1, keepdims=True)).T.astype(np.float32)
    return topics
