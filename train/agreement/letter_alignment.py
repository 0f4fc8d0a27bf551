"""Aligns each letter of the training words to a chunk of target tokens, and indexes the result."""

import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from agree_decode.runtime.agreement.analogies import (
    MAX_CHUNK_LENGTH,
    Analogies,
    compute_letters_per_key,
    compute_word_keys,
)
from agree_decode.runtime.arrays import IntArray, compute_group_ranks, find_unique_rows, read_npz
from agree_decode.runtime.errors import InputError
from agree_decode.runtime.text.vocabulary import EOS_ID, UNK_ID
from agree_decode.train.agreement.corpus import Example

_Float64Array = NDArray[np.float64]
_EM_ITERATIONS = 5
_HASH_BUCKET_COUNT = 4_194_301  # a prime; (letter, chunk) pairs are counted by their hash
_MAX_WORDS_PER_BLOCK = 4096
_LABEL_COVERAGE = 0.999  # fraction of letters; the remaining, rare chunks share label 0


@dataclass(frozen=True, eq=False)
class AlignedWords:
    """The field names are the array names in a run's `words.npz`."""

    lengths: IntArray  # [word_count]
    letters: IntArray  # [letter_count]: all words, concatenated
    chunks: IntArray  # [letter_count, max_chunk_length], padded with EOS

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**read_npz(path))

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez_compressed(buffer, lengths=self.lengths, letters=self.letters, chunks=self.chunks)
        return buffer.getvalue()

    def to_examples(self) -> list[Example]:
        boundaries = self.lengths.cumsum()[:-1]
        return [
            Example(letters.tolist(), chunks[chunks != EOS_ID].tolist())
            for letters, chunks in zip(
                np.split(self.letters, boundaries), np.split(self.chunks, boundaries), strict=True
            )
        ]

    def build_index(self, source_vocabulary_size: int, reach: int) -> Analogies:
        """Sort the words by prefix and by suffix. A lookup returns `reach` neighbors per side."""
        label_chunks, letter_labels = self._chunk_labels
        label_dtype = np.min_scalar_type(len(label_chunks) - 1)
        key_length = compute_letters_per_key(source_vocabulary_size)
        word_indices = np.arange(len(self.lengths)).repeat(self.lengths)
        prefix_positions = compute_group_ranks(word_indices)
        suffix_positions = self.lengths[word_indices] - 1 - prefix_positions
        sorted_keys, sorted_lengths, sorted_labels = [], [], []
        for positions in (prefix_positions, suffix_positions):
            is_in_key = positions < key_length
            matrix_index = word_indices[is_in_key], positions[is_in_key]
            letter_matrix, label_matrix = np.zeros((2, len(self.lengths), key_length), np.int64)
            letter_matrix[matrix_index] = self.letters[is_in_key]
            label_matrix[matrix_index] = letter_labels[is_in_key]
            keys = compute_word_keys(letter_matrix, self.lengths, key_length)
            order = keys.argsort(kind="stable")
            sorted_keys.append(keys[order])
            sorted_lengths.append(self.lengths[order].clip(max=255).astype(np.uint8))
            sorted_labels.append(label_matrix[order].astype(label_dtype))
        return Analogies(
            keys=np.stack(sorted_keys),
            lengths=np.stack(sorted_lengths),
            labels=np.stack(sorted_labels),
            chunks=label_chunks,
            reach=np.array(reach),
        )

    @cached_property
    def _chunk_labels(self) -> tuple[IntArray, IntArray]:
        """Each label's chunk ([label_count, max_chunk_length]), and each letter's label."""
        first_indices, inverse_indices = find_unique_rows(self.chunks)
        counts = np.bincount(inverse_indices)
        frequency_order = np.argsort(-counts, kind="stable")
        min_covered_letters = _LABEL_COVERAGE * len(inverse_indices)
        frequent_count = 1 + counts[frequency_order].cumsum().searchsorted(min_covered_letters)
        frequent_indices = frequency_order[:frequent_count]
        labels = np.zeros(len(counts), np.int64)
        labels[frequent_indices] = 1 + np.arange(len(frequent_indices))
        rare_chunk = np.full((1, self.chunks.shape[1]), UNK_ID)
        label_chunks = np.vstack([rare_chunk, self.chunks[first_indices[frequent_indices]]])
        return label_chunks, labels[inverse_indices]


class _Block(NamedTuple):
    """Examples with equal source lengths and equal target lengths."""

    sources: IntArray  # [word_count, source_length]
    targets: IntArray  # [word_count, target_length]

    def hash_emissions(self, max_chunk_length: int) -> list[IntArray]:
        """Hash each (letter, chunk) pair: [source_length, word_count, start] per chunk length."""
        word_count, target_length = self.targets.shape
        chunk_hashes = np.zeros((word_count, target_length + 1), np.int64)
        hashes_by_length = []
        for length in range(min(max_chunk_length, target_length) + 1):
            if length:
                last_tokens = self.targets[:, length - 1 :]
                chunk_hashes = (chunk_hashes[:, :-1] * 7919 + last_tokens) % _HASH_BUCKET_COUNT
            pair_hashes = chunk_hashes * 104_729 + self.sources.T[:, :, None]
            hashes_by_length.append(pair_hashes % _HASH_BUCKET_COUNT)
        return hashes_by_length


def align_letters(examples: Sequence[Example]) -> AlignedWords:
    """Align by expectation maximization. Examples with too many tokens per letter are omitted."""
    token_count = sum(len(example.target) for example in examples)
    letter_count = sum(len(example.source) for example in examples)
    tokens_per_letter = token_count / letter_count
    max_chunk_length = min(MAX_CHUNK_LENGTH, max(2, math.ceil(1.8 * tokens_per_letter)))
    blocks = list(_iter_blocks(examples, max_chunk_length))
    if not blocks:
        raise InputError(
            f"every target has over {max_chunk_length} tokens per source letter, too many to "
            "align for analogies: pass analogies=0 (--set analogies=0)"
        )
    letters = np.concatenate([block.sources.ravel() for block in blocks])
    letter_counts = np.bincount(letters)
    emission_counts: _Float64Array | None = None

    def estimate_emissions(block: _Block, hashes_by_length: list[IntArray]) -> list[_Float64Array]:
        """Estimate P(chunk | letter), in the shapes of `hashes_by_length`."""
        if emission_counts is None:  # the initial model favors chunks of at most one token
            return [
                np.full(hashes.shape, 0.1 ** max(0, length - 1))
                for length, hashes in enumerate(hashes_by_length)
            ]
        totals = letter_counts[block.sources.T, None]
        return [(emission_counts[hashes] + 1e-6) / totals for hashes in hashes_by_length]

    for _ in range(_EM_ITERATIONS):
        expected_counts = np.zeros(_HASH_BUCKET_COUNT)
        for block in blocks:
            hashes_by_length = block.hash_emissions(max_chunk_length)
            posteriors_by_length = _compute_posteriors(estimate_emissions(block, hashes_by_length))
            for hashes, posteriors in zip(hashes_by_length, posteriors_by_length, strict=True):
                np.add.at(expected_counts, hashes.ravel(), posteriors.ravel())
        emission_counts = expected_counts

    chunks = []
    for block in blocks:
        emission_probabilities = estimate_emissions(block, block.hash_emissions(max_chunk_length))
        chunks.append(_compute_viterbi_chunks(block, emission_probabilities, max_chunk_length))
    lengths = np.concatenate([np.count_nonzero(block.sources, axis=1) for block in blocks])
    return AlignedWords(lengths=lengths, letters=letters, chunks=np.vstack(chunks))


def _iter_blocks(examples: Sequence[Example], max_chunk_length: int) -> Iterator[_Block]:
    examples_by_shape: dict[tuple[int, int], list[Example]] = {}
    for example in examples:
        source_length, target_length = len(example.source), len(example.target)
        if target_length <= max_chunk_length * source_length:
            examples_by_shape.setdefault((source_length, target_length), []).append(example)
    for shape_examples in examples_by_shape.values():
        for start in range(0, len(shape_examples), _MAX_WORDS_PER_BLOCK):
            block_examples = shape_examples[start : start + _MAX_WORDS_PER_BLOCK]
            sources, targets = zip(*block_examples, strict=True)
            yield _Block(np.array(sources), np.array(targets))


def _compute_posteriors(emission_probabilities: list[_Float64Array]) -> list[_Float64Array]:
    """Run the forward-backward algorithm. A state is (letters consumed, tokens emitted)."""
    source_length, word_count, state_count = emission_probabilities[0].shape
    alpha, beta = np.zeros((2, source_length + 1, word_count, state_count))
    alpha[0, :, 0] = beta[-1, :, -1] = 1
    for position in range(source_length):
        for length, probabilities in enumerate(emission_probabilities):
            start_count = state_count - length
            alpha[position + 1, :, length:] += (
                alpha[position, :, :start_count] * probabilities[position]
            )
            beta[-2 - position, :, :start_count] += (
                beta[-1 - position, :, length:] * probabilities[-1 - position]
            )
    likelihoods = alpha[-1, :, -1:] + np.finfo(np.float64).tiny
    return [
        alpha[:-1, :, : state_count - length] * probabilities * beta[1:, :, length:] / likelihoods
        for length, probabilities in enumerate(emission_probabilities)
    ]


def _compute_viterbi_chunks(
    block: _Block, emission_probabilities: list[_Float64Array], max_chunk_length: int
) -> IntArray:
    """Compute each letter's chunk on the best path: [word_count * source_length, chunk length]."""
    source_length, word_count, state_count = emission_probabilities[0].shape
    best_scores = np.full((word_count, state_count), -np.inf)
    best_scores[:, 0] = 0
    best_lengths = np.empty((source_length, word_count, state_count), np.int64)
    for position in range(source_length):
        scores = np.full((len(emission_probabilities), word_count, state_count), -np.inf)
        for length, probabilities in enumerate(emission_probabilities):
            tie_penalty = 1e-6 * length * position  # of two equal letters, the first gets the token
            prefix_scores = best_scores[:, : state_count - length]
            scores[length, :, length:] = (
                prefix_scores + np.log(probabilities[position]) - tie_penalty
            )
        best_scores, best_lengths[position] = scores.max(axis=0), scores.argmax(axis=0)

    chunks = np.zeros((word_count, source_length, max_chunk_length), np.int64)
    word_indices, offsets = np.arange(word_count), np.arange(max_chunk_length)
    chunk_starts = np.full(word_count, state_count - 1)
    for position in reversed(range(source_length)):
        chunk_lengths = best_lengths[position, word_indices, chunk_starts]
        chunk_starts = chunk_starts - chunk_lengths
        token_indices = (chunk_starts[:, None] + offsets).clip(max=state_count - 2)
        tokens = block.targets[word_indices[:, None], token_indices]
        chunks[:, position] = np.where(offsets < chunk_lengths[:, None], tokens, EOS_ID)
    return chunks.reshape(-1, max_chunk_length)
