"""The BLEU of a network's greedy search on a sample of the dev set, during training."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import torch

from agree_decode.runtime.arrays import build_row_reversal_index
from agree_decode.runtime.bundle.agreement_manifest import Task
from agree_decode.runtime.formats.corpus import Pair
from agree_decode.runtime.metrics import get_metric
from agree_decode.runtime.metrics.base import Item
from agree_decode.runtime.text.vocabulary import EOS_ID
from agree_decode.train.networks import Network

# Networks have no incremental step, so each output token costs a pass over the whole prefix.
_MAX_SOURCES = 200
_MAX_SOURCE_LENGTH = 40  # tokens


class GreedyBleu:
    def __init__(self, task: Task, dev_pairs: Sequence[Pair]) -> None:
        self._task = task
        self._references: dict[tuple[int, ...], list[str]] = {}  # keyed by source ids
        rules = task.target.rules
        for source, target in dev_pairs:
            references = self._references.setdefault(
                tuple(task.source.encode_source(source).ids), []
            )
            references.append(rules.format_output(rules.normalize(target)))
        sources = sorted(filter(None, self._references), key=len)
        sources = [ids for ids in sources if len(ids) <= _MAX_SOURCE_LENGTH] or sources[:1]
        self._sources = sources[:: 1 + len(sources) // (_MAX_SOURCES + 1)]

    def compute_score(self, network: Network) -> float:
        texts = [
            text
            for _, sources in groupby(self._sources, len)
            for text in self._decode_greedily(network, list(sources))
        ]
        items = [
            Item([text], self._references[source])
            for text, source in zip(texts, self._sources, strict=True)
        ]
        metric = get_metric("bleu")
        return metric.compute_score(metric.compute_statistics(items).sum(axis=0))

    def _decode_greedily(self, network: Network, sources: list[tuple[int, ...]]) -> list[str]:
        """Decode `sources`, which have equal lengths."""
        source_ids = torch.tensor(sources)
        limits, source_length = self._task.limits, np.array(len(sources[0]))
        min_length = int(limits.get_min_output_lengths(source_length))
        max_length = int(limits.get_max_output_lengths(source_length))
        tokens = torch.full((len(sources), 1 + max_length), EOS_ID)  # column 0 is the start token
        active_rows = torch.arange(len(sources))
        for length in range(1, 1 + max_length):
            is_last_step = (torch.arange(length) == length - 1).expand(len(active_rows), -1)
            prefixes = tokens[active_rows, :length].to(network.device)
            logits = network.compute_logits(source_ids[active_rows], prefixes, is_last_step)
            if length <= min_length:
                logits[:, EOS_ID] = -torch.inf
            tokens[active_rows, length] = next_tokens = logits.argmax(1).cpu()
            active_rows = active_rows[next_tokens != EOS_ID]
            if not len(active_rows):
                break
        outputs = tokens[:, 1:].numpy()
        if network.is_right_to_left:
            outputs = outputs[build_row_reversal_index(outputs, np.count_nonzero(outputs, axis=1))]
        return self._task.target.decode_batch(outputs)
