"""Samples batches of examples of similar length."""

from collections.abc import Sequence

import numpy as np

from agree_decode.runtime.arrays import IntArray


class BatchSampler:
    """Sorts and limits batches by `lengths`. `step_counts` are target lengths, including EOS."""

    def __init__(
        self, lengths: IntArray, step_counts: IntArray, batch_size: int, max_tokens: int
    ) -> None:
        self._lengths = lengths
        self._step_counts = step_counts
        self._batch_size = batch_size
        self._max_tokens = max_tokens

    def sample_epoch(self, seed: Sequence[int]) -> list[IntArray]:
        """Return one epoch's batches of example indices. Every epoch has the same batch count.

        The last element of `seed` is the epoch number.
        """
        generator = np.random.default_rng(seed)
        indices = self._get_epoch_indices(seed[-1])
        indices = indices[np.lexsort((generator.random(len(indices)), self._lengths[indices]))]
        # An example's cost is the fraction of a batch that it fills. Splitting the cumulative cost
        # evenly avoids a small last batch.
        costs = np.maximum(1 / self._batch_size, self._lengths[indices] / self._max_tokens)
        cumulative_costs = costs.cumsum()
        batch_count = int(np.ceil(cumulative_costs[-1] - 1e-6))
        boundaries = np.linspace(0, cumulative_costs[-1], batch_count + 1)[1:-1]
        batches = np.split(indices, cumulative_costs.searchsorted(boundaries))
        batches = [batch for batch in batches if len(batch)]
        return [batches[index] for index in generator.permutation(len(batches))]

    def count_tokens(self, batch: IntArray) -> int:
        """Count the target tokens of `batch`, including EOS."""
        return int(self._step_counts[batch].sum())

    def _get_epoch_indices(self, epoch: int) -> IntArray:
        return np.arange(len(self._lengths))
