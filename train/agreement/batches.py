"""Batches of pairs, bucketed by source length so that encoders run unpadded on fused kernels."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from agree_decode.runtime.arrays import (
    IntArray,
    build_row_reversal_index,
    mark_group_starts,
)
from agree_decode.runtime.datatypes.direction import Direction
from agree_decode.train.agreement.corpus import Example, ExampleArrays
from agree_decode.train.devices import copy_to_device
from agree_decode.train.loop.batch_sampler import BatchSampler


class LengthBucket(NamedTuple):
    """The examples of a batch that have one source length."""

    indices: IntArray
    source: Tensor  # [examples, source_length], on the host
    decoder_inputs: Tensor  # [examples, steps], beginning with the start token
    target: Tensor  # [true steps of `mask`]: each example's tokens in decoding order, then EOS
    mask: Tensor  # [examples, steps], false after EOS; on the host


class PairBatchSampler(BatchSampler):
    """Each epoch has all `examples` and one of the `augmentation_sets`, in rotation.

    All augmentation sets must have the same source lengths.
    """

    def __init__(
        self,
        examples: ExampleArrays,
        batch_size: int,
        max_tokens: int,
        augmentation_sets: Sequence[Sequence[Example]] = (),
    ) -> None:
        self._base_count = len(examples)
        if augmentation_sets:
            examples = ExampleArrays.from_examples(list(chain(examples, *augmentation_sets)))
        self.examples = examples
        step_counts = examples.targets.lengths + 1
        super().__init__(examples.sources.lengths, step_counts, batch_size, max_tokens)
        augmentation_indices = np.arange(self._base_count, len(examples))
        self._augmentation_indices = augmentation_indices.reshape(len(augmentation_sets) or 1, -1)

    def _get_epoch_indices(self, epoch: int) -> IntArray:
        set_index = epoch % len(self._augmentation_indices)
        return np.append(np.arange(self._base_count), self._augmentation_indices[set_index])

    def iter_buckets(
        self, batch: IntArray, direction: Direction, device: torch.device
    ) -> Iterator[LengthBucket]:
        """Split `batch`, which is sorted by source length, into buckets of tensors."""
        bucket_starts = np.flatnonzero(mark_group_starts(self._lengths[batch]))
        for indices in np.split(batch, bucket_starts[1:]):
            source_ids = self.examples.sources.take_rows(indices).to_padded().astype(np.int64)
            targets = self.examples.targets.take_rows(indices)
            step_counts = self._step_counts[indices]
            target_ids = np.zeros((len(indices), step_counts.max()), np.int64)
            target_ids[:, :-1] = targets.to_padded()
            if direction == "r2l":
                target_ids = target_ids[build_row_reversal_index(target_ids, targets.lengths)]
            target_mask = np.arange(step_counts.max()) < step_counts[:, None]
            # The last column is all EOS, which is also the start token.
            decoder_inputs = np.roll(target_ids, 1, axis=1)
            yield LengthBucket(
                indices=indices,
                source=torch.from_numpy(source_ids),
                decoder_inputs=copy_to_device(torch.from_numpy(decoder_inputs), device),
                target=copy_to_device(torch.from_numpy(target_ids[target_mask]), device),
                mask=torch.from_numpy(target_mask),
            )
