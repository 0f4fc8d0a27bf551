"""The training loss and the dev metrics of one direction of an agreement model."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from agree_decode.runtime.arrays import IntArray
from agree_decode.runtime.datatypes.direction import Direction
from agree_decode.train.agreement.batches import PairBatchSampler
from agree_decode.train.agreement.dev_bleu import GreedyBleu
from agree_decode.train.interned_texts import get_row
from agree_decode.train.loop.run_directory import DevMetrics
from agree_decode.train.networks import Network
from agree_decode.train.networks.base import Dropout
from agree_decode.train.settings import Settings


@dataclass(frozen=True)
class PairObjective:
    settings: Settings
    train_sampler: PairBatchSampler
    dev_sampler: PairBatchSampler
    greedy_bleu: GreedyBleu | None  # for sentence models
    direction: Direction
    device: torch.device

    @property
    def selects_by_errors(self) -> bool:
        return self.settings.select_by == "errors"

    def compute_loss(self, network: Network, batch: IntArray, dropout: Dropout) -> Tensor:
        losses = [
            functional.cross_entropy(
                network.compute_logits(bucket.source, bucket.decoder_inputs, bucket.mask, dropout),
                bucket.target,
                reduction="sum",
                label_smoothing=self.settings.label_smoothing,
            )
            for bucket in self.train_sampler.iter_buckets(batch, self.direction, self.device)
        ]
        return torch.stack(losses).sum()

    def compute_dev_metrics(self, network: Network) -> DevMetrics:
        """Compute the loss per token, and the error rate of greedy search in percent.

        Teacher forcing suffices: greedy search outputs a target if and only if each of its tokens
        is the argmax.
        """
        total_loss, token_count = 0.0, 0
        sources: set[tuple[int, ...]] = set()
        correct_sources: set[tuple[int, ...]] = set()
        for batch in self.dev_sampler.sample_epoch([0]):
            token_count += self.dev_sampler.count_tokens(batch)
            for bucket in self.dev_sampler.iter_buckets(batch, self.direction, self.device):
                logits = network.compute_logits(bucket.source, bucket.decoder_inputs, bucket.mask)
                total_loss += functional.cross_entropy(
                    logits, bucket.target, reduction="sum"
                ).item()
                error_mask = torch.zeros_like(bucket.mask)
                error_mask[bucket.mask] = (logits.argmax(1) != bucket.target).cpu()
                for index, has_error in zip(
                    bucket.indices, error_mask.any(1).tolist(), strict=True
                ):
                    source = tuple(get_row(self.dev_sampler.examples.sources, index))
                    sources.add(source)
                    if not has_error:
                        correct_sources.add(source)
        return DevMetrics(
            loss=total_loss / token_count,
            errors=100 * (1 - len(correct_sources) / len(sources)),
            bleu=self.greedy_bleu.compute_score(network) if self.greedy_bleu else None,
        )
