"""A scorer's non-neural tables: a translation lexicon for word alignment, and a topic model."""

import io
from dataclasses import dataclass, field, fields
from pathlib import Path

import numpy as np

from agree_decode.runtime.arrays import FloatArray, IntArray, read_npz

_TOPIC_ITERATIONS = 15


@dataclass(frozen=True)
class SourceTables:
    """The field names are the array names in `tables.npz`."""

    # The sorted `compute_link_keys` of the word pairs aligned in training, and their weights.
    links: IntArray = field(default_factory=lambda: np.zeros(1, np.int64))
    link_strengths: FloatArray = field(default_factory=lambda: np.zeros(1, np.float32))
    # [source_vocabulary, topics]: p(word | topic).
    topics: FloatArray = field(default_factory=lambda: np.zeros((0, 0), np.float32))

    @classmethod
    def from_file(cls, path: Path) -> SourceTables:
        return cls(**read_npz(path))

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        arrays = {table.name: getattr(self, table.name) for table in fields(self)}
        np.savez_compressed(buffer, **arrays)
        return buffer.getvalue()

    def align_targets(self, source: IntArray, targets: IntArray) -> IntArray:
        """Return, for each token of `targets`, the source token with the strongest link, or 0.

        A bag of words has no positions, so token ids suffice. A link depends only on its target
        token, so hypotheses that share a prefix also share its states.
        """
        unique_targets, inverse_indices = np.unique(targets, return_inverse=True)
        keys = compute_link_keys(source[None, :], unique_targets[:, None])
        link_indices = self.links.searchsorted(keys).clip(max=len(self.links) - 1)
        strengths = np.where(self.links[link_indices] == keys, self.link_strengths[link_indices], 0)
        best_sources = np.where(strengths.any(axis=1), source[strengths.argmax(axis=1)], 0)
        aligned_tokens: IntArray = best_sources[inverse_indices].reshape(targets.shape)
        return aligned_tokens

    def compute_topic_posteriors(self, sources: IntArray) -> FloatArray:
        """Map [sources, length] to [sources, topics], by EM under a symmetric Dirichlet prior."""
        likelihoods = self.topics[sources]  # [sources, length, topics]; 0 in the padding
        topic_count = self.topics.shape[1]
        posteriors = np.full((len(sources), topic_count, 1), 1 / topic_count, np.float32)
        for _ in range(_TOPIC_ITERATIONS):
            inverse_evidence = 1 / np.maximum(likelihoods @ posteriors, 1e-30)
            posteriors = posteriors * (likelihoods.mT @ inverse_evidence) + 1 / topic_count
            posteriors /= posteriors.sum(axis=1, keepdims=True)
        return posteriors[:, :, 0]


def compute_link_keys(source: IntArray, target: IntArray) -> IntArray:
    """Pack each pair of token ids into one int64, with the target in the high 32 bits."""
    return target << 32 | source
