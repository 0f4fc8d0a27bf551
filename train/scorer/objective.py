"""The training loss and the dev loss of a scorer."""

import numpy as np
from torch import Tensor

from agree_decode.runtime.arrays import IntArray
from agree_decode.runtime.scorer.inputs import EncodedNBest
from agree_decode.runtime.scorer.source_tables import SourceTables
from agree_decode.train.loop.batch_sampler import BatchSampler
from agree_decode.train.loop.run_directory import DevMetrics
from agree_decode.train.networks.base import Dropout, no_dropout
from agree_decode.train.networks.scorer import BilingualRNN
from agree_decode.train.scorer.corpus import EncodedPassages
from agree_decode.train.scorer.data import score_passages
from agree_decode.train.settings import ScorerSettings


class PassageBatchSampler(BatchSampler):
    """Batches passages by their target length."""

    def __init__(self, passages: EncodedPassages, settings: ScorerSettings) -> None:
        step_counts = np.add.reduceat(passages.targets.lengths + 1, passages.passage_bounds[:-1])
        super().__init__(step_counts, step_counts, settings.batch_size, settings.batch_tokens)
        self._passages = passages

    def get_passages(self, batch: IntArray) -> list[list[EncodedNBest]]:
        return list(map(self._passages.get_passage, batch.tolist()))


class ScorerObjective:
    """Serves both directions, since each network's task determines its target order."""

    selects_by_errors = False

    def __init__(
        self,
        tables: SourceTables,
        train_sampler: PassageBatchSampler,
        dev_sampler: PassageBatchSampler,
    ) -> None:
        self._tables = tables
        self.train_sampler = train_sampler
        self._dev_sampler = dev_sampler

    def compute_loss(self, network: BilingualRNN, batch: IntArray, dropout: Dropout) -> Tensor:
        passages = self.train_sampler.get_passages(batch)
        return -score_passages(network, self._tables, passages, dropout).sum()

    def compute_dev_metrics(self, network: BilingualRNN) -> DevMetrics:
        batches = self._dev_sampler.sample_epoch([0])
        total_loss = sum(
            -score_passages(network, self._tables, passages, no_dropout).sum().item()
            for passages in map(self._dev_sampler.get_passages, batches)
        )
        return DevMetrics(total_loss / sum(map(self._dev_sampler.count_tokens, batches)))
