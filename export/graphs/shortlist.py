"""A lexical shortlist, which restricts the output layer to likely translations of the source."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from agree_decode.export.graph_builder import INT64, GraphBuilder, Value
from agree_decode.export.networks.base import MASK_BIAS, AgreementWriter
from agree_decode.runtime.arrays import IntArray, compute_group_ranks
from agree_decode.runtime.bundle.agreement_manifest import Task
from agree_decode.train.agreement.corpus import Example

_FREQUENT_TOKEN_COUNT = 200  # the most frequent target tokens are allowed for every source
_TRANSLATIONS_PER_TOKEN = 50
_MAX_EXAMPLES = 200_000


@dataclass(frozen=True)
class Shortlist:
    translations: IntArray  # [source symbols, _TRANSLATIONS_PER_TOKEN], padded with EOS_ID
    target_vocabulary_size: int

    @classmethod
    def from_examples(cls, task: Task, examples: Sequence[Example]) -> Shortlist:
        """Rank each source token's translations by cosine similarity of sentence occurrence."""
        source_size, target_size = len(task.source.vocabulary), len(task.target.vocabulary)
        token_sets = [
            (np.unique(example.source), np.unique(example.target))
            for example in examples[:: 1 + len(examples) // _MAX_EXAMPLES]
        ]
        target_counts = np.bincount(np.concatenate([target for _, target in token_sets]))
        pair_keys = [
            np.add.outer(source * target_size, target[target >= _FREQUENT_TOKEN_COUNT]).ravel()
            for source, target in token_sets
        ]
        unique_keys, pair_counts = np.unique(np.concatenate(pair_keys), return_counts=True)
        source_ids, target_ids = np.divmod(unique_keys, target_size)
        order = np.lexsort((-pair_counts / np.sqrt(target_counts[target_ids]), source_ids))
        ranks = compute_group_ranks(source_ids[order])
        keep_mask = ranks < _TRANSLATIONS_PER_TOKEN
        selected_indices = order[keep_mask]
        translations = np.zeros((source_size, _TRANSLATIONS_PER_TOKEN), np.int64)
        translations[source_ids[selected_indices], ranks[keep_mask]] = target_ids[selected_indices]
        return cls(translations, target_size)

    def get_allowed_tokens(self, source: Sequence[int]) -> IntArray:
        return np.union1d(np.arange(_FREQUENT_TOKEN_COUNT), self.translations[source])

    def write_memory(self, graph: GraphBuilder, writers: Sequence[AgreementWriter]) -> None:
        """Slice the output layers to the batch's allowed tokens, and mask them per source."""
        source = writers[0].get_source(graph)
        translations = graph.op("Gather", torch.from_numpy(self.translations), source)
        translations = graph.op("Flatten", translations)
        token_ids = torch.arange(self.target_vocabulary_size)
        zeros = graph.zeros(source, self.target_vocabulary_size)
        is_frequent = graph.add(zeros, (token_ids < _FREQUENT_TOKEN_COUNT).float())
        ones = graph.op("Expand", 1.0, graph.op("Shape", translations))
        # [batch, symbols]
        is_allowed = graph.op("ScatterElements", is_frequent, translations, ones, axis=1)
        # The step's TopK requires at least k columns, even if some of them are masked.
        is_padding = graph.op("Less", token_ids, graph.add_input("listed", [1], INT64))
        is_used = graph.op("Greater", graph.op("ReduceSum", is_allowed, [0], keepdims=0), 0.0)
        columns = graph.op("Squeeze", graph.op("NonZero", graph.op("Or", is_used, is_padding)), [0])
        graph.add_output("memory.columns", columns, ["columns"], INT64)
        is_masked = graph.op("Sub", 1.0, graph.op("Gather", is_allowed, columns, axis=1))
        mask_bias = graph.op("Mul", is_masked, MASK_BIAS)
        for writer in writers:
            layer = writer.network.output
            weight = graph.op("Transpose", graph.op("Gather", layer.weight, columns))
            shape = (layer.in_features, "columns")
            graph.add_output(f"memory.{writer.scope}.output", weight, shape)
            bias = graph.add(mask_bias, graph.op("Gather", layer.bias, columns))
            writer.write_memory(graph, "bias", bias, ["columns"])

    def compute_logits(self, graph: GraphBuilder, writer: AgreementWriter, readout: Value) -> Value:
        """Apply the sliced output layer: [rows, readout size] -> [rows, columns]."""
        shape = (writer.network.output.in_features, "columns")
        weight = graph.add_input(f"memory.{writer.scope}.output", shape)
        product = graph.op("MatMul", readout, weight)
        return graph.add(product, writer.read_memory(graph, "bias", "row"))

    def gather_tokens(self, graph: GraphBuilder, columns: Value) -> Value:
        """Map columns of the sliced output layer to token ids."""
        return graph.op("Gather", graph.add_input("memory.columns", ["columns"], INT64), columns)
