"""Derives alignments and replacements for unknown tokens from attention weights."""

from collections.abc import Mapping, Sequence

import numpy as np

from agree_decode.runtime.agreement.graphs import GraphDecoder
from agree_decode.runtime.arrays import IntArray
from agree_decode.runtime.bundle.agreement_manifest import Task
from agree_decode.runtime.datatypes.direction import Direction
from agree_decode.runtime.datatypes.results import Alignment
from agree_decode.runtime.search.search_space import HypothesisBatch
from agree_decode.runtime.search.state_trie import StateTrie
from agree_decode.runtime.text.vocabulary import FIRST_SYMBOL_ID, UNK_ID


def compute_attention_argmax(
    decoders: Mapping[Direction, GraphDecoder], source_ids: IntArray, hypotheses: HypothesisBatch
) -> IntArray:
    """Return the most attended source position for each token: [rows, padded_length].

    The weights of all `decoders`, which must have attention, are summed.
    `hypotheses.batch_indices` indexes `source_ids` ([batch_size, max_length]).
    """
    source_rows, batch_indices = np.unique(hypotheses.batch_indices, return_inverse=True)
    weights = np.zeros((*hypotheses.tokens.shape, source_ids.shape[1]), np.float32)
    for direction, decoder in decoders.items():
        with decoder.start(source_ids[source_rows], top_k=1, keep_attention=True) as decoder_state:
            trie = StateTrie(decoder_state, len(source_rows), is_r2l=direction == "r2l")
            _, nodes = trie.score_sequences(batch_indices, hypotheses.tokens)
            weights += np.concatenate(decoder_state.attention)[nodes]
    source_positions: IntArray = weights.argmax(axis=2)
    return source_positions


def replace_unknown_tokens(
    task: Task,
    source_symbols: Sequence[str],
    tokens: Sequence[int],
    source_positions: Sequence[int],
) -> list[str]:
    """Convert `tokens` to symbols, and replace each UNK with its most attended source symbol."""
    return [
        (task.source.rules.detokenize([source_symbols[position]]) or "?")
        if token == UNK_ID
        else task.target.vocabulary.symbols[token - FIRST_SYMBOL_ID]
        for token, position in zip(tokens, source_positions, strict=True)
    ]


def build_alignment(
    task: Task,
    source_symbols: Sequence[str],
    target_symbols: Sequence[str],
    source_positions: Sequence[int],
) -> Alignment:
    """Convert the source position of each target symbol into distinct alignment links."""
    source_indices = task.source.rules.get_alignment_positions(source_symbols)
    target_indices = task.target.rules.get_alignment_positions(target_symbols)
    attended_indices = (source_indices[position] for position in source_positions)
    return tuple(dict.fromkeys(zip(attended_indices, target_indices, strict=False)))
